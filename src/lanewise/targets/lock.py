"""The lock that a thread holds while it compiles."""

from lanewise.compiling import COMPILING

__all__ = ["COMPILING"]
