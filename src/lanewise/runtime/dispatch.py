"""Where a call of the library runs if it is given no queue."""

from collections.abc import Iterable

from .binding.adoption import device_for
from .device import DeviceChoice
from .schedule.queue import Queue, blocking_queue


def queue_for(values: Iterable[object], device: DeviceChoice = None) -> Queue:
    """The blocking queue of `device`, else of where the arrays among the values live, else of `lw.device()`."""
    return blocking_queue(device_for(values, device))
