"""NVIDIA's BLAS. Its default math mode keeps full precision: `float32` products do not use TF32."""

import ctypes
import functools
import threading
from collections.abc import Sequence

import numpy as np

from lanewise.errors import DeviceError, DeviceMemoryError
from lanewise.runtime.device import Device, cuda_driver
from lanewise.runtime.schedule.host_calls import NativeWork

from .layout import ColumnMajorCall
from .vendor import PREFIXES, Vendor

_OPERATIONS = {"N": 0, "T": 1, "C": 2}
_ALLOC_FAILED = 3
_MAJOR_VERSION = 0


class Cublas(Vendor):
    """One handle serves all the streams of a device, in turn."""

    limit = 2**31 - 1

    def __init__(self, library: ctypes.CDLL, device: Device) -> None:
        self._library = library
        self._device = device
        self._context = cuda_driver(device).context
        self._lock = threading.Lock()
        self._handle = ctypes.c_void_p()
        self._stream: int | None = None

    def prepare(self, call: ColumnMajorCall, alpha: np.generic, beta: np.generic) -> NativeWork:
        # Without `argtypes`, ctypes passes an int as a C int and bytes by address, in half the time.
        function = getattr(self._library, f"cublas{PREFIXES[alpha.dtype.char].upper()}gemm_v2")
        (trans_a, lda), (trans_b, ldb), ldc, m, n, k = call
        op_a, op_b = _OPERATIONS[trans_a], _OPERATIONS[trans_b]
        scale, weight = alpha.tobytes(), beta.tobytes()
        handle, lock, context = self._handle, self._lock, self._context
        a, b, c = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        if not handle:  # The work may run in the capture of a graph, where nothing can be allocated.
            self._open()

        def work(addresses: Sequence[int], stream: int) -> None:
            with lock, context:
                if stream != self._stream:
                    self._use_stream(stream)
                a.value, b.value, c.value = addresses
                if status := function(handle, op_a, op_b, m, n, k, scale, a, lda, b, ldb, weight, c, ldc):
                    raise self._error(status)

        return work

    def _open(self) -> None:
        with self._lock, self._context:
            if not self._handle and (status := self._library.cublasCreate_v2(ctypes.byref(self._handle))):
                self._handle.value = None
                raise self._error(status)

    def _use_stream(self, stream: int) -> None:
        if status := self._library.cublasSetStream_v2(self._handle, ctypes.c_void_p(stream)):
            raise self._error(status)
        self._stream = stream

    def _error(self, status: int) -> DeviceError:
        if status == _ALLOC_FAILED:
            return DeviceMemoryError(f"{self._device.id} has no memory left for cuBLAS; free some arrays.")
        return DeviceError(f'cuBLAS failed on {self._device.id} with status {status}; try backend="lanewise".')


@functools.cache
def load(device: Device) -> Cublas | None:
    """The one that the process has loaded, as PyTorch does, or else the first that is installed."""
    from cuda import pathfinder

    from lanewise.drivers.cuda import versions

    try:
        path = pathfinder.load_nvidia_dynamic_lib("cublas").abs_path
    except pathfinder.DynamicLibNotFoundError:
        return None
    library, major = ctypes.CDLL(path), ctypes.c_int()
    library.cublasGetProperty(_MAJOR_VERSION, ctypes.byref(major))
    return Cublas(library, device) if major.value <= versions.of_driver()[0] else None
