"""The one seam between the runtime and the library: where a call runs, its arrays and its scratch memory.

The library's kernels run as a user's do. What else it needs is here, `run_native` for vendors' libraries among it.
"""

import functools
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Literal, cast

import numpy as np

from lanewise.errors import LaunchError
from lanewise.ir.forms import Leaf
from lanewise.language.tracking import TRACES, is_tracked
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.binding.objects import is_never_an_array
from lanewise.runtime.binding.outline import Outline, outline_of
from lanewise.runtime.binding.placement import check_reach
from lanewise.runtime.binding.sizes import Size
from lanewise.runtime.device import Device, DeviceChoice, default_device
from lanewise.runtime.device import device as find_device
from lanewise.runtime.interop.columns import is_column
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.launch import launch
from lanewise.runtime.memory.allocation import Allocation
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.creation import asarray, empty, new_numpy_array
from lanewise.runtime.memory.layout import Shape, dense_strides
from lanewise.runtime.memory.view import DType, NumpyArray, Uses, View
from lanewise.runtime.repeats import Launch, Repeats
from lanewise.runtime.schedule.host_calls import NativeWork
from lanewise.runtime.schedule.queue import Queue, blocking_queue

if TYPE_CHECKING:  # They load LLVM.
    from lanewise.drivers.host.device import CpuBackend
    from lanewise.targets.cpu.isa import Isa

Operand = NumpyArray | Array

_MOST_KEPT = 32
ON_HOST = ("cpu", "debug")


class _Kept(threading.local):
    """A call that waits is done with its scratch when it returns, so its thread's next call can have that."""

    def __init__(self) -> None:
        self.scratch = functools.lru_cache(_MOST_KEPT)(_new_scratch)
        self.cells = functools.lru_cache(_MOST_KEPT)(_new_cells)
        self.pending: weakref.WeakValueDictionary[Hashable, Allocation] = weakref.WeakValueDictionary()
        """Scratch that only a queue's unfinished work holds."""


def _new_scratch(device: Device, role: Hashable, shape: int | tuple[int, ...], dtype: DType) -> Array:
    return Array._new((shape,) if isinstance(shape, int) else shape, dtype, device)


def _new_cells(device: Device, leaves: tuple[Leaf, ...]) -> tuple[tuple[Array, ...], tuple[NumpyArray, ...]]:
    cells = tuple(empty(shape, dtype, device=device, memory="host") for dtype, shape in leaves)
    return cells, tuple(map(np.asarray, cells))


_kept = _Kept()


