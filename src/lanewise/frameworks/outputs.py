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
    is_shape = isinstance(like, (tuple, list, int, np.integer)) or not hasattr(like, "dtype")
    if dtype is None and not is_shape:
        return Out(tuple(like.shape), like.dtype, like)  # type: ignore[union-attr]
    shape: tuple[Any, ...] = tuple(like) if isinstance(like, (tuple, list)) else (like,)
    if dtype is not None and is_shape:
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
