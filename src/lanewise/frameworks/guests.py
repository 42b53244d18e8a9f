"""Runs launches on a framework's CUDA stream, which orders them and keeps their memory alive."""

import functools
from typing import TYPE_CHECKING

from lanewise.drivers.base import Turn
from lanewise.runtime.binding.path import bind_and_follow
from lanewise.runtime.binding.work import Inputs
from lanewise.runtime.device import Device, cuda_driver
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.schedule.timeline import Timeline

if TYPE_CHECKING:
    from lanewise.drivers.cuda.guests import Mailbox

_launched: set[Kernel] = set()
"""Their code is never unloaded, since nothing tells when the framework's graphs have done with it."""


class Guest:
    def __init__(self, device: Device, handle: int) -> None:
        self._mailbox = mailbox_of(device)
        self._stream = stream = self._mailbox.stream(handle)
        self._device, self._turn = device, Turn(stream)
        self._timeline = Timeline(device.id, device._gpu, stream)  # It tells binding the stream, and gets no task.

    def launch(self, kernel: Kernel, size: object, args: tuple[object, ...], group_size: object) -> None:
        self._mailbox.deliver()
        task = kernel._follow(size, args, group_size, self._device, self._timeline)
        if task is False:
            task = bind_and_follow(kernel, Inputs(size, args, group_size, self._device, self._timeline))
        _launched.add(kernel)
        task.run(self._turn)  # type: ignore[union-attr]

    def wait(self) -> None:
        """As in the framework's own waits, no signal ends it."""
        self._stream.block()
        self._mailbox.deliver()


guest_on = functools.lru_cache(maxsize=256)(Guest)


def mailbox_of(device: Device) -> "Mailbox":
    return cuda_driver(device).mailbox
