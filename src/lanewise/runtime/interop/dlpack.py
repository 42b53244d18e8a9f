"""DLPack's capsules: reading other libraries', and making our own.

NumPy makes ours, told that the memory is the host's. It never touches the bytes, and its deleters are native code,
which a consumer may call on any thread and while the interpreter shuts down. It does not read those of others: some
releases take every array as read-only, and all of them put new memory in place of a null pointer.
"""

import ctypes
import functools
import struct
import sys
from typing import NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from lanewise.ir.elements import is_bfloat16
from lanewise.runtime.memory.layout import Shape, dense_strides

CPU, CUDA, CUDA_HOST, OPENCL, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 4, 11, 13
HOST_TYPES = (CPU, CUDA_HOST, ROCM_HOST)
VERSION = (1, 0)

_VERSIONED = b"dltensor_versioned"
_TENSOR_OFFSET, _FLAGS_OFFSET, _IS_READ_ONLY, _IS_COPIED = 32, 24, 1, 2
"""In a DLManagedTensorVersioned. A DLManagedTensor starts with its DLTensor."""
_TENSOR = struct.Struct("PQiIPPQ")
"""A DLTensor: data, device, ndim, dtype, shape, strides and byte_offset."""
_HEADER = struct.Struct("I20xQ")
"""Of a DLManagedTensorVersioned: its major version and its flags."""
_MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0)).cast("B").toreadonly()
"""Indexed by address. It is several times quicker than a ctypes object for each read."""
_DEVICE_OFFSET, _TYPE_OFFSET = 8, 20
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Producer(Protocol):
    def __dlpack__(self, **options: object) -> object: ...


class Export(NamedTuple):
    """What another library says of its array."""

    address: int
    shape: Shape
    strides: Shape
    """In bytes."""
    dtype: np.dtype[np.generic]
    readonly: bool | None
    """None if its protocol cannot say."""
    owner: object
    """It keeps the memory alive."""


def type_word(dtype: np.dtype[np.generic]) -> int:
    """A DLDataType as one integer: its code, its bits and one lane."""
    return (_BFLOAT if is_bfloat16(dtype) else _TYPE_CODES[dtype.kind]) | 8 * dtype.itemsize << 8 | 1 << 16


DTYPES = {type_word(dtype): dtype for dtype in map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())}


def bfloat16() -> np.dtype[np.generic]:
    try:
        import ml_dtypes
    except ImportError:
        raise BufferError("NumPy has bfloat16 only with the package ml_dtypes, which is not installed") from None
    return np.dtype(ml_dtypes.bfloat16)


def dtype_of(word: int) -> np.dtype[np.generic]:
    if word == _BFLOAT | 16 << 8 | 1 << 16:
        return bfloat16()
    if word not in DTYPES:
        raise BufferError("NumPy has no such type")
    return DTYPES[word]


def read(producer: Producer, **options: object) -> Export:
    """The capsule is never marked as used, so its own destructor gives the memory back."""
    try:
        capsule = producer.__dlpack__(max_version=VERSION, **options)
    except TypeError:  # A producer from before version 1.
        capsule = producer.__dlpack__(**options)
    start, flags = _locate(capsule)
    data, _, ndim, word, lengths, steps, offset = _TENSOR.unpack_from(_MEMORY, start)
    axes = _MEMORY[lengths : lengths + 8 * ndim].tobytes(), _MEMORY[steps : steps and steps + 8 * ndim].tobytes()
    shape, strides, dtype = _layout(word, *axes)
    readonly = None if flags is None else bool(flags & _IS_READ_ONLY)
    return Export(data and data + offset, shape, strides, dtype, readonly, capsule)


@functools.lru_cache(maxsize=256)
def _layout(word: int, lengths: bytes, steps: bytes) -> tuple[Shape, Shape, np.dtype[np.generic]]:
    dtype, shape = dtype_of(word), tuple(memoryview(lengths).cast("q"))
    if not steps:
        return shape, dense_strides(shape, dtype.itemsize), dtype
    # CuPy divides a negative stride as an unsigned number, which only a product that wraps undoes.
    return shape, tuple((np.frombuffer(steps, np.int64) * dtype.itemsize).tolist()), dtype


def write(
    array: npt.NDArray[np.number], max_version: tuple[int, int] | None, device: tuple[int, int], copied: bool
) -> object:
    """A capsule for an array that is really on that device."""
    # NumPy 2.0 knows no `max_version`. Its TypeError makes the consumer ask again without one.
    known = array.view(np.uint16) if is_bfloat16(array.dtype) else array
    capsule = known.__dlpack__(max_version=max_version) if max_version else known.__dlpack__()
    start, flags = _locate(capsule)
    ctypes.c_uint32.from_address(start + _TYPE_OFFSET).value = type_word(array.dtype)
    (ctypes.c_int32 * 2).from_address(start + _DEVICE_OFFSET)[:] = list(device)
    if copied and flags is not None:
        ctypes.c_uint64.from_address(start - _TENSOR_OFFSET + _FLAGS_OFFSET).value |= _IS_COPIED
    return capsule


def _locate(capsule: object) -> tuple[int, int | None]:
    """The address of its DLTensor, and its flags if it has a version."""
    name = capsule_name(capsule)
    if name not in (b"dltensor", _VERSIONED):
        raise BufferError("its capsule has been used already")
    start = capsule_pointer(capsule, name)
    if name != _VERSIONED:
        return start, None
    major, flags = _HEADER.unpack_from(_MEMORY, start)
    if major != VERSION[0]:
        raise BufferError(f"its capsule is not of DLPack version {VERSION[0]}")
    return start + _TENSOR_OFFSET, flags
