"""Queues, and the order of their work."""
