"""Medians. Only a very short line is sorted. Counting moves nothing, so it needs no memory and lanes can share it."""

import numpy as np

from lanewise.ir.elements import number_class
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft, is_followed, select
from lanewise.language.scalars import bitcast

from .axes import ArrayLike, Axes, Item, along, as_array
from .dtypes import accumulator, inexact, require_order
from .order import exchange_neighbours
from .primitives import fold, likely, tabulate
from .reductions import count_numbers
from .registry import Function, implements

_MOST_SORTED, _MOST_COMPARED_IN_PAIRS = 9, 96


def _larger(x: Number, y: Number) -> Number:
    return select(x > y, x, y)


def _smaller(x: Number, y: Number) -> Number:
    return select(x < y, x, y)


def _by_sorting(count: int, item: Item, numbers: int) -> tuple[Number, Number]:
    line = tabulate((min(count, _MOST_SORTED),), lambda index: item(index[0]))
    exchange_neighbours((line,))
    return line[(numbers - 1) // 2], line[numbers // 2]


def _by_ranks(count: int, item: Item, numbers: int, least: Number) -> tuple[Number, Number]:
    """The element at a rank is the largest that has no more than that many below it."""

    def candidates(k: int) -> tuple[Number, Number]:
        x, below = item(k), 0
        for other in range(count):
            below += int(item(other) < x)
        x = _larger(x, least)
        return select(2 * below < numbers, x, least), select(2 * below <= numbers, x, least)

    return fold(count, candidates, lambda a, b: (_larger(a[0], b[0]), _larger(a[1], b[1])))


def _halfway(low: Number, high: Number) -> Number:
    """Among the values that their type has, rounded down, so that any range is used up within as many steps as bits."""
    if low.dtype.kind == "m":
        a, b = np.int64(low), np.int64(high)
        return number_class(low.dtype)((a & b) + ((a ^ b) >> 1))
    whole = np.int64 if low.dtype.itemsize == 8 else np.int32
    a, b = (select(x < 0, -bitcast(abs(x), whole), bitcast(abs(x), whole)) for x in (low, high))
    middle = (a & b) + ((a ^ b) >> 1)
    size = bitcast(abs(middle), low.dtype.type)
    return select(middle < 0, -size, size)


def _by_halving(count: int, item: Item, numbers: int, most: Number) -> tuple[Number, Number]:
    """Torben's method: each pass counts the elements up to a pivot, and finds the nearest on either side."""

    def split(pivot: Number, low: Number, high: Number) -> tuple[int, Number, Number]:
        def sides(k: int) -> tuple[int, Number, Number]:
            x = item(k)
            return int(x <= pivot), select(x <= pivot, x, low), select(x > pivot, x, high)

        return fold(count, sides, lambda a, b: (a[0] + b[0], _larger(a[1], b[1]), _smaller(a[2], b[2])))

    low, high = -most, most
    for _ in range(8 * low.dtype.itemsize):
        if not low < high:
            break
        under, below, above = split(_halfway(low, high), low, high)
        if 2 * under == numbers:
            return below, above
        low, high = select(2 * under < numbers, (above, high), (low, below))
    return low, high


def _with_derivative(value: Number, count: int, item: Item) -> Number:
    """That of the first element which equals it."""
    if not is_followed():
        return value
    return graft(value, item(fold(count, lambda k: select(item(k) == value, k, count - 1), min)))


def _median(skips_nan: bool) -> Function:
    def median(a: ArrayLike, axis: Const[Axes] = None, *, keepdims: Const[bool] = False) -> Number:
        source = as_array(a)
        require_order(source.dtype)
        result = inexact(source.dtype)
        real = number_class(accumulator(result))

        def of_line(count: int, element: Item) -> Number:
            def item(k: int) -> Number:
                return graft(real(element(k)), 0)

            numbers = count_numbers(count, item)
            if numbers == 0 or (numbers < count and not skips_nan):
                return number_class(result)(np.nan)
            most = real(2**63 - 1) if result.kind == "m" else real(np.inf)
            if likely(count <= _MOST_SORTED):
                middles = tuple(graft(real(middle), 0) for middle in _by_sorting(count, element, numbers))
            elif likely(count <= _MOST_COMPARED_IN_PAIRS):
                middles = _by_ranks(min(count, _MOST_COMPARED_IN_PAIRS), item, numbers, -most)
            else:
                middles = _by_halving(count, item, numbers, most)
            low, high = (_with_derivative(middle, count, lambda k: real(element(k))) for middle in middles)
            return result.type((low if numbers & 1 else (low + high) / 2) + 0)

        return along(source, axis, keepdims, of_line)

    return median


implements(np.median)(_median(skips_nan=False))
implements(np.nanmedian)(_median(skips_nan=True))
