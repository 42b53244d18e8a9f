"""The records that the native code reads and writes."""

import ctypes
from ctypes import c_bool, c_int32, c_int64, c_void_p

MAX_OBJECTS = 128
MAX_SLOTS = 512
"""A launch that needs more of either than a `Frame` has takes no shortcut."""

CACHE_LINE = 128
"""Two lines on x86-64, where neighbours are fetched in pairs, and one on Apple's processors."""


class Pool(ctypes.Structure):
    _fields_ = [
        ("threads", c_int64),
        ("seats", c_void_p),
        ("padding", ctypes.c_byte * CACHE_LINE),  # Helpers read the fields above while callers write the one below.
        ("busy", c_int32),
    ]


class Seat(ctypes.Structure):
    """A thread's place in the pool. All zeros is a seat whose thread has not been started."""

    _fields_ = [
        ("share", c_int64),
        ("state", c_int32),
        ("job", c_void_p),
        ("index", c_int64),
        ("alarm", c_void_p),  # The helper sleeps on this lock,
        ("finished", c_void_p),  # and the caller on this one.
        ("padding", ctypes.c_byte * (CACHE_LINE - 48)),
    ]


class Variant(ctypes.Structure):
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
        ("variant", c_void_p),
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
        ("poll", c_void_p),  # Kernels read these three.
        ("report", c_void_p),
        ("scratch", c_void_p),
        ("allocation", c_void_p),
        ("job", c_void_p),
        ("signals_due", c_int64),  # In microseconds; -1 for never.
    ]


class Step(ctypes.Structure):
    _fields_ = [(name, c_int64) for name in ("function", "source", "target", "a", "b", "c")]


class Frame(ctypes.Structure):
    _fields_ = [
        ("slots", c_int64 * MAX_SLOTS),
        ("objects", c_void_p * MAX_OBJECTS),
        ("owned_count", c_int64),
        ("owned", c_void_p * MAX_OBJECTS),
    ]


class Object(ctypes.Structure):
    """A Python object. Floats, complex numbers and NumPy's scalars hold their value at `contents`."""

    _fields_ = [
        ("counts", ctypes.c_byte * (object.__basicsize__ - 8)),
        ("type", c_void_p),
        ("contents", c_int64),
    ]


class Array(ctypes.Structure):
    """The start of a NumPy array, as NumPy's C interface fixes it."""

    _fields_ = [
        ("header", ctypes.c_byte * object.__basicsize__),
        ("data", c_void_p),
        ("ndim", c_int32),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("base", c_void_p),
        ("dtype", c_void_p),
        ("flags", c_int32),
    ]


class Method(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = [("name", ctypes.c_char_p), ("function", c_void_p), ("flags", c_int32), ("doc", ctypes.c_char_p)]


ALL = (Pool, Seat, Variant, Job, Worker, Step, Frame, Object, Array)
