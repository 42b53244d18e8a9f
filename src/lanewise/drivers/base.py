"""The whole contract of a back end.

A back end is a module with `find_devices() -> list[Backend]`, which raises a `DeviceError` that says what to install if
it has none. It is an `Interpreter` or a `Compiler`, and a compiler with memory of its own is a `GpuBackend`. Queues,
the order of work, pooling and the movement of arrays are the runtime's, written once for all of them.
"""

import ctypes
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from lanewise.errors import KernelError
from lanewise.targets.call import Call
from lanewise.transforms.options import Options

if TYPE_CHECKING:
    from lanewise.targets.c.kernel import GpuKernel

Bytes = npt.NDArray[np.uint8]

MAX_PENDING_LAUNCHES = 2048
"""A stream never has more tickets than this whose faults have not been asked for."""


@dataclass(frozen=True)
class DeviceInfo:
    """The fields of `lw.Device`."""

    id: str
    name: str
    vendor: str
    platform: str
    backend: str
    kind: Literal["cpu", "gpu"]
    compute_units: int
    max_group_size: int
    sub_group_sizes: tuple[int, ...]
    local_memory: int
    global_memory: int
    float64: bool = True
    exact: bool = True


@dataclass(slots=True)
class Turn:
    """Where and when a piece of work runs."""

    stream: "Stream | None"
    ticket: int = 0
    """It names the work in `Stream.faults`."""
    stop: ctypes.c_int | None = None
    """Long work should end soon after this turns nonzero: signals reach only the main thread."""


Work = Callable[[Turn], object]
"""On the host, it runs to its end and raises its fault. On a GPU, it adds to the stream. It may run many times."""


class in_turn(tuple[Work, ...]):
    """Pieces of work as one."""

    def __call__(self, turn: Turn) -> None:
        for work in self:
            work(turn)


class ArrayAt(NamedTuple):
    """The address of one of a task's arrays."""

    index: int  # type: ignore[assignment]


class CFunction(NamedTuple):
    """A call on the host, with at most 16 arguments, each as wide as a pointer. Bytes go by their address."""

    address: int
    arguments: Sequence[int | bytes | ArrayAt]


PlanAt = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_void_p)
"""Makes a `Variant.plan` callable."""


class Variant:
    """Code for those launches of one translation that its plan accepts. This class itself does nothing, for all."""

    plan = 0
    """The address of `i32 plan(ptr slots, ptr parcel)`, which gives 0 to turn a launch down."""
    parcel_bytes = 0
    """What the plan writes for `prepare`, which otherwise gets the slots."""
    code = pool = 0
    """The addresses by which native code runs it: its `Code` and pool on the CPU, and its `Entry` on CUDA."""
    reads_arguments = False

    def __init__(self, on_gpu: bool) -> None:
        self.blocks = not on_gpu
        """Its work waits on the host."""

    def prepare(self, parcel: bytes, arrays: Sequence[object], arguments: Sequence[object]) -> Work:
        """On a GPU, it gets each array's `Extent`, unless native code has read that from another library."""
        return in_turn()


class Replay:
    """The work of a graph."""

    cycles = math.inf
    """The most that one pass takes on the host."""

    def __init__(self, works: Sequence[Work]) -> None:
        self.works: list[Work] = [
            part for work in works for part in (Replay(work).works if type(work) is in_turn else [work])
        ]
        self.calls = len(self.works)
        """Of the driver, in one pass."""

    def run(self, times: int, turn: Turn) -> None:
        """The work behind a fault still runs, and the first fault is the one that counts."""
        fault = None
        ahead: Marker | None = None
        for count, work in enumerate((work for _ in range(times if self.works else 0) for work in self.works), 1):
            if turn.stop is not None and turn.stop.value:
                raise KeyboardInterrupt
            try:
                work(turn)
            except KernelError as error:
                fault = fault or error
            if turn.stream is not None and not count % MAX_PENDING_LAUNCHES:  # Or the driver's queue grows for ever.
                earlier, ahead = ahead, turn.stream.mark()
                if earlier is not None:
                    earlier.wait()
        if fault is not None:
            raise fault


class Backend(ABC):  # noqa: B024 - each of the kinds below has its own methods
    """One device. Any thread may call it."""

    info: DeviceInfo
    options = Options()
    """For its compiles."""

    @property
    def native(self) -> object:
        return None

    def replay_of(self, works: Sequence[Work]) -> Replay:
        """On a GPU, none of them waits."""
        return Replay(works)


class Interpreter(Backend):
    """A device that runs a kernel's own Python on NumPy arrays. It needs no slots, and so no native code at all."""

    @abstractmethod
    def prepare(self, call: Call) -> Callable[[ctypes.c_int | None], object]:
        """The result takes a `Turn.stop`, and runs the launch. `call.arrays` replace those in `call.arguments`."""


class Compiler(Backend):
    @abstractmethod
    def variants(self, call: Call) -> Sequence[Variant]:
        """All that the kernel has here, with a new one if none accepts `call.cells`. Mistakes raise now."""


