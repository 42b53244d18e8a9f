"""How native code reads a type of foreign array without making a capsule: by DLPack's C exchange API."""

import ctypes
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from . import dlpack

if TYPE_CHECKING:
    from torch import Tensor, UntypedStorage

_EXPORT = 5
"""A word of a DLPackExchangeAPI."""


class Reader(NamedTuple):
    """It accepts only what `imports` would, and leaves all explaining to that. None of its functions is Python."""

    conditions: Sequence[tuple[Callable[[], object], object]]
    """Questions about the library's state, with the answers that let its arrays be read."""
    flaws: Sequence[Callable[["Tensor"], bool]]
    """Each must be False. The last matters only for complex numbers."""
    storage: Callable[["Tensor"], "UntypedStorage"]
    bounds: Sequence[Callable[["UntypedStorage"], int]]
    """The address and the size of the memory that an array must lie in. They come before `export`."""
    export: int
    """The address of `int (PyObject *array, DLTensor *out)`. The array is writable."""
    current_stream: Callable[[int], int] | None
    """Takes a CUDA device's number, and gives the handle of the stream that the arrays' pending work is on."""
    wrote: Callable[[tuple["Tensor", ...]], None]
    """Tells the library that these arrays are written."""

    def is_usable(self) -> bool:
        return all(question() == answer for question, answer in self.conditions)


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
    words = (ctypes.c_uint64 * (_EXPORT + 1)).from_address(table)
    core, tensor, storage = torch._C, torch.Tensor, torch._C.StorageBase
    dual_level = functools.partial(vars(torch.autograd.forward_ad).get, "_current_level")
    return Reader(
        [(core._is_tracing, False), (core._len_torch_dispatch_stack, 0), (dual_level, -1)],
        [operator.attrgetter("requires_grad"), tensor.is_neg, tensor.is_conj],
        tensor.untyped_storage,
        [storage.data_ptr, storage.nbytes],
        words[_EXPORT],
        getattr(core, "_cuda_getCurrentRawStream", None),
        core._increment_version,
    )
