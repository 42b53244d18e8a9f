"""`lw.reduce`."""

import functools
import itertools
import operator
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from lanewise.errors import LaunchError
from lanewise.ir.forms import Leaf
from lanewise.language.tracking import followed
from lanewise.runtime.device import Device
from lanewise.runtime.interop.outlines import outline_of_vector
from lanewise.runtime.job import Job, begin, check_has_values, job_on
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import element_type
from lanewise.runtime.schedule.queue import Queue

from .arguments import Dtype, Operand, check_output
from .combiners import plan_reduction
from .folds import ALWAYS_ALIKE, Operator, check_result_type
from .kernels.readers import read_vector
from .passes import Passes, plan_passes, run_passes

_NAMES = ("x", "out")


@followed
def reduce(
    x: object,
    op: Operator = operator.add,
    *,
    initial: complex | np.generic | None = None,
    dtype: npt.DTypeLike | None = None,
    out: object = None,
    queue: Queue | None = None,
) -> Any:
    """Combines all the elements of `x` with an associative and commutative `op`, in one order on every device.

    Gives a NumPy scalar, or `out`, an array of one element. With both `out` and `queue`, it does not wait.
    """
    if type(x) is not np.ndarray and type(x) is not Array and out is None and (outline := outline_of_vector(x)):
        home, source_type, size = outline
        job, source, target = job_on(queue, home), cast(Operand, x), None  # Importing it would cost more than the rest.
    else:
        job, arrays = begin(queue, _NAMES, (x,) if out is None else (x, out))
        source, target = arrays[0], None if out is None else arrays[1]
        source_type, size = source.dtype, source.size
    passes = (_kept_plan if type(op) in ALWAYS_ALIKE else _plan)(
        job.device,
        op,
        source_type,
        None if dtype is None else element_type(dtype),
        None if target is None else target.dtype,
    )
    reduction = passes.reduction
    start = reduction.identity if initial is None else reduction.start(initial)
    if target is None:
        check_has_values(source)
        results, views = job.cells(reduction.results)
    elif target.size != 1:
        raise LaunchError(f"out has shape {target.shape}, but must have exactly one element.")
    else:
        check_output(_NAMES, arrays)
        results = (target,)
    if source.ndim != 1 and size:
        source = _flattened(job, source, reduction.carried[0].dtype.kind in "biu")
    run_passes(job, passes, results, start, size, (source,))
    job.finish(out is None)
    return views[0][()] if out is None else out


def _plan(device: Device, op: Operator, source: Dtype, dtype: Dtype | None, out: Dtype | None) -> Passes:
    reduction = plan_reduction(op, Leaf(source), dtype, out)
    check_result_type(out, reduction.results[0].dtype)
    return plan_passes(device, reduction, read_vector)


_kept_plan = functools.lru_cache(_plan)


def _flattened(job: Job, x: Operand, is_exact: bool) -> Operand:
    """The elements in C order: a view if one stride can step through them, else a copy."""
    if x.ndim == 1:
        return x
    if _has_one_stride(x):
        return x.reshape(x.size)
    if is_exact and _has_one_stride(x.T):
        return x.T.reshape(x.size)
    copy = job.empty(x.shape, x.dtype)
    job.copy(copy, x)
    return copy.reshape(x.size)


def _has_one_stride(x: Operand) -> bool:
    axes = [(extent, stride) for extent, stride in zip(x.shape, x.strides, strict=True) if extent != 1]
    return all(outer == extent * inner for (_, outer), (extent, inner) in itertools.pairwise(axes))
