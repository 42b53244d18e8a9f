"""`lw.scan`.

The order is the same on every device, and keeps left operands on the left. A sub-group takes a segment of
`SEGMENT_ROWS` rows, scans each row of `COLUMNS` neighbours with `lw.sub_group.scan`, and carries the total from row to
row. One pass finds each segment's total, those are scanned in the same way, and a last pass starts each segment from
the total of those before it. So no group waits for another, and memory is read twice and written once.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lanewise import language as lw
from lanewise.errors import LaunchError
from lanewise.ir.elements import number_class
from lanewise.language.tracking import followed
from lanewise.runtime.device import Device
from lanewise.runtime.job import Job, begin
from lanewise.runtime.kernel.definition import Kernel, kernel
from lanewise.runtime.memory.view import element_type
from lanewise.runtime.schedule.queue import Queue

from .arguments import Dtype, Element, Elements, Operand, check_output, scalar
from .folds import ALWAYS_ALIKE, Fold, Operator, check_result_type, combine, element, make_fold, rows_at_once

_NAMES = ("x", "out")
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


@dataclass(frozen=True, slots=True)
class Plan:
    """All that a call works out from its operator, its types and its device."""

    fold: Fold
    schedule: Schedule
    first_pass: Kernel
    last_pass: Kernel


@followed
def scan(
    x: object,
    op: Operator = operator.add,
    *,
    initial: complex | np.generic | None = None,
    exclusive: bool = False,
    dtype: npt.DTypeLike | None = None,
    out: object = None,
    queue: Queue | None = None,
) -> Any:
    """The running totals of the 1-D array `x` under an associative `op`, in one order on every device.

    Element i covers `initial` and `x[:i + 1]`, or `x[:i]` if `exclusive`. Gives `out`; with `queue`, it does not wait.
    """
    job, arrays = begin(queue, _NAMES, (x,) if out is None else (x, out))
    source, target = arrays[0], None if out is None else arrays[1]
    if source.ndim != 1:
        raise LaunchError(f"x has shape {source.shape}, but scan takes a 1-D array; reshape it.")
    plan = (_kept_plan if type(op) in ALWAYS_ALIKE else _plan)(
        job.device,
        op,
        source.dtype,
        None if dtype is None else element_type(dtype),
        None if target is None else target.dtype,
    )
    start = None if initial is None else scalar(initial, plan.fold.accumulator, "initial")
    if target is None:
        target = out = job.new_output(source.shape, plan.fold.dtype, x, x)
    elif target.shape != source.shape:
        raise LaunchError(f"out has shape {target.shape}, but must have the shape of x, {source.shape}.")
    else:
        check_output(_NAMES, arrays)

    if exclusive:
        head = plan.fold.needed_identity("An exclusive scan") if start is None else start
        # Shifting the inclusive scan keeps the bits of the two alike.
        _run_passes(job, source[:-1], target[1:], plan, start)
        job.fill(target[:1], head)
    else:
        _run_passes(job, source, target, plan, start)
    job.finish()
    return out


def add_up(job: Job, counts: Operand, ends: Operand) -> None:
    """The running totals of a vector, as a step of another call."""
    _run_passes(job, counts, ends, _kept_plan(job.device, operator.add, counts.dtype, ends.dtype, ends.dtype), None)


def _plan(device: Device, op: Operator, source: Dtype, dtype: Dtype | None, out: Dtype | None) -> Plan:
    fold = make_fold(op, source, dtype, out, commutes=False)
    check_result_type(out, fold.dtype)
    rows, per_group = SCHEDULES.get(device.backend, DEFAULT_SCHEDULE)
    schedule = _one_schedule(rows_at_once(fold.op, rows), per_group)
    return Plan(fold, schedule, fold.with_checks(total_segments), fold.with_checks(scan_segments))


_kept_plan = functools.lru_cache(_plan)
_one_schedule = functools.cache(Schedule)  # A launch knows a constant soonest if it is the very same object.


def _run_passes(job: Job, x: Operand, out: Operand, plan: Plan, start: np.generic | None) -> None:
    fold, schedule = plan.fold, plan.schedule
    earlier, group = (x.size - 1) // SEGMENT, schedule.per_group * COLUMNS
    if earlier < 0:
        return
    before = job.small_scratch("before", earlier, fold.accumulator)
    if earlier:
        totals = job.small_scratch("totals", earlier, fold.accumulator)
        size = lw.round_up(earlier * COLUMNS, group)
        job.launch(plan.first_pass, size, x, totals, start, fold.op, schedule, group_size=group)
        _run_passes(job, totals, before, plan, None)
    size = (earlier // schedule.per_group + 1) * group
    job.launch(plan.last_pass, size, x, out, before, start, fold.op, schedule, group_size=group)


@kernel(sub_group_size=COLUMNS)
def total_segments(
    x: Elements, totals: Elements, start: Element, op: lw.Const[Operator], schedule: lw.Const[Schedule]
) -> None:
    segment = _segment(schedule)
    if segment >= totals.size:
        return
    dtype, column = totals.dtype, lw.sub_group.lane()
    total, has_total = number_class(dtype)(0), False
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
def scan_segments(
    x: Elements, out: Elements, before: Elements, start: Element, op: lw.Const[Operator], schedule: lw.Const[Schedule]
) -> None:
    """`before[i]` is the total of segments 0 to i."""
    segment = _segment(schedule)
    if segment > before.size:
        return
    dtype, column = before.dtype, lw.sub_group.lane()
    carry, has_carry = (before[segment - 1], True) if segment > 0 else (number_class(dtype)(0), False)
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
