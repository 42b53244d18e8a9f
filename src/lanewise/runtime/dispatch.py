"""Where a call with no queue runs."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lanewise.drivers.base import Place
from lanewise.errors import LaunchError
from lanewise.targets.call import Call

from .binding.launches import bind_for, placed
from .device import Device, DeviceChoice
from .device import device as find_device
from .interop import imports
from .interop.module import ModuleFunction
from .memory.view import View
from .schedule.queue import Queue, blocking_queue


def launch_and_wait(
    kernel: Any, size: Any, args: tuple[Any, ...], group_size: Any, device: DeviceChoice
) -> tuple[Device, Call] | None:
    """Gives the device and the call, if a Python kernel ran on the host."""
    if device is None and isinstance(kernel, ModuleFunction):
        device = kernel._device
    queue = queue_for(args, device)
    call = None
    if queue._stream is None:
        call = queue._launch(kernel, size, args, group_size)[1]
    else:
        queue.launch(kernel, size, *args, group_size=group_size)
    queue.wait()
    return None if call is None or 0 in call.size else (queue._device, call)


def preview(
    kernel: Any, size: Any, args: tuple[Any, ...], group_size: Any, device: DeviceChoice
) -> tuple[Device, Call, Sequence[Place]]:
    """What a launch would hand to which back end."""
    queue = queue_for(args, device)
    return queue._device, *placed(queue._device, *bind_for(queue._device, kernel, size, args, group_size, queue._adopt))


def queue_for(values: Iterable[Any], device: DeviceChoice = None) -> Queue:
    """The blocking queue of `device`, else of where the arrays among the values live, else of `lw.device()`."""
    if device is None:
        # Memory that cannot move decides first.
        device = min(_homes(values), key=lambda home: home[0], default=(True, None))[1]
    return blocking_queue(find_device(device))


def _homes(values: Iterable[Any]) -> Iterator[tuple[bool, Device]]:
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
