"""Sorting, and searches of what is sorted. NaN comes last."""

import bisect
import operator
from collections.abc import Callable

import numpy as np

from lanewise.errors import CompileError
from lanewise.ir.elements import number_class
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft, select

from .axes import ArrayLike, as_array, axis_number, elementwise, moved_last
from .dtypes import require_order
from .making import copy, flatten
from .primitives import Array, Shape, each, likely, same_length, tabulate
from .registry import Function, implements

_LONGEST_NETWORK = 32


def _precedes(x: Number, y: Number) -> Number:
    return (x < y) | (y != y) & (x == x)


def _sort_together(axis: int, *arrays: Array) -> None:
    """Sorts the first array in place, stably, and moves the others' elements in the same way."""
    require_order(arrays[0].dtype)
    views = tuple(moved_last(a, (axis,)) for a in arrays)

    def sort_lines(index: Shape) -> None:
        lines = tuple(view[index] for view in views)
        if likely(len(lines[0]) <= _LONGEST_NETWORK):
            exchange_neighbours(lines)
        else:
            _merge_runs(lines)

    each(views[0].shape[:-1], sort_lines)


def exchange_neighbours(lines: tuple[Array, ...]) -> None:
    """No index depends on the data, so a short line stays in registers."""
    keys = lines[0]
    for end in range(1, len(keys)):
        for k in range(end, 0, -1):
            swaps = _precedes(keys[k], keys[k - 1])
            for line in lines:
                line[k - 1], line[k] = select(swaps, (line[k], line[k - 1]), (line[k - 1], line[k]))


def _merge_runs(lines: tuple[Array, ...]) -> None:
    count, width = len(lines[0]), 1
    spares = tuple(copy(line) for line in lines)
    keys = spares[0]
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for k in range(start, end):
                takes_right = (left == middle) | (right < end) & _precedes(
                    keys[min(right, end - 1)], keys[min(left, middle - 1)]
                )
                for line, spare in zip(lines, spares, strict=True):
                    line[k] = spare[select(takes_right, right, left)]
                left, right = left + int(not takes_right), right + int(takes_right)
        for line, spare in zip(lines, spares, strict=True):
            spare[:] = line
        width *= 2


def _check_kind(kind: str | None) -> None:
    if kind not in (None, "stable", "mergesort", "quicksort", "heapsort"):
        raise ValueError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got {kind!r})")


@implements(method="sort")
def sort_in_place(a: Array, axis: Const[int] = -1, kind: Const[str | None] = None, *, stable: object = None) -> None:
    _check_kind(kind)
    _sort_together(axis_number(axis, a.ndim), a)


@implements(np.sort)
def sort(a: ArrayLike, axis: Const[int | None] = -1, kind: Const[str | None] = None, *, stable: object = None) -> Array:
    keys = flatten(as_array(a)) if axis is None else copy(a)
    sort_in_place(keys, 0 if axis is None else axis, kind)
    return keys


@implements(np.argsort, method="argsort")
def argsort(
    a: ArrayLike, axis: Const[int | None] = -1, kind: Const[str | None] = None, *, stable: object = None
) -> Array:
    _check_kind(kind)
    keys = flatten(as_array(a)) if axis is None else copy(a)
    along = axis_number(0 if axis is None else axis, keys.ndim)
    places = tabulate(keys.shape, lambda index: np.int64(index[along]))
    _sort_together(along, keys, places)
    return places


def _first_place(low: int, high: int, is_past: Callable[[int], object]) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = select(is_past(middle), (low, middle), (middle + 1, high))
    return low


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: ArrayLike, v: ArrayLike, side: Const[str] = "left") -> Number:
    line, wanted = as_array(a), as_array(v)
    common = np.promote_types(line.dtype, wanted.dtype)
    require_order(common)
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    if line.ndim != 1:
        raise ValueError(f"np.searchsorted takes a 1-D array, not one of {line.ndim} dimensions")

    def is_past(element: Number, value: Number) -> object:
        return not _precedes(element, value) if side == "left" else _precedes(value, element)

    kind = number_class(common)

    def place(value: Number) -> Number:
        return np.int64(_first_place(0, len(line), lambda k: is_past(kind(line[k]), kind(value))))

    return elementwise(place, wanted)


def _bisect(is_past: Callable[[Number, Number], object]) -> Function:
    def search(a: ArrayLike, x: Number, lo: int = 0, hi: int | None = None, *, key: Function | None = None) -> int:
        def is_past_at(k: int) -> object:
            if hi is not None and k >= len(a):
                raise IndexError(f"index {k} is out of bounds for axis 0 with size {len(a)}")
            return is_past(a[k] if key is None else key(a[k]), x)

        if lo < 0:
            raise ValueError("lo must be non-negative")
        return _first_place(operator.index(lo), len(a) if hi is None or hi == -1 else operator.index(hi), is_past_at)

    return search


implements(bisect.bisect_left)(_bisect(lambda element, x: not element < x))
implements(bisect.bisect_right)(_bisect(lambda element, x: x < element))


@implements(np.interp)
def interp(x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: Number = None, right: Number = None) -> Number:
    places, values = as_array(xp), as_array(fp)
    if values.dtype.kind == "c":
        raise CompileError("Kernels have no np.interp of complex numbers: interpolate .real and .imag.")
    if places.ndim != 1 or values.ndim != 1:
        raise ValueError("np.interp takes 1-D arrays for xp and fp")
    count = same_length(len(places), len(values), "fp and xp are not of the same length.")
    if count == 0:
        raise ValueError("array of sample points is empty")

    def at_point(given: Number) -> Number:
        point = np.float64(given)
        after = _first_place(0, count, lambda k: point < np.float64(places[k]))
        low, high = max(after - 1, 0), min(after, count - 1)
        x0, x1, y0, y1 = (np.float64(number) for number in (places[low], places[high], values[low], values[high]))
        if point != point and count > 1:
            return point
        if after == 0:
            return y0 if left is None else np.float64(left)
        if after == count:
            return y0 if right is None else select(point > x0, np.float64(right), y0)
        slope = (y1 - y0) / (x1 - x0)
        from_left = slope * (point - x0) + y0
        if point == x0:
            return graft(y0, from_left)
        if from_left == from_left:
            return from_left
        from_right = slope * (point - x1) + y1  # One end is infinite.
        return select((from_right != from_right) & (y0 == y1), y0, from_right)

    return elementwise(at_point, x)
