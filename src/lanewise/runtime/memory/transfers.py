"""Copies and fills on a GPU's stream, for any strides. Drivers move only contiguous bytes, and kernels do the rest."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.drivers.base import Place, Stream
from lanewise.language.ids import global_id
from lanewise.runtime.binding.arguments import bind
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.definition import Kernel, kernel

from . import layout
from .view import NumpyArray, View, bytes_under, overlap

Step = Callable[[], object]
"""Adds work to a stream. It holds the scratch memory of that work, so it must be kept until the work is over."""

_SPARE_BYTES = 2**20
"""Downloading this much more than is needed is cheaper than a kernel that gathers."""
_LAUNCH_AXES = 3


@kernel(checked=False)
def _copy_elements(destination: Any, source: Any) -> None:
    destination[global_id()] = source[global_id()]


@kernel(checked=False)
def _fill_elements(destination: Any, value: Any) -> None:
    destination[global_id()] = value


def upload(stream: Stream, device: Device, destination: View, source: NumpyArray) -> None:
    """Waits."""
    if destination.size == 0:
        return
    if layout.is_dense(destination):
        if not layout.has_strides(source, destination.strides):
            arranged = _laid_out_like(destination)
            arranged[...] = source
            source = arranged
        stream.upload(_lowest(destination, device), bytes_under(source))
    else:
        packed = View._new(destination.shape, destination.dtype, device)
        upload(stream, device, packed, source)
        copy(stream, device, destination, packed)()
        stream.mark().wait()


def download(stream: Stream, device: Device, destination: NumpyArray, source: View) -> None:
    """Waits, and writes only the destination's own elements."""
    if source.size == 0:
        return
    if layout.is_dense(source) and layout.has_strides(destination, source.strides):
        stream.download(bytes_under(destination), _lowest(source, device))
    elif layout.extent(source)[1] <= 2 * source.nbytes + _SPARE_BYTES:
        arrived = _laid_out_like(source)
        stream.download(bytes_under(arrived), _lowest(source, device))
        destination[...] = arrived
    else:
        packed = View._new(source.shape, source.dtype, device)
        copy(stream, device, packed, source)()
        download(stream, device, destination, packed)


def copy(stream: Stream, device: Device, destination: View, source: View) -> Step:
    """Both are within the device's reach, and not empty."""
    if overlap(destination, source):
        between = View._new(source.shape, source.dtype, device)
        return _in_turn([copy(stream, device, between, source), copy(stream, device, destination, between)], between)
    if layout.is_dense(destination) and layout.has_strides(source, destination.strides):
        return functools.partial(stream.copy, _lowest(destination, device), _lowest(source, device), source.nbytes)
    return _elementwise(stream, device, _copy_elements, [destination, source])


def fill(stream: Stream, device: Device, destination: View, value: NumpyArray) -> Step:
    pattern = value.tobytes()
    word = pattern[:4]
    if layout.is_dense(destination) and pattern == word * (len(pattern) // len(word)):
        return functools.partial(stream.fill, _lowest(destination, device), word, destination.nbytes // len(word))
    return _elementwise(stream, device, _fill_elements, [destination], value.view(_bits(value.dtype))[()])


def _elementwise(stream: Stream, device: Device, work: Kernel, views: list[View], *scalars: Any) -> Step:
    """Launches over the longest axes, in the order in which the first view lies in memory, and loops over the rest."""
    assert device._gpu is not None
    first = views[0]
    order = sorted(range(first.ndim), key=lambda axis: -abs(first.strides[axis]))
    shape, *strides = (tuple(lengths[axis] for axis in order) for lengths in (first.shape, *(v.strides for v in views)))
    axes = layout.merge_axes(shape, *strides) or [(1, (0,) * len(views))]
    outer = [axes.pop(axes.index(min(axes))) for _ in range(len(axes) - _LAUNCH_AXES)]
    size = tuple(length for length, _ in axes)
    launches = []
    for indexes in itertools.product(*(range(length) for length, _ in outer)):
        parts = []
        for which, view in enumerate(views):
            offset = sum(index * steps[which] for index, (_, steps) in zip(indexes, outer, strict=True))
            parts.append(view._view(offset, size, tuple(steps[which] for _, steps in axes), _bits(view.dtype)))
        call = bind(work, size, (*parts, *scalars), None, lambda value, _: value)
        launch = device._gpu.backend.prepare(call, [place_of(part, device) for part in parts])
        launches.append(functools.partial(stream.launcher(launch), 0))
    return _in_turn(launches)


def _in_turn(steps: list[Any], scratch: object = None) -> Step:
    def run(held: object = scratch) -> None:
        for step in steps:
            step()

    return run


def _bits(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A type of the same size and alignment whose loads and stores change no bit, and need no `float64`."""
    return dtype if dtype.kind == "c" else np.dtype(f"u{dtype.itemsize}")


def place_of(view: View, device: Device) -> Place:
    """Of element zero. The view is within the device's reach."""
    place = None if device._gpu is None else view._place(device._gpu)
    assert place is not None
    return place


def _lowest(view: View, device: Device) -> Place:
    memory, offset = place_of(view, device)
    return memory, offset + layout.extent(view)[0]


def _laid_out_like(view: View) -> NumpyArray:
    low, count = layout.extent(view)
    return np.ndarray(view.shape, view.dtype, np.empty(count, np.uint8), -low, view.strides)
