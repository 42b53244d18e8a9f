"""How native code reads a type of foreign array without making a capsule."""

import ctypes
import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from . import dlpack

_EXPORT = 5
"""A word of a DLPackExchangeAPI."""

Foreign = Any
"""An object of the other library."""


class Reader(NamedTuple):
    """It accepts only what `imports` would, and leaves all explaining to that."""

    conditions: Sequence[tuple[Callable[[], object], object]]
    """Questions about the library's state, with the answers that let its arrays be read."""
    flaws: Sequence[Callable[[Foreign], bool]]
    """Each must be False. The last matters only for complex numbers."""
    storage: Callable[[Foreign], object]
    bounds: Sequence[Callable[[Foreign], int]]
    """The address and the size of the memory that an array must lie in. They come before `export`."""
    export: int | Callable[[Foreign], tuple[object, ...]]
    """The address of DLPack's `int (PyObject *array, DLTensor *out)`, or a function like `_cupy_extent`. The array is
    writable."""
    current_stream: Callable[[int], int] | None
    """Takes a CUDA device's number, and gives the handle of the stream that the arrays' pending work is on."""
    wrote: Callable[[tuple[Foreign, ...]], None] | None
    """Tells the library that these arrays are written."""

    def is_usable(self) -> bool:
        return all(question() == answer for question, answer in self.conditions)


@functools.lru_cache(maxsize=64)
def reader_of(kind: type) -> Reader | None:
    """Only for a library's own types: a subclass may give any method another meaning."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and kind in (torch.Tensor, torch.nn.Parameter):
        return _pytorch_reader(torch, kind)
    if cupy is not None and kind is cupy.ndarray and int(cupy.__version__.partition(".")[0]) >= 14:
        bounds = [operator.attrgetter("ptr"), operator.attrgetter("size")]
        stream_on = cupy.cuda.get_current_stream
        return Reader((), (), operator.attrgetter("data.mem"), bounds, _cupy_extent, lambda n: stream_on(n).ptr, None)
    return None


def _cupy_extent(array: Foreign) -> tuple[object, ...]:
    """Its device's number, dtype, number of axes and whether it is aligned; then its address, shape and strides."""
    memory, dtype, strides = array.data, array.dtype, array.strides
    is_aligned = not math.gcd(memory.ptr, *strides) % dtype.alignment
    return (memory.device_id, dtype, len(strides), is_aligned), memory.ptr, array.shape, strides


def _pytorch_reader(torch: ModuleType, kind: type) -> Reader | None:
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
