"""How native code reads a type of foreign array without making a capsule: by DLPack's C exchange API."""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from . import dlpack

if TYPE_CHECKING:
    from torch import Tensor

_EXPORT, _CURRENT_STREAM = 5, 6
"""Words of a DLPackExchangeAPI."""


class Reader(NamedTuple):
    """It accepts only what `imports` would, and leaves all explaining to that."""

    limit: Callable[["Tensor"], int]
    """The address that all the array's bytes must lie below; 0 or an exception declines. It comes before `export`."""
    export: int
    """The address of `int (PyObject *array, DLTensor *out)`. The array is writable."""
    current_stream: int
    """The address of `int (int32 device_type, int32 device_id, void **out)`: where the array's pending work is."""
    wrote: Callable[[tuple["Tensor", ...]], None]
    """Tells the library that these arrays are written."""


@functools.lru_cache(maxsize=64)
def reader_of(kind: type) -> Reader | None:
    """Only for PyTorch's own types: a subclass may give any method another meaning."""
    torch = sys.modules.get("torch")
    if torch is None or kind not in (torch.Tensor, torch.nn.Parameter):
        return None
    if (capsule := getattr(kind, "__dlpack_c_exchange_api__", None)) is None:
        return None
    table = dlpack.capsule_pointer(capsule, b"dlpack_exchange_api")
    if ctypes.c_uint32.from_address(table).value != dlpack.VERSION[0]:
        return None
    words = (ctypes.c_uint64 * (_CURRENT_STREAM + 1)).from_address(table)
    is_tracing, count_modes = torch._C._is_tracing, torch._C._len_torch_dispatch_stack
    forward_ad = torch.autograd.forward_ad

    def limit(tensor: "Tensor") -> int:
        if tensor.requires_grad or tensor.is_neg() or is_tracing() or count_modes() or forward_ad._current_level >= 0:
            return 0
        storage = tensor.untyped_storage()
        return 0 if tensor.is_conj() else (start := storage.data_ptr()) and start + storage.nbytes()

    return Reader(limit, words[_EXPORT], words[_CURRENT_STREAM], torch._C._increment_version)
