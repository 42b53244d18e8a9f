"""The `cpu` device."""

import contextlib
import functools
import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

import llvmlite.binding as llvm

from lanewise.drivers.base import Compiler, DeviceInfo, Work
from lanewise.targets.call import Call
from lanewise.targets.capacity import physical_memory
from lanewise.targets.cpu import isa, jit

from . import cores, pool, program
from .work import CpuReplay, CpuVariant

_VENDORS = {"GenuineIntel": "Intel", "AuthenticAMD": "AMD"}


class CpuBackend(Compiler):
    def __init__(self, isa_name: str | None = None, threads: int | None = None) -> None:
        self.isa = isa.chosen(isa_name)
        jit.require_executable_memory()
        self.threads = threads or cores.thread_count()
        self.info = host_info(self.threads)

    def variants(self, call: Call) -> list[CpuVariant]:
        binaries = program.binaries_for(call, self.isa, self.options)
        return [CpuVariant(linked.code, self.threads, linked) for linked in binaries]

    def replay_of(self, works: Sequence[Work]) -> CpuReplay:
        return CpuReplay(works)


def find_devices() -> list[CpuBackend]:
    return [CpuBackend(os.environ.get("_LANEWISE_ISA"))]


def host_info(threads: int = 1) -> DeviceInfo:
    vendor, name = _processor()
    return DeviceInfo(
        id="cpu",
        name=name,
        vendor=_VENDORS.get(vendor, vendor),
        platform=f"{platform.system()} {platform.machine()}",
        backend="cpu",
        kind="cpu",
        compute_units=threads,
        max_group_size=pool.MAX_GROUP_SIZE,
        sub_group_sizes=(4, 8, 16, 32),
        local_memory=pool.LOCAL_MEMORY,
        global_memory=physical_memory(),
    )


@functools.cache
def _processor() -> tuple[str, str]:
    """Its vendor and name. Where the system has no name for it, LLVM's does: "apple-m2", "neoverse-v1"."""
    facts = {"vendor_id": platform.machine(), "model name": llvm.get_host_cpu_name()}
    if sys.platform == "win32":
        facts["vendor_id"] = platform.processor().rpartition(" ")[2]
    elif sys.platform == "darwin":
        facts["vendor_id"] = "Intel" if platform.machine() == "x86_64" else "Apple"
    elif sys.platform == "linux":
        with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as file:
            lines = file.read(4096).partition("\n\n")[0].splitlines()
            facts |= {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return facts["vendor_id"], facts["model name"]
