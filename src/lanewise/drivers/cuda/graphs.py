"""A graph's work as a CUDA graph, which the driver records from a stream."""

from collections.abc import Sequence

from cuda.bindings import driver

from lanewise.drivers.base import Memory, Replay, Turn, Work, in_turn

from .context import Context, checked
from .stream import FAULT_BYTES, CudaStream, Spares


class _Recorder(CudaStream):
    """Addresses are fixed in a graph, so all its launches share a fault buffer of its own."""

    def __init__(self, context: Context, spares: Spares) -> None:
        super().__init__(context, spares)
        self.buffer: Memory | None = None

    def fault_buffer(self, ticket: int) -> int:
        self.buffer = self.buffer or self._context.allocate(FAULT_BYTES)
        return self.buffer.address


class CudaReplay(Replay):
    _executable: driver.CUgraphExec | None = None
    _buffer: Memory | None = None

    def __init__(self, context: Context, spares: Spares, works: Sequence[Work]) -> None:
        super().__init__(works)
        self._context, self.calls = context, 1
        recorder = _Recorder(context, spares)
        with context:
            # In any other mode, the driver would refuse allocations meanwhile, which a vendor's library may make.
            mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            checked(context.device_id, driver.cuStreamBeginCapture(recorder.handle, mode))
            try:
                in_turn(self.works)(Turn(recorder))
            finally:
                ended = driver.cuStreamEndCapture(recorder.handle)
                self._buffer = recorder.buffer
            graph = checked(context.device_id, ended)
            try:
                self._executable = checked(context.device_id, driver.cuGraphInstantiate(graph, 0))
            finally:
                driver.cuGraphDestroy(graph)

    def run(self, times: int, turn: Turn) -> None:
        stream, buffer = turn.stream, self._buffer
        assert isinstance(stream, CudaStream)
        if buffer is not None:
            stream.fill((buffer, 0), b"\0", FAULT_BYTES)
        for _ in range(times):
            if turn.stop is not None and turn.stop.value:
                break
            stream.attempt(driver.cuGraphLaunch, self._executable, stream.handle)
        if buffer is not None:
            stream.copy((Memory(FAULT_BYTES, stream.fault_buffer(turn.ticket)), 0), (buffer, 0), FAULT_BYTES)

    def __del__(self) -> None:
        if self._executable is not None:
            self._context.release("cuGraphExecDestroy", self._executable)
        if self._buffer is not None:
            self._context.free(self._buffer)
