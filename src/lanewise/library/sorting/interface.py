"""`lw.sort` and `lw.argsort`."""

from typing import Any

import numpy as np

from lanewise.errors import ArgumentTypeError, LaunchError
from lanewise.language.tracking import followed
from lanewise.library.arguments import check_output, may_overlap
from lanewise.library.lines import axis_number, dense_copy, flattened, lines_of_both
from lanewise.runtime.job import begin
from lanewise.runtime.repeats import Repeats
from lanewise.runtime.schedule.queue import Queue

from .keys import coding_of
from .network import plan_network, run_network
from .radix import run_radix

_NAMES = ("x", "out")
_REPEATS = Repeats(), Repeats()


@followed
def sort(x: object, axis: int | None = -1, *, out: object = None, queue: Queue | None = None) -> Any:
    """`x` in rising order along `axis`, as by NumPy's stable sort: NaN comes last.

    Gives `out`, which may be `x`. With `queue`, it does not wait.
    """
    return _sort(x, axis, out, queue, False)


@followed
def argsort(x: object, axis: int | None = -1, *, out: object = None, queue: Queue | None = None) -> Any:
    """The `int64` indexes that sort `x` along `axis`. Equal elements keep their order, and NaN comes last.

    Gives `out`. With `queue`, it does not wait.
    """
    return _sort(x, axis, out, queue, True)


def _sort(x: object, axis: int | None, out: object, queue: Queue | None, gives_places: bool) -> object:
    is_plain = out is None and queue is None and type(axis) is int
    if is_plain and (result := _REPEATS[gives_places].run(axis, (x,), None, None, None)) is not False:
        return result
    job, arrays = begin(queue, _NAMES, (x,) if out is None else (x, out))
    job, source = job.noting(), arrays[0]
    coding, dtype = coding_of(source.dtype), np.dtype(np.int64) if gives_places else source.dtype
    if axis is None or (gives_places and not source.ndim):
        source = flattened(job, source)
    along = axis_number(0 if axis is None else axis, source.ndim)
    if out is None:
        target = out = job.new_output(source.shape, dtype, x, x)
    else:
        if (target := arrays[1]).shape != source.shape:
            raise LaunchError(f"out has shape {target.shape}, but the result has {source.shape}; pass such an array.")
        if target.dtype != dtype:
            raise ArgumentTypeError(f"out has dtype {target.dtype}, but the result is {dtype}; pass such an array.")
        check_output(_NAMES[1:], (target,))
        source = dense_copy(job, source) if may_overlap(target, source) else source
    if source.size:
        if source.ndim > 1:
            source, target = lines_of_both(source, target, along)
        isa = job.isa if job.device.backend == "cpu" else None
        if network := plan_network(job.device, isa, coding, gives_places, source.shape[-1]):
            run_network(job, network, source, target)
        else:
            run_radix(job, coding, gives_places, source, target)
    job.finish()
    if is_plain:
        job.offer(_REPEATS[gives_places], axis, (x,), out)
    return out
