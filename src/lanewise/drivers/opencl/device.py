"""One OpenCL device: what it can do, its context and its memory."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import cast

import pyopencl as cl

from lanewise.drivers.base import DeviceInfo, ForeignKernel, Place, Stream
from lanewise.drivers.variants import CompilingBackend, GpuVariant
from lanewise.errors import KernelWarning, LaunchError
from lanewise.targets.c import GpuKernel, Limits

from . import kernels
from .context import Context
from .errors import translated
from .limits import limits_of
from .stream import OpenClStream

_DLPACK_OPENCL = 4


def usable_devices() -> Iterator[cl.Device]:
    """One platform that fails does not hide the others."""
    platforms = []
    with contextlib.suppress(cl.Error):
        platforms = cl.get_platforms()
    for platform in dict.fromkeys(platforms):  # Two files may name one driver.
        with contextlib.suppress(cl.Error):
            for device in platform.get_devices():
                version = tuple(map(int, re.findall(r"\d+", device.opencl_c_version)[:2]))
                if device.available and device.compiler_available and device.endian_little and version >= (1, 2):
                    if not device.version.endswith("-generic") or _can_build(device):
                        yield device


def _can_build(device: cl.Device) -> bool:
    """A PoCL that is older than the processor calls it "generic", and may then refuse every program."""
    try:
        cl.Program(cl.Context([device]), "kernel void nothing() {}").build()
    except cl.Error:
        return False
    return True


class OpenClBackend(CompilingBackend):
    context: Context

    def __init__(self, device: cl.Device, number: int) -> None:
        self.device = device
        self.dlpack_device = (_DLPACK_OPENCL, number)
        self.limits = limits_of(device, f"opencl:{number}")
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
        self.largest_allocation = device.max_mem_alloc_size
        self.context = Context(device, self.info.id)
        self._twins: dict[cl.Context, OpenClBackend] = {}
        self._has_warned = False

    @property
    def native(self) -> cl.Device:
        return self.device

    def native_memory(self, place: Place, nbytes: int, owner: object) -> cl.Buffer:
        return self.context.buffer_at(place)

    def new_stream(self, profile: bool) -> Stream:
        with translated(self.info.id):
            properties = cast(cl.command_queue_properties, cl.command_queue_properties.PROFILING_ENABLE * profile)
            return OpenClStream(self.context, cl.CommandQueue(self.context.native, self.device, properties))

    def for_stream(self, native: object) -> "OpenClBackend | None":
        if not isinstance(native, cl.CommandQueue):
            raise LaunchError(f"A {type(native).__name__} cannot be adopted; pass a pyopencl.CommandQueue.")
        if native.device != self.device:
            return None
        # With no context of its own yet, it takes that one, and so can share arrays with it.
        if self.context.join(native.context).context == native.context:
            return self
        twin = self._twins.setdefault(native.context, OpenClBackend(self.device, self.dlpack_device[1]))
        twin.context.join(native.context)
        return twin

    def adopt_stream(self, native: object, profile: bool) -> Stream:
        assert isinstance(native, cl.CommandQueue)  # `for_stream` has taken it.
        flags = cl.command_queue_properties
        if native.properties & flags.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise LaunchError("The command queue is out of order, and a Queue is in order; make it without that flag.")
        if profile and not native.properties & flags.PROFILING_ENABLE:
            raise LaunchError("profile=True needs a command queue that was made with PROFILING_ENABLE.")
        return OpenClStream(self.context, native)

    def load(self, kernel: GpuKernel) -> GpuVariant:
        if not (self.limits.exact or self._has_warned):
            self._has_warned = True
            warnings.warn(_inexactness(self.limits), KernelWarning, stacklevel=1)
        return kernels.OpenClVariant(self.context, kernel)

    def load_module(self, code: bytes, name: str) -> dict[str, ForeignKernel]:
        return kernels.load_module(self.context, code, name)


def _inexactness(limits: Limits) -> str:
    lacks = {
        "correctly rounded division and square root": limits.rounds_division,
        "subnormal numbers": limits.subnormals,
    }
    return (
        f"{limits.name} lacks {', and '.join(what for what, has in lacks.items() if not has)} in float32, so its "
        'results may differ from those of other devices; where the bits matter, use float64 or device="cpu".'
    )
