"""Views of an array as lines along some of its axes."""

import functools
import operator
from collections.abc import Sequence
from typing import SupportsIndex, cast

import numpy as np

from lanewise.errors import ArgumentTypeError, AxisError, LaunchError
from lanewise.runtime.job import Job, Operand, restrided
from lanewise.runtime.memory.layout import Shape, merge_axes

Groups = tuple[Shape, ...]
"""Each of an array's axes is in one."""


def axis_number(axis: object, ndim: int) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise ArgumentTypeError(f"axis={axis!r} must be an integer.")
    number = operator.index(cast(SupportsIndex, axis))
    if not -ndim <= number < ndim:
        raise AxisError(number, ndim)
    return number % ndim


def axis_numbers(axes: object, ndim: int) -> Shape:
    """In rising order; all of them for None."""
    if axes is None:
        return tuple(range(ndim))
    if not isinstance(axes, tuple):
        return (axis_number(axes, ndim),)
    numbers = sorted(axis_number(axis, ndim) for axis in axes)
    if len(set(numbers)) < len(numbers):
        raise LaunchError(f"axis={axes!r} names an axis twice; name each once.")
    return tuple(numbers)


def transposed(x: Operand, axes: Sequence[int]) -> Operand:
    if isinstance(x, np.ndarray):
        return x.transpose(axes)
    return restrided(x, _picked(x.shape, axes), _picked(x.strides, axes))


def grouped(x: Operand, groups: Groups) -> Operand | None:
    """A view with one axis for each group, or None if that needs a copy. `x` must have elements."""
    if (found := _grouping(x.shape, x.strides, groups)) is None:
        return None
    order, shape, strides = found
    return x.transpose(order).reshape(shape) if isinstance(x, np.ndarray) else restrided(x, shape, strides)


@functools.lru_cache(maxsize=256)
def _grouping(shape: Shape, strides: Shape, groups: Groups) -> tuple[Shape, Shape, Shape] | None:
    runs = [merge_axes(_picked(shape, group), _picked(strides, group)) or [(1, (0,))] for group in groups]
    if any(len(each) > 1 for each in runs):
        return None
    return sum(groups, ()), tuple(each[0][0] for each in runs), tuple(each[0][1][0] for each in runs)


def _picked(numbers: Shape, axes: Sequence[int]) -> Shape:
    return tuple(numbers[axis] for axis in axes)


def others_in_memory(strides: Shape, axes: Shape) -> Shape:
    """The axes that are not among these, from the longest stride."""
    return tuple(sorted((axis for axis in range(len(strides)) if axis not in axes), key=lambda k: -abs(strides[k])))


def lines_of_both(x: Operand, out: Operand, axis: int) -> tuple[Operand, Operand]:
    """Views with that axis last. The others are in the order of the memory of `x`, and merged where both allow."""
    groups = _lines_of_both(x.shape, x.strides, out.strides, axis)
    return cast(Operand, grouped(x, groups)), cast(Operand, grouped(out, groups))


@functools.lru_cache(maxsize=256)
def _lines_of_both(shape: Shape, strides: Shape, out_strides: Shape, axis: int) -> Groups:
    others = others_in_memory(strides, (axis,))
    groups: list[Shape] = []
    for other in (other for other in others if shape[other] > 1):
        if groups and all(each[groups[-1][-1]] == each[other] * shape[other] for each in (strides, out_strides)):
            groups[-1] += (other,)
        else:
            groups.append((other,))
    return *groups, (*(other for other in others if shape[other] == 1), axis)


def has_one_stride(shape: Shape, strides: Shape) -> bool:
    return len(merge_axes(shape, strides)) < 2


def dense_copy(job: Job, x: Operand) -> Operand:
    job.copy(copy := job.empty(x.shape, x.dtype), x)
    return copy


def flattened(job: Job, x: Operand) -> Operand:
    """The elements in C order: a view if one stride can step through them, else a copy."""
    if x.ndim == 1:
        return x
    return (x if not x.size or has_one_stride(x.shape, x.strides) else dense_copy(job, x)).reshape(x.size)
