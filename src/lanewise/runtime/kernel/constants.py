"""Which arguments are compile-time constants."""

import numpy as np

from lanewise.frontend.objects.keys import MutableError, constant_key

__all__ = ["MutableError", "constant_key", "is_always_constant"]


def is_always_constant(value: object) -> bool:
    """Whether an argument needs no `Const` annotation to be a constant."""
    return value is None or isinstance(value, str | np.dtype) or callable(value)
