"""`lw.scan`. Its order is set out in `kernels/scans.py`."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from lanewise import language as lw
from lanewise.errors import LaunchError
from lanewise.language.arrays.primitives import COLUMNS
from lanewise.language.arrays.scans import SEGMENT
from lanewise.language.tracking import followed
from lanewise.runtime.device import Device
from lanewise.runtime.job import Job, Operand, begin
from lanewise.runtime.kernel.definition import Kernel, kernel
from lanewise.runtime.memory.layout import DType
from lanewise.runtime.memory.view import element_type
from lanewise.runtime.repeats import Repeats
from lanewise.runtime.schedule.queue import Queue

from .arguments import check_output, scalar
from .folds import ALWAYS_ALIKE, Fold, Operator, check_result_type, make_fold, rows_at_once, with_checks
from .kernels import scans
from .kernels.scans import Schedule
from .lines import axis_number, lines_of_both

_NAMES = ("x", "out")
_REPEATS = Repeats()
_FEWEST_SIDE_BY_SIDE, _ROWS_OF_A_SHORT_LINE = 16, 4
_ALONG = tuple(kernel(each, sub_group_size=COLUMNS) for each in (scans.total_segments, scans.scan_segments))
_ACROSS = kernel(scans.total_segments_across), kernel(scans.scan_segments_across)

SCHEDULES = {"cuda": Schedule(rows=32, per_group=4)}
"""By back end."""
DEFAULT_SCHEDULE = Schedule(rows=1, per_group=1)


@dataclass(frozen=True, slots=True)
class Plan:
    """All that a call works out from its operator, its types and its device."""

    fold: Fold
    schedule: Schedule
    along: tuple[Kernel, ...]
    across: tuple[Kernel, ...]
    """Each has a first pass and a last."""


@followed
def scan(
    x: object,
    op: Operator = operator.add,
    *,
    axis: int | None = None,
    initial: complex | np.generic | None = None,
    exclusive: bool = False,
    dtype: npt.DTypeLike | None = None,
    out: object = None,
    queue: Queue | None = None,
) -> Any:
    """The running totals of the vector `x`, or along `axis`, under an associative `op`, in one order on every device.

    Element i covers `initial` and `x[:i + 1]`, or `x[:i]` if `exclusive`. Gives `out`; with `queue`, it does not wait.
    """
    is_plain = axis is initial is dtype is out is queue is None and not exclusive and type(op) in ALWAYS_ALIKE
    if is_plain and (result := _REPEATS.run(op, (x,), None, None, None)) is not False:
        return result
    job, arrays = begin(queue, _NAMES, (x,) if out is None else (x, out))
    job, source, target = job.noting(), arrays[0], None if out is None else arrays[1]
    if axis is None and source.ndim != 1:
        raise LaunchError(f"x has shape {source.shape}, but scan takes a 1-D array; reshape it, or pass axis=.")
    along = 0 if axis is None else axis_number(axis, source.ndim)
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

    if source.ndim > 1 and source.size:
        source, target = lines_of_both(source, target, along)
    if exclusive:
        head = plan.fold.needed_identity("An exclusive scan") if start is None else start
        # Shifting the inclusive scan keeps the bits of the two alike.
        _run_passes(job, source[..., :-1], target[..., 1:], plan, start)
        job.fill(target[..., :1], head)
    else:
        _run_passes(job, source, target, plan, start)
    job.finish()
    if is_plain:
        job.offer(_REPEATS, op, (x,), out)
    return out


def _plan(device: Device, op: Operator, source: DType, dtype: DType | None, out: DType | None) -> Plan:
    fold = make_fold(op, source, dtype, out, commutes=False)
    check_result_type(out, fold.dtype)
    rows, per_group = SCHEDULES.get(device.backend, DEFAULT_SCHEDULE)
    schedule = _one_schedule(rows_at_once(fold.op, rows), per_group)
    along, across = (tuple(with_checks(each, fold.op) for each in pair) for pair in (_ALONG, _ACROSS))
    return Plan(fold, schedule, along, across)


_kept_plan = functools.lru_cache(_plan)
_one_schedule = functools.cache(Schedule)  # A launch knows a constant soonest if it is the very same object.


def _run_passes(job: Job, x: Operand, out: Operand, plan: Plan, start: np.generic | None) -> None:
    if not x.size:
        return
    fold, schedule, lead, length = plan.fold, plan.schedule, x.shape[:-1], x.shape[-1]
    earlier, lines = (length - 1) // SEGMENT, x.size // length
    is_across = lead and (
        length <= COLUMNS or (lead[-1] >= _FEWEST_SIDE_BY_SIDE and abs(x.strides[-2]) < abs(x.strides[-1]))
    )
    if lead and length <= SEGMENT // 2:
        schedule = _one_schedule(min(schedule.rows, _ROWS_OF_A_SHORT_LINE), schedule.per_group)

    def launch(which: int, segments: int, *arrays: Operand) -> None:
        if is_across:
            size, width = (lines // lead[-1], segments, lead[-1]), min(1 << (length - 1).bit_length(), COLUMNS)
            job.launch(plan.across[which], size, fold.op, width, start, *arrays, x)
        else:
            group = schedule.per_group * COLUMNS
            items = lw.round_up(lines * segments * COLUMNS, group)
            job.launch(plan.along[which], items, fold.op, schedule, start, *arrays, x, group_size=group)

    before = job.small_scratch("before", (*lead, earlier), fold.accumulator)
    if earlier:
        totals = job.small_scratch("totals", (*lead, earlier), fold.accumulator)
        launch(0, earlier, totals)
        _run_passes(job, totals, before, plan, None)
    launch(1, earlier + 1, before, out)
