"""Copies, fills, and the host's reads and stores of elements."""

from typing import cast

import numpy as np

from lanewise.errors import LaunchError
from lanewise.gradients.memory import moves
from lanewise.gradients.operations.base import Node
from lanewise.gradients.operations.copies import Copy, Fill, Graft
from lanewise.gradients.operations.numbers import Element
from lanewise.gradients.refusals import OWN_ARRAY, STOP, refuse
from lanewise.gradients.scalars import node_of
from lanewise.gradients.trace import Trace, hidden
from lanewise.ir.elements import is_inexact
from lanewise.language.structures import leaves, mapped
from lanewise.language.tracking import TrackedNumber, is_tracked, plain_number
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.device import Device
from lanewise.runtime.launch import launch
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.copies import Number, as_element, copy_task, fill_task
from lanewise.runtime.memory.creation import asarray, empty, empty_like
from lanewise.runtime.memory.view import Operand, View, overlap
from lanewise.runtime.schedule.event import Event
from lanewise.runtime.schedule.queue import Queue, blocking_queue

from .choice import trace_for, trace_of


def copy(queue: Queue, destination: Operand, source: Operand, stops: bool = False) -> Event:
    """If it `stops`, the destination gets no derivative."""
    device, timeline, arrays = queue._device, queue._timeline, (destination, source)
    is_ours = isinstance(destination, View) and destination._allocation.is_ours
    if not is_ours and trace_of([source]):
        refuse(
            "This takes a tracked array's values to memory that another library owns or was given",
            f"keep them in an lw.Array ({OWN_ARRAY}), or {STOP}",
        )
    trace = trace_for(arrays, [destination], queue) if is_ours else None
    task = hidden(copy_task, device, timeline, *arrays)
    if trace is None:
        return timeline.submit(task)
    home = cast(View, destination).device
    operation = Copy(trace.window(destination, home), trace.window(source, home), stops)
    return cast(Event, trace.follow(operation, arrays, (), lambda: timeline.submit(task), queue))


def fill(queue: Queue, array: Operand, value: Number) -> Event:
    trace = trace_for((array, value), [array], queue)
    task = hidden(fill_task, queue._device, queue._timeline, array, value)
    if trace is None:
        return queue._timeline.submit(task)
    window, numbers = trace.window(array, queue._device), (as_element(value, array.dtype),)
    if window.store.is_foreign and node_of(value):
        graft(trace, array, value)  # Which refuses, before anything is written.
    event = trace.follow(Fill(window), [array], numbers, lambda: queue._timeline.submit(task), queue)
    graft(trace, array, value)
    return cast(Event, event)


def graft(trace: Trace, array: Operand, number: object) -> None:
    """Adds the number's derivative to each element's."""
    if (node := node_of(number)) is not None and is_inexact(array.dtype):
        home = array.device if isinstance(array, View) else device_for(())
        trace.follow(Graft(trace.window(array, home)), [array], (node,))


def element(array: Array) -> object:
    """Of an array with no axes."""
    trace = trace_of([array])
    if trace is None:
        return array[()]
    if array.dtype.kind == "c":
        refuse("This reads a complex number of a tracked array on the host", f"take its parts in a kernel, or {STOP}")
    operation, value = Element(trace.window(array, array.device)), hidden(array._view(0, (1,), (0,)).__getitem__, 0)
    trace.follow(operation, [array], (node := Node(),))
    return trace.number(value, node)


def numbers_in(results: object) -> object:
    """With a number for each array that has no axes."""
    return mapped(lambda array: array if array.ndim else element(array), results)


def assign(target: Array, value: object) -> None:
    """`target[...] = value`, which is tracked or holds something tracked."""
    queue = blocking_queue(target.device)
    if isinstance(value, TrackedNumber):
        queue.fill(target, cast(Number, value)).wait()
    else:
        _assign_array(target, value if isinstance(value, Array) else stack(value, target.device))


def _assign_array(target: Array, source: Array) -> None:
    if (source.shape, source.dtype) == (target.shape, target.dtype):
        return blocking_queue(target.device).copy(target, source).wait()
    while source.ndim > target.ndim and len(source) == 1:
        source = source[0, ...]
    _check_fit(target, source.shape)
    if source.device is not target.device or overlap(target, source):
        source = asarray(source, device=target.device, copy=True)
    launch(moves.assign_elements, target.shape, target, moves.broadcast(source, target.shape))


def stack(value: object, device: Device | None = None) -> Array:
    """The array that NumPy would make of a number, or of nested lists of numbers and arrays."""

    def blank(leaf: object) -> object:
        return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape) if isinstance(leaf, Array) else plain_number(leaf)

    model = asarray(mapped(blank, value), device="cpu")
    whole = empty(model.shape, model.dtype, device=device_for(leaves(value), device))
    for index, item in enumerate(value) if isinstance(value, tuple | list) else [(..., value)]:
        whole[index] = item
    return whole


def _check_fit(target: Array, shape: tuple[int, ...]) -> None:
    pairs = zip(reversed(shape), reversed(target.shape), strict=False)
    if len(shape) > target.ndim or any(own not in (1, length) for own, length in pairs):
        raise LaunchError(f"The value has shape {shape}, which does not fit {target.dtype} of shape {target.shape}.")


def stopped(value: object) -> object:
    """A plain number, or a plain copy: what is tracked is the memory."""
    if isinstance(value, TrackedNumber):
        return value._value
    if is_tracked(getattr(value, "__dict__", ())):
        refuse(
            f"lw.stop_gradient does not copy a {type(value).__name__}", "use it on the tracked attributes themselves"
        )
    if not isinstance(value, Array) or trace_of([value]) is None:
        return value
    copy(blocking_queue(value.device), plain := empty_like(value), value, stops=True).wait()
    return plain
