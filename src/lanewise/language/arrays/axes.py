"""Shapes, axes and broadcasting, for the functions of this package."""

import math
import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from lanewise.language.hints import Number

from .primitives import Array, Shape, broadcast, common_length, permuted, tabulate

ArrayLike: TypeAlias = Number
"""An array, a number, or lists and tuples of them."""
Axes: TypeAlias = int | tuple[int, ...] | None
Item: TypeAlias = Callable[[int], Number]
"""Gives an element by its place along a line."""


def as_array(a: ArrayLike) -> Array:
    """In a kernel, an array with no axes is a NumPy scalar. `at` reads either."""
    return a if isinstance(a, np.ndarray) else np.asarray(a)


def at(a: ArrayLike, index: Shape) -> Number:
    return a[index] if isinstance(a, np.ndarray) else a


def integers(given: ArrayLike) -> Shape:
    """A shape or some axes, which may be written as one integer."""
    return tuple(operator.index(n) for n in (given if isinstance(given, (tuple, list, np.ndarray)) else (given,)))


def axis_number(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(f"axis {axis} is out of bounds for array of dimension {ndim}")
    return operator.index(axis) % ndim


def axis_numbers(axis: Axes, ndim: int) -> Shape:
    """In ascending order. None stands for all."""
    if axis is None:
        return tuple(range(ndim))
    given = tuple(axis_number(one, ndim) for one in integers(axis))
    axes = tuple(k for k in range(ndim) if k in given)
    if len(axes) < len(given):
        raise ValueError("duplicate value in 'axis'")
    return axes


def other_axes(axes: Shape, ndim: int) -> Shape:
    return tuple(k for k in range(ndim) if k not in axes)


def moved_last(a: Array, axes: Shape) -> Array:
    return permuted(a, other_axes(axes, a.ndim) + axes) if axes else a


def replaced(shape: Shape, axis: int, length: int) -> Shape:
    return shape[:axis] + (length,) + shape[axis + 1 :]


def unravel(place: int, shape: Shape) -> Shape:
    """The index of the element at `place` in C order."""
    if len(shape) < 2:
        return (place,)[: len(shape)]
    return unravel(place // shape[-1], shape[:-1]) + (place % shape[-1],)


def flat(a: Array) -> Item:
    return lambda place: at(a, unravel(place, a.shape))


def common_shape(*shapes: Shape) -> Shape:
    ndim = max(len(shape) for shape in shapes)
    return tuple(common_length(*(shape[-k] for shape in shapes if len(shape) >= k)) for k in range(ndim, 0, -1))


def elementwise(function: Callable[..., Number], *operands: ArrayLike) -> Number:
    """Applies a function of numbers. Python's numbers stay weak, and None is handed on."""
    arrays = tuple(np.asarray(operand) if isinstance(operand, (tuple, list)) else operand for operand in operands)
    shape = common_shape((), *(a.shape for a in arrays if isinstance(a, np.ndarray)))
    spread = tuple(broadcast(a, shape) if isinstance(a, np.ndarray) else a for a in arrays)
    return tabulate(shape, lambda index: function(*(at(a, index) for a in spread)))


def count_along(a: Array, axis: Axes) -> int:
    return math.prod(a.shape[k] for k in axis_numbers(axis, a.ndim))


def along(a: Array, axis: Axes, keepdims: bool, reduce: Callable[[int, Item], Number]) -> Number:
    """`reduce(count, item)` of each line. Several axes make one line, in C order."""
    axes = axis_numbers(axis, a.ndim)
    kept, lines = other_axes(axes, a.ndim), moved_last(a, axes)
    lengths = lines.shape[len(kept) :]

    def of_line(index: Shape) -> Number:
        line = tuple(index[k] for k in kept) if keepdims else index
        return reduce(math.prod(lengths), lambda place: at(lines, line + unravel(place, lengths)))

    with_ones = tuple(1 if k in axes else a.shape[k] for k in range(a.ndim))
    return tabulate(with_ones if keepdims else lines.shape[: len(kept)], of_line)
