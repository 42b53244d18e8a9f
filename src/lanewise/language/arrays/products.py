"""Products of vectors and matrices. Each element is `(row * column).sum()`, in the operands' common type."""

import numpy as np
from numpy.typing import DTypeLike

from lanewise.language.constants import Const
from lanewise.language.hints import Number

from .axes import ArrayLike, Item, as_array, axis_number, common_shape, elementwise, flat, moved_last
from .dtypes import Dtype
from .elementwise import conjugate
from .primitives import Array, Shape, broadcast, same_length, tabulate
from .reductions import multiplying, sum_of, total
from .registry import implements
from .views import diagonal


def _times(x: Number, y: Number) -> Number:
    return multiplying(np.result_type(x, y))(x, y)


def _inner(count: int, row: Item, column: Item, dtype: Dtype) -> Number:
    return dtype.type(total(count, lambda k: _times(row(k), column(k)), dtype))


def _inner_length(name: str, a: Array, b: Array) -> int:
    n, m = a.shape[-1], b.shape[max(b.ndim - 2, 0)]
    return same_length(n, m, f"{name}: shapes are not aligned: rows of size ", n, " meet columns of size ", m)


@implements(np.matmul)
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Number:
    a, b = as_array(x1), as_array(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: Input operand does not have enough dimensions; use * to multiply by a number")
    if a.ndim == 1 or b.ndim <= 2:
        return _rows_by_columns(a, b, "matmul")
    count, dtype = _inner_length("matmul", a, b), np.promote_types(a.dtype, b.dtype)
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    left, right = broadcast(a, batch + a.shape[-2:]), broadcast(b, batch + b.shape[-2:])

    def element(index: Shape) -> Number:
        return _inner(count, lambda k: left[(*index[:-1], k)], lambda k: right[(*index[:-2], k, index[-1])], dtype)

    return tabulate((*batch, a.shape[-2], b.shape[-1]), element)


def _rows_by_columns(a: Array, b: Array, name: str) -> Number:
    count, dtype = _inner_length(name, a, b), np.promote_types(a.dtype, b.dtype)
    columns, split = moved_last(b, (max(b.ndim - 2, 0),)), a.ndim - 1

    def element(index: Shape) -> Number:
        return _inner(count, lambda k: a[(*index[:split], k)], lambda k: columns[(*index[split:], k)], dtype)

    return tabulate(a.shape[:-1] + columns.shape[:-1], element)


@implements(np.dot, method="dot")
def dot(a: ArrayLike, b: ArrayLike) -> Number:
    left, right = as_array(a), as_array(b)
    if left.ndim == 0 or right.ndim == 0:
        return elementwise(_times, left, right)
    return _rows_by_columns(left, right, "dot")


@implements(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike, /) -> Number:
    left, right = as_array(conjugate(as_array(a))), as_array(b)
    count = same_length(left.size, right.size, "vdot: the sizes ", left.size, " and ", right.size, " differ")
    return _inner(count, flat(left), flat(right), np.promote_types(left.dtype, right.dtype))


@implements(np.outer)
def outer(a: ArrayLike, b: ArrayLike) -> Array:
    left, right = as_array(a), as_array(b)
    return tabulate((left.size, right.size), lambda index: _times(flat(left)(index[0]), flat(right)(index[1])))


@implements(np.cross)
def cross(a: ArrayLike, b: ArrayLike, *, axis: Const[int] = -1) -> Array:
    first, second = _vectors_of_three(a, axis), _vectors_of_three(b, axis)
    batch = common_shape(first.shape[:-1], second.shape[:-1])
    left, right = broadcast(first, (*batch, 3)), broadcast(second, (*batch, 3))
    along = axis_number(axis, len(batch) + 1)

    def element(index: Shape) -> Number:
        outer = index[:along] + index[along + 1 :]
        after, before = (*outer, (index[along] + 1) % 3), (*outer, (index[along] + 2) % 3)
        return left[after] * right[before] - left[before] * right[after]

    return tabulate((*batch[:along], 3, *batch[along:]), element)


def _vectors_of_three(a: ArrayLike, axis: int) -> Array:
    source = as_array(a)
    vectors = moved_last(source, (axis_number(axis, source.ndim),))
    n = vectors.shape[-1]
    same_length(n, 3, "np.cross takes vectors of 3, not ", n, ": in the plane, use a[0] * b[1] - a[1] * b[0]")
    return vectors[..., :3]


@implements(np.trace, method="trace")
def trace(
    a: ArrayLike, offset: int = 0, axis1: Const[int] = 0, axis2: Const[int] = 1, dtype: Const[DTypeLike | None] = None
) -> Number:
    source = as_array(a)
    if source.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    axes = axis_number(axis1, source.ndim), axis_number(axis2, source.ndim)
    if axes[0] == axes[1]:
        raise ValueError("axis1 and axis2 cannot be the same")
    return sum_of(diagonal(moved_last(source, axes), offset), -1, dtype)
