"""What the runtime and the library call in place of their own work while a trace is open. See `language.tracking`."""

from lanewise.gradients.refusals import refuse

from .arrays import assign, copy, element, fill, numbers_in, stack
from .launches import launch
from .library import argsort, flatnonzero, gemm, reduce, scan, sort

__all__ = [
    "argsort", "assign", "copy", "element", "fill", "flatnonzero", "gemm", "launch", "numbers_in", "reduce", "refuse",
    "scan", "sort", "stack",
]  # fmt: skip
