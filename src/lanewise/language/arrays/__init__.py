"""NumPy's functions of arrays, in the kernel language. A new one is a function marked `implements` in any file here.

They also run in CPython, with the same bits. So they call each other directly, and NumPy only for single numbers.
"""

from . import (  # noqa: F401 - each registers its own
    elementwise,
    linalg,
    making,
    medians,
    order,
    products,
    reductions,
    scans,
    views,
)
from .registry import FUNCTIONS, METHODS, PROPERTIES

__all__ = ["FUNCTIONS", "METHODS", "PROPERTIES"]
