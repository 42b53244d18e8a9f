"""The records and constants of pool.ll."""

import ctypes
from ctypes import c_int32, c_int64, c_void_p

UNSTARTED, IDLE, ASLEEP, OFFERED, WORKING, AWAITED = range(6)
CHUNK_DIVISOR = 8  # A chunk is this fraction of what is left of a share, and at least a grain.
EAGER_MICROSECONDS, SPIN_MICROSECONDS = 20, 300  # A waiting thread spins, then also gives way, then sleeps.
CACHE_LINE = 128
"""Two lines on x86-64, where neighbours are fetched in pairs, and one on Apple's processors."""


class Pool(ctypes.Structure):
    _fields_ = [
        ("threads", c_int64),
        ("seats", c_void_p),
        ("set_affinity", c_void_p),  # Null, or the function by which a new helper moves to the cores of `mask`.
        ("mask", ctypes.c_char_p),
        ("mask_bytes", c_int64),
        ("padding", ctypes.c_byte * CACHE_LINE),  # Helpers read the fields above while callers write the one below.
        ("busy", c_int32),
    ]


class Seat(ctypes.Structure):
    """A thread's place in the pool. All zeros is a seat whose thread has not been started."""

    _fields_ = [
        ("share", c_int64),
        ("state", c_int32),
        ("job", c_void_p),
        ("pool", c_void_p),
        ("index", c_int64),
        ("alarm", c_void_p),  # The helper sleeps on this lock,
        ("finished", c_void_p),  # and the caller on this one.
        ("padding", ctypes.c_byte * (CACHE_LINE - 56)),
    ]
