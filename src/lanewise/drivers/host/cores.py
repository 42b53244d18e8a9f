"""The cores that this process was given, and how many threads to run on them."""

import ctypes
import math
import os
import re
import sys
from pathlib import Path

from lanewise.errors import DeviceError

MAX_THREADS = 4096

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_OPENMP_LIBRARY = re.compile(r"/.*/lib[gi]?omp[^/\n]*\.so[.\d]*$", re.MULTILINE)


class SettingError(DeviceError):
    """The machine is fit to run kernels, but an environment variable has a bad value."""


def thread_count() -> int:
    """LANEWISE_THREADS, else OMP_NUM_THREADS, else as many cores as this process may use."""
    if chosen := os.environ.get("LANEWISE_THREADS", "").strip():
        if not _is_count(chosen):
            raise SettingError(f"LANEWISE_THREADS is {chosen!r}; set it to a whole number from 1 to {MAX_THREADS}")
        return int(chosen)
    # OpenMP allows a count for each level of nesting. The variable is not ours, so a bad value is not our error.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if _is_count(outermost):
        return int(outermost)
    return min([len(given()), *cgroup_quotas()])


def _is_count(text: str) -> bool:
    return text.isdecimal() and 1 <= int(text) <= MAX_THREADS


def given() -> set[int]:
    """The numbers of the cores that this process may run on."""
    every = set(range(os.cpu_count() or 1))
    if sys.platform == "linux":
        own = os.sched_getaffinity(0)
        # OpenMP cuts the process's cores into places, and pins the thread that loads it to one of them.
        places = _openmp_places() if openmp_pins_threads() and own != every else []
        return own.union(*places) if own in places else own
    elif sys.platform == "win32":
        mask, whole_group = ctypes.c_uint64(), ctypes.c_uint64()
        ctypes.CDLL("kernel32").GetProcessAffinityMask(ctypes.c_void_p(-1), *map(ctypes.byref, (mask, whole_group)))
        # Before Windows 11 and Server 2022, a process's threads stay within one group of at most 64 cores.
        if mask.value != whole_group.value or sys.getwindowsversion().build < 20348:
            return {core for core in range(64) if mask.value >> core & 1} or every
    return every


def openmp_pins_threads() -> bool:
    """Whether it does so on being loaded, which may be yet to come. A new thread inherits its parent's pin."""
    return sys.platform == "linux" and any(name in os.environ for name in _BINDING_VARIABLES)


def _openmp_places() -> list[set[int]]:
    places = []
    for path in set(_OPENMP_LIBRARY.findall(_read(Path("/proc/self/maps")))):
        openmp = ctypes.CDLL(path)
        for place in range(openmp.omp_get_num_places() if hasattr(openmp, "omp_get_num_places") else 0):
            numbers = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, numbers)
            places.append(set(numbers))
    return places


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
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