@dataclass(frozen=True, eq=False, slots=True)
class Memory:
    """One allocation by a `GpuBackend`."""

    nbytes: int
    address: int
    """Where a kernel finds it; where there are no pointers, a number that tells overlap. 0 if kernels cannot use it."""
    native: Any = None
    host: Bytes | None = None
    """Its bytes, if it is page-locked host memory."""


Place = tuple[Memory, int]
"""An allocation, and an offset into it in bytes."""
Extent = tuple[int, tuple[int, ...], tuple[int, ...], Memory | None]
"""An array's address, shape and byte strides, and the allocation that it lies in."""


class Allocator(Protocol):
    def allocate(self, nbytes: int) -> Memory:
        """At least one byte, aligned to 64 or more. Raises `DeviceMemoryError`."""

    def allocate_host(self, nbytes: int) -> Memory:
        """The same in page-locked host memory."""

    def free(self, memory: Memory) -> None:
        """No work of Lanewise's uses it any more."""


class Marker(ABC):
    """A point in a stream."""

    eager_seconds = 0.02
    """For how long a wait asks without a pause, as a GPU's driver would."""

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def block(self) -> None:
        """The driver's own wait, which no signal ends."""

    def wait(self) -> None:
        if self.is_done():
            return None
        if threading.get_ident() != threading.main_thread().ident:
            return self.block()
        start = time.perf_counter()
        while not self.is_done():
            if (waited := time.perf_counter() - start) > self.eager_seconds:
                time.sleep(min(waited / 64, 0.01))


class Stream(ABC):
    """An in-order queue of the driver. One thread at a time uses it. Unless a method says so, it does not wait."""

    handle: int

    @property
    @abstractmethod
    def native(self) -> object: ...

    @abstractmethod
    def faults(self, ticket: int) -> Iterator[tuple[int, KernelError]]:
        """The first fault of each ticket up to this one. A marker behind that must be done.

        It forgets a fault only when it is asked for the next. It may be called while another thread uses the stream.
        """

    def follow(self, handle: int) -> None:
        """Holds later work behind what is on another library's stream. Only a driver that shares arrays has to."""
        raise NotImplementedError

    @abstractmethod
    def copy(self, destination: Place, source: Place, nbytes: int) -> None:
        """The two ranges do not overlap."""

    @abstractmethod
    def fill(self, destination: Place, pattern: bytes, count: int) -> None:
        """Writes `count` times a pattern of 1, 2 or 4 bytes."""

    @abstractmethod
    def upload(self, destination: Place, source: Bytes) -> None:
        """Copies contiguous bytes to the device, and waits."""

    @abstractmethod
    def download(self, destination: Bytes, source: Place) -> None:
        """Copies contiguous bytes from the device, and waits."""

    @abstractmethod
    def mark(self) -> Marker:
        """A marker behind all the work so far, which will be done without any further call."""

    def end(self) -> Marker:
        """Like `mark`, but only for the host to wait for, and it may cover later work too."""
        return self.mark()

    @abstractmethod
    def wait_for(self, marker: Marker) -> None:
        """Holds later work until a `Marker` of the same device is done."""

    @abstractmethod
    def timed(self, work: Callable[[], object]) -> Callable[[], tuple[int, int]]:
        """Calls `work`. Once what that queued is done, the result gives its start and end in nanoseconds."""


class ForeignKernel(ABC):
    """A function of a module that another toolchain wrote."""

    @abstractmethod
    def prepare(
        self, size: tuple[int, ...], group_size: tuple[int, ...] | None, arguments: Sequence[Place | np.generic]
    ) -> Work:
        """Raises `LaunchError` if these do not fit the function, as far as the driver can tell."""


class GpuBackend(Compiler):
    """A device with memory of its own, which runs what the C printer writes."""

    context: Allocator
    dlpack_device: tuple[int, int]
    """DLPack's type and number for the device."""
    largest_allocation: int | None = None
    """In bytes, if the driver has such a limit."""

    def allocate(self, nbytes: int) -> Memory:
        return self.context.allocate(nbytes)

    def allocate_host(self, nbytes: int) -> Memory:
        return self.context.allocate_host(nbytes)

    def free(self, memory: Memory) -> None:
        self.context.free(memory)

    @abstractmethod
    def native_memory(self, place: Place, nbytes: int, owner: object) -> object:
        """The driver's own object for these bytes, which keeps `owner` alive if it needs to."""

    @abstractmethod
    def new_stream(self, profile: bool) -> Stream: ...

    @abstractmethod
    def for_stream(self, native: object) -> "GpuBackend | None":
        """Itself, or its twin in another context, if another library's stream is on this device."""

    @abstractmethod
    def adopt_stream(self, native: object, profile: bool) -> Stream:
        """A stream that queues on another library's."""

    @abstractmethod
    def inspect(self, call: Call) -> tuple["GpuKernel", str]:
        """The variant that would run `call`, and its assembly."""

    @abstractmethod
    def load_module(self, code: bytes, name: str) -> dict[str, ForeignKernel]:
        """The kernels in source text or in a binary. Raises `CompileError` with the compiler's log."""
