"""Loads, stores and atomics, by the pattern that a gang's lanes make."""
