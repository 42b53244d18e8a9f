"""NumPy's rules for the types of results."""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from lanewise.errors import CompileError
from lanewise.language.hints import Number

Dtype: TypeAlias = np.dtype[Number]


def is_integral(dtype: Dtype) -> bool:
    return dtype.kind in "biu"


def chosen(dtype: DTypeLike | None, default: DTypeLike) -> Dtype:
    return np.dtype(default if dtype is None else dtype)


def widened(dtype: Dtype) -> Dtype:
    """The type of a sum or a product."""
    return np.dtype(np.uint64 if dtype.kind == "u" else np.int64) if is_integral(dtype) else dtype


def inexact(dtype: Dtype) -> Dtype:
    """The type of a mean."""
    return np.dtype(np.float64) if is_integral(dtype) else dtype


def accumulator(dtype: Dtype) -> Dtype:
    """Floats of 16 bits are added and multiplied in 32."""
    return np.dtype(np.float32) if dtype.itemsize == 2 and not is_integral(dtype) else dtype


def real_type(dtype: Dtype) -> Dtype:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def require_order(dtype: Dtype) -> None:
    if dtype.kind == "c":
        raise CompileError("Kernels do not order complex numbers: use a.real, or np.abs(a).")
