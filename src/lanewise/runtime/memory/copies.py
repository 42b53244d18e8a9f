"""The tasks of `Queue.copy` and `Queue.fill`."""

import dataclasses
from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from lanewise.drivers.base import Turn
from lanewise.errors import LaunchError
from lanewise.ir.elements import is_element
from lanewise.language.tracking import plain_number
from lanewise.runtime.binding.placement import allocations, check_reach, check_recordable, is_staged, on_host
from lanewise.runtime.device import Device
from lanewise.runtime.schedule.task import Task, nothing
from lanewise.runtime.schedule.timeline import Timeline

from . import strided
from .view import DType, NumpyArray, Operand, View, element_type, is_readonly

Number = complex | np.generic | NumpyArray

_BRIEF_BYTES = 2**16


def copy_task(device: Device, timeline: Timeline, destination: Operand, source: Operand) -> Task:
    """Either array may be on any device: a copy is how data crosses."""
    _check_writable("destination", destination)
    if destination.shape != source.shape:
        raise LaunchError(f"destination has shape {destination.shape} and source {source.shape}; they must be equal.")
    if destination.dtype != source.dtype:
        raise LaunchError(f"destination has dtype {destination.dtype} and source {source.dtype}; they must be equal.")
    check_recordable(timeline, uses := [("destination", destination, True), ("source", source, False)])
    (reads, writes), gpu = allocations(uses), device._gpu
    if source.size == 0:
        return Task(nothing, reads, writes, gpu, blocks=gpu is None)
    target, origin = _reached(destination, device, timeline), _reached(source, device, timeline)
    if _is_here(target, device) and _is_here(origin, device):
        task = strided.copy(device, target, origin, None if gpu else timeline)
        return dataclasses.replace(task, reads=reads, writes=writes, place=gpu, blocks=gpu is None)
    # Page-locked memory on one side needs no device.
    target, origin = (on_host(x) if isinstance(x, View) and x.memory == "host" else x for x in (target, origin))

    def move(turn: Turn, view: View, function: Callable[..., None], *arrays: Operand) -> None:
        if turn.stream is not None and _is_here(view, device):
            function(turn.stream, device, *arrays)
        else:
            assert view.device._gpu is not None
            with view.device._gpu.transfers() as other_stream:
                function(other_stream, view.device, *arrays)

    def run(turn: Turn) -> None:
        if isinstance(origin, View):
            values = np.empty(origin.shape, origin.dtype) if isinstance(target, View) else target
            move(turn, origin, strided.download, values, origin)
        else:
            values = origin
        if isinstance(target, View):
            move(turn, target, strided.upload, target, values)
        elif values is not target:
            # NumPy overlooks an overlap between vectors of different strides.
            np.copyto(target, values.copy() if np.may_share_memory(target, values) else values)

    return Task(run, reads, writes, gpu, is_brief=_is_brief(device, target) and _is_brief(device, origin))


def fill_task(device: Device, timeline: Timeline, array: Operand, value: Number) -> Task:
    _check_writable("array", array)
    check_reach("array", array, device)
    check_recordable(timeline, uses := [("array", array, True)])
    element = as_element(value, element_type(array.dtype, "The array's dtype"))
    (_, writes), gpu = allocations(uses), device._gpu
    if array.size == 0:
        return Task(nothing, (), writes, gpu, blocks=gpu is None)
    target = _reached(array, device, timeline)
    if not isinstance(target, View):
        return Task(lambda _: np.copyto(target, element), (), writes, gpu, is_brief=_is_brief(device, target))
    task = strided.fill(device, target, element, None if gpu else timeline)
    return dataclasses.replace(task, writes=writes, place=gpu, blocks=gpu is None)


def as_element(value: Number, dtype: DType) -> NumpyArray:
    """A number as NumPy would store it, in an array of no dimensions."""
    element, value = np.zeros((), dtype), plain_number(value)
    try:
        if not dtype.names and (np.ndim(value) or (isinstance(value, str | bytes | None) and dtype.kind not in "mM")):
            raise TypeError
        element[()] = value
    except (TypeError, ValueError, OverflowError):
        raise LaunchError(f"value={value!r} must be one value that fits {dtype}.") from None
    return element


def _check_writable(name: str, array: Operand) -> None:
    if is_readonly(array):
        raise LaunchError(f"Argument `{name}` is read-only; pass a writable array.")


def _is_brief(device: Device, array: Operand) -> bool:
    return device._gpu is None and isinstance(array, np.ndarray) and array.nbytes <= _BRIEF_BYTES


def _is_here(array: Operand, device: Device) -> TypeGuard[View]:
    if device._gpu is None:
        return isinstance(array, View) and array._allocation.host is not None
    return not is_staged(array, device)


def _reached(array: Operand, device: Device, timeline: Timeline) -> Operand:
    """A view if a GPU or a kernel will work on it, else its NumPy view. Only kernels replay with no Python."""
    if isinstance(array, View) and (array._allocation.host is None or (device._gpu and _is_here(array, device))):
        return array
    values = on_host(array)
    if timeline.recording is not None and device.backend == "cpu" and is_element(values.dtype):
        return View._over_numpy(values, device, "host")
    return values
