"""Passes over single operations and their values."""
