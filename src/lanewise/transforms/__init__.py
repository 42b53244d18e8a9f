"""Passes that turn one function into another, by the part of a kernel that they work on."""
