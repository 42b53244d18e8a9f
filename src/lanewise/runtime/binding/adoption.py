"""Takes other libraries' arrays for one queue, behind the work that those libraries have pending on them."""

import contextlib
import ctypes
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.device import device as find_device
from lanewise.runtime.interop import imports
from lanewise.runtime.interop.readers import Reader
from lanewise.runtime.memory.gpu import Gpu
from lanewise.runtime.memory.view import Operand, View
from lanewise.runtime.schedule.task import Task, nothing
from lanewise.runtime.schedule.timeline import Timeline, blocking_timeline

_BYTES_BETWEEN_POLLS = 2**26
_CurrentStream = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_uint64))


class _Sized(Protocol):
    nbytes: int


def adopt(gpu: Gpu | None, timeline: Timeline | None, value: object, name: str) -> Operand | None:
    """Any kind of array as a NumPy array or an `lw.Array`; else None. With no timeline, it is for a blocking call."""
    if isinstance(value, View):
        return value
    home = imports.gpu_of(value, name)
    if home is None:
        return imports.on_host(value, name)
    user = timeline if timeline is not None and home._gpu is gpu else blocking_timeline(home._gpu)
    assert user.stream is not None
    user.progress.poll()  # Nothing else would let go of earlier tensors while their library runs out of memory.
    array = imports.gpu_array(value, name, home, user.stream)
    if home._gpu is not gpu:
        user.submit(Task(nothing, writes=[array._allocation], place=user.gpu, blocks=False))
    if timeline is not None and timeline.recording is not None:
        timeline.recording.foreign[id(value)] = value
    return array


def follower_of(reader: Reader, gpu: Gpu) -> Callable[[Timeline | None, Sequence[_Sized]], None]:
    """What does the rest of `adopt`'s job for arrays on a GPU that native code has read."""
    ask = functools.partial(_CurrentStream(reader.current_stream), *gpu.backend.dlpack_device)

    def follow(timeline: Timeline | None, arrays: Sequence[_Sized]) -> None:
        timeline = timeline or blocking_timeline(gpu)
        assert timeline.stream is not None
        ask(handle := ctypes.c_uint64())
        timeline.stream.follow(handle.value)
        for array in arrays:
            timeline.borrowed_bytes += array.nbytes
        if timeline.borrowed_bytes > _BYTES_BETWEEN_POLLS:
            timeline.borrowed_bytes = 0
            timeline.progress.poll()

    return follow


def device_for(values: Iterable[object], device: DeviceChoice = None) -> Device:
    """`device`, else where the arrays among the values live, else `lw.device()`."""
    if device is None:
        # Memory that cannot move decides first.
        device = min(_homes(values), key=lambda home: home[0], default=(True, None))[1]
    return find_device(device)


def _homes(values: Iterable[object]) -> Iterator[tuple[bool, Device]]:
    """Whether each array can go elsewhere, and its device."""
    for value in values:
        if isinstance(value, np.ndarray | np.generic | int | float | type):
            continue
        if isinstance(value, View):
            yield value.memory != "device", value.device
        elif isinstance(value, tuple):
            yield from _homes(value)
        elif dataclasses.is_dataclass(value):
            yield from _homes(getattr(value, field.name, None) for field in dataclasses.fields(value))
        else:
            with contextlib.suppress(LaunchError):  # Binding raises it again, with the argument's name.
                if (home := imports.gpu_of(value, "")) is not None:
                    yield False, home
