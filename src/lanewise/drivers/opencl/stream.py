"""An OpenCL command queue as a `Stream`."""

import functools
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
import pyopencl as cl

from lanewise.drivers.base import Bytes, Marker, Place, Stream
from lanewise.drivers.variants import fault_in
from lanewise.errors import KernelError
from lanewise.targets.c import FAULT_WORDS

from .context import Context
from .errors import translated


class OpenClMarker(Marker):
    def __init__(self, event: cl.Event, context: Context) -> None:
        self.event = event
        self._device_id = context.device_id
        if context.device.type & cl.device_type.CPU:  # Asking would take a core from the work.
            self.eager_seconds = 0

    def is_done(self) -> bool:
        # A negative status is a failure, which the next wait raises.
        with translated(self._device_id):
            if self.event.command_execution_status > cl.command_execution_status.COMPLETE:
                return False
            self.event.wait()
        return True

    def block(self) -> None:
        with translated(self._device_id):
            self.event.wait()


class _FaultBuffer:
    """The one that a ticket's launches share, and the host's copy of it."""

    def __init__(self, context: cl.Context) -> None:
        self.ticket = 0
        self.reads: list[cl.Event] = []
        """PyOpenCL waits for a read when its event is dropped."""
        self.words = np.zeros(FAULT_WORDS, np.uint64)
        self.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=self.words)


class OpenClStream(Stream):
    def __init__(self, context: Context, queue: cl.CommandQueue) -> None:
        self.handle = queue.int_ptr
        self._context, self._queue, self._id = context, queue, context.device_id
        self._clean: list[_FaultBuffer] = []
        self._unread: deque[_FaultBuffer] = deque()
        self._unmirrored: dict[_FaultBuffer, None] = {}
        self._last: _FaultBuffer | None = None
        self._commands: list[cl.Event] | None = None
        """Those of the work that is being timed."""

    @property
    def native(self) -> cl.CommandQueue:
        return self._queue

    def launch(self, kernel: cl.Kernel, size: tuple[int, ...], group_size: tuple[int, ...] | None) -> None:
        self._queued(cl.enqueue_nd_range_kernel(self._queue, kernel, size, group_size))

    def fault_buffer(self, ticket: int) -> cl.Buffer:
        fault = self._last
        if fault is None or fault.ticket != ticket:
            with translated(self._id):
                fault = self._clean.pop() if self._clean else _FaultBuffer(self._context.native)
            fault.ticket, fault.reads, self._last = ticket, [], fault
            self._unread.append(fault)
        self._unmirrored[fault] = None
        return fault.buffer

    def faults(self, ticket: int) -> Iterator[tuple[int, KernelError]]:
        while self._unread and (fault := self._unread[0]).ticket <= ticket:
            if (error := fault_in(fault.words)) is not None:
                yield fault.ticket, error
            del self._unread[0]
            self._clean += [fault] if error is None else []

    def copy(self, destination: Place, source: Place, nbytes: int) -> None:
        (target, target_offset), (origin, origin_offset) = destination, source
        enqueue = functools.partial(cl.enqueue_copy, dst_offset=target_offset, src_offset=origin_offset)
        with translated(self._id):
            self._queued(enqueue(self._queue, target.native, origin.native, byte_count=nbytes))

    def fill(self, destination: Place, pattern: bytes, count: int) -> None:
        memory, offset = destination
        with translated(self._id):
            self._queued(cl.enqueue_fill_buffer(self._queue, memory.native, pattern, offset, count * len(pattern)))

    def upload(self, destination: Place, source: Bytes) -> None:
        if source.size:
            with translated(self._id):
                event = cl.enqueue_copy(self._queue, destination[0].native, source, dst_offset=destination[1])
                self._queued(event)
                event.wait()  # A blocking write may return before other queues can see it.

    def download(self, destination: Bytes, source: Place) -> None:
        if destination.size:
            with translated(self._id):
                self._queued(cl.enqueue_copy(self._queue, destination, source[0].native, src_offset=source[1]))

    def mark(self) -> OpenClMarker:
        with translated(self._id):
            for fault in self._unmirrored:
                fault.reads.append(cl.enqueue_copy(self._queue, fault.words, fault.buffer, is_blocking=False))
            self._unmirrored.clear()
            event = cl.enqueue_marker(self._queue)
            self._queue.flush()
        return OpenClMarker(event, self._context)

    def wait_for(self, marker: Marker) -> None:
        assert isinstance(marker, OpenClMarker)
        with translated(self._id):
            cl.enqueue_barrier(self._queue, wait_for=[marker.event])

    def timed(self, work: Callable[[], object]) -> Callable[[], tuple[int, int]]:
        before = self.mark().event
        commands = self._commands = []
        try:
            work()
        finally:
            self._commands = None
        if commands:
            return lambda: (commands[0].profile.start, commands[-1].profile.end)
        after = self.mark().event
        return lambda: (before.profile.end, after.profile.end)

    def _queued(self, command: cl.Event) -> None:
        self._queue.flush()  # Or the driver may sit on it until somebody waits.
        if self._commands is not None:
            self._commands.append(command)
