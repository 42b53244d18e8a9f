"""The CPU's vendors, MKL and the BLAS that SciPy links. Both take every argument by address, as Fortran does."""

import ctypes
import functools
import importlib.metadata
from collections.abc import Sequence
from typing import Any

from lanewise.runtime.schedule.host_calls import NativeWork

from .layout import ColumnMajorCall
from .vendor import PREFIXES, Vendor

_GEMM = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class FortranBlas(Vendor):
    def __init__(self, functions: dict[str, Any], integer: type[ctypes.c_int32] | type[ctypes.c_int64]) -> None:
        self._functions = functions
        self._integer = integer
        self.limit = 2 ** (8 * ctypes.sizeof(integer) - 1) - 1

    def prepare(self, call: ColumnMajorCall, alpha: Any, beta: Any) -> NativeWork:
        function = self._functions[PREFIXES[alpha.dtype.char]]
        trans_a, trans_b = call.first.trans.encode(), call.second.trans.encode()
        counts = (call.m, call.n, call.k, call.first.leading_dimension, call.second.leading_dimension, call.ldc)
        m, n, k, lda, ldb, ldc = (ctypes.byref(self._integer(count)) for count in counts)
        alpha, beta = alpha.tobytes(), beta.tobytes()

        def work(addresses: Sequence[int], stream: int) -> None:
            a, b, c = addresses
            function(trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)

        return work


@functools.cache
def load_scipy() -> FortranBlas:
    from scipy.linalg import cython_blas

    capsules = {prefix: cython_blas.__pyx_capi__[f"{prefix}gemm"] for prefix in PREFIXES.values()}
    functions = {prefix: _GEMM(_capsule_pointer(item, _capsule_name(item))) for prefix, item in capsules.items()}
    # A capsule's name is its C signature, and a SciPy may be built with 64-bit sizes.
    is_narrow = _capsule_name(capsules["s"]).startswith(b"void (char *, char *, int *")
    return FortranBlas(functions, ctypes.c_int32 if is_narrow else ctypes.c_int64)


@functools.cache
def load_mkl() -> FortranBlas | None:
    try:
        files = importlib.metadata.files("mkl") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    path = next((file for file in files if file.name.startswith(("libmkl_rt.", "mkl_rt."))), None)
    if path is None:
        return None
    library = ctypes.CDLL(str(path.locate()))
    # The names without "_64" take 32- or 64-bit sizes, as the process last chose.
    return FortranBlas({prefix: _GEMM((f"{prefix}gemm_64", library)) for prefix in PREFIXES.values()}, ctypes.c_int64)
