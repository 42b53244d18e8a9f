"""Views of an array as lines along some of its axes."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex, cast

import numpy as np

from lanewise.errors import ArgumentTypeError, AxisError, LaunchError
from lanewise.runtime.job import Job
from lanewise.runtime.memory.layout import Shape, merge_axes

from .arguments import Operand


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
    numbers = sorted(axis_number(axis, ndim) for axis in (axes if isinstance(axes, tuple) else (axes,)))
    if len(set(numbers)) < len(numbers):
        raise LaunchError(f"axis={axes!r} names an axis twice; name each once.")
    return tuple(numbers)


def transposed(x: Operand, axes: Sequence[int]) -> Operand:
    if isinstance(x, np.ndarray):
        return x.transpose(axes)
    return x._view(0, tuple(x.shape[axis] for axis in axes), tuple(x.strides[axis] for axis in axes))


def lines_of_both(x: Operand, out: Operand, axis: int) -> tuple[Operand, Operand]:
    """Views with that axis last. The others are in the order of the memory of `x`, and merged where both allow."""
    others = sorted((*range(axis), *range(axis + 1, x.ndim)), key=lambda other: -abs(x.strides[other]))
    x, out = transposed(x, (*others, axis)), transposed(out, (*others, axis))
    shape = (*(length for length, _ in merge_axes(x.shape[:-1], x.strides[:-1], out.strides[:-1])), x.shape[-1])
    return x.reshape(shape), out.reshape(shape)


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
