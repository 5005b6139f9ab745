"""Battles on a Showdown server: a policy as a poke-env player, and a private server to play on."""
