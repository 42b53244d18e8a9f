"""What the runtime and the library call in place of their own work while a trace is open. See `language.tracking`."""

from lanewise.gradients.refusals import refuse

from .arrays import assign, copy, element, fill, numbers_in, stack
from .launches import backward_launches, launch
from .library import argsort, flatnonzero, gemm, reduce, scan, sort

__all__ = [
    "argsort", "assign", "backward_launches", "copy", "element", "fill", "flatnonzero", "gemm", "launch", "numbers_in",
    "reduce", "refuse", "scan", "sort", "stack",
]  # fmt: skip
