"""How much memory the host has."""

import ctypes
import os
import sys


def physical_memory() -> int:
    if sys.platform != "win32":
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX starts with its size. The total is its second word.
    ctypes.CDLL("kernel32").GlobalMemoryStatusEx(status)
    return int(status[1])
