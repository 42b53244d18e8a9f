"""A kernel's body for one gang, and the loops that run it over rows or groups."""
