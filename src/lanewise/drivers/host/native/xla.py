"""The records of xla.ll. The first six follow version 0.3 of XLA's FFI, in its `xla/ffi/api/c_api.h`."""

import ctypes
from ctypes import c_int32, c_int64, c_void_p

FFI_MAJOR, FFI_MINOR = 0, 3
METADATA_EXTENSION, FAILED_PRECONDITION = 1, 9
ON_THE_HOST = -1
"""In place of a CUDA device's number."""

_START: list[tuple[str, type]] = [("size", c_int64), ("extension", c_void_p)]
"""Of each of XLA's records."""


def _list(name: str, *more: str) -> list[tuple[str, type]]:
    return [(f"{name}_{part}".rstrip("_"), c_int64) for part in ("size", "extension", "count", "types", *more, "")]


class Request(ctypes.Structure):
    """A call frame."""

    _fields_ = [
        *_START,
        *((name, c_void_p) for name in ("services", "context", "stage")),
        *_list("operands"),
        *_list("results"),
        *_list("attributes", "names"),
    ]


class Extension(ctypes.Structure):
    _fields_ = [("size", c_int64), ("type", c_int32), ("next", c_void_p), ("metadata", c_void_p)]


class Metadata(ctypes.Structure):
    _fields_ = [
        *((name, c_int64) for name in ("size", "version_size", "extension")),
        *((name, c_int32) for name in ("major", "minor", "traits")),
    ]


class Services(ctypes.Structure):
    """XLA's functions."""

    _fields_ = [
        *_START,
        ("version_and_internals", c_int64 * 4),
        ("create_error", c_void_p),
        ("others", c_void_p * 3),
        ("get_stream", c_void_p),
        ("more_others", c_void_p * 12),
        ("get_device", c_void_p),
    ]


class Question(ctypes.Structure):
    """The arguments of each of those three: a context and its answer, or a message and its code."""

    _fields_ = [*_START, ("subject", c_void_p), ("answer", c_int64)]


class Buffer(ctypes.Structure):
    _fields_ = [*_START, ("type", c_int32), ("data", c_void_p)]


class Order(ctypes.Structure):
    """A call's one attribute. Behind it lie the slots, and then for each a buffer whose address it lacks, or -1."""

    _fields_ = [(name, c_int64) for name in ("process", "site", "count")]


class Site(ctypes.Structure):
    """A translation's code so far, and a Python function that adds to that and puts faults in words."""

    _fields_ = [("first", c_void_p), ("python", ctypes.py_object)]


class Target(ctypes.Structure):
    """A variant on one device. `surroundings` is its pool on the host, and its fault buffer on a GPU."""

    _fields_ = [(name, c_int64) for name in ("next", "device", "plan", "parcel_bytes", "code", "surroundings")]