class Job:
    """With no queue, which is only on the host, each step is over when it returns."""

    __slots__ = ("_queue", "_steps", "device", "launch", "waits")

    def __init__(self, device: Device, launch: Callable[..., object], queue: Queue | None, waits: bool) -> None:
        self.device, self.launch, self._queue, self.waits = device, launch, queue, waits
        self._steps: list[Launch | None] | None = None

    def noting(self) -> "Job":
        """This job, as one that can `offer` its steps if they may be repeated."""
        if self.launch is not launch or self.device.backend != "cpu":
            return self
        steps: list[Launch | None] = []
        job = Job(self.device, functools.partial(_launch_and_note, steps), None, True)
        job._steps = steps
        return job

    def array_in(self, name: str, value: object) -> Operand | None:
        """The array that NumPy would make of a value; None for what a kernel takes as a constant or a record."""
        if type(value) is not np.ndarray and type(value) is not Array:
            if isinstance(value, tuple | str | bytes | range) or callable(value) or is_never_an_array(value):
                return None
            if (array := self._any_queue()._adopt(value, name)) is not None:
                value = array
            elif isinstance(value, list) or (hasattr(value, "__array__") and not hasattr(value, "columns")):
                value = new_numpy_array(value, name)
            else:
                return None
        return self.adopt(name, value)

    def adopt(self, name: str, value: object) -> Operand:
        if type(value) is Array and value.device is self.device:
            return value
        array = self._any_queue()._array(value, name)
        if not isinstance(array, View):
            return array
        check_reach(name, array, self.device)
        return array if isinstance(array, Array) else asarray(array, memory=array.memory)

    def copy(self, destination: Operand, source: Operand) -> None:
        self._step(Queue.copy, destination, source)

    def fill(self, array: Operand, value: np.generic) -> None:
        self._step(Queue.fill, array, value)

    def run_native(self, work: NativeWork, uses: Uses) -> None:
        self._step(Queue._run_native, work, uses)

    def empty(self, shape: Sequence[int], dtype: DType, order: str = "C") -> Array:
        return Array._new(tuple(shape), dtype, self.device, "device", order)

    def zeros(self, count: int, dtype: DType) -> Operand:
        if self._queue is None:
            return np.zeros(count, dtype)
        self.fill(array := self.empty((count,), dtype), dtype.type(0))
        return array

    def read(self, array: Operand) -> NumpyArray:
        """Its values after the steps so far, which a call that waits may ask for."""
        self.finish()
        self._forget_steps()
        return array if isinstance(array, np.ndarray) else array.to_numpy()

    def scratch(self, role: Hashable, shape: Shape, dtype: DType) -> Array:
        """A queue runs its calls in order, so they share this however far the host is ahead. A graph needs its own."""
        if self._queue is None or self._queue._timeline.recording is not None or TRACES:
            return self.empty(shape, dtype)
        key = self._queue._timeline.progress, role, shape, dtype
        if (allocation := _kept.pending.get(key)) is None:
            allocation = _kept.pending[key] = self.empty(shape, dtype)._allocation
        return Array._over(allocation, 0, shape, dense_strides(shape, dtype.itemsize), dtype, False)

    def small_scratch(self, role: Hashable, shape: int | tuple[int, ...], dtype: DType) -> Operand:
        if self._queue is None:
            return np.empty(shape, dtype)
        return (_kept.scratch if self.waits else _new_scratch)(self.device, role, shape, dtype)

    def cells(self, leaves: tuple[Leaf, ...]) -> tuple[tuple[Operand, ...], tuple[NumpyArray, ...]]:
        """Arrays for a small result, and views of them that the host may read after `finish`, until its next call."""
        if self._queue is not None:
            return _kept.cells(self.device, leaves)
        cells = (
            (np.empty(leaves[0][1], leaves[0][0]),) if len(leaves) == 1 else tuple(np.empty(s, d) for d, s in leaves)
        )
        return cells, cells

    @property
    def isa(self) -> "Isa":
        return cast("CpuBackend", self.device._backend).isa

    def new_output(self, shape: Shape, dtype: DType, first: object, second: object) -> Operand:
        """An array of the kind of these inputs."""
        if (isinstance(first, np.ndarray) or is_column(first)) and (
            isinstance(second, np.ndarray) or is_column(second)
        ):
            return np.empty(shape, dtype)
        for value in (first, second):
            if isinstance(value, Array) and value.memory == "shared":
                return Array._new(shape, dtype, self.device, "shared")
        return Array._new(shape, dtype, self.device)

    def new_result(self, shape: Shape, dtype: DType, inputs: Sequence[object], order: str) -> object:
        """An array of the inputs' library."""
        cupy = sys.modules.get("cupy")
        for value in inputs:
            if cupy is not None and isinstance(value, cupy.ndarray):
                with value.device:
                    return cupy.empty(shape, dtype, order)
        if not (kinds := {value.memory for value in inputs if isinstance(value, Array)}) and not is_tracked(inputs):
            return np.empty(shape, dtype, cast(Literal["C", "F"], order))
        return empty(shape, dtype, device=self.device, memory="shared" if "shared" in kinds else "device", order=order)

    def offer(self, repeats: Repeats, key: Hashable, inputs: tuple[object, ...], result: object) -> None:
        """Lets later calls repeat this one, if it came to one launch."""
        if self._steps is not None and len(self._steps) == 1 and self._steps[0] is not None:
            repeats.remember(key, inputs, self._steps[0], result)

    def finish(self, must_wait: bool = False) -> None:
        if self._queue is not None and (self.waits or must_wait):
            self._queue.wait()

    def _any_queue(self) -> Queue:
        return blocking_queue(self.device) if self._queue is None else self._queue

    def _step(self, method: Callable[..., object], *arguments: object) -> None:
        method(queue := self._any_queue(), *arguments)
        self._forget_steps()
        if self._queue is None:
            queue.wait()

    def _forget_steps(self) -> None:
        if self._steps is not None:
            self._steps.append(None)


