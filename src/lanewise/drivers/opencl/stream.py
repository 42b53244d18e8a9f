"""An OpenCL command queue as a `Stream`."""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from lanewise.drivers.base import Marker, Place, Stream
from lanewise.drivers.variants import printing
from lanewise.errors import KernelError
from lanewise.targets.c import FAULT_WORDS, GpuKernel

from .context import Context
from .errors import translated
from .kernels import OpenClLaunch


class OpenClMarker(Marker):
    def __init__(self, event: Any, device_id: str) -> None:
        self.event = event
        self._device_id = device_id

    def is_done(self) -> bool:
        # A negative status is a failure, which the next wait raises.
        with translated(self._device_id):
            if self.event.command_execution_status > cl.command_execution_status.COMPLETE:
                return False
            self.event.wait()
        return True

    def wait(self) -> None:
        with translated(self._device_id):
            self.event.wait()


class _FaultBuffer:
    """One launch's, and the host's copy of it."""

    def __init__(self, context: Any) -> None:
        self.words = np.zeros(FAULT_WORDS, np.uint64)
        self.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=self.words)


class OpenClStream(Stream):
    def __init__(self, context: Context, queue: Any) -> None:
        self.handle = queue.int_ptr
        self._context, self._queue, self._id = context, queue, context.device_id
        self._clean: list[_FaultBuffer] = []
        self._unread: deque[tuple[int, GpuKernel, _FaultBuffer, Any]] = deque()
        self._commands: list[Any] | None = None
        """Those of the work that is being timed."""

    @property
    def native(self) -> Any:
        return self._queue

    def launcher(self, launch: OpenClLaunch) -> Callable[[int], object]:
        variant = launch.variant
        if variant is None or (position := variant.print_position) is None:
            return functools.partial(self._launch, launch)

        def run(ticket: int) -> None:
            with printing(self._context, self, variant.kernel) as buffer:
                launch.values[position] = buffer.native
                self._launch(launch, ticket)

        return run

    def _launch(self, launch: OpenClLaunch, ticket: int) -> None:
        variant = launch.variant
        with translated(self._id):
            if variant is None or variant.fault_position is None:
                self._queued(launch.enqueue(self._queue))
                return
            fault = self._clean.pop() if self._clean else _FaultBuffer(self._context.native)
            launch.values[variant.fault_position] = fault.buffer
            self._queued(launch.enqueue(self._queue))
            read = cl.enqueue_copy(self._queue, fault.words, fault.buffer, is_blocking=False)
            self._unread.append((ticket, variant.kernel, fault, read))

    def faults(self, ticket: int) -> list[tuple[int, KernelError]]:
        found = []
        while self._unread and self._unread[0][0] <= ticket:
            launched, kernel, fault, _ = self._unread.popleft()
            if (error := kernel.fault(fault.words)) is None:
                self._clean.append(fault)
            else:
                found.append((launched, error))
        return found

    def copy(self, destination: Place, source: Place, nbytes: int) -> None:
        (target, target_offset), (origin, origin_offset) = destination, source
        offsets: dict[str, Any] = {"dst_offset": target_offset, "src_offset": origin_offset}
        with translated(self._id):
            self._queued(cl.enqueue_copy(self._queue, target.native, origin.native, byte_count=nbytes, **offsets))

    def fill(self, destination: Place, pattern: bytes, count: int) -> None:
        memory, offset = destination
        with translated(self._id):
            self._queued(cl.enqueue_fill_buffer(self._queue, memory.native, pattern, offset, count * len(pattern)))

    def upload(self, destination: Place, source: np.ndarray[Any, Any]) -> None:
        if source.size:
            with translated(self._id):
                event = cl.enqueue_copy(self._queue, destination[0].native, source, dst_offset=destination[1])
                self._queued(event)
                event.wait()  # A blocking write may return before other queues can see it.

    def download(self, destination: np.ndarray[Any, Any], source: Place) -> None:
        if destination.size:
            with translated(self._id):
                self._queued(cl.enqueue_copy(self._queue, destination, source[0].native, src_offset=source[1]))

    def mark(self) -> OpenClMarker:
        with translated(self._id):
            event = cl.enqueue_marker(self._queue)
            self._queue.flush()
        return OpenClMarker(event, self._id)

    def wait_for(self, marker: OpenClMarker) -> None:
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

    def _queued(self, command: Any) -> None:
        self._queue.flush()  # Or the driver may sit on it until somebody waits.
        if self._commands is not None:
            self._commands.append(command)
