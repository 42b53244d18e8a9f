"""How many threads to use, and the memory of the native pools, which start their threads when they first need them."""

import ctypes
import functools
import math
import os
import threading
from pathlib import Path

from lanewise.errors import DeviceError

from . import native
from .native.pool import CACHE_LINE, Pool, Seat

MAX_THREADS = 4096
MAX_GROUP_SIZE = 1024
LOCAL_MEMORY = 2**20
"""Bytes for one group, which are part of its thread's scratch."""


def thread_count() -> int:
    """LANEWISE_THREADS, else OMP_NUM_THREADS, else as many cores as this process may use."""
    if chosen := os.environ.get("LANEWISE_THREADS", "").strip():
        if not _is_count(chosen):
            raise DeviceError(f"LANEWISE_THREADS is {chosen!r}; set it to a whole number from 1 to {MAX_THREADS}")
        return int(chosen)
    # OpenMP allows a count for each level of nesting. The variable is not ours, so a bad value is not our error.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if _is_count(outermost):
        return int(outermost)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cgroup_quotas()])


def _is_count(text: str) -> bool:
    return text.isdecimal() and 1 <= int(text) <= MAX_THREADS


def cgroup_quotas(root: Path = Path("/")) -> list[int]:
    """The limits, in cores, of this process's control group and of those above it."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            # Version 2 has both numbers in one file, and version 1 has a file for each.
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match " ".join(_read(folder / file) for file in files).split():
                case [quota, period] if quota.isdecimal():
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


@functools.cache
def pool_address(threads: int) -> int:
    """The pool of this many threads, the caller included."""
    seat_bytes = threads * ctypes.sizeof(Seat)
    memory = ctypes.create_string_buffer(seat_bytes + CACHE_LINE)
    seats = (ctypes.addressof(memory) | CACHE_LINE - 1) + 1
    pool = Pool(threads=threads, seats=seats)
    native.keep_for_ever((pool, memory))
    main_thread = ctypes.c_ulong.from_address(native.symbols()["main_thread"])
    main_thread.value = threading.main_thread().ident or 0

    def forget_threads() -> None:
        ctypes.memset(seats, 0, seat_bytes)
        pool.busy = 0
        main_thread.value = threading.get_ident()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=forget_threads)
    return ctypes.addressof(pool)
