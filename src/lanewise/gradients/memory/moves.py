"""Starts work behind a trace's back, and has the few kernels that traces need. On a GPU none of it waits."""

import numpy as np

from lanewise.language.ids import global_id
from lanewise.library.reduction import reduce
from lanewise.runtime.binding.path import bind_and_follow
from lanewise.runtime.binding.work import Inputs
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.definition import Kernel, kernel
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.allocation import Allocation
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.copies import copy_task
from lanewise.runtime.memory.view import NumpyArray, Operand, View
from lanewise.runtime.schedule.event import Event
from lanewise.runtime.schedule.queue import Queue, blocking_queue
from lanewise.runtime.schedule.timeline import blocking_timeline

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.uint32)
_FEW_BYTES = 1 << 15
"""The host copies this many sooner than it starts a kernel."""


@kernel(checked=False)
def assign_elements(destination: NumpyArray, source: NumpyArray) -> None:
    destination[global_id()] = destination.dtype.type(source[global_id()])


@kernel(checked=False)
def _add_elements(destination: NumpyArray, source: NumpyArray) -> None:
    destination[global_id()] += source[global_id()]


@kernel(checked=False)
def _add_number(destination: NumpyArray, number: np.generic, is_blank: bool) -> None:
    destination[global_id()] = number if is_blank else destination[global_id()] + number


@kernel(checked=False)
def _zero_elements(destination: NumpyArray) -> None:
    destination[global_id()] = 0


@kernel(checked=False)
def _flag_differences(flag: NumpyArray, a: NumpyArray, b: NumpyArray) -> None:
    if a[global_id(0)] != b[global_id(0)]:
        flag[0] += 1


def start(
    kernel: Kernel, size: object, args: tuple[object, ...], group: object, device: object, queue: Queue | None = None
) -> Event | None:
    """A launch. It gives no event if it is over."""
    line = None if queue is None else queue._timeline
    task = kernel._follow(size, args, group, device, line)
    task = task or bind_and_follow(kernel, Inputs(size, args, group, device, line))
    if task is True:
        return None
    event = (line or blocking_timeline(task.place)).submit(task)
    if line is None and task.place is None:
        event.wait()
    return event


def run(
    kernel: Kernel, size: object, args: tuple[object, ...], group: object, device: object, queue: Queue | None
) -> Event | None:
    """As `queue.launch`, or else as `lw.launch`."""
    event = start(kernel, size, args, group, device, queue)
    if queue is not None:
        return event or queue._timeline.event
    if event is not None:
        event.wait()
    return None


def words(allocation: Allocation, low: int, count: int) -> Array:
    """These bytes, in the widest integers that suit."""
    dtype = _BYTE if (count | low) % _WORD.itemsize else _WORD
    return Array._over(allocation, low, (count // dtype.itemsize,), (dtype.itemsize,), dtype, False)


def copy_words(destination: Array, source: Operand, queue: Queue | None = None) -> None:
    to = destination._allocation
    if to.nbytes <= _FEW_BYTES and type(source) is Array and _is_at_hand(to) and _is_at_hand(source._allocation):
        destination._on_host().data[:] = source._on_host().data  # It keeps the GIL, and so needs no ticket.
    else:
        start(assign_elements, destination._shape, (destination, source), None, to.device, queue)


def _is_at_hand(allocation: Allocation) -> bool:
    return allocation.is_quiet and allocation.is_free and allocation.is_ours and allocation.device._gpu is None


def are_equal(ours: Array, other: Operand, queue: Queue | None) -> bool:
    flag = Array._new((1,), np.dtype(np.int64), ours.device)
    zero(flag)
    start(_flag_differences, ours.shape, (flag, ours, other), None, ours.device, queue)
    return not flag[0]


def copy(destination: Array, source: Operand) -> None:
    """They may overlap, or be on two devices."""
    line = blocking_queue(destination.device)._timeline
    line.submit(copy_task(destination.device, line, destination, source)).wait()


def copied(source: Operand, device: Device) -> Array:
    copy(made := Array._new(source.shape, source.dtype, device), source)
    return made


def add(destination: Array, source: Operand, is_blank: bool = False) -> None:
    """A destination that `is_blank` counts as zeros, whatever it holds."""
    if isinstance(source, View) and source.device is not destination.device:
        source = copied(source, destination.device)
    _each(assign_elements if is_blank else _add_elements, destination, source)


def add_number(destination: Array, number: float, is_blank: bool = False) -> None:
    args = destination, destination.dtype.type(number), is_blank
    start(_add_number, destination.shape, args, None, destination.device)


def zero(destination: Array) -> None:
    _each(_zero_elements, destination)


def total(array: Array) -> float:
    return float(reduce(array).real)


def broadcast(array: Array, shape: layout.Shape) -> Array:
    """The shapes must fit, as for `np.broadcast_to`."""
    own = [0 if length == 1 else stride for length, stride in zip(array.shape, array.strides, strict=True)]
    return array._view(0, shape, tuple([0] * len(shape) + own)[len(own) :])


def _each(work: Kernel, *arrays: Array | Operand) -> None:
    """Over as few axes as can be, so that few variants are compiled."""
    first = arrays[0]
    assert isinstance(first, Array)
    if first.ndim != 1 and all(isinstance(array, View) for array in arrays):
        axes = layout.merge_axes(first.shape, *(array.strides for array in arrays)) or [(1, (0,) * len(arrays))]
        shape, strides = tuple(length for length, _ in axes), zip(*(steps for _, steps in axes), strict=True)
        arrays = tuple(array._view(0, shape, own) for array, own in zip(arrays, strides, strict=True))  # type: ignore[union-attr]
    start(work, arrays[0].shape, arrays, None, first.device)
