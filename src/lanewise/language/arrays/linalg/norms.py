"""`np.linalg.norm`, of vectors and of matrices."""

import numpy as np

from lanewise.language.arrays.axes import (
    ArrayLike,
    Axes,
    Item,
    along,
    as_array,
    axis_number,
    axis_numbers,
    elementwise,
    integers,
    moved_last,
)
from lanewise.language.arrays.dtypes import inexact, real_type
from lanewise.language.arrays.making import astype
from lanewise.language.arrays.primitives import Array
from lanewise.language.arrays.reductions import amax, amin, squared_size, sum_of, total
from lanewise.language.arrays.registry import implements
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft, select

from .jacobi import svd


def _flat_at_zero(total: Number) -> Number:
    """A root's slope is infinite at 0, and a norm's counts as 0."""
    return graft(total, select(total == 0, 0, total))


@implements(np.linalg.norm)
def norm(
    x: ArrayLike, ord: Const[float | str | None] = None, axis: Const[Axes] = None, keepdims: Const[bool] = False
) -> Number:
    source = astype(as_array(x), inexact(as_array(x).dtype), copy=False)
    real, count = real_type(source.dtype), len(axis_numbers(axis, source.ndim))

    def length(count: int, item: Item) -> Number:
        return real.type(np.sqrt(_flat_at_zero(total(count, lambda k: squared_size(item(k)), real))))

    if count not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or ord in ((2,) if count == 1 else ("fro", "f")):
        return along(source, axis, keepdims, length)
    if count == 1:
        return _of_vectors(elementwise(abs, source), ord, axis, keepdims)
    axes = (0, 1) if axis is None else tuple(axis_number(one, source.ndim) for one in integers(axis))
    norms = _of_matrices(moved_last(source, axes), ord)
    return as_array(norms)[tuple(None if k in axes else slice(None) for k in range(source.ndim))] if keepdims else norms


def _of_vectors(sizes: Array, ord: float | str, axis: Axes, keepdims: bool) -> Number:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == np.inf:
        return amax(sizes, axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return amin(sizes, axis, keepdims=keepdims)
    if ord in (0, 1):
        return sum_of(sizes if ord == 1 else elementwise(np.bool_, sizes), axis, sizes.dtype, keepdims=keepdims)
    powers = sum_of(elementwise(np.power, sizes, float(ord)), axis, keepdims=keepdims)
    return elementwise(np.power, elementwise(_flat_at_zero, powers), 1 / float(ord))


def _of_matrices(stack: Array, ord: float | str) -> Number:
    if ord == "nuc":
        return sum_of(svd(stack, compute_uv=False), -1)
    if isinstance(ord, str) or abs(ord) not in (1, 2, np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sizes = (
        svd(stack, compute_uv=False) if abs(ord) == 2 else sum_of(elementwise(abs, stack), -2 if abs(ord) == 1 else -1)
    )
    return amax(sizes, -1, initial=0) if ord > 0 else amin(sizes, -1)
