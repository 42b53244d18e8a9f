"""`lw.Queue`: checks each call, turns it into a task, and hands that to its timeline."""

import contextlib
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import Any, NoReturn, Self, Unpack, cast

from lanewise.drivers.base import Stream
from lanewise.errors import Error, LaunchError
from lanewise.language.tracking import THREAD, TRACES, Rules, is_tracked
from lanewise.runtime.binding.adoption import adopt
from lanewise.runtime.binding.path import bind_and_follow
from lanewise.runtime.binding.placement import check_recordable
from lanewise.runtime.binding.sizes import Size
from lanewise.runtime.binding.work import Inputs
from lanewise.runtime.device import Device, DeviceChoice, device_of_stream
from lanewise.runtime.device import device as find_device
from lanewise.runtime.interop.module import ModuleFunction
from lanewise.runtime.kernel.definition import BoundKernel, Kernel, unbound
from lanewise.runtime.kernel.launchable import Launchable
from lanewise.runtime.memory.copies import Number, copy_task, fill_task
from lanewise.runtime.memory.view import Operand, Uses
from lanewise.runtime.reducing import Library, Reducing, asks_to_reduce
from lanewise.runtime.tracebacks import hide_own_frames

from . import faults
from .event import Event
from .graph import Graph
from .history import History
from .host_calls import NativeWork, call_task, native_task
from .progress import Point
from .recording import RecordedEvent, Recording
from .task import Task, nothing
from .timeline import Timeline, blocking_timeline

Handler = Callable[[Exception], object]

_MOST_ENQUEUED_AT_ONCE = 64
"""A longer replay is left to the worker, since a driver holds back a caller who gets far ahead of its GPU."""


