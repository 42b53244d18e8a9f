"""Comparisons of whole arrays, and the methods that work on each element."""

import numpy as np

from lanewise.errors import CompileError
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.scalars import bitcast

from .axes import ArrayLike, as_array, elementwise
from .making import copy
from .primitives import Array
from .reductions import all_of, any_of
from .registry import implements


@implements(method="clip")
def clip(a: Array, min: ArrayLike = None, max: ArrayLike = None) -> Array:
    return np.clip(a, min, max)


@implements(method="round")
def around(a: Array, decimals: Const[int] = 0) -> Array:
    return np.round(a, decimals)


@implements(np.allclose)
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(all_of(np.isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    def are_equal(x: Number, y: Number) -> Number:
        return (x == y) | bool(equal_nan) & (x != x) & (y != y)

    a, b = as_array(a1), as_array(a2)
    return a.shape == b.shape and bool(all_of(elementwise(are_equal, a, b)))


@implements(np.select)
def select(condlist: tuple[ArrayLike, ...], choicelist: tuple[ArrayLike, ...], default: ArrayLike = 0) -> Number:
    """SymPy writes a `Piecewise` with this and the next two."""
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise CompileError("np.select needs one choice for each of its conditions, and at least one: correct the call.")
    kind = np.result_type(*choicelist, default).type
    result = kind(default)
    for condition, choice in reversed(tuple(zip(condlist, choicelist, strict=True))):
        result = np.where(condition, kind(choice), result)
    return result


@implements(np.logical_and.reduce)
def all_along(array: ArrayLike, axis: Const[int | None] = 0) -> Number:
    return all_of(array, axis)


@implements(np.logical_or.reduce)
def any_along(array: ArrayLike, axis: Const[int | None] = 0) -> Number:
    return any_of(array, axis)


@implements(method="conj")
@implements(method="conjugate")
def conjugate(a: Array) -> Array:
    return np.conjugate(a) if a.dtype.kind == "c" else a


@implements(method="byteswap")
def byteswap(a: Array) -> Array:
    return copy(a) if a.dtype.itemsize == 1 else elementwise(_swapped, a)


def _swapped(x: Number) -> Number:
    if x.dtype.kind == "c":
        return x.dtype.type(_swapped(x.real), _swapped(x.imag))
    size = x.dtype.itemsize
    bits = bitcast(x, np.dtype(f"u{size}"))
    return bitcast(sum((bits >> 8 * k & 255) << 8 * (size - 1 - k) for k in range(size)), x.dtype)
