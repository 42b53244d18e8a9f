"""`lw.scan`.

The order is the same on every device, and keeps left operands on the left. A sub-group takes a segment of
`SEGMENT_ROWS` rows, scans each row of `COLUMNS` neighbours with `lw.sub_group.scan`, and carries the total from row to
row. One pass finds each segment's total, those are scanned in the same way, and a last pass starts each segment from
the total of those before it. So no group waits for another, and memory is read twice and written once.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lanewise import language as lw
from lanewise.errors import LaunchError
from lanewise.runtime.kernel.definition import Kernel, kernel
from lanewise.runtime.schedule.queue import Queue

from .arguments import check_output
from .folds import Fold, combine, element, make_fold
from .job import Job

COLUMNS = 32
SEGMENT_ROWS = 32
SEGMENT = SEGMENT_ROWS * COLUMNS
"""Part of the order: another size gives other bits."""


class Schedule(NamedTuple):
    """How many rows an item loads at once, and how many segments a group takes. They leave the bits alone."""

    rows: int
    per_group: int


SCHEDULES = {"cuda": Schedule(rows=32, per_group=4)}
"""By back end."""
DEFAULT_SCHEDULE = Schedule(rows=1, per_group=1)


def scan(
    x: Any,
    op: Callable[[Any, Any], Any] = operator.add,
    *,
    initial: Any = None,
    exclusive: bool = False,
    dtype: Any = None,
    out: Any = None,
    queue: Queue | None = None,
) -> Any:
    """The running totals of the 1-D array `x` under an associative `op`, in one order on every device.

    Element i covers `initial` and `x[:i + 1]`, or `x[:i]` if `exclusive`. Gives `out`; with `queue`, it does not wait.
    """
    job = Job(queue, x=x, out=out)
    source, target = job.arrays
    if source.ndim != 1:
        raise LaunchError(f"x has shape {source.shape}, but scan takes a 1-D array; reshape it.")
    fold = make_fold(op, source, dtype, target, commutes=False)
    start = fold.start(initial)
    head = fold.identity("An exclusive scan") if exclusive and start is None else start
    if target is not None:
        if target.shape != source.shape:
            raise LaunchError(f"out has shape {target.shape}, but must have the shape of x, {source.shape}.")
        check_output(target, "out", x=source)
    else:
        target = out = job.new_output(source.shape, fold.dtype)

    if not exclusive:
        _run_passes(job, source, target, fold, start)
    elif source.size:
        # Shifting the inclusive scan keeps the bits of the two alike.
        _run_passes(job, source[:-1], target[1:], fold, start)
        job.fill(target[:1], head)
    job.finish()
    return out


def _run_passes(job: Job, x: Any, out: Any, fold: Fold, start: np.generic | None) -> None:
    rows, per_group = SCHEDULES.get(job.device.backend, DEFAULT_SCHEDULE)
    schedule = Schedule(fold.rows_at_once(rows), per_group)

    def launch(step: Kernel, segments: int, *arguments: Any) -> None:
        group_size = per_group * COLUMNS
        size = lw.round_up(segments * COLUMNS, group_size)
        job.launch(fold.with_checks(step), size, x, *arguments, fold.op, schedule, group_size=group_size)

    if x.size == 0:
        return
    earlier = (x.size - 1) // SEGMENT
    before = job.small_scratch("before", earlier, fold.accumulator)
    if earlier:
        totals = job.small_scratch("totals", earlier, fold.accumulator)
        launch(total_segments, earlier, totals, start)
        _run_passes(job, totals, before, fold, None)
    launch(scan_segments, earlier + 1, out, before, start)


@kernel(sub_group_size=COLUMNS)
def total_segments(x: Any, totals: Any, start: Any, op: lw.Const[Any], schedule: lw.Const[Schedule]) -> None:
    segment = _segment(schedule)
    if segment >= totals.size:
        return
    dtype, column = totals.dtype, lw.sub_group.lane()
    total, has_total = dtype.type(0), False
    for batch in range(SEGMENT_ROWS // schedule.rows):
        first = segment * SEGMENT + batch * schedule.rows * COLUMNS + column
        values = tuple(element(x, first + row * COLUMNS, op, dtype, start) for row in range(schedule.rows))
        for value in values:
            row_total = lw.sub_group.reduce(value, lambda a, b: combine(op, a, b, dtype))
            total = combine(op, total, row_total, dtype) if has_total else row_total
            has_total = True
    if column == 0:
        totals[segment] = total


@kernel(sub_group_size=COLUMNS)
def scan_segments(x: Any, out: Any, before: Any, start: Any, op: lw.Const[Any], schedule: lw.Const[Schedule]) -> None:
    """`before[i]` is the total of segments 0 to i."""
    segment = _segment(schedule)
    if segment > before.size:
        return
    dtype, column = before.dtype, lw.sub_group.lane()
    carry, has_carry = (before[segment - 1], True) if segment > 0 else (dtype.type(0), False)
    if start is not None:
        carry, has_carry = combine(op, start, carry, dtype) if has_carry else start, True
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
