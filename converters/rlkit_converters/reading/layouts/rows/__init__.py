"""Layouts that say which rows make a step."""
