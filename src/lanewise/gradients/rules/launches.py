"""Launches, with or without `reduce=`."""

import operator
from collections.abc import Hashable
from functools import partial
from typing import Any, cast

import numpy as np

from lanewise.gradients.memory import moves
from lanewise.gradients.operations.base import Numbers, Perform
from lanewise.gradients.operations.launches import Launch, Sum, leaves_of, stand_in
from lanewise.gradients.refusals import STOP, refuse
from lanewise.gradients.scalars import TrackedFloat, node_of
from lanewise.gradients.trace import Trace
from lanewise.ir.forms import Leaf
from lanewise.language.structures import leaves as leaves_in
from lanewise.language.structures import mapped
from lanewise.language.tracking import is_tracked, plain_number
from lanewise.library.combiners import host_value
from lanewise.library.folds import Operator
from lanewise.library.launches import Returns, launch_and_reduce
from lanewise.runtime.binding.flattening import Flat, flatten
from lanewise.runtime.binding.sizes import launch_axes, lengths_of
from lanewise.runtime.device import DeviceChoice
from lanewise.runtime.job import job_on
from lanewise.runtime.kernel.definition import BoundKernel, Kernel, unbound
from lanewise.runtime.kernel.derived import derivatives_of
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import Operand, View
from lanewise.runtime.reducing import Reducing, asks_to_reduce
from lanewise.runtime.schedule.queue import Queue, blocking_queue

from .arrays import element, graft
from .choice import trace_for, trace_of

SUMS = (operator.add, np.add)
_PLAIN_AXES = {int, range}


def launch(
    kernel: Kernel | BoundKernel,
    size: object,
    args: tuple[object, ...],
    group: object,
    device: DeviceChoice,
    queue: Queue | None,
    keywords: Reducing,
) -> object:
    if keywords and asks_to_reduce(keywords):
        return _launch_and_reduce(kernel, size, args, group, device, queue, **cast(Any, keywords))
    if type(kernel) is BoundKernel:
        kernel, args = unbound(kernel, args)
    asked, line = (device, None) if queue is None else (queue._device, queue._timeline)
    if not isinstance(kernel, Kernel):
        if is_tracked(args):
            refuse(
                "Lanewise did not compile this function, so it has no derivative",
                f"wrap it in lw.custom_vjp, or {STOP}",
            )
        return moves.run(cast(Kernel, kernel), size, args, group, asked, queue)
    (typed, home), leaves = flatten(kernel, size, args, group, asked, line)
    places = leaves_of(typed)
    arrays = cast("list[Operand]", [leaves[place] for place in places.arrays] if places.numbers else leaves)
    trace = trace_for(leaves, map(arrays.__getitem__, places.writes), queue)
    if trace is None:
        return moves.run(kernel, size, args, group, asked, queue)
    if type(size) is not int and (type(size) is not tuple or not _PLAIN_AXES.issuperset(map(type, size))):
        size = launch_axes(size)
    numbers = [leaves[place] for place in places.numbers] if places.numbers else ()
    tracked = tuple([place for place in places.numbers if node_of(leaves[place])]) if numbers else ()
    key: list[Hashable] = [typed, home, size, tracked]
    for array in arrays:
        if isinstance(array, View) and (store := trace.stores.get(id(array._allocation))) is not None:
            key += store, store.shadow, array._offset, array._shape, array._strides
        else:
            key.append(trace.window(array, home))
    operation = trace.operations.get(known := tuple(key))
    if operation is None:
        operation = Launch(typed, home, size, [trace.window(array, home) for array in arrays], tracked)
        trace.remember(known, operation)
    return trace.follow(operation, arrays, numbers, partial(moves.run, kernel, size, args, group, asked, queue), queue)


def backward_launches(
    kernel: Kernel | BoundKernel, size: object, args: tuple[object, ...], group: object, device: DeviceChoice
) -> list[tuple[Kernel, object, tuple[object, ...]]]:
    """For `lw.explain`: each kernel, with its size and with arguments that are only good for compiling it."""
    kernel, args = unbound(kernel, args)
    (typed, home), leaves = flatten(kernel, size, args, group, device, None)
    found = derivatives_of(typed, tuple(place for place, leaf in enumerate(leaves) if is_tracked(leaf)))
    shape, dtypes = lengths_of(launch_axes(size)), leaves_of(typed).dtypes
    shadows = (
        Array._new(shape, dtypes[place], home) if isinstance(leaves[place], TrackedFloat) else leaves[place]
        for place in found.shadowed
    )
    flat = *map(plain_number, leaves), *shadows
    return [(derived, own_size, flat) for derived, own_size in found.backward(size)]


def _launch_and_reduce(
    kernel: Kernel | BoundKernel,
    size: object,
    args: tuple[object, ...],
    group: object,
    device: DeviceChoice,
    queue: Queue | None,
    reduce: Operator,
    initial: object = None,
    into: object = None,
) -> object:
    """A sum has a derivative of its own. Any other stores the items' values, and its passes are ordinary launches."""
    call = Returns.of(kernel, size, args, group, device, queue, into)
    leaves = flatten(call.asker, size, (call.function, *call.args), group, call.home, queue and queue._timeline)[1]
    trace = trace_of([*leaves, *leaves_in(initial)])
    if trace is None:
        return launch_and_reduce(kernel, size, args, group, device, queue, reduce, initial, into)
    own = queue or blocking_queue(call.home)
    job = job_on(own, None)
    targets = call.targets(job, into)
    passes = call.passes(reduce, targets)
    reduction, start = passes.reduction, passes.reduction.start(mapped(plain_number, initial))
    cells = tuple(job.empty(shape, dtype) for dtype, shape in reduction.results)
    is_sum = any(reduce is op for op in SUMS) and isinstance(call.form, Leaf)
    if is_tracked(initial) and not (is_sum and type(initial) is TrackedFloat):
        refuse_initial()
    if is_sum and call.items and reduction.carried == reduction.results:
        values = stand_in((*cells[0].shape, call.items), cells[0].dtype, call.home)
        flat = flatten(*call.keeping(reduction, (values,)), group, call.home, queue and queue._timeline)
        perform = partial(call.run, job_on(queue, call.home), passes, cells, start)
        _follow_sum(trace, flat, launch_axes(size), cells[0], start or (), perform, queue)
    else:
        call.run_apart(job, call.passes(reduce, targets, is_apart=True), cells, start)
    graft(trace, cells[0], initial)
    for target, cell in zip(targets or (), cells, strict=False):
        own.copy(target, cell.reshape(target.shape))
    if queue is not None:
        return queue.mark()
    own.wait()
    if into is not None:
        return None
    results = (cell if cell.ndim else element(cell) for cell in cells)
    return next(results) if isinstance(call.form, Leaf) else host_value(results, call.form)


def _follow_sum(
    trace: Trace, flat: Flat, size: object, cell: Array, start: Numbers, perform: Perform, queue: Queue | None
) -> None:
    (typed, home), leaves = flat
    places = leaves_of(typed)
    arrays = [cell, *(cast(Operand, leaves[place]) for place in places.arrays[1:])]
    trace_for(leaves, map(arrays.__getitem__, places.writes), queue)
    tracked = tuple(place for place in places.numbers if node_of(leaves[place]))
    operation = Sum(typed, home, size, [trace.window(array, home) for array in arrays], tracked, start)
    trace.follow(operation, arrays, [leaves[place] for place in places.numbers], perform, queue)


def refuse_initial() -> None:
    refuse("initial= may be tracked only as one number, for a sum", f"combine it with the result afterwards, or {STOP}")
