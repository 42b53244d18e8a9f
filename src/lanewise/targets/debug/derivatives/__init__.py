"""Derivatives from a tape of the scalars that CPython computed. None of this is shared with the compiler's."""
