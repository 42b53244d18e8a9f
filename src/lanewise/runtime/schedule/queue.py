"""`lw.Queue`: checks each call, turns it into a task, and hands that to its timeline."""

import threading
from collections.abc import Callable, Hashable, Iterable
from types import TracebackType
from typing import Any, Self

from lanewise.drivers.base import Stream
from lanewise.errors import Error, LaunchError
from lanewise.runtime.binding.launches import NativeWork, launch_task, native_task
from lanewise.runtime.binding.placement import Uses
from lanewise.runtime.binding.replay import Replays
from lanewise.runtime.device import Device, DeviceChoice, device_of_stream
from lanewise.runtime.device import device as find_device
from lanewise.runtime.interop import imports
from lanewise.runtime.memory.copies import copy_task, fill_task
from lanewise.runtime.memory.view import Operand, View
from lanewise.runtime.tracebacks import hide_own_frames
from lanewise.targets.call import Call

from .event import Event
from .faults import Handler
from .host_calls import call_task
from .task import Task, nothing
from .timeline import Timeline


class Queue:
    """Runs work on one device, in order, while the caller goes on. Leaving a `with` block waits for it."""

    __module__ = "lanewise"

    def __init__(self, device: DeviceChoice = None, *, profile: bool = False, on_error: Handler | None = None) -> None:
        chosen = find_device(device)
        stream = None
        if chosen._gpu is not None:
            chosen._gpu.check_process()
            stream = chosen._gpu.backend.new_stream(bool(profile))
        self._open(chosen, stream, profile, on_error)

    @classmethod
    def from_native(cls, obj: Any, *, profile: bool = False, on_error: Handler | None = None) -> Self:
        """A queue that adds to a PyTorch, CuPy or cuda.core stream, or to a PyOpenCL command queue."""
        device = device_of_stream(obj)
        assert device._gpu is not None
        device._gpu.check_process()
        queue = cls.__new__(cls)
        queue._open(device, device._gpu.backend.adopt_stream(obj, bool(profile)), profile, on_error)
        queue._timeline.expose()
        return queue

    def _open(self, device: Device, stream: Stream | None, profile: bool, on_error: Handler | None) -> None:
        if on_error is not None and not callable(on_error):
            raise LaunchError(f"on_error={on_error!r} must be a function that takes the error.")
        timeline = Timeline(device.id, device._gpu, stream, bool(profile), on_error)
        self._device, self._stream, self._replays = device, stream, Replays(device, timeline)
        self._timeline, self._recognisers = timeline, self._replays.recognisers

    def launch(self, kernel: Any, size: Any, *args: Any, group_size: Any = None) -> Event:
        """Queues a kernel, or a function of a `Module`. It compiles now, so mistakes raise at once."""
        try:
            recognisers = self._recognisers.get(kernel, ())
        except TypeError:  # It has no hash, and so is no kernel.
            recognisers = ()
        try:
            for recognise in recognisers:
                if (event := recognise(size, group_size, args)) is not None:
                    return event
            return self._launch(kernel, size, args, group_size)[0]
        except Error as error:
            hide_own_frames(error)
            raise

    def copy(self, destination: Any, source: Any) -> Event:
        """Queues a copy between arrays of one shape and dtype, wherever they live. They may overlap."""
        arrays = self._array(destination, "destination"), self._array(source, "source")
        return self._timeline.submit(copy_task(self._device, self._stream, *arrays))

    def fill(self, array: Any, value: Any) -> Event:
        """Queues setting every element to one number."""
        return self._timeline.submit(fill_task(self._device, self._stream, self._array(array, "array"), value))

    def call(self, function: Callable[..., object], *args: Any) -> Event:
        """Queues host work, which runs on a worker thread and counts as writing its arrays.

        A Python callable gets NumPy views of them; a ctypes function gets pointers and C scalars.
        """
        return self._timeline.submit(call_task(function, args, self._adopt), on_worker=True)

    def wait_for(self, event: Event) -> None:
        """Holds this queue's later work until an event of any queue is done. The caller does not wait."""
        if not isinstance(event, Event):
            raise LaunchError(f"event={event!r} must be an Event, as q.launch and q.mark give.")
        self._order(after=[(event._timeline, event._ticket)])

    def mark(self) -> Event:
        """An event that is done when all the work queued so far is."""
        event = self._order()
        self._timeline.poll()  # Puts its marker on the stream now, ahead of any foreign work.
        return event

    def wait(self) -> None:
        """Waits for all the work queued so far, and delivers its faults."""
        try:
            self._timeline.deliver(self._drain())
        except Error as error:
            hide_own_frames(error)
            raise

    @property
    def native(self) -> Any:
        """A `cuda.core.Stream` or a `pyopencl.CommandQueue`, with all the work so far on it; None on the host."""
        if self._stream is None:
            return None
        self._timeline.expose()
        return self._stream.native

    @property
    def __cuda_stream__(self) -> Callable[[], tuple[int, int]]:
        if self._stream is None or self._device.backend != "cuda":
            raise AttributeError(f"A queue on {self._device.id} has no __cuda_stream__.")
        self._timeline.expose()
        handle = self._stream.handle
        return lambda: (0, handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        timeline = self._timeline
        try:
            if isinstance(error, KeyboardInterrupt):
                timeline.interrupt()
            elif error is None:
                self.wait()
            else:
                self._drain()
        finally:
            timeline.close()
            timeline.faults.report()

    def __del__(self) -> None:
        if hasattr(self, "_timeline"):
            self._replays.clear()
            self._timeline.close(abandon=True)

    def __reduce__(self) -> Any:
        raise LaunchError("A Queue cannot be copied or pickled; make a new one where it is needed.")

    def __repr__(self) -> str:
        return f"<lanewise.Queue on {self._device.id}>"

    def _drain(self) -> int:
        ticket = self._order()._ticket if self._timeline.exposed else self._timeline.submitted
        self._timeline.wait(ticket)
        return ticket

    def _order(self, **what: Any) -> Event:
        """Queues a task that does nothing but take its place in the order."""
        return self._timeline.submit(Task(nothing, place=self._device._gpu, blocks=self._stream is None, **what))

    def _launch(
        self,
        kernel: Any,
        size: Any,
        args: tuple[Any, ...],
        group_size: Any,
        key: Hashable = None,
        owners: Iterable[Any] = (),
    ) -> tuple[Event, Call | None]:
        """`launch`, the long way. `_repeat` finds it by `key` for as long as the arrays `owners` live."""
        prepared = launch_task(self._device, self._timeline, kernel, size, args, group_size, self._adopt)
        event = self._timeline.submit(prepared.task)  # First, or another thread's repeat could change its numbers.
        if prepared.launch is not None and key is not None:
            self._replays.remember(key, prepared.task, [owner for owner in owners if isinstance(owner, View)])
        elif prepared.launch is not None:
            self._replays.remember_launch(kernel, size, group_size, args, prepared)
        return event, prepared.call

    def _run_native(self, work: NativeWork, uses: Uses, key: Hashable = None) -> Event:
        """Queues `work(addresses, stream handle)`, ordered like a launch on these arrays. See `_repeat` for `key`."""
        task = native_task(self._device, self._stream, work, uses)
        if key is not None and not task.blocks:
            self._replays.remember(key, task, [array for _, array, _ in uses])
        return self._timeline.submit(task)

    def _repeat(self, key: Hashable) -> Event | None:
        """Queues again the work that had this key, if it is remembered. The key holds each array's `id`."""
        replay = self._replays.get(key)
        return None if replay is None else self._timeline.repeat(replay.task)

    def _adopt(self, value: Any, name: str) -> Operand | None:
        """Any kind of array as a NumPy array or an `lw.Array`, behind its own library's pending work; else None."""
        if isinstance(value, View):
            return value
        home = imports.gpu_of(value, name)
        if home is None:
            return imports.on_host(value, name)
        queue = self if home is self._device else blocking_queue(home)
        assert queue._stream is not None
        queue._timeline.poll()  # Nothing else would let go of earlier tensors while their library runs out of memory.
        array = imports.gpu_array(value, name, home, queue._stream)
        if queue is not self:
            queue._order(writes=[array._allocation])
        return array

    def _array(self, value: Any, name: str) -> Operand:
        array = self._adopt(value, name)
        if array is None:
            raise LaunchError(f"Argument `{name}` is a {type(value).__name__}, but must be an array.")
        return array


class _ThreadQueues(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[Device, Queue] = {}


_thread = _ThreadQueues()


def blocking_queue(device: Device) -> Queue:
    """This thread's own queue on a device, for calls that wait. Its work runs on this thread, where Ctrl-C arrives."""
    queue = _thread.by_device.get(device)
    if queue is None or queue._timeline.issued < queue._timeline.submitted:  # A debugger may call from inside a launch.
        queue = _thread.by_device[device] = Queue(device)
        queue._timeline.inline = True
    return queue