class Queue:
    """Runs work on one device, in order, while the caller goes on. Leaving a `with` block waits for it."""

    __module__ = "lanewise"

    def __init__(self, device: DeviceChoice = None, *, profile: bool = False, on_error: Handler | None = None) -> None:
        chosen = find_device(device)
        self._open(chosen, chosen._gpu.new_stream(bool(profile)) if chosen._gpu else None, profile, on_error)

    @classmethod
    def from_native(cls, obj: object, *, profile: bool = False, on_error: Handler | None = None) -> Self:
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
        self._device, self._timeline = device, Timeline(device.id, device._gpu, stream, bool(profile))
        self._timeline.progress.on_error = on_error

    def launch(
        self,
        kernel: Kernel | BoundKernel | ModuleFunction,
        size: Size,
        *args: object,
        group_size: Size | None = None,
        **keywords: Unpack[Reducing],
    ) -> Event:
        """Queues a kernel, or a function of a `Module`. It compiles now, so mistakes raise at once."""
        timeline = self._timeline
        try:
            if TRACES and not THREAD.is_hidden:
                event: Event = Rules.load().launch(kernel, size, args, group_size, None, self, keywords)
                return event
            if keywords and asks_to_reduce(keywords):
                return cast(Event, Library.load()(kernel, size, args, group_size, None, self, **keywords))
            if type(kernel) is BoundKernel:
                kernel, args = unbound(kernel, args)
            task = isinstance(kernel, Launchable) and kernel._follow(size, args, group_size, self._device, timeline)
            if task is False:
                task = bind_and_follow(kernel, Inputs(size, args, group_size, self._device, timeline))
            return timeline.event if task is True else timeline.submit(task)
        except Error as error:
            hide_own_frames(error)
            raise

    def copy(self, destination: object, source: object) -> Event:
        """Queues a copy between arrays of one shape and dtype, wherever they live. They may overlap."""
        arrays = self._array(destination, "destination"), self._array(source, "source")
        if TRACES and not THREAD.is_hidden:
            return cast(Event, Rules.load().copy(self, *arrays))
        return self._timeline.submit(copy_task(self._device, self._timeline, *arrays))

    def fill(self, array: object, value: Number) -> Event:
        """Queues setting every element to one number."""
        if TRACES and not THREAD.is_hidden:
            return cast(Event, Rules.load().fill(self, self._array(array, "array"), value))
        return self._timeline.submit(fill_task(self._device, self._timeline, self._array(array, "array"), value))

    def call(self, function: Callable[..., object], *args: object) -> Event:
        """Queues host work, which runs on a worker thread and counts as writing its arrays.

        A Python callable gets NumPy views of them; a ctypes function gets pointers and C scalars.
        """
        self._timeline.progress.refuse_if_capturing("queue.call")
        if TRACES and is_tracked(args):
            Rules.load().refuse("queue.call cannot follow a tracked value")
        return self._timeline.submit(call_task(function, args, self._adopt), on_worker=True)

    @contextlib.contextmanager
    def capture(self) -> Iterator[Graph]:
        """In its `with` block, this queue's launches, copies, fills and library calls are recorded and do not run."""
        timeline = self._timeline
        timeline.progress.refuse_if_capturing("Another capture")
        recording = Recording(timeline.progress)
        graph = Graph._open(self._device, recording)
        try:
            timeline.recording, timeline.is_plain, timeline.progress.is_capturing = recording, False, True
            yield graph
        finally:
            timeline.recording, timeline.is_plain, timeline.progress.is_capturing = None, not timeline.profile, False
            recording.close()
        graph._finish()

    def replay(self, graph: Graph, times: int = 1) -> Event:
        """Queues all the work of a graph, `times` over. It delivers its first fault."""
        if not isinstance(graph, Graph):
            raise LaunchError(f"graph={graph!r} must be a Graph, as `with queue.capture() as graph:` gives.")
        if graph._device.id != self._device.id or graph._device._gpu is not self._device._gpu:
            where = "another context of it" if graph._device.id == self._device.id else self._device.id
            raise LaunchError(
                f"The graph was captured on {graph._device.id}, and this queue is on {where}; capture it here."
            )
        if isinstance(times, bool) or not hasattr(times, "__index__") or not 0 <= operator.index(times) < 2**63:
            raise LaunchError(f"times={times!r} must be a whole number from 0 to 2**63 - 1.")
        timeline, times, recording = self._timeline, operator.index(times), graph._recording
        task = graph._task(times)
        for value in recording.foreign.values():
            self._adopt(value, "of the graph")
        if timeline.recording is not None:
            for inner in recording.tasks * times:
                timeline.submit(inner)
            return timeline.recording.event
        is_long = self._device._gpu is not None and times * graph._calls > _MOST_ENQUEUED_AT_ONCE
        return timeline.submit(task, on_worker=is_long)

    def wait_for(self, event: Event) -> None:
        """Holds this queue's later work until an event of any queue is done. The caller does not wait."""
        if not isinstance(event, Event):
            raise LaunchError(f"event={event!r} must be an Event, as q.launch and q.mark give.")
        if self._timeline.recording is None or event is not self._timeline.recording.event:
            self._timeline.progress.refuse_if_capturing("A wait for other work")
            if isinstance(event, RecordedEvent):
                event.refuse()
            self._order(
                after=[(event._progress, event._ticket)] if event._progress is not self._timeline.progress else ()
            )

    def mark(self) -> Event:
        """An event that is done when all the work queued so far is."""
        event = self._order()
        self._timeline.progress.poll()  # Puts its marker on the stream now, ahead of any foreign work.
        return event

    def wait(self) -> None:
        """Waits for all the work queued so far, and delivers its faults."""
        try:
            self._timeline.progress.refuse_if_capturing("A wait")
            faults.wait_and_deliver(self._timeline.progress, self._last_ticket())
        except Error as error:
            hide_own_frames(error)
            raise

    @property
    def native(self) -> Any:
        """A `cuda.core.Stream` or a `pyopencl.CommandQueue`, with all the work so far on it; None on the host."""
        return None if self._timeline.stream is None else self._exposed_stream().native

    @property
    def __cuda_stream__(self) -> Callable[[], tuple[int, int]]:
        if self._device.backend != "cuda":
            raise AttributeError(f"A queue on {self._device.id} has no __cuda_stream__.")
        handle = self._exposed_stream().handle
        return lambda: (0, handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        progress = self._timeline.progress
        try:
            if isinstance(error, KeyboardInterrupt):
                progress.interrupt()
            elif error is None:
                self.wait()
            elif not faults.came_from_a_wait(error):  # Or a time-out would come only when the work is over.
                faults.wait(progress, self._last_ticket())
        finally:
            progress.worker.close()
            faults.report(progress)

    def __reduce__(self) -> NoReturn:
        raise LaunchError("A Queue cannot be copied or pickled; make a new one where it is needed.")

    def __repr__(self) -> str:
        return f"<lanewise.Queue on {self._device.id}>"

    def _exposed_stream(self) -> Stream:
        assert self._timeline.stream is not None
        self._timeline.expose()
        return self._timeline.stream

    def _last_ticket(self) -> int:
        return self._order()._ticket if self._timeline.exposed else self._timeline.progress.submitted

    def _order(self, writes: Sequence[History] = (), after: Sequence[Point] = ()) -> Event:
        """Queues a task that does nothing but take its place in the order."""
        gpu = self._device._gpu
        return self._timeline.submit(Task(nothing, (), writes, gpu, gpu is None, after=after, is_brief=gpu is None))

    def _run_native(self, work: NativeWork, uses: Uses) -> Event:
        """The seam for vendors' libraries: queues their work, which is ordered and captured like a launch."""
        check_recordable(self._timeline, uses)
        return self._timeline.submit(native_task(self._device, work, uses))

    def _adopt(self, value: object, name: str) -> Operand | None:
        return adopt(self._device._gpu, self._timeline, value, name)

    def _array(self, value: object, name: str) -> Operand:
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
    queue, timeline = _thread.by_device.get(device), blocking_timeline(device._gpu)
    if queue is None or queue._timeline is not timeline:
        queue = _thread.by_device[device] = Queue.__new__(Queue)
        queue._device, queue._timeline = device, timeline
    return queue
