"""Running totals, in the order of `lw.scan`, and differences."""

import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from lanewise.language.constants import Const
from lanewise.language.hints import Number

from .axes import ArrayLike, as_array, axis_number, moved_last, replaced
from .dtypes import Dtype, accumulator, chosen, widened
from .making import astype, flatten
from .primitives import COLUMNS, Array, Shape, each, likely, tabulate
from .reductions import Combine, adding, multiplying, without_nan
from .registry import Function, implements

SEGMENT = 32 * COLUMNS
"""Part of the order: another size gives other bits."""
_STEPS = (1, 2, 4, 8, 16)


def _scan(line: Array, combine: Combine, levels: int = 3) -> None:
    """In place. Each row is scanned alone, and then takes the total of all before it."""
    count = len(line)
    rows = (count + COLUMNS - 1) // COLUMNS

    def scan_row(index: Shape) -> None:
        first = index[0] * COLUMNS
        for step in _STEPS:
            for k in range(step, min(count - first, COLUMNS)):
                if k & step:
                    line[first + k] = combine(line[first + (k & -step) - 1], line[first + k])

    def segment_total(index: Shape) -> Number:
        first = index[0] * SEGMENT + COLUMNS - 1
        total = line[first]
        for end in range(COLUMNS, SEGMENT, COLUMNS):
            total = combine(total, line[first + end])
        return total

    def carry_through_segment(index: Shape) -> None:
        carry = before[index[0] - 1] if index[0] else line[COLUMNS - 1]
        for row in range(max(index[0] * COLUMNS, 1), min(index[0] * COLUMNS + COLUMNS, rows)):
            carries[row] = carry
            carry = combine(carry, line[min(row * COLUMNS + COLUMNS, count) - 1])

    def take_carry(index: Shape) -> None:
        place = index[0] + COLUMNS
        line[place] = combine(carries[place // COLUMNS], line[place])

    if levels == 0:  # Only past 2**30 elements.
        for k in range(1, count):
            line[k] = combine(line[k - 1], line[k])
        return
    each((rows,), scan_row)
    if likely(count > COLUMNS):
        before = tabulate(((count - 1) // SEGMENT,), segment_total)
        if likely(count > 2 * SEGMENT):
            _scan(before, combine, levels - 1)
        carries = np.empty(rows, line.dtype)
        each((len(before) + 1,), carry_through_segment)
        each((count - COLUMNS,), take_carry)


def _cumulative(operation: Callable[[Dtype], Combine], instead_of_nan: int | None = None) -> Function:
    def cumulative(a: ArrayLike, axis: Const[int | None] = None, dtype: Const[DTypeLike | None] = None) -> Array:
        given = as_array(a) if instead_of_nan is None else without_nan(a, instead_of_nan)
        source = flatten(given) if axis is None else given
        result = chosen(dtype, widened(source.dtype))
        totals = astype(astype(source, result, copy=False), accumulator(result))
        lines = moved_last(totals, (axis_number(0 if axis is None else axis, source.ndim),))
        each(lines.shape[:-1], lambda index: _scan(lines[index], operation(result)))
        return astype(totals, result, copy=False)

    return cumulative


implements(np.cumsum, method="cumsum")(_cumulative(adding))
implements(np.cumprod, method="cumprod")(_cumulative(multiplying))
implements(np.nancumsum)(_cumulative(adding, instead_of_nan=0))
implements(np.nancumprod)(_cumulative(multiplying, instead_of_nan=1))


@implements(np.diff)
def diff(a: ArrayLike, n: Const[int] = 1, axis: Const[int] = -1) -> Array:
    source = as_array(a)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return source
    along = axis_number(axis, source.ndim)
    minus = operator.ne if source.dtype.kind == "b" else operator.sub

    def difference(index: Shape) -> Number:
        return minus(source[replaced(index, along, index[along] + 1)], source[index])

    return diff(tabulate(replaced(source.shape, along, max(source.shape[along] - 1, 0)), difference), n - 1, axis)
