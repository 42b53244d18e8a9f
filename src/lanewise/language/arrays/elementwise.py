"""Functions of each element that are not ufuncs. The front end has most of them for numbers already."""

from functools import partial

import numpy as np

from lanewise.errors import CompileError
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.scalars import bitcast

from .axes import ArrayLike, as_array, elementwise
from .making import copy
from .primitives import Array
from .reductions import all_of
from .registry import implements


@implements(np.where)
def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Array:
    if x is None or y is None:
        raise CompileError(
            "In a kernel, np.where takes a condition and two values: "
            "for the places where a row's mask is true, use np.arange(len(mask))[mask]."
        )
    return elementwise(np.where, condition, x, y)


@implements(np.clip, method="clip")
def clip(
    a: ArrayLike, a_min: ArrayLike = None, a_max: ArrayLike = None, *, min: ArrayLike = None, max: ArrayLike = None
) -> Array:
    return elementwise(np.clip, a, a_min if min is None else min, a_max if max is None else max)


@implements(np.isclose)
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> Array:
    return elementwise(np.isclose, a, b, rtol, atol, equal_nan)


@implements(np.allclose)
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(all_of(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    def are_equal(x: Number, y: Number) -> Number:
        return (x == y) | bool(equal_nan) & (x != x) & (y != y)

    a, b = as_array(a1), as_array(a2)
    return a.shape == b.shape and bool(all_of(elementwise(are_equal, a, b)))


@implements(np.round, np.around, method="round")
def around(a: ArrayLike, decimals: Const[int] = 0) -> Array:
    return elementwise(np.round, a, decimals)


@implements(np.nan_to_num)
def nan_to_num(x: ArrayLike, *, nan: Number = 0.0, posinf: Number = None, neginf: Number = None) -> Array:
    return elementwise(partial(np.nan_to_num, nan=nan, posinf=posinf, neginf=neginf), x)


def _extend_to_arrays(function: Number) -> None:
    implements(function)(lambda x, /: elementwise(function, x))


for _function in (np.angle, np.fix, np.isneginf, np.isposinf, np.sinc):
    _extend_to_arrays(_function)


@implements(method="conj")
@implements(method="conjugate")
def conjugate(a: Array) -> Array:
    return elementwise(np.conjugate, a) if a.dtype.kind == "c" else a


@implements(method="byteswap")
def byteswap(a: Array) -> Array:
    return copy(a) if a.dtype.itemsize == 1 else elementwise(_swapped, a)


def _swapped(x: Number) -> Number:
    if x.dtype.kind == "c":
        return x.dtype.type(_swapped(x.real), _swapped(x.imag))
    size = x.dtype.itemsize
    bits = bitcast(x, np.dtype(f"u{size}"))
    return bitcast(sum((bits >> 8 * k & 255) << 8 * (size - 1 - k) for k in range(size)), x.dtype)
