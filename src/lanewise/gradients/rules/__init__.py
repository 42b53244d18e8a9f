"""What the runtime and the library call in place of their own work while a trace is open. See `language.tracking`."""

from lanewise.gradients.refusals import refuse

from .arrays import assign, copy, element, fill, numbers_in
from .launches import launch
from .library import gemm, reduce, scan

__all__ = [
    "assign", "copy", "element", "fill", "gemm", "launch", "numbers_in", "reduce", "refuse", "scan",
]  # fmt: skip
