"""Launches the passes that reduce each line along some axes of an array.

They have the order of `passes`, but an item or a team takes a whole line, where that gives a group a block of one.
"""

import functools
import math

from lanewise.language.arrays.primitives import COLUMNS
from lanewise.runtime.job import Job, Operand
from lanewise.runtime.kernel.definition import kernel
from lanewise.runtime.memory.layout import Shape

from .combiners import Reduction
from .folds import rows_at_once, with_checks
from .kernels import axes as kernels
from .kernels.values import Numbers
from .lines import Groups, dense_copy, grouped, others_in_memory, transposed
from .passes import blocks_and_totals

_ROWS = {"cpu": 16, "gpu": 32}
_LINES_FOR_A_UNIT = {"cpu": 4, "gpu": 16}
"""With fewer, long lines are cut among the cores or multiprocessors."""
_JOIN_ROWS, _REDUCE_LINES = kernel(kernels.join_rows), kernel(kernels.reduce_lines)


def reduce_lines(job: Job, reduction: Reduction, out: Operand, start: Numbers | None, x: Operand, axes: Shape) -> None:
    """`out` has the other axes of `x`, and perhaps these too with a length of 1. `x` must have elements."""
    groups, out_groups = _groups(x.shape, x.strides, axes, out.ndim)
    aside, results = None, grouped(out, out_groups)
    if results is None:
        out = transposed(out, sum(out_groups, ()))
        aside = job.empty(out.shape, out.dtype)
        results = aside.reshape(math.prod(out.shape[: len(out_groups[0])]), -1)
    if (lines := grouped(x, groups)) is None:
        lines = dense_copy(job, transposed(x, sum(groups, ()))).reshape(results.shape[0], -1, results.shape[1])
    _run_passes(job, reduction, results, start, lines)
    if aside is not None:
        job.copy(out, aside)


@functools.lru_cache(maxsize=256)
def _groups(shape: Shape, strides: Shape, axes: Shape, out_ndim: int) -> tuple[Groups, Groups]:
    """For the source, the axes that lie outside a line in memory, its own, and those inside; and for the result."""
    step = min((abs(strides[axis]) for axis in axes if shape[axis] > 1), default=math.inf)
    others = others_in_memory(strides, axes)
    outer = tuple(axis for axis in others if abs(strides[axis]) >= step)
    inner = others[len(outer) :]
    if out_ndim == len(shape):
        return (outer, axes, inner), (outer + axes, inner)
    return (outer, axes, inner), tuple(tuple(map(sorted(others).index, group)) for group in (outer, inner))


def _run_passes(job: Job, reduction: Reduction, out: Operand, start: Numbers | None, x: Operand) -> None:
    combiner, kind, (outer, count, inner) = reduction.combiner, job.device.kind, x.shape
    rows, flat = rows_at_once(combiner.op, _ROWS[kind]), grouped(x, ((0,), (1, 2)))
    are_few = outer * inner < _LINES_FOR_A_UNIT[kind] * job.device.compute_units
    if count > (COLUMNS if inner > 1 else rows * COLUMNS) and (are_few or (inner > 1 and flat is not None)):
        blocks, fewer = blocks_and_totals(count, rows * COLUMNS)
        totals = job.scratch("totals", (outer, fewer, inner), reduction.carried[0].dtype)
        flat = dense_copy(job, x).reshape(outer, -1) if flat is None else flat
        join, size = with_checks(_JOIN_ROWS, combiner.op), (outer, blocks, COLUMNS * inner)
        job.launch(join, size, combiner, rows, grouped(totals, ((0,), (1, 2))), start, flat)
        _run_passes(job, reduction, out, start, totals)
    elif inner > 1:
        job.launch(with_checks(_REDUCE_LINES, combiner.op), (outer, inner), combiner, out, start, x)
    else:
        job.launch(with_checks(_REDUCE_LINES, combiner.op), outer, combiner, out, start, flat)
