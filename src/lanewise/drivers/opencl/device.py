"""One OpenCL device: what it can do, its context and its memory."""

import contextlib
import ctypes
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl

from lanewise.drivers.base import DeviceInfo, ForeignKernel, Memory, Place, Stream
from lanewise.drivers.variants import CompilingBackend, Variant
from lanewise.errors import LaunchError
from lanewise.targets.c import GpuKernel, Limits

from . import kernels, pocl
from .errors import translated
from .stream import OpenClStream

_DLPACK_OPENCL = 4
_SUB_GROUP_SIZES_INTEL = 0x4108
_MOST_IN_A_GROUP = 1024
_ADDRESS_STEP = 4096


def usable_devices() -> Iterator[Any]:
    """One platform that fails does not hide the others."""
    platforms = []
    with contextlib.suppress(cl.Error):
        platforms = cl.get_platforms()
    for platform in dict.fromkeys(platforms):  # Two files may name one driver.
        with contextlib.suppress(cl.Error):
            for device in platform.get_devices():
                version = tuple(map(int, re.findall(r"\d+", device.opencl_c_version)[:2]))
                if device.available and device.compiler_available and device.endian_little and version >= (1, 2):
                    pocl.name_processor(device)
                    yield device


class OpenClBackend(CompilingBackend):
    def __init__(self, device: Any, number: int, context: Any = None) -> None:
        self.device = device
        self.dlpack_device = (_DLPACK_OPENCL, number)
        self.limits = _limits(device, f"opencl:{number}")
        self.info = DeviceInfo(
            id=self.limits.name,
            name=device.name.strip(),
            vendor=device.vendor.strip(),
            platform=device.platform.name.strip(),
            backend="opencl",
            kind="gpu" if device.type & cl.device_type.GPU else "cpu",
            compute_units=self.limits.compute_units,
            max_group_size=self.limits.max_group_size,
            sub_group_sizes=self.limits.sub_group_sizes,
            local_memory=self.limits.local_memory,
            global_memory=device.global_mem_size,
            float64=self.limits.float64,
            exact=self.limits.exact,
        )
        self._context = context
        self._own_queue: Any = None
        self._twins: dict[Any, OpenClBackend] = {}
        self._next_address = _ADDRESS_STEP
        self._lock = threading.Lock()

    @property
    def native(self) -> Any:
        return self.device

    @property
    def context(self) -> Any:
        """Made on first use, since on a GPU a context takes time and memory."""
        with self._lock, translated(self.info.id):
            if self._context is None:
                self._context = cl.Context([self.device])
            if self._own_queue is None:
                self._own_queue = cl.CommandQueue(self._context, self.device)
        return self._context

    def allocate(self, nbytes: int) -> Memory:
        with translated(self.info.id):
            buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)
            # A driver may put off the allocation until the first use, and would then fail in the middle of a queue.
            cl.enqueue_fill_buffer(self._own_queue, buffer, b"\0", 0, 1).wait()
        with self._lock:
            address = self._next_address
            self._next_address += (nbytes // _ADDRESS_STEP + 1) * _ADDRESS_STEP
        return Memory(nbytes, address, buffer)

    def allocate_host(self, nbytes: int) -> Memory:
        """It stays mapped, and OpenCL lets no kernel use a mapped buffer, so launches copy it at page-locked speed."""
        with translated(self.info.id):
            buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            access: Any = cl.map_flags.READ | cl.map_flags.WRITE
            mapped = cl.enqueue_map_buffer(self._own_queue, buffer, access, 0, (nbytes,), np.dtype(np.uint8))[0]
        return Memory(nbytes, 0, buffer, mapped)

    def free(self, memory: Memory) -> None:
        """PyOpenCL releases a buffer with its last reference, and the driver keeps it for commands that are queued."""

    def native_memory(self, place: Place, nbytes: int, owner: object) -> Any:
        return kernels.buffer_at(self, place)

    def new_stream(self, profile: bool) -> Stream:
        with translated(self.info.id):
            properties: Any = cl.command_queue_properties.PROFILING_ENABLE if profile else 0
            return OpenClStream(self, cl.CommandQueue(self.context, self.device, properties))

    def for_stream(self, native: Any) -> "OpenClBackend | None":
        if not isinstance(native, cl.CommandQueue):
            raise LaunchError(f"A {type(native).__name__} cannot be adopted; pass a pyopencl.CommandQueue.")
        if native.device != self.device:
            return None
        with self._lock, translated(self.info.id):
            if self._context is None:  # With no context of its own yet, it can share arrays with that one.
                self._context = native.context
            if native.context == self._context:
                return self
            if native.context not in self._twins:
                self._twins[native.context] = OpenClBackend(self.device, self.dlpack_device[1], native.context)
            return self._twins[native.context]

    def adopt_stream(self, native: Any, profile: bool) -> Stream:
        flags = cl.command_queue_properties
        if native.properties & flags.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise LaunchError("The command queue is out of order, and a Queue is in order; make it without that flag.")
        if profile and not native.properties & flags.PROFILING_ENABLE:
            raise LaunchError("profile=True needs a command queue that was made with PROFILING_ENABLE.")
        return OpenClStream(self, native)

    def load(self, kernel: GpuKernel) -> Variant:
        return kernels.OpenClVariant(self, kernel)

    def load_module(self, code: bytes, name: str) -> dict[str, ForeignKernel]:
        return kernels.load_module(self, code, name)


def _limits(device: Any, name: str) -> Limits:
    extensions = set(device.extensions.split())
    exactness = cl.device_fp_config.DENORM | cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    is_pocl = device.platform.name == "Portable Computing Language"
    # A sub-group's operations are barriers to PoCL, and it miscompiles those in branches.
    has_sub_groups = {"cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= extensions and not is_pocl
    return Limits(
        name=name,
        max_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0], _MOST_IN_A_GROUP),
        local_memory=device.local_mem_size,
        private_memory=pocl.stack_bytes() // 2 if is_pocl else None,
        float64="cl_khr_fp64" in extensions,
        atomics64="cl_khr_int64_base_atomics" in extensions,
        exact=device.single_fp_config & exactness == exactness,
        sub_group_sizes=_intel_sub_group_sizes(device) if has_sub_groups else (),
        free_barriers=not is_pocl,
        compute_units=device.max_compute_units,
    )


def _intel_sub_group_sizes(device: Any) -> tuple[int, ...]:
    """PyOpenCL does not know this query, so it goes to the OpenCL library that PyOpenCL is linked with."""
    library = ctypes.CDLL("OpenCL" if sys.platform == "win32" else cl._cl.__file__)
    sizes = (ctypes.c_size_t * 16)()
    capacity = ctypes.c_size_t(ctypes.sizeof(sizes))
    library.clGetDeviceInfo(ctypes.c_void_p(device.int_ptr), _SUB_GROUP_SIZES_INTEL, capacity, sizes, None)
    return tuple(size for size in (4, 8, 16, 32) if size in sizes)
