"""The records and constants of job.ll and launcher.ll."""

import ctypes
from ctypes import c_bool, c_int32, c_int64, c_void_p

from .pool import CACHE_LINE

CANCELLED, FAILED, DONE, DECLINED, NEXT, SKIP = -3, -2, -1, 0, 1, 3
"""An outcome above zero is how many steps to go on by."""
INPUTS = 5
"""The objects that every description starts with."""
NO_MEMORY = -1
"""In place of a report's number: there is no room for a thread's scratch."""
PY_EQ = 2
CYCLES_FOR_A_THREAD = 10_000  # A thread must have this much to do to be worth inviting.
CYCLES_FOR_A_LAUNCH = 100
CYCLES_FOR_A_GRAIN = 3_000
GRAINS_FOR_A_THREAD = 64
CYCLES_BETWEEN_POLLS = 20_000_000
SIGNAL_MICROSECONDS = 50_000  # Looking for signals takes the GIL, which another thread may keep for 5 ms.


class Code(ctypes.Structure):
    """A CPU variant's."""

    _fields_ = [
        ("plan", c_void_p),
        ("run", c_void_p),
        ("scratch_bytes", c_int64),
        ("bounded", c_bool),
        ("report", ctypes.py_object),
    ]


class Job(ctypes.Structure):
    _fields_ = [
        ("tasks", c_int64),  # A kernel's `plan` writes these two.
        ("cycles", c_int64),
        ("code", c_void_p),
        ("pool", c_void_p),
        ("slots", c_void_p),
        ("cancel", c_void_p),  # Null, or a flag that another thread sets to stop the job.
        ("threads", c_int64),
        ("first", c_int64),  # The caller ran the tasks before this one alone.
        ("grain", c_int64),
        ("stretch", c_int64),
        ("stop", c_int32),
        ("error_type", c_void_p),
        ("error_value", c_void_p),
        ("error_traceback", c_void_p),
        ("padding", ctypes.c_byte * (CACHE_LINE - 112)),
    ]


class Worker(ctypes.Structure):
    _fields_ = [
        ("poll", c_void_p),  # Kernels read these four.
        ("report", c_void_p),
        ("scratch", c_void_p),
        ("finish", c_void_p),
        ("allocation", c_void_p),
        ("job", c_void_p),
        ("signals_due", c_int64),  # In microseconds; -1 for never.
    ]


class Launch(ctypes.Structure):
    _fields_ = [("code", c_void_p), ("pool", c_void_p), ("slots", ctypes.c_char_p)]


class Header(ctypes.Structure):
    """How large a description's frame is, and the classes of exception that only decline it."""

    _fields_ = [(name, c_int64) for name in ("slots", "objects", "parcel_bytes", "refusals")]


class Step(ctypes.Structure):
    _fields_ = [(name, c_int64) for name in ("function", "source", "kind", "target", "a", "b", "c", "d")]


class Choice(ctypes.Structure):
    _fields_ = [(name, c_int64) for name in ("plan", "parcel_bytes", "owner", "code")]


class Frame(ctypes.Structure):
    _fields_ = [
        *((name, c_void_p) for name in ("header", "slots", "objects", "owned_end", "parcel", "choice", "result")),
        ("may_run", c_bool),
    ]


class Tensor(ctypes.Structure):
    """DLPack's `DLTensor`."""

    _fields_ = [
        ("data", c_void_p),
        *((name, c_int32) for name in ("device_type", "device_id", "ndim", "type")),
        *((name, c_void_p) for name in ("shape", "strides", "byte_offset")),
    ]
