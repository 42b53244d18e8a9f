"""Launches the passes that reduce each line along some axes of an array."""

import itertools
import math

from lanewise.language.arrays.primitives import COLUMNS
from lanewise.runtime.binding.sizes import Size
from lanewise.runtime.job import Job
from lanewise.runtime.kernel.definition import kernel
from lanewise.runtime.memory.layout import Shape

from .arguments import Operand
from .combiners import Reduction
from .folds import rows_at_once, with_checks
from .kernels import axes as kernels
from .kernels.values import Numbers
from .lines import dense_copy, has_one_stride, transposed

_ROWS = {"cpu": 16, "gpu": 32}
_LINES_FOR_A_UNIT = {"cpu": 4, "gpu": 16}
"""With fewer, long lines are cut among the cores or multiprocessors."""
_JOIN_ROWS, _REDUCE_LINES = kernel(kernels.join_rows), kernel(kernels.reduce_lines)


def reduce_lines(job: Job, reduction: Reduction, out: Operand, start: Numbers | None, x: Operand, axes: Shape) -> None:
    """`out` has the other axes of `x`, which must have elements."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    order = sorted(range(len(kept)), key=lambda k: -abs(x.strides[kept[k]]))
    step = min((abs(x.strides[axis]) for axis in axes if x.shape[axis] > 1), default=math.inf)
    outer = [kept[k] for k in order if abs(x.strides[kept[k]]) >= step]
    x = transposed(x, (*outer, *axes, *(kept[k] for k in order[len(outer) :])))
    out, cuts = transposed(out, order), (len(outer), len(outer) + len(axes))
    x = x if _can_group(x, cuts) else dense_copy(job, x)
    results = out if _can_group(out, cuts[:1]) else job.empty(out.shape, out.dtype)
    _run_passes(job, reduction, _grouped(results, cuts[:1]), start, _grouped(x, cuts))
    if results is not out:
        job.copy(out, results)


def _groups(cuts: Shape) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise((0, *cuts, None))]


def _can_group(x: Operand, cuts: Shape) -> bool:
    return all(has_one_stride(x.shape[group], x.strides[group]) for group in _groups(cuts))


def _grouped(x: Operand, cuts: Shape) -> Operand:
    return x.reshape(tuple(math.prod(x.shape[group]) for group in _groups(cuts)))


def _run_passes(job: Job, reduction: Reduction, out: Operand, start: Numbers | None, x: Operand) -> None:
    combiner, kind, (outer, count, inner) = reduction.combiner, job.device.kind, x.shape
    rows = rows_at_once(combiner.op, _ROWS[kind])
    is_flat = has_one_stride(x.shape[1:], x.strides[1:])
    are_few = outer * inner < _LINES_FOR_A_UNIT[kind] * job.device.compute_units
    if count > (COLUMNS if inner > 1 else rows * COLUMNS) and (are_few or (inner > 1 and is_flat)):
        whole, rest = divmod(count, rows * COLUMNS)
        fewer, lines = whole * COLUMNS + min(rest, COLUMNS), x if is_flat else dense_copy(job, x)
        totals = job.empty((outer, fewer * inner), reduction.carried[0].dtype)
        size: Size = (outer, whole + (rest > 0), COLUMNS * inner)
        job.launch(with_checks(_JOIN_ROWS, combiner.op), size, combiner, rows, totals, start, lines.reshape(outer, -1))
        _run_passes(job, reduction, out, start, totals.reshape(outer, fewer, inner))
    else:
        size, lines = ((outer, inner), x) if inner > 1 else (outer, x[:, :, 0])
        job.launch(with_checks(_REDUCE_LINES, combiner.op), size, combiner, out, start, lines)
