"""The `cpu` device."""

import ctypes
import functools
import os
import platform
from collections.abc import Callable
from pathlib import Path

from lanewise.drivers.base import DeviceInfo, HostBackend
from lanewise.errors import DeviceError
from lanewise.targets.call import Call
from lanewise.targets.cpu import isa

from . import cores, pool, program

_VENDORS = {"GenuineIntel": "Intel", "AuthenticAMD": "AMD"}


class CpuBackend(HostBackend):
    def __init__(self, isa_name: str | None = None, threads: int | None = None) -> None:
        available = isa.available()
        if not available:
            raise DeviceError('The cpu device needs an x86-64 processor with SSE4, or an AArch64 one; use "debug".')
        if isa_name and isa_name not in available:
            raise DeviceError(f"This processor does not run {isa_name!r}; choose from {', '.join(available)}.")
        self.isa = available[isa_name or next(iter(available))]
        self.threads = threads or cores.thread_count()
        self.info = host_info(self.threads)

    def prepare(self, call: Call) -> Callable[[ctypes.c_int | None], object]:
        return program.prepare(call, self.isa, self.threads)


def find_devices() -> list[CpuBackend]:
    return [CpuBackend(os.environ.get("_LANEWISE_ISA"))]


def host_info(threads: int = 1) -> DeviceInfo:
    vendor = _processor().get("vendor_id", platform.machine())
    return DeviceInfo(
        id="cpu",
        name=_processor().get("model name") or platform.processor() or platform.machine(),
        vendor=_VENDORS.get(vendor, vendor),
        platform=f"{platform.system()} {platform.machine()}",
        backend="cpu",
        kind="cpu",
        compute_units=threads,
        max_group_size=pool.MAX_GROUP_SIZE,
        sub_group_sizes=(4, 8, 16, 32),
        local_memory=pool.LOCAL_MEMORY,
        global_memory=_physical_memory(),
    )


@functools.cache
def _processor() -> dict[str, str]:
    """What Linux says of the first core; nothing elsewhere."""
    try:
        with Path("/proc/cpuinfo").open() as file:
            lines = file.read(4096).partition("\n\n")[0].splitlines()
    except OSError:
        return {}
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _physical_memory() -> int:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    kilobytes = ctypes.c_ulonglong()
    ctypes.CDLL("kernel32").GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
    return 1024 * kilobytes.value
