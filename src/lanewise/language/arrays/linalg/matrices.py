"""What the factorisations share: checks, stacks of matrices, and scaling."""

import math
from collections.abc import Callable

import numpy as np

from lanewise.errors import CompileError
from lanewise.language.arrays.axes import ArrayLike, as_array, unravel
from lanewise.language.arrays.dtypes import inexact
from lanewise.language.arrays.making import astype, zeros
from lanewise.language.arrays.primitives import Array, Shape
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft
from lanewise.language.scalars import bitcast


def as_floats(a: ArrayLike) -> Array:
    source = as_array(a)
    if inexact(source.dtype) not in (np.dtype(np.float32), np.dtype(np.float64)):
        remedy = "work on .real and .imag" if source.dtype.kind == "c" else "use .astype(np.float32)"
        raise CompileError(
            f"In a kernel, np.linalg takes matrices of float32 or float64, not {source.dtype}: {remedy}."
        )
    return astype(source, inexact(source.dtype), copy=False)


def matrices(a: ArrayLike) -> Array:
    source = as_floats(a)
    if source.ndim < 2:
        raise np.linalg.LinAlgError(f"{source.ndim}-dimensional array given. Array must be at least two-dimensional")
    return source


def square_matrices(a: ArrayLike) -> Array:
    source = matrices(a)
    if source.shape[-2] != source.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return source


def over_stack(
    core: Callable[..., tuple[Number, ...]], shapes: tuple[Shape, ...], *stacks: Array
) -> tuple[Number, ...]:
    """The results of `core`, which have these shapes, for each matrix."""
    batch = stacks[0].shape[:-2]
    if not batch:
        return core(*stacks)
    results = tuple(zeros(batch + shape, stacks[0].dtype) for shape in shapes)
    for place in range(math.prod(batch)):
        index = unravel(place, batch)
        for result, part in zip(results, core(*(stack[index] for stack in stacks)), strict=True):
            result[index] = part
    return results


def unit_of(size: Number) -> Number:
    """A power of two near `size`, whose reciprocal is exact too. In such units, squares stay in range."""
    real, limits = size.dtype.type, np.finfo(size.dtype)
    bits = np.dtype(f"u{size.dtype.itemsize}")
    power = bitcast(bitcast(graft(size, 0), bits) >> limits.nmant << limits.nmant, real)
    return min(max(power, limits.tiny), 1 / limits.tiny)


def swap_rows(a: Array, one: int, other: int) -> None:
    for k in range(a.shape[1]):
        a[one, k], a[other, k] = a[other, k], a[one, k]
