"""The CPU's vendors, MKL and the BLAS that SciPy links. Both take every argument by address, as Fortran does."""

import ctypes
import functools
import importlib.metadata
import sys

import numpy as np

from lanewise.drivers.base import ArrayAt, CFunction
from lanewise.runtime.interop.dlpack import capsule_name, capsule_pointer

from .layout import ColumnMajorCall
from .vendor import PREFIXES, Vendor


class FortranBlas(Vendor):
    def __init__(self, addresses: dict[str, int], integer_bytes: int) -> None:
        self._addresses, self._integer_bytes = addresses, integer_bytes
        self.limit = 2 ** (8 * integer_bytes - 1) - 1

    def prepare(self, call: ColumnMajorCall, alpha: np.generic, beta: np.generic) -> CFunction:
        counts = (call.m, call.n, call.k, call.first.leading_dimension, call.second.leading_dimension, call.ldc)
        m, n, k, lda, ldb, ldc = (count.to_bytes(self._integer_bytes, sys.byteorder) for count in counts)
        a, b, c = map(ArrayAt, range(3))
        transposes = call.first.trans.encode(), call.second.trans.encode()
        arguments = *transposes, m, n, k, alpha.tobytes(), a, lda, b, ldb, beta.tobytes(), c, ldc
        return CFunction(self._addresses[PREFIXES[alpha.dtype.char]], arguments)


@functools.cache
def load_scipy() -> FortranBlas:
    from scipy.linalg import cython_blas

    capsules = {prefix: cython_blas.__pyx_capi__[f"{prefix}gemm"] for prefix in PREFIXES.values()}
    addresses = {prefix: capsule_pointer(item, capsule_name(item)) for prefix, item in capsules.items()}
    # A capsule's name is its C signature, and a SciPy may be built with 64-bit sizes.
    is_narrow = capsule_name(capsules["s"]).startswith(b"void (char *, char *, int *")
    return FortranBlas(addresses, 4 if is_narrow else 8)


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
    functions = {prefix: ctypes.cast(library[f"{prefix}gemm_64"], ctypes.c_void_p) for prefix in PREFIXES.values()}
    return FortranBlas({prefix: function.value or 0 for prefix, function in functions.items()}, 8)
