"""A CUDA stream as a `Stream`."""

import ctypes
import functools
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from cuda.bindings import driver

from lanewise.drivers.base import MAX_PENDING_LAUNCHES, Bytes, Marker, Memory, Place, Stream
from lanewise.drivers.variants import WORD_BYTES, fault_in
from lanewise.errors import KernelError
from lanewise.targets.c import FAULT_WORDS

from .context import Context, Result, checked

_FILLS = {1: driver.cuMemsetD8Async, 2: driver.cuMemsetD16Async, 4: driver.cuMemsetD32Async}
FAULT_BYTES = FAULT_WORDS * WORD_BYTES
_NOT_READY = Result.CUDA_ERROR_NOT_READY
_STAGE_BYTES = 4 * 2**20
_STAGE_THREADS = 4
_T = TypeVar("_T")


@dataclass
class Spares:
    """What a device's streams hand on to each other, since it is slow to make."""

    events: dict[bool, list[driver.CUevent]] = field(default_factory=lambda: {False: [], True: []})
    """By whether they keep time."""
    fault_rings: list["_FaultRing"] = field(default_factory=list)
    stages: list[Memory] = field(default_factory=list)
    clock: "Clock | None" = None
    stray_fault: Callable[[], KernelError | None] | None = None
    """Takes the fault, if any, of launches that belong to no queue. The next wait delivers it."""


class CudaMarker(Marker):
    def __init__(self, context: Context, spares: Spares, stream: int | driver.CUstream, timed: bool = False) -> None:
        self._context, self._spares = context, spares.events[timed]
        try:
            self.event = self._spares.pop()
        except IndexError:
            flags = driver.CUevent_flags.CU_EVENT_DEFAULT if timed else driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
            self.event = context.call(driver.cuEventCreate, flags)
        _attempt(context, driver.cuEventRecord, self.event, stream)

    def is_done(self) -> bool:
        if (returned := driver.cuEventQuery(self.event))[0] and returned[0] != _NOT_READY:
            checked(self._context.device_id, returned)
        return not returned[0]

    def block(self) -> None:
        self._context.call(driver.cuEventSynchronize, self.event)

    def nanoseconds_since(self, earlier: "CudaMarker") -> int:
        return round(float(self._context.call(driver.cuEventElapsedTime, earlier.event, self.event)) * 1e6)

    def __del__(self) -> None:
        if hasattr(self, "event"):
            self._spares.append(self.event)


class _End(Marker):
    """Of a stream that has a handle of its own. It saves an event."""

    def __init__(self, stream: "CudaStream") -> None:
        self._stream, self._ask = stream, functools.partial(_stream_query(), stream.handle)

    def is_done(self) -> bool:
        if (result := self._ask()) and result != _NOT_READY:
            checked(self._stream._context.device_id, (Result(result),))
        return not result

    def block(self) -> None:
        self._stream.block()


class Clock:
    """A device's time. The driver gives only a `float32` of the milliseconds between two markers, so each is measured
    from the one that was read before it.
    """

    def __init__(self, stream: "CudaStream") -> None:
        marker = stream.timed_marker()
        marker.wait()
        self._last = marker, time.perf_counter_ns()

    def read(self, marker: CudaMarker) -> int:
        """The nanoseconds of a timed marker that is done."""
        last, nanoseconds = self._last
        nanoseconds += marker.nanoseconds_since(last)
        self._last = marker, nanoseconds
        return nanoseconds


class _FaultRing:
    """A fault buffer for each ticket that may be pending. Only a fault touches one, so they lie on the host."""

    def __init__(self, context: Context) -> None:
        self._memory = context.allocate_host(MAX_PENDING_LAUNCHES * FAULT_BYTES)
        assert self._memory.host is not None
        self.address = self._memory.address
        self.words = self._memory.host.view(np.uint64).reshape(MAX_PENDING_LAUNCHES, FAULT_WORDS)
        self.words[:] = 0
        self.claims = self.words[:, 0].data


