"""`lw.reduce`."""

import functools
import operator
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from lanewise.ir.forms import Leaf
from lanewise.language.tracking import followed
from lanewise.runtime.device import Device
from lanewise.runtime.interop.outlines import outline_of_vector
from lanewise.runtime.job import Operand, begin, check_has_values, job_on
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.runtime.memory.view import element_type
from lanewise.runtime.repeats import Repeats
from lanewise.runtime.schedule.queue import Queue

from .arguments import check_holds_total, check_output
from .brief_reductions import BriefReductions
from .combiners import plan_reduction
from .folds import ALWAYS_ALIKE, Operator, check_result_type
from .kernels.readers import read_vector
from .line_passes import reduce_lines
from .lines import axis_numbers, flattened, has_one_stride
from .passes import Passes, plan_passes, run_passes

_NAMES = ("x", "out")
_REPEATS = Repeats()


@followed
def reduce(
    x: object,
    op: Operator = operator.add,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    initial: complex | np.generic | None = None,
    dtype: npt.DTypeLike | None = None,
    out: object = None,
    queue: Queue | None = None,
) -> Any:
    """Combines the elements of `x`, or those along `axis`, with an associative and commutative `op`.

    The order is the same on every device. Gives `out`, a new array, or a NumPy scalar, for which it always waits.
    """
    is_whole = axis is None and not keepdims
    is_plain = is_whole and initial is dtype is out is queue is None and type(op) in ALWAYS_ALIKE
    if is_plain and (total := _REPEATS.run(op, (x,), None, None, None)) is not False:
        return total
    if is_plain and (total := _BRIEF.run(x, op)) is not None:
        return total
    if is_whole and out is None and type(x) not in (np.ndarray, Array) and (outline := outline_of_vector(x)):
        home, source_type, size = outline
        job, source, target = job_on(queue, home), cast(Operand, x), None  # Importing it would cost more than the rest.
    else:
        job, arrays = begin(queue, _NAMES, (x,) if out is None else (x, out))
        job, source, target = job.noting(), arrays[0], None if out is None else arrays[1]
        source_type, size = source.dtype, source.size
    passes = (_kept_plan if type(op) in ALWAYS_ALIKE else _plan)(
        job.device,
        op,
        source_type,
        None if dtype is None else element_type(dtype),
        None if target is None else target.dtype,
    )
    reduction = passes.reduction
    start = reduction.start(initial)
    axes = () if is_whole else axis_numbers(axis, source.ndim)
    shape = () if is_whole else _result_shape(source.shape, axes, bool(keepdims))
    if not size and any(source.shape[each] == 0 for each in axes):
        reduction.needed(start)
    if target is not None:
        check_holds_total("out", target, shape)
        check_output(_NAMES, arrays)
    elif shape:
        target = out = job.new_output(shape, reduction.results[0].dtype, x, x)
    else:
        check_has_values(source)
        (target,), views = job.cells(reduction.results)

    if not shape or target.size == 1:
        if source.ndim != 1 and size:
            is_exact = reduction.carried[0].dtype.kind in "biu"
            may_turn = is_exact and has_one_stride(source.shape[::-1], source.strides[::-1])
            source = flattened(job, source.T if may_turn else source)
        run_passes(job, passes, (target,), start, size, (source,))
    elif size:
        reduce_lines(job, reduction, target, start, source, axes)
    elif target.size:
        job.fill(target, target.dtype.type(reduction.needed(start)[0]))
    job.finish(out is None)
    if is_plain:
        job.offer(_REPEATS, op, (x,), target)
    return views[0][()] if out is None else out


@functools.lru_cache
def _result_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    return tuple(1 if k in axes else length for k, length in enumerate(shape) if keepdims or k not in axes)


def _plan(device: Device, op: Operator, source: DType, dtype: DType | None, out: DType | None) -> Passes:
    reduction = plan_reduction(op, Leaf(source), dtype, out)
    check_result_type(out, reduction.results[0].dtype)
    return plan_passes(device, reduction, read_vector)


_kept_plan = functools.lru_cache(_plan)
_BRIEF = BriefReductions(_kept_plan)
