"""One CUDA device: what it can do, and its memory."""

import functools
from collections.abc import Sequence

from cuda.bindings import driver

from lanewise.drivers.base import DeviceInfo, ForeignKernel, Place, Replay, Stream, Work
from lanewise.drivers.variants import CompilingBackend, GpuVariant
from lanewise.errors import DeviceError, LaunchError
from lanewise.targets.c import GpuKernel, Limits

from . import kernels, versions
from .context import Context, checked
from .graphs import CudaReplay
from .guests import Mailbox
from .stream import CudaStream, Spares

_DLPACK_CUDA = 2
_DEFAULT_STREAMS, _PER_THREAD_STREAM = (0, 1), 2


def usable_devices() -> list["CudaBackend"]:
    """Beside a GPU that kernels compile for, one that they do not says so at its first launch."""
    found = [CudaBackend(number) for number in range(versions.start_driver())]
    if found and not any(backend.architecture in versions.architectures() for backend in found):
        versions.check_architecture(found[0].architecture)
    return found


def _largest_cluster(context: Context) -> int:
    """A whole H100 or B200 has parts of 16 multiprocessors. A slice of one may have fewer than 8."""
    units = context.attribute("MULTIPROCESSOR_COUNT")
    if not context.attribute("CLUSTER_LAUNCH") or units < 64:
        return 1
    is_large = context.attribute("COMPUTE_CAPABILITY_MAJOR") in (9, 10) and units >= 128
    return kernels.PORTABLE_CLUSTER * (2 if is_large else 1)


class CudaBackend(CompilingBackend):
    context: Context

    def __init__(self, number: int) -> None:
        context = self.context = Context(number)
        name, device, attribute = context.device_id, context.device, context.attribute
        self.dlpack_device = (_DLPACK_CUDA, number)
        self.architecture = context.architecture
        self.limits = Limits(
            name=name,
            max_group_size=attribute("MAX_THREADS_PER_BLOCK"),
            local_memory=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            compute_units=attribute("MULTIPROCESSOR_COUNT"),
            cluster=_largest_cluster(context),
        )
        self.info = DeviceInfo(
            id=name,
            name=checked(name, driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode(),
            vendor="NVIDIA",
            platform="CUDA {}.{}".format(*versions.of_driver()),
            backend="cuda",
            kind="gpu",
            compute_units=self.limits.compute_units,
            max_group_size=self.limits.max_group_size,
            sub_group_sizes=(4, 8, 16, 32),
            local_memory=self.limits.local_memory,
            global_memory=checked(name, driver.cuDeviceTotalMem(device)),
        )
        self.spares = Spares()

    @functools.cached_property
    def mailbox(self) -> Mailbox:
        return Mailbox(self.context, self.spares)

    @property
    def native(self) -> object:
        from cuda.core import Device

        return Device(self.context.number)

    def native_memory(self, place: Place, nbytes: int, owner: object) -> object:
        from cuda.core import Buffer

        return Buffer.from_handle(place[0].address + place[1], nbytes, owner=owner)

    def device_of_pointer(self, address: int) -> int:
        """The number of the device that holds any CUDA pointer."""
        which = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        with self.context:
            result, number = driver.cuPointerGetAttribute(which, address)
        if result:
            raise ValueError(f"CUDA knows no memory at {address:#x}")
        return int(number)

    def new_stream(self, profile: bool) -> Stream:
        return CudaStream(self.context, self.spares)

    def for_stream(self, native: object) -> "CudaBackend | None":
        handle = _handle_of(native)
        if handle not in _DEFAULT_STREAMS:
            checked(self.info.id, driver.cuCtxPushCurrent(checked(self.info.id, driver.cuStreamGetCtx(handle))))
            number = int(driver.cuCtxGetDevice()[1])
            driver.cuCtxPopCurrent()
        elif (index := getattr(getattr(native, "device", None), "index", None)) is not None:
            number = index
        else:  # Every device has a default stream, and this one does not say whose it is.
            result, current = driver.cuCtxGetDevice()
            number = 0 if result else int(current)
        return self if number == self.context.number else None

    def adopt_stream(self, native: object, profile: bool) -> Stream:
        return CudaStream(self.context, self.spares, _handle_of(native, per_thread=True), native)

    def replay_of(self, works: Sequence[Work]) -> Replay:
        return CudaReplay(self.context, self.spares, works) if works else Replay(works)

    def load(self, kernel: GpuKernel) -> GpuVariant:
        return kernels.CudaVariant(self.context, kernel)

    def load_module(self, code: bytes, name: str) -> dict[str, ForeignKernel]:
        if versions.of_driver() < (12, 4):  # It cannot list a module's kernels or their parameters.
            raise DeviceError("A Module needs a driver for CUDA 12.4; install NVIDIA's release 550 or later.")
        return kernels.load_module(self.context, code, name)


def _handle_of(stream: object, per_thread: bool = False) -> int:
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        handle = (protocol() if callable(protocol) else protocol)[1]
    elif type(stream).__name__.endswith("Stream"):
        handle = getattr(stream, "cuda_stream" if hasattr(stream, "cuda_stream") else "ptr")
    else:
        raise LaunchError(f"A {type(stream).__name__} cannot be adopted; pass a PyTorch, CuPy or cuda.core stream.")
    if handle == _PER_THREAD_STREAM and not per_thread:
        raise LaunchError("The per-thread default stream is another stream on each thread; adopt an ordinary one.")
    return int(handle)
