"""NVIDIA's BLAS. Its default math mode keeps full precision: `float32` products do not use TF32."""

import ctypes
import functools
import threading
from collections.abc import Sequence
from typing import Any, cast

from lanewise.errors import DeviceError, DeviceMemoryError
from lanewise.runtime.binding.launches import NativeWork
from lanewise.runtime.device import Device

from .layout import ColumnMajorCall
from .vendor import PREFIXES, Vendor

_OPERATIONS = {"N": 0, "T": 1, "C": 2}
_ALLOC_FAILED = 3


class Cublas(Vendor):
    """One handle serves all the streams of a device, in turn."""

    limit = 2**31 - 1

    def __init__(self, library: ctypes.CDLL, device: Device) -> None:
        self._library = library
        self._device = device
        self._context = cast(Any, device._backend).context
        self._lock = threading.Lock()
        self._handle = ctypes.c_void_p()
        self._stream: int | None = None

    def prepare(self, call: ColumnMajorCall, alpha: Any, beta: Any) -> NativeWork:
        # Without `argtypes`, ctypes passes an int as a C int and bytes by address, in half the time.
        function = getattr(self._library, f"cublas{PREFIXES[alpha.dtype.char].upper()}gemm_v2")
        (trans_a, lda), (trans_b, ldb), ldc, m, n, k = call
        op_a, op_b = _OPERATIONS[trans_a], _OPERATIONS[trans_b]
        alpha, beta = alpha.tobytes(), beta.tobytes()
        handle, lock, context = self._handle, self._lock, self._context
        a, b, c = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()

        def work(addresses: Sequence[int], stream: int) -> None:
            with lock, context:
                if stream != self._stream:
                    self._use_stream(stream)
                a.value, b.value, c.value = addresses
                if status := function(handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
                    raise self._error(status)

        return work

    def _use_stream(self, stream: int) -> None:
        if not self._handle and (status := self._library.cublasCreate_v2(ctypes.byref(self._handle))):
            self._handle.value = None
            raise self._error(status)
        if status := self._library.cublasSetStream_v2(self._handle, ctypes.c_void_p(stream)):
            raise self._error(status)
        self._stream = stream

    def _error(self, status: int) -> DeviceError:
        if status == _ALLOC_FAILED:
            return DeviceMemoryError(f"{self._device.id} has no memory left for cuBLAS; free some arrays.")
        return DeviceError(f'cuBLAS failed on {self._device.id} with status {status}; try backend="lanewise".')


@functools.cache
def load(device: Device) -> Cublas | None:
    from cuda import pathfinder

    try:
        path = pathfinder.load_nvidia_dynamic_lib("cublas").abs_path
    except pathfinder.DynamicLibNotFoundError:
        return None
    return Cublas(ctypes.CDLL(path), device)
