"""Runs a vectorized function on arrays whose memory is at hand: makes or checks the results, and launches."""

import enum
import types
from collections.abc import Sequence
from typing import cast

import numpy as np

from lanewise.errors import ArgumentTypeError, LaunchError
from lanewise.ir.forms import Leaf
from lanewise.library.arguments import check_output, may_overlap
from lanewise.library.folds import ALWAYS_ALIKE
from lanewise.runtime.device import DeviceChoice
from lanewise.runtime.job import Job, Operand, job_for
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.memory.layout import Shape
from lanewise.runtime.memory.view import is_same_view
from lanewise.runtime.schedule.queue import Queue

from .planning import Call, Sketch, Spelling, common_shape, is_number, leaves_of

_PLAIN = (types.NoneType, str, enum.Enum, np.dtype, type, range, *ALWAYS_ALIKE)


def run(
    spelling: Spelling, given: tuple[object, ...], out: object, device: DeviceChoice, queue: Queue | None
) -> tuple[Job, object]:
    """The job, and the call's result."""
    targets = () if out is None else out if isinstance(out, tuple) else (out,)
    job = job_for(queue, device, (*given, *targets)).noting()
    values, arrays = _take(job, spelling, given)
    call = spelling.broadcast(values, [None if a is None else Sketch(a.dtype, a.shape, a.strides) for a in arrays])
    hides_arrays = any(a is None and _may_hold_arrays(value) for value, a in zip(values, arrays, strict=True))
    form, home = spelling.results(call, values, (queue and job.device) or device if hides_arrays else "cpu")
    if hides_arrays and queue is None and device is None and home is not job.device:
        if all(type(array) is np.ndarray for array in arrays if array is not None):
            return run(spelling, given, out, home, None)  # Only now are the arrays in objects known.
    leaves = leaves_of(form)
    if out is not None:
        outs = [job.adopt("out", target) for target in targets]
        _write_over(job, _fitted(call, leaves, outs), leaves, values, outs, hides_arrays)
        job.finish()
        return job, out
    order = _order_of(call, leaves)
    results = [job.new_result(call.shape + leaf.shape, leaf.dtype, given, order) for leaf in leaves]
    _launch(job, call, leaves, values, [job.adopt("out", result) for result in results], order)
    job.finish()
    return job, results[0] if isinstance(form, Leaf) else tuple(results)


def _take(job: Job, spelling: Spelling, given: tuple[object, ...]) -> tuple[list[object], list[Operand | None]]:
    """Each value as the kernel is to have it, and again if it is an array to take apart."""
    arrays = [
        None if is_constant or is_number(value) else job.array_in(name, value)
        for name, value, is_constant in zip(spelling.names, given, spelling.are_constants, strict=True)
    ]
    return [value if array is None else array for value, array in zip(given, arrays, strict=True)], arrays


def _may_hold_arrays(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_may_hold_arrays, value))
    return not (is_number(value) or isinstance(value, _PLAIN))


def _order_of(call: Call, leaves: Sequence[Leaf], *outs: Operand) -> str:
    """As for a ufunc, it is "F" if the arrays lie that way."""
    if len(call.shape) < 2 or any(call.cores) or any(leaf.shape for leaf in leaves):
        return "C"
    arrays = (*filter(None, call.arrays), *outs)
    steps = ([abs(s) for n, s in zip(a.shape, a.strides, strict=True) if n > 1 and s] for a in arrays)
    votes = {each[0] < each[-1] for each in steps if len(each) > 1}
    return "F" if votes == {True} else "C"


def _fitted(call: Call, leaves: Sequence[Leaf], outs: Sequence[Operand]) -> Call:
    """The call with the shape of `out`, to which its inputs may broadcast."""
    if len(outs) != len(leaves):
        raise LaunchError(f"out has {len(outs)} arrays, and the function has {len(leaves)} results: pass one for each.")
    shape = outs[0].shape[: max(outs[0].ndim - len(leaves[0].shape), 0)]
    for place, (out, (dtype, core)) in enumerate(zip(outs, leaves, strict=True)):
        if common_shape(call.shape, shape) != shape or out.shape != shape + core:
            raise LaunchError(f"out has shape {out.shape}, but the result has {call.shape + core}; pass such an array.")
        if not np.can_cast(dtype, out.dtype, "same_kind"):
            raise ArgumentTypeError(
                f"out is {described(out)}, which cannot hold the {dtype} result; pass one that can."
            )
        check_output(("another result",) * place + ("out",), tuple(outs[: place + 1]))
    return call._replace(shape=shape)


def _write_over(
    job: Job, call: Call, leaves: Sequence[Leaf], values: list[object], outs: Sequence[Operand], hides_arrays: bool
) -> None:
    """An item may read the very element that it writes. With any other overlap, the results are made aside."""
    has_cores = any(call.cores) or any(leaf.shape for leaf in leaves)
    inputs = [cast(Operand, value) for value, array in zip(values, call.arrays, strict=True) if array is not None]
    places = [
        job.empty(out.shape, out.dtype)
        if hides_arrays or any(may_overlap(out, a) and (has_cores or not is_same_view(out, a)) for a in inputs)
        else out
        for out in outs
    ]
    _launch(job, call, leaves, values, places, _order_of(call, leaves, *places))
    for out, place in zip(outs, places, strict=True):
        if place is not out:
            job.copy(out, place)


def _launch(
    job: Job, call: Call, leaves: Sequence[Leaf], values: list[object], outs: Sequence[Operand], order: str
) -> None:
    if 0 in call.shape:
        return
    plan, ndim = call.spelling.plan(call, leaves, [out.strides for out in outs], order), len(call.shape)
    args = (
        value if shape is None else _reshaped(cast(Operand, value), shape, len(core), ndim if order == "F" else None)
        for value, shape, core in zip(
            (*outs, *values),
            (*plan.result_shapes, *plan.input_shapes),
            (*(leaf.shape for leaf in leaves), *call.cores),
            strict=True,
        )
    )
    job.launch(plan.kernel, plan.size, *plan.constants, *args)


def _reshaped(array: Operand, shape: Shape, core: int, transposed: int | None) -> Operand:
    if 0 in (strides := array.strides[: array.ndim - core]):
        array = array[tuple(slice(None if stride else 1) for stride in strides)]
    if transposed is not None:
        array = array.reshape((1,) * (transposed - array.ndim) + array.shape).T
    return array if array.shape == shape else array.reshape(shape)


def with_scalars(job: Job, result: object) -> object:
    """NumPy has scalars in place of arrays without axes, and those need their values now."""
    if isinstance(result, tuple):
        return tuple(with_scalars(job, part) for part in result)
    if type(result) is not np.ndarray or result.ndim:
        return result
    job.finish(must_wait=True)
    return result[()]
