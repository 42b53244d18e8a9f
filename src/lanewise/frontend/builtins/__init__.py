"""The functions that the compiler supplies. A new one is a row in a table, or a function marked with `compiles`."""

from . import (  # noqa: F401 - each registers its own
    arrays,
    atomics,
    collectives,
    containers,
    extremes,
    math_module,
    numbers,
    operator_module,
    scalar_functions,
    ufuncs,
    work_items,
)
from .registry import BUILTINS

__all__ = ["BUILTINS"]
