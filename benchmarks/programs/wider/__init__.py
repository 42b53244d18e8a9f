"""Bytes, private arrays, gathers, integer division, atomics and records."""
