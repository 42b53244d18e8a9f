"""Copies and fills on one device, for any strides. Drivers move only contiguous bytes, and kernels do the rest."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from lanewise.drivers.base import Stream, Turn, Work, in_turn
from lanewise.ir.elements import native
from lanewise.language.ids import global_id
from lanewise.runtime.binding.path import bind_and_follow
from lanewise.runtime.binding.work import Inputs
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.axes import MAX_AXES
from lanewise.runtime.kernel.definition import Kernel, kernel
from lanewise.runtime.schedule.task import Task
from lanewise.runtime.schedule.timeline import Timeline

from . import layout, transfers
from .view import DType, NumpyArray, View, fields_of, overlap

_SPARE_BYTES = 2**20
"""Downloading this much more than is needed is cheaper than a kernel that gathers."""


@kernel(checked=False)
def _copy_elements(destination: NumpyArray, source: NumpyArray) -> None:
    destination[global_id()] = source[global_id()]


@kernel(checked=False)
def _fill_elements(destination: NumpyArray, value: np.generic) -> None:
    destination[global_id()] = value


def upload(stream: Stream, device: Device, destination: View, source: NumpyArray) -> None:
    """Waits."""
    assert device._gpu is not None
    if layout.is_dense(destination):
        transfers.upload(stream, device._gpu, destination, source)
    else:
        packed = View._new(destination.shape, destination.dtype, device)
        transfers.upload(stream, device._gpu, packed, source)
        task = copy(device, destination, packed)
        task.run(Turn(stream))
        stream.mark().wait()


def download(stream: Stream, device: Device, destination: NumpyArray, source: View) -> None:
    """Waits, and writes only the destination's own elements."""
    assert device._gpu is not None
    if layout.extent(source)[1] > 2 * source.nbytes + _SPARE_BYTES:
        packed = View._new(source.shape, source.dtype, device)
        task, source = copy(device, packed, source), packed
        task.run(Turn(stream))
    transfers.download(stream, device._gpu, destination, source)


def copy(device: Device, destination: View, source: View, timeline: Timeline | None = None) -> Task:
    """Both are within the device's reach, and not empty. On the host it is only for a timeline that records."""
    if overlap(destination, source):
        between = View._new(source.shape, source.dtype, device)
        return _joined([copy(device, between, source, timeline), copy(device, destination, between, timeline)])
    if device._gpu is not None and layout.is_dense(destination) and layout.has_strides(source, destination.strides):
        places = transfers.lowest(destination, device._gpu), transfers.lowest(source, device._gpu)
        return Task(lambda turn: _stream(turn).copy(*places, source.nbytes), holds=destination)
    return _elementwise(device, timeline, _copy_elements, [destination, source])


def fill(device: Device, destination: View, value: NumpyArray, timeline: Timeline | None = None) -> Task:
    pattern = value.tobytes()
    word = pattern[: math.gcd(4, len(pattern), destination._address)]
    if device._gpu is not None and layout.is_dense(destination) and pattern == word * (len(pattern) // len(word)):
        place = transfers.lowest(destination, device._gpu)
        return Task(lambda turn: _stream(turn).fill(place, word, destination.nbytes // len(word)))
    if destination.dtype.names:
        return _joined([fill(device, *pair, timeline) for pair in _parts(destination, value)])
    return _elementwise(device, timeline, _fill_elements, [destination], value.view(_bits(value.dtype))[()])


def _parts(destination: View, value: NumpyArray) -> Iterator[tuple[View, NumpyArray]]:
    """Each field with its value; and each element of a sub-array, if those differ."""
    for field, own in zip(destination._all_fields(), fields_of(value), strict=True):
        elements = {index: cast(NumpyArray, own)[(*index, ...)] for index in np.ndindex(own.shape)}
        if len({element.tobytes() for element in elements.values()}) == 1:
            yield field, next(iter(elements.values()))
        else:
            yield from ((field._view(*layout.index(field, (..., *index))), each) for index, each in elements.items())


def _elementwise(device: Device, timeline: Timeline | None, work: Kernel, views: list[View], *scalars: object) -> Task:
    """Launches over the longest axes, in the order in which the first view lies in memory, and loops over the rest."""
    first = views[0]
    order = sorted(range(first.ndim), key=lambda axis: -abs(first.strides[axis]))
    shape, *strides = (tuple(lengths[axis] for axis in order) for lengths in (first.shape, *(v.strides for v in views)))
    axes = layout.merge_axes(shape, *strides) or [(1, (0,) * len(views))]
    outer = [axes.pop(axes.index(min(axes))) for _ in range(len(axes) - MAX_AXES)]
    size = tuple(length for length, _ in axes)
    tasks = []
    for indexes in itertools.product(*(range(length) for length, _ in outer)):
        parts = []
        for which, view in enumerate(views):
            offset = sum(index * steps[which] for index, (_, steps) in zip(indexes, outer, strict=True))
            parts.append(view._view(offset, size, tuple(steps[which] for _, steps in axes), _bits(view.dtype)))
        inputs = Inputs(size, (*parts, *scalars), None, device, timeline)
        task = work._follow(*inputs) or bind_and_follow(work, inputs)
        assert task is not True
        tasks.append(task)
    return _joined(tasks)


def _joined(tasks: Sequence[Task]) -> Task:
    run: Work = in_turn([task.run for task in tasks])
    return Task(run, holds=tasks)


def _stream(turn: Turn) -> Stream:
    assert turn.stream is not None
    return turn.stream


def _bits(dtype: DType) -> DType:
    """A type of the same size and alignment whose loads and stores change no bit, and need no `float64`."""
    return dtype if dtype.names else native(dtype) if dtype.kind == "c" else np.dtype(f"u{dtype.itemsize}")
