"""Where one call of the library runs: its device, its queue, its arrays and its scratch memory.

Kernels run as a user's do. What else the library needs of the runtime is all here: a queue's device, its reading of
another library's array, whether a capture lets the host read an array, and `run_native`, the seam for vendors'
libraries.
"""

import functools
import threading
from collections.abc import Callable, Sequence

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.binding.placement import check_reach
from lanewise.runtime.device import Device, default_device
from lanewise.runtime.launch import launch
from lanewise.runtime.memory.allocation import Kind
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.creation import asarray, empty
from lanewise.runtime.memory.view import Uses, View
from lanewise.runtime.schedule.host_calls import NativeWork
from lanewise.runtime.schedule.queue import Queue, blocking_queue

from .arguments import Dtype, Elements, Operand

_MOST_KEPT = 32
_ON_HOST = ("cpu", "debug")


class _Kept(threading.local):
    """A call that waits is done with its scratch when it returns, so its thread's next call can have that."""

    def __init__(self) -> None:
        self.scratch = functools.lru_cache(_MOST_KEPT)(_new_scratch)
        self.cell = functools.lru_cache(_MOST_KEPT)(_new_cell)


def _new_scratch(device: Device, role: str, count: int, dtype: Dtype) -> Array:
    return empty(count, dtype, device=device)


def _new_cell(device: Device, dtype: Dtype) -> tuple[Array, Elements]:
    cell = empty(1, dtype, device=device, memory="host")
    return cell, np.asarray(cell)


_kept = _Kept()


class Job:
    """With no queue, which is only on the host, each step is over when it returns."""

    __slots__ = ("_queue", "_waits", "device", "launch")

    def __init__(self, device: Device, launch: Callable[..., object], queue: Queue | None, waits: bool) -> None:
        self.device, self.launch, self._queue, self._waits = device, launch, queue, waits

    def adopt(self, name: str, value: object) -> Operand:
        if type(value) is Array and value.device is self.device:
            return value
        array = self._any_queue()._array(value, name)
        if not isinstance(array, View):
            if not array.flags.aligned:
                raise LaunchError(f"Argument `{name}` is not aligned for {array.dtype}; pass a copy.")
            return array
        check_reach(name, array, self.device)
        return array if isinstance(array, Array) else asarray(array, memory=array.memory)

    def copy(self, destination: Operand, source: Operand) -> None:
        self._step(Queue.copy, destination, source)

    def fill(self, array: Operand, value: np.generic) -> None:
        self._step(Queue.fill, array, value)

    def run_native(self, work: NativeWork, uses: Uses) -> None:
        self._step(Queue._run_native, work, uses)

    def empty(self, shape: Sequence[int], dtype: Dtype, order: str = "C") -> Array:
        return empty(shape, dtype, device=self.device, order=order)

    def small_scratch(self, role: str, count: int, dtype: Dtype) -> Operand:
        if self._queue is None:
            return np.empty(count, dtype)
        return (_kept.scratch if self._waits else _new_scratch)(self.device, role, count, dtype)

    def cell(self, dtype: Dtype, source: Operand) -> tuple[Operand, Elements]:
        """One element for a result from `source`, and the view of it that the host may read after `finish`."""
        if type(source) is Array:
            source._to_read()
        if self._queue is None:
            cell = np.empty(1, dtype)
            return cell, cell
        return _kept.cell(self.device, dtype)

    def new_output(self, shape: tuple[int, ...], dtype: Dtype, first: object, second: object) -> Operand:
        """An array of the kind of these inputs."""
        if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
            return np.empty(shape, dtype)
        is_shared = any(isinstance(value, Array) and value.memory == "shared" for value in (first, second))
        kind: Kind = "shared" if is_shared else "device"
        return empty(shape, dtype, device=self.device, memory=kind)

    def finish(self, must_wait: bool = False) -> None:
        if self._queue is not None and (self._waits or must_wait):
            self._queue.wait()

    def _any_queue(self) -> Queue:
        return blocking_queue(self.device) if self._queue is None else self._queue

    def _step(self, method: Callable[..., object], *arguments: object) -> None:
        method(queue := self._any_queue(), *arguments)
        if self._queue is None:
            queue.wait()


def begin(queue: Queue | None, names: tuple[str, ...], arrays: tuple[object, ...]) -> tuple[Job, tuple[Operand, ...]]:
    """The job, and each array as a NumPy array or an `lw.Array`."""
    for array in arrays:
        if type(array) is not np.ndarray or not array.flags.aligned:
            break
    else:
        return (queue is None and _default_job(default_device())) or job_on(queue, None), arrays  # type: ignore[return-value]
    home = None
    if queue is None:
        home = array.device if type(array) is Array and array.memory == "device" else device_for(arrays)
    job = job_on(queue, home)
    return job, tuple(map(job.adopt, names, arrays))


def job_on(queue: Queue | None, home: Device | None) -> Job:
    """On the caller's queue if there is one, else where the arrays live, else on `lw.device()`."""
    if queue is not None:
        if not isinstance(queue, Queue):
            raise LaunchError(f"queue={queue!r} must be an lw.Queue or None.")
        return Job(queue._device, queue.launch, queue, False)
    device = home or default_device()
    return _host_job(device) or Job(device, (queue := blocking_queue(device)).launch, queue, True)


@functools.cache
def _host_job(device: Device) -> Job | None:
    return Job(device, functools.partial(launch, device=device), None, True) if device.backend in _ON_HOST else None


@functools.cache
def _default_job(device: Device) -> Job | None:
    """Its launches find the device by themselves."""
    return Job(device, launch, None, True) if device.backend in _ON_HOST else None
