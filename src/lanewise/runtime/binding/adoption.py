"""Takes other libraries' arrays for one queue, behind the work that those libraries have pending on them."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from lanewise.errors import LaunchError
from lanewise.frontend.objects.structure import field_names, is_frozen_dataclass
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.device import device as find_device
from lanewise.runtime.interop import imports
from lanewise.runtime.memory.gpu import Gpu
from lanewise.runtime.memory.view import Operand, View
from lanewise.runtime.schedule.task import Task, nothing
from lanewise.runtime.schedule.timeline import Timeline, blocking_timeline

_BYTES_BETWEEN_POLLS, _LEAST_LOAN = 2**26, 2**14


def adopt(gpu: Gpu | None, timeline: Timeline | None, value: object, name: str) -> Operand | None:
    """Any kind of array as a NumPy array or an `lw.Array`; else None. With no timeline, it is for a blocking call."""
    if isinstance(value, View):
        return value
    home = imports.gpu_of(value, name)
    if home is None:
        return imports.on_host(value, name)
    user = timeline if timeline is not None and home._gpu is gpu else blocking_timeline(home._gpu)
    assert user.stream is not None
    array = imports.gpu_array(value, name, home, user.stream)
    if array._address not in user.borrowed:
        _note_loan(user, array._address, array._allocation.nbytes)
    if home._gpu is not gpu:
        user.submit(Task(nothing, writes=[array._allocation], place=user.gpu, blocks=False))
    if timeline is not None and timeline.recording is not None:
        timeline.recording.foreign[id(value)] = value
    return array


def follow_library(gpu: Gpu, timeline: Timeline | None, stream: int, *bounds: int) -> None:
    """The rest of `adopt`'s job, for arrays that native code has read: the address and size of each one's memory."""
    timeline = timeline or blocking_timeline(gpu)
    assert timeline.stream is not None
    timeline.stream.follow(stream)
    for index in range(0, len(bounds), 2):
        if bounds[index] not in timeline.borrowed:
            _note_loan(timeline, bounds[index], bounds[index + 1])


def _note_loan(timeline: Timeline, address: int, nbytes: int) -> None:
    """Nothing else would let go of earlier arrays while their library runs out of memory."""
    timeline.borrowed.add(address)
    timeline.borrowed_bytes += nbytes + _LEAST_LOAN
    if timeline.borrowed_bytes > _BYTES_BETWEEN_POLLS:
        timeline.borrowed, timeline.borrowed_bytes = {address}, 0
        timeline.progress.poll()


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
        elif is_frozen_dataclass(type(value)):
            yield from _homes(getattr(value, name, None) for name in field_names(type(value)))
        else:
            with contextlib.suppress(LaunchError):  # Binding raises it again, with the argument's name.
                if (home := imports.gpu_of(value, "")) is not None:
                    yield False, home