def begin(queue: Queue | None, names: tuple[str, ...], arrays: tuple[object, ...]) -> tuple[Job, tuple[Operand, ...]]:
    """The job, and each array as a NumPy array or an `lw.Array`."""
    for array in arrays:
        if type(array) is not np.ndarray:
            break
    else:
        return (queue is None and _default_job(default_device())) or job_on(queue, None), arrays  # type: ignore[return-value]
    home = None
    if queue is None:
        home = array.device if type(array) is Array and array.memory == "device" else device_for(arrays)
    job = job_on(queue, home)
    return job, tuple(map(job.adopt, names, arrays))


def job_for(queue: Queue | None, device: DeviceChoice, values: Sequence[object]) -> Job:
    """On that queue or device, else where the arrays among the values live."""
    if queue is not None:
        if device is not None and find_device(device).id != _checked(queue)._device.id:
            raise LaunchError(f"device={device!r} is not that of {queue!r}; pass only one of the two.")
        return job_on(queue, None)
    home = device_for(values, device)
    return (device is None and home is default_device() and _default_job(home)) or job_on(None, home)


def _launch_and_note(
    steps: list[Launch | None], kernel: Kernel, size: Size, *args: object, group_size: Size | None = None
) -> None:
    launch(kernel, size, *args, group_size=group_size)
    steps.append(Launch(kernel, size, args, group_size))


def job_on(queue: Queue | None, home: Device | None) -> Job:
    """On the caller's queue if there is one, else where the arrays live, else on `lw.device()`."""
    if queue is not None:
        return Job(_checked(queue)._device, queue.launch, queue, False)
    device = home or default_device()
    return _host_job(device) or Job(device, (queue := blocking_queue(device)).launch, queue, True)


def outline_on(
    queue: Queue | None, device: DeviceChoice, kernel: Kernel, size: object, args: tuple[object, ...], group: object
) -> Outline:
    """Of a launch on that queue, or else of one that waits."""
    if queue is None:
        return outline_of(kernel, size, args, group, device, None)
    return outline_of(kernel, size, args, group, _checked(queue)._device, queue._timeline)


def check_has_values(array: object) -> None:
    """Refuses an array that the host is to read while a capture holds work on it."""
    if type(array) is Array:
        array._to_read()


def restrided(array: Array, shape: Shape, strides: Shape) -> Array:
    """A view from the same first element."""
    return array._view(0, shape, strides)


def plan_key(array: Array) -> Hashable:
    """Equal for arrays that one plan will suit. It refuses what `check_has_values` does."""
    return array._form, array._to_read()._shape


def _checked(queue: Queue) -> Queue:
    if not isinstance(queue, Queue):
        raise LaunchError(f"queue={queue!r} must be an lw.Queue or None.")
    return queue


@functools.cache
def _host_job(device: Device) -> Job | None:
    return Job(device, functools.partial(launch, device=device), None, True) if device.backend in ON_HOST else None


@functools.cache
def _default_job(device: Device) -> Job | None:
    """Its launches find the device by themselves."""
    return Job(device, launch, None, True) if device.backend in ON_HOST else None
