"""Layouts that say which marks are ends, and what is known of them."""
