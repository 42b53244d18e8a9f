"""`lw.out`, whose lengths may be the symbols of a framework's trace."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn, SupportsIndex

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.interop import dlpack
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.runtime.memory.view import element_type

AnyArray = Any
"""An array of whichever library the call has."""


class Out:
    """An argument that `lw.apply` makes and gives. It starts as a copy of `source`, or else as zeros."""

    def __init__(self, shape: Shape, dtype: object, source: AnyArray = None) -> None:
        self.shape, self.dtype, self.source = shape, dtype, source

    def __dlpack_device__(self) -> NoReturn:
        raise LaunchError("An argument is an lw.out, which only lw.apply takes; call that, or pass an array.")

    def __repr__(self) -> str:
        return f"<lanewise.out of {self.dtype} with shape {tuple(self.shape)}>"


def out(like: AnyArray | SupportsIndex | Sequence[SupportsIndex], dtype: object = None) -> Out:
    """Marks a result of `lw.apply`: `lw.out(array)` starts as a copy, and `lw.out(shape, dtype)` as zeros."""
    given: Any = like
    shape = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    if not isinstance(given, (tuple, int, np.integer)) and hasattr(given, "dtype"):
        if dtype is None:
            return Out(tuple(given.shape), given.dtype, given)
    elif dtype is not None:
        for length in shape:
            if not (isinstance(length, int) or hasattr(length, "__index__")) or length < 0:
                break
        else:
            return Out(shape, dtype)
    raise LaunchError(
        f"lw.out got {described(like)} and dtype={dtype}: pass an array alone for a copy of it, or a shape and a dtype "
        "for zeros."
    )


@functools.lru_cache(maxsize=256)
def numpy_type(dtype: Any, name: str) -> DType:
    """The element type that any library's dtype stands for."""
    is_pytorch = type(dtype).__module__ == "torch"
    if str(dtype) == "torch.bfloat16":
        return dlpack.bfloat16()
    return element_type(str(dtype).removeprefix("torch.") if is_pytorch else dtype, f"The dtype of `{name}`")
