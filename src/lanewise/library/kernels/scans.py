"""The passes of a scan, over lines along the last axis.

The order is the same on every device, and keeps left operands on the left. A sub-group takes a segment of
32 rows, scans each row of `COLUMNS` neighbours with `lw.sub_group.scan`, and carries the total from row to
row. One pass finds each segment's total, those are scanned in the same way, and a last pass starts each segment from
the total of those before it. So no group waits for another, and memory is read twice and written once.
"""

from typing import NamedTuple

from lanewise import language as lw
from lanewise.ir.elements import number_class
from lanewise.language.arrays.primitives import COLUMNS
from lanewise.language.arrays.scans import SEGMENT
from lanewise.library.arguments import Element, Elements
from lanewise.library.folds import Operator, combine, element
from lanewise.runtime.memory.layout import DType

from .values import Index, line_of, product, unravel


class Schedule(NamedTuple):
    """How many rows an item loads at once, and how many segments a group takes. They leave the bits alone."""

    rows: int
    per_group: int


def total_segments(
    op: lw.Const[Operator], schedule: lw.Const[Schedule], start: Element, all_totals: Elements, lines: Elements
) -> None:
    number, count = _segment(schedule), all_totals.shape[lines.ndim - 1]
    if number >= all_totals.size:
        return
    line, segment = unravel(number, (0, count)) if lines.ndim > 1 else (0, number)
    x, dtype, column = line_of(lines, line), all_totals.dtype, lw.sub_group.lane()
    total, has_total = number_class(dtype)(0), False
    for batch in range(SEGMENT // COLUMNS // schedule.rows):
        first = segment * SEGMENT + batch * schedule.rows * COLUMNS + column
        values = tuple(element(x, first + row * COLUMNS, op, dtype, start) for row in range(schedule.rows))
        for value in values:
            row_total = lw.sub_group.reduce(value, lambda a, b: combine(op, a, b, dtype))
            total = combine(op, total, row_total, dtype) if has_total else row_total
            has_total = True
    if column == 0:
        line_of(all_totals, line)[segment] = total


def scan_segments(
    op: lw.Const[Operator],
    schedule: lw.Const[Schedule],
    start: Element,
    before: Elements,
    outs: Elements,
    lines: Elements,
) -> None:
    """Element i of a line of `before` is the total of segments 0 to i."""
    number, count = _segment(schedule), before.shape[lines.ndim - 1] + 1
    if number >= count * product(lines.shape[: lines.ndim - 1]):
        return
    line, segment = unravel(number, (0, count)) if lines.ndim > 1 else (0, number)
    x, out, dtype, column = line_of(lines, line), line_of(outs, line), before.dtype, lw.sub_group.lane()
    carry, has_carry = _carry_into(segment, line_of(before, line), op, start)
    # Lanes past the end repeat a real element, so that `op` meets no value that is not the caller's.
    last = element(x, x.size - 1, op, dtype, start)
    for first in range(segment * SEGMENT, min((segment + 1) * SEGMENT, x.size), schedule.rows * COLUMNS):
        places = tuple(first + row * COLUMNS + column for row in range(schedule.rows))
        values = tuple(element(x, place, op, dtype, start) if place < x.size else last for place in places)
        for place, value in zip(places, values):  # noqa: B905 - both have one entry a row
            running = lw.sub_group.scan(value, lambda a, b: combine(op, a, b, dtype))
            if has_carry:
                running = combine(op, carry, running, dtype)
            if place < x.size:
                out[place] = running
            carry, has_carry = lw.sub_group.broadcast(running, COLUMNS - 1), True


def _segment(schedule: Schedule) -> int:
    """This sub-group's segment. Alone in its group, it needs no vote where sub-groups are emulated."""
    if schedule.per_group == 1:
        return lw.group_id(0)
    return lw.group_id(0) * schedule.per_group + lw.sub_group.id()


def _carry_into(segment: int, before: Elements, op: Operator, start: Element) -> tuple[Element, bool]:
    carry, has_carry = (before[segment - 1], True) if segment > 0 else (number_class(before.dtype)(0), False)
    if start is not None:
        return combine(op, start, carry, before.dtype) if has_carry else start, True
    return carry, has_carry


def total_segments_across(
    op: lw.Const[Operator], width: lw.Const[int], start: Element, totals: Elements, lines: Elements
) -> None:
    """In this pair an item takes a segment alone, for lines that are short or lie side by side."""
    index, segment = _line_and_segment(lines)
    x, dtype, total = lines[index], totals.dtype, number_class(totals.dtype)(0)
    for first in range(segment * SEGMENT, (segment + 1) * SEGMENT, COLUMNS):
        row_total = _scanned_row(x, first, width, op, dtype, start)[width - 1]
        total = combine(op, total, row_total, dtype) if first % SEGMENT else row_total
    totals[index][segment] = total


def scan_segments_across(
    op: lw.Const[Operator], width: lw.Const[int], start: Element, before: Elements, outs: Elements, lines: Elements
) -> None:
    """`width` is that of a row, or enough for a shorter line."""
    index, segment = _line_and_segment(lines)
    x, out, dtype = lines[index], outs[index], before.dtype
    carry, has_carry = _carry_into(segment, before[index], op, start)
    for first in range(segment * SEGMENT, min((segment + 1) * SEGMENT, x.size), COLUMNS):
        row = _scanned_row(x, first, width, op, dtype, start)
        if has_carry:
            row = tuple(combine(op, carry, running, dtype) for running in row)
        for column, running in enumerate(row):
            if first + column < x.size:
                out[first + column] = running
        carry, has_carry = row[width - 1], True


def _line_and_segment(lines: Elements) -> tuple[Index, int]:
    outer, segment, inner = lw.global_id()
    return (*unravel(outer, lines.shape[: lines.ndim - 2]), inner), segment


def _scanned_row(
    x: Elements, first: int, width: int, op: Operator, dtype: DType, start: Element
) -> tuple[Element, ...]:
    """In the order of `lw.sub_group.scan`."""
    row = tuple(element(x, min(first + k, x.size - 1), op, dtype, start) for k in range(width))
    for step in (1, 2, 4, 8, 16):
        row = tuple(combine(op, row[(k & -step) - 1], row[k], dtype) if k & step else row[k] for k in range(width))
    return row
