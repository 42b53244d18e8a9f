"""Walks statements and expressions: branches, loops and calls."""
