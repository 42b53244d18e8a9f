"""The memory of the native pools, which start their threads when they first need them."""

import ctypes
import functools
import os
import threading

from . import cores, native
from .native import abi
from .native.pool import CACHE_LINE, Pool, Seat

MAX_GROUP_SIZE = 1024
LOCAL_MEMORY = 2**20
"""Bytes for one group, which are part of its thread's scratch."""


@functools.cache
def pool_address(threads: int) -> int:
    """The pool of this many threads, the caller included."""
    seat_bytes = threads * ctypes.sizeof(Seat)
    memory = ctypes.create_string_buffer(seat_bytes + CACHE_LINE)
    seats = (ctypes.addressof(memory) | CACHE_LINE - 1) + 1
    pool = Pool(threads=threads, seats=seats)
    if cores.openmp_pins_threads():
        mask = sum(1 << core for core in cores.given())
        pool.mask_bytes = 8 * (mask.bit_length() // 64 + 1)
        pool.mask = mask.to_bytes(pool.mask_bytes, "little")
        pool.set_affinity = abi.address_of("sched_setaffinity")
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
