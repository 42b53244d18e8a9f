"""The tasks of `Queue.copy` and `Queue.fill`."""

from typing import Any, TypeGuard

import numpy as np

from lanewise.drivers.base import Stream
from lanewise.errors import LaunchError
from lanewise.runtime.binding.placement import allocations, check_reach, on_host
from lanewise.runtime.device import Device
from lanewise.runtime.schedule.task import Task, nothing

from . import transfers
from .view import NumpyArray, Operand, View, element_type, is_readonly


def copy_task(device: Device, stream: Stream | None, destination: Operand, source: Operand) -> Task:
    """Either array may be on any device: a copy is how data crosses."""
    _check_writable("destination", destination)
    if destination.shape != source.shape:
        raise LaunchError(f"destination has shape {destination.shape} and source {source.shape}; they must be equal.")
    if destination.dtype != source.dtype:
        raise LaunchError(f"destination has dtype {destination.dtype} and source {source.dtype}; they must be equal.")
    reads, writes = allocations([("destination", destination, True), ("source", source, False)])
    if source.size == 0:
        return Task(nothing, reads, writes, device._gpu, blocks=stream is None)
    target, origin = _reached(destination, device), _reached(source, device)
    if stream is not None and _is_here(target, device) and _is_here(origin, device):
        step = transfers.copy(stream, device, target, origin)
        return Task(lambda _: step(), reads, writes, device._gpu, blocks=False)
    # Page-locked memory on one side needs no device.
    target, origin = (on_host(x) if isinstance(x, View) and x.memory == "host" else x for x in (target, origin))

    def move(view: View, function: Any, *arrays: Operand) -> None:
        if stream is not None and _is_here(view, device):
            function(stream, device, *arrays)
        else:
            assert view.device._gpu is not None
            with view.device._gpu.transfers() as other_stream:
                function(other_stream, view.device, *arrays)

    def run(ticket: int) -> None:
        if isinstance(origin, View):
            values = np.empty(origin.shape, origin.dtype) if isinstance(target, View) else target
            move(origin, transfers.download, values, origin)
        else:
            values = origin
        if isinstance(target, View):
            move(target, transfers.upload, target, values)
        elif values is not target:
            # NumPy overlooks an overlap between vectors of different strides.
            np.copyto(target, values.copy() if np.may_share_memory(target, values) else values)

    return Task(run, reads, writes, device._gpu)


def fill_task(device: Device, stream: Stream | None, array: Operand, value: Any) -> Task:
    _check_writable("array", array)
    check_reach("array", array, device)
    element = as_element(value, element_type(array.dtype, "The array's dtype"))
    _, writes = allocations([("array", array, True)])
    target = _reached(array, device)
    if not isinstance(target, View):
        return Task(lambda _: np.copyto(target, element), (), writes, device._gpu)
    assert stream is not None
    step = transfers.fill(stream, device, target, element) if target.size else lambda: None
    return Task(lambda _: step(), (), writes, device._gpu, blocks=False)


def as_element(value: Any, dtype: np.dtype[Any]) -> NumpyArray:
    """A number as NumPy would store it, in an array of no dimensions."""
    element = np.empty((), dtype)
    try:
        if np.ndim(value) or isinstance(value, str | bytes | None):
            raise TypeError
        element[()] = value
    except (TypeError, ValueError, OverflowError):
        raise LaunchError(f"value={value!r} must be one number that fits {dtype}.") from None
    return element


def _check_writable(name: str, array: Operand) -> None:
    if is_readonly(array):
        raise LaunchError(f"Argument `{name}` is read-only; pass a writable array.")


def _is_here(array: Operand, device: Device) -> TypeGuard[View]:
    return isinstance(array, View) and device._gpu is not None and array._place(device._gpu) is not None


def _reached(array: Operand, device: Device) -> Operand:
    """Itself if it will be worked on in a GPU's memory, else its NumPy view."""
    if isinstance(array, View) and (array._allocation.host is None or _is_here(array, device)):
        return array
    return on_host(array)