class CudaStream(Stream):
    def __init__(self, context: Context, spares: Spares, handle: int | None = None, owner: object = None) -> None:
        self._context, self._spares, self._call = context, spares, context.call
        self.attempt = functools.partial(_attempt, context)
        self._ring: _FaultRing | None = None
        self._unread_from = self._unread_to = 0
        """The tickets whose fault buffers may hold something."""
        self._owner = owner
        """The other library's object, which must outlive our use of its stream."""
        if handle is None:
            handle = self._created = int(
                self._call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
            )
        self.handle = handle
        self._stream = driver.CUstream(handle)

    def __del__(self) -> None:
        if self._ring is not None and self._unread_from >= self._unread_to:
            self._spares.fault_rings.append(self._ring)
        if hasattr(self, "_created"):
            self._context.release("cuStreamDestroy", self._stream)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    @property
    def native(self) -> object:
        from cuda.core import Device

        device = Device(self._context.number)
        with self._context:
            device.set_current()
            return device.create_stream(self)  # Which keeps this object, and so the stream, alive.

    def fault_buffer(self, ticket: int) -> int:
        """The address of the one that a ticket's launches share."""
        if (ring := self._ring) is None:
            self._unread_from = ticket
            ring = self._ring = _spare(self._spares.fault_rings, lambda: _FaultRing(self._context))
        self._unread_to = ticket + 1
        return ring.address + ticket % MAX_PENDING_LAUNCHES * FAULT_BYTES

    def faults(self, ticket: int) -> Iterator[tuple[int, KernelError]]:
        if self._spares.stray_fault is not None and (stray := self._spares.stray_fault()) is not None:
            yield ticket, stray
        if (ring := self._ring) is not None:
            for launched in range(self._unread_from, min(ticket + 1, self._unread_to)):
                if ring.claims[slot := launched % MAX_PENDING_LAUNCHES]:
                    if (error := fault_in(ring.words[slot])) is not None:
                        yield launched, error
                    ring.words[slot] = 0
            self._unread_from = max(ticket + 1, self._unread_from)

    def mark(self) -> CudaMarker:
        return CudaMarker(self._context, self._spares, self._stream)

    def end(self) -> Marker:
        return _End(self)

    def block(self) -> None:
        self._call(driver.cuStreamSynchronize, self._stream)

    def timed_marker(self) -> CudaMarker:
        return CudaMarker(self._context, self._spares, self._stream, timed=True)

    def wait_for(self, marker: Marker) -> None:
        assert isinstance(marker, CudaMarker)
        self.attempt(driver.cuStreamWaitEvent, self._stream, marker.event, 0)

    def follow(self, handle: int) -> None:
        if handle != self.handle and (self._query is None or self._query(handle)):  # Asking costs less than following.
            self.wait_for(CudaMarker(self._context, self._spares, handle))

    @functools.cached_property
    def _query(self) -> Callable[[int], int] | None:
        """It gives 0 for an idle stream. With several GPUs, a default stream's handle does not say whose that is."""
        return _stream_query() if checked(self._context.device_id, driver.cuDeviceGetCount()) == 1 else None

    def timed(self, work: Callable[[], object]) -> Callable[[], tuple[int, int]]:
        clock = self._spares.clock = self._spares.clock or Clock(CudaStream(self._context, self._spares))
        start = self.timed_marker()
        work()
        end = self.timed_marker()
        return lambda: (clock.read(start), clock.read(end))

    def copy(self, destination: Place, source: Place, nbytes: int) -> None:
        self._copy(_address(destination), _address(source), nbytes)

    def fill(self, destination: Place, pattern: bytes, count: int) -> None:
        value = int.from_bytes(pattern, "little")
        self._call(_FILLS[len(pattern)], _address(destination), value, count, self._stream)

    def upload(self, destination: Place, source: Bytes) -> None:
        def through(stage: Memory, start: int, part: Bytes) -> None:
            stage.host[: part.size] = part  # type: ignore[index]
            self._copy(_address(destination) + start, stage.address, part.size)
            CudaMarker(self._context, self._spares, self._stream).wait()

        if not self._staged(source, through):
            self._call(driver.cuMemcpyHtoDAsync, _address(destination), source.ctypes.data, source.size, self._stream)
            self.block()

    def download(self, destination: Bytes, source: Place) -> None:
        def through(stage: Memory, start: int, part: Bytes) -> None:
            self._copy(stage.address, _address(source) + start, part.size)
            CudaMarker(self._context, self._spares, self._stream).wait()
            part[:] = stage.host[: part.size]  # type: ignore[index]

        if not self._staged(destination, through):
            size = destination.size
            self._call(driver.cuMemcpyDtoHAsync, destination.ctypes.data, _address(source), size, self._stream)
            self.block()

    def _staged(self, array: Bytes, through: Callable[[Memory, int, Bytes], None]) -> bool:
        """Moves a large, pageable array in parts, each through a page-locked stage. False if it is left to the driver.

        The driver stages too, but on one thread, whose copying is several times slower than the bus.
        """
        with self._context:
            if array.size < _STAGE_THREADS * _STAGE_BYTES or not driver.cuMemHostGetFlags(array.ctypes.data)[0]:
                return False
        spares = self._spares.stages

        def move(start: int) -> None:
            stage = _spare(spares, lambda: self._context.allocate_host(_STAGE_BYTES))
            try:
                through(stage, start, array[start : start + _STAGE_BYTES])
            finally:
                spares.append(stage)

        with ThreadPoolExecutor(_STAGE_THREADS) as threads:
            try:
                moves = threads.map(move, range(0, array.size, _STAGE_BYTES))
            except RuntimeError:  # No thread starts while the program ends.
                return False
            list(moves)
        return True

    def _copy(self, destination: int, source: int, nbytes: int) -> None:
        self._call(driver.cuMemcpyAsync, destination, source, nbytes, self._stream)


@functools.cache
def driver_library() -> ctypes.CDLL:
    """For the calls of every launch, which take a third longer through `cuda.bindings`."""
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@functools.cache
def _stream_query() -> Callable[[int], int]:
    return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(("cuStreamQuery", driver_library()))


def _attempt(context: Context, function: Callable[..., tuple[driver.CUresult]], *args: object) -> None:
    """For calls that fail in a wrong context. Ours is nearly always current, and asking first would cost a call."""
    if function(*args)[0]:
        context.call(function, *args)


def _address(place: Place) -> int:
    return place[0].address + place[1]


def _spare(spares: list[_T], make: Callable[[], _T]) -> _T:
    try:
        return spares.pop()
    except IndexError:
        return make()
