"""DLPack capsules for a GPU's memory.

NumPy makes and consumes them, told that the memory is the host's. It never touches the bytes, and its deleters are
native code, which a consumer may call on any thread and while the interpreter shuts down.
"""

import ctypes
import struct
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

CPU, CUDA, CUDA_HOST, OPENCL, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 4, 11, 13
HOST_TYPES = (CPU, CUDA_HOST, ROCM_HOST)
VERSION = (1, 0)

_VERSIONED = b"dltensor_versioned"
_TENSOR_OFFSET, _FLAGS_OFFSET, _IS_COPIED = 32, 24, 2
"""In a DLManagedTensorVersioned. A DLManagedTensor starts with its DLTensor."""
_TENSOR = struct.Struct("PQiIPPQ")
"""A DLTensor: data, device, ndim, dtype, shape, strides and byte_offset."""
_DEVICE_OFFSET = 8
_TensorBytes = ctypes.c_char * _TENSOR.size

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor:
    """A producer's capsule, which keeps its memory alive."""

    def __init__(self, producer: Any, **options: Any) -> None:
        try:
            self._capsule = producer.__dlpack__(max_version=VERSION, **options)
        except TypeError:  # A producer from before version 1.
            self._capsule = producer.__dlpack__(**options)
        self._start, self._flags = _locate(self._capsule)
        self.is_versioned = self._flags is not None
        """Only then can it say that it is read-only."""

    def key(self) -> Hashable:
        """All that it says of its array, at a fraction of the cost of `consume`."""
        data, device, ndim, dtype, shape, strides, offset = _TENSOR.unpack(_TensorBytes.from_address(self._start))
        axes = (ctypes.c_int64 * ndim).from_address
        return data + offset, device, dtype, bytes(axes(shape)), strides and bytes(axes(strides)), self._flags

    def consume(self) -> Self:
        """Sets `address`, `readonly`, `shape`, `strides` and `dtype`."""
        device = _device_at(self._start)
        true_device, device[:] = device[:], (CPU, 0)
        try:
            self._array = np.from_dlpack(self)
        finally:
            device[:] = true_device
        self.address, self.readonly = self._array.__array_interface__["data"]
        self.shape, self.strides, self.dtype = self._array.shape, self._array.strides, self._array.dtype
        return self

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


def relabel(capsule: Any, device: tuple[int, int] | None = None, copied: bool = False) -> Any:
    """Corrects what NumPy wrote in a new capsule."""
    if device is not None:
        _device_at(_locate(capsule)[0])[:] = device
    if copied and _name_of(capsule) == _VERSIONED:
        ctypes.c_uint64.from_address(_pointer_of(capsule, _VERSIONED) + _FLAGS_OFFSET).value |= _IS_COPIED
    return capsule


def _device_at(tensor: int) -> Any:
    return (ctypes.c_int32 * 2).from_address(tensor + _DEVICE_OFFSET)


def _locate(capsule: Any) -> tuple[int, int | None]:
    """The address of its DLTensor, and its flags if it has a version."""
    name = _name_of(capsule)
    if name not in (b"dltensor", _VERSIONED):
        raise BufferError("its capsule has been used already")
    start = _pointer_of(capsule, name)
    if name != _VERSIONED:
        return start, None
    if ctypes.c_uint32.from_address(start).value != VERSION[0]:
        raise BufferError(f"its capsule is not of DLPack version {VERSION[0]}")
    return start + _TENSOR_OFFSET, ctypes.c_uint64.from_address(start + _FLAGS_OFFSET).value
