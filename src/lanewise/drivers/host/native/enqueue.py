"""The records of enqueue.ll."""

import ctypes
from ctypes import c_int64, c_void_p


class Entry(ctypes.Structure):
    """A loaded CUDA function, and how to lay out its launches."""

    _fields_ = [
        *((name, c_void_p) for name in ("launch", "push", "pop")),  # The driver's functions.
        *((name, c_void_p) for name in ("context", "function")),
        ("parcel_bytes", c_int64),
        ("tail", ctypes.c_char_p),  # What lies behind the parcel: a `Tail`, and then constants.
        ("tail_bytes", c_int64),
        ("offsets", ctypes.c_char_p),  # Of each parameter, from the parcel's start.
        ("count", c_int64),
    ]


class Tail(ctypes.Structure):
    """It starts with the rest of a `CUlaunchConfig`, whose geometry is the end of the parcel."""

    _fields_ = [(name, c_int64) for name in ("local_bytes", "stream", "attributes", "count", "fault", "printed")]


GEOMETRY_BYTES = 24
