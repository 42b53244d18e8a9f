"""One CUDA device: what it can do, and its memory."""

import ctypes
import functools
from typing import Any

import numpy as np
from cuda.bindings import driver

from lanewise.drivers.base import DeviceInfo, ForeignKernel, Memory, Place, Stream
from lanewise.drivers.variants import CompilingBackend, Variant
from lanewise.errors import LaunchError
from lanewise.targets.c import GpuKernel, Limits

from . import kernels
from .context import Context, checked
from .stream import Clock, CudaStream, Spares

_DLPACK_CUDA = 2
_DEFAULT_STREAMS, _PER_THREAD_STREAM = (0, 1), 2


class CudaBackend(CompilingBackend):
    def __init__(self, number: int) -> None:
        name = f"cuda:{number}"
        device = checked(name, driver.cuDeviceGet(number))

        def attribute(suffix: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{suffix}")
            return int(checked(name, driver.cuDeviceGetAttribute(which, device)))

        self.number = number
        self.dlpack_device = (_DLPACK_CUDA, number)
        self.context = Context(device, name)
        self.architecture = f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}"
        self.limits = Limits(
            name=name,
            max_group_size=attribute("MAX_THREADS_PER_BLOCK"),
            local_memory=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            compute_units=attribute("MULTIPROCESSOR_COUNT"),
        )
        version = checked(name, driver.cuDriverGetVersion())
        self.info = DeviceInfo(
            id=name,
            name=checked(name, driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode(),
            vendor="NVIDIA",
            platform=f"CUDA {version // 1000}.{version % 1000 // 10}",
            backend="cuda",
            kind="gpu",
            compute_units=self.limits.compute_units,
            max_group_size=self.limits.max_group_size,
            sub_group_sizes=(4, 8, 16, 32),
            local_memory=self.limits.local_memory,
            global_memory=checked(name, driver.cuDeviceTotalMem(device)),
        )
        self.spares = Spares()

    @property
    def native(self) -> Any:
        from cuda.core import Device

        return Device(self.number)

    @functools.cached_property
    def clock(self) -> Clock:
        return Clock(CudaStream(self))

    def allocate(self, nbytes: int) -> Memory:
        return Memory(nbytes, int(self.context.call(driver.cuMemAlloc, nbytes)))

    def allocate_host(self, nbytes: int) -> Memory:
        flags = driver.CU_MEMHOSTALLOC_PORTABLE | driver.CU_MEMHOSTALLOC_DEVICEMAP
        pointer = int(self.context.call(driver.cuMemHostAlloc, nbytes, flags))
        address = int(self.context.call(driver.cuMemHostGetDevicePointer, pointer, 0))
        cells = (ctypes.c_uint8 * nbytes).from_address(pointer)
        return Memory(nbytes, address, pointer, np.asarray(memoryview(cells).cast("B")))

    def free(self, memory: Memory) -> None:
        """Both calls wait for the device, so work that other libraries have queued on the memory is safe."""
        if memory.host is None:
            self.context.release("cuMemFree", memory.address)
        else:
            self.context.release("cuMemFreeHost", memory.native)

    def native_memory(self, place: Place, nbytes: int, owner: object) -> Any:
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
        return CudaStream(self)

    def for_stream(self, native: Any) -> "CudaBackend | None":
        handle = _handle_of(native)
        if handle not in _DEFAULT_STREAMS:
            number = int(checked(self.info.id, driver.cuStreamGetDevice(handle)))
        elif (index := getattr(getattr(native, "device", None), "index", None)) is not None:
            number = index
        else:  # Every device has a default stream, and this one does not say whose it is.
            result, current = driver.cuCtxGetDevice()
            number = 0 if result else int(current)
        return self if number == self.number else None

    def adopt_stream(self, native: Any, profile: bool) -> Stream:
        return CudaStream(self, _handle_of(native, per_thread=True), native)

    def load(self, kernel: GpuKernel) -> Variant:
        return kernels.CudaVariant(self, kernel)

    def load_module(self, code: bytes, name: str) -> dict[str, ForeignKernel]:
        return kernels.load_module(self, code, name)


def _handle_of(stream: Any, per_thread: bool = False) -> int:
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        handle = (protocol() if callable(protocol) else protocol)[1]
    elif type(stream).__name__.endswith("Stream"):
        handle = stream.cuda_stream if hasattr(stream, "cuda_stream") else stream.ptr
    else:
        raise LaunchError(f"A {type(stream).__name__} cannot be adopted; pass a PyTorch, CuPy or cuda.core stream.")
    if handle == _PER_THREAD_STREAM and not per_thread:
        raise LaunchError("The per-thread default stream is another stream on each thread; adopt an ordinary one.")
    return int(handle)
