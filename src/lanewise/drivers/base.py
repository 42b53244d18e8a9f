"""The whole contract of a back end.

A back end is a module with `find_devices() -> list[Backend]`, which raises a `DeviceError` that says what to install if
it has none. A device computes either in the host's memory (`HostBackend`) or in its own (`GpuBackend`). Queues, the
order of work, pooling and the movement of arrays are the runtime's, written once for all of them.
"""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from lanewise.errors import KernelError
from lanewise.targets.call import Call
from lanewise.transforms.options import Options

if TYPE_CHECKING:
    from lanewise.targets.c.kernel import GpuKernel

MAX_PENDING_LAUNCHES = 2048
"""A stream never has more launches than this whose faults have not been asked for."""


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


class Backend(ABC):  # noqa: B024 - each of the two kinds below has its own methods
    """One device. Any thread may call it."""

    info: DeviceInfo
    options = Options()
    """For its compiles."""

    @property
    def native(self) -> Any:
        return None


class HostBackend(Backend):
    """A device that works on NumPy arrays in place. A queue calls it from a worker thread."""

    @abstractmethod
    def prepare(self, call: Call) -> Callable[[ctypes.c_int | None], object]:
        """Compiles `call` and checks it against the device's limits, so that mistakes raise at once.

        `call.arrays` are NumPy arrays, whose contents are not ready yet. They replace the arrays in `call.arguments`.
        The result runs the launch to its end and raises its fault. If it is given a flag, it raises `KeyboardInterrupt`
        soon after that turns nonzero: signals reach only the main thread.
        """


@dataclass(frozen=True, eq=False, slots=True)
class Memory:
    """One allocation by a `GpuBackend`."""

    nbytes: int
    address: int
    """Where a kernel finds it; where there are no pointers, a number that tells overlap. 0 if kernels cannot use it."""
    native: Any = None
    host: np.ndarray[Any, Any] | None = None
    """Its bytes, if it is page-locked host memory."""


Place = tuple[Memory, int]
"""An allocation, and an offset into it in bytes."""


class Allocator(Protocol):
    def allocate(self, nbytes: int) -> Memory: ...
    def free(self, memory: Memory) -> None: ...


class Marker(ABC):
    """A point in a stream."""

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def wait(self) -> None: ...


Revise = Callable[[tuple[Any, ...]], Sequence[Any] | None]
"""Takes other `Call.scalars`. Gives the values for `Launch.load`, or None if they need another variant."""


class Launch:
    """A kernel with its geometry and arguments, ready for one stream of its device at a time, any number of times."""

    prints = False
    """Its launcher waits for it, to print what it printed."""
    reviser: Callable[[], Revise]
    """Only the launch of a Python kernel has this, and `load`."""
    load: Callable[..., object]
    """Takes a value for each parameter, to be passed from now on. What is on a stream already keeps its own."""


class Stream(ABC):
    """An in-order queue of the driver. One thread at a time uses it. Unless a method says so, it does not wait."""

    handle: int

    @property
    @abstractmethod
    def native(self) -> Any: ...

    @abstractmethod
    def launcher(self, launch: Any) -> Callable[[int], object]:
        """What queues a `Launch`, given a ticket. That names it in `faults`, and never decreases if it can fault."""

    @abstractmethod
    def faults(self, ticket: int) -> list[tuple[int, KernelError]]:
        """The faults up to `ticket` that it has not given yet. A marker behind that launch must be done.

        Unlike the other methods, it may be called while another thread uses the stream.
        """

    @abstractmethod
    def copy(self, destination: Place, source: Place, nbytes: int) -> None:
        """The two ranges do not overlap."""

    @abstractmethod
    def fill(self, destination: Place, pattern: bytes, count: int) -> None:
        """Writes `count` times a pattern of 1, 2 or 4 bytes."""

    @abstractmethod
    def upload(self, destination: Place, source: np.ndarray[Any, Any]) -> None:
        """Copies contiguous bytes to the device, and waits."""

    @abstractmethod
    def download(self, destination: np.ndarray[Any, Any], source: Place) -> None:
        """Copies contiguous bytes from the device, and waits."""

    @abstractmethod
    def mark(self) -> Marker:
        """A marker behind all the work so far, which will be done without any further call."""

    @abstractmethod
    def wait_for(self, marker: Any) -> None:
        """Holds later work until a `Marker` of the same device is done."""

    @abstractmethod
    def timed(self, work: Callable[[], object]) -> Callable[[], tuple[int, int]]:
        """Calls `work`. Once what that queued is done, the result gives its start and end in nanoseconds."""


class ForeignKernel(ABC):
    """A function of a module that another toolchain wrote."""

    @abstractmethod
    def prepare(
        self, size: tuple[int, ...], group_size: tuple[int, ...] | None, arguments: Sequence[Place | np.generic]
    ) -> Launch:
        """Raises `LaunchError` if these do not fit the function, as far as the driver can tell."""


class GpuBackend(Backend):
    """A device with memory of its own, which runs what the C printer writes."""

    dlpack_device: tuple[int, int]
    """DLPack's type and number for the device."""
    largest_allocation: int | None = None
    """In bytes, if the driver has such a limit."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory:
        """At least one byte, aligned to 64 or more. Raises `DeviceMemoryError`."""

    @abstractmethod
    def allocate_host(self, nbytes: int) -> Memory:
        """The same in page-locked host memory."""

    @abstractmethod
    def free(self, memory: Memory) -> None:
        """No work of Lanewise's uses it any more."""

    @abstractmethod
    def native_memory(self, place: Place, nbytes: int, owner: object) -> Any:
        """The driver's own object for these bytes, which keeps `owner` alive if it needs to."""

    @abstractmethod
    def new_stream(self, profile: bool) -> Stream: ...

    @abstractmethod
    def for_stream(self, native: Any) -> "GpuBackend | None":
        """Itself, or its twin in another context, if another library's stream is on this device."""

    @abstractmethod
    def adopt_stream(self, native: Any, profile: bool) -> Stream:
        """A stream that queues on another library's."""

    @abstractmethod
    def prepare(self, call: Call, places: Sequence[Place]) -> Launch:
        """Compiles `call` if need be. Each array's element zero is at its place, and `call.arrays` give layouts."""

    @abstractmethod
    def inspect(self, call: Call, places: Sequence[Place]) -> tuple["GpuKernel", str]:
        """The variant that `prepare` would choose, and its assembly."""

    @abstractmethod
    def load_module(self, code: bytes, name: str) -> dict[str, ForeignKernel]:
        """The kernels in source text or in a binary. Raises `CompileError` with the compiler's log."""
