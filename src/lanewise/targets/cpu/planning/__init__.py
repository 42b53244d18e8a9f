"""Chooses a variant's schedule: which items make a gang, what that costs, and what suits this processor."""
