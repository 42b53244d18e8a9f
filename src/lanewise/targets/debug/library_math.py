"""NumPy's inexact ufuncs through Lanewise's math library, so that they have the bits of every other device."""

import functools
import math
from collections.abc import Callable

import numpy as np

from lanewise.frontend.builtins.scipy_special import special_name
from lanewise.ir.elements import is_float
from lanewise.language import mathlib, routines
from lanewise.language.hints import Number

_INEXACT = (
    "absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh degrees exp exp2 expm1 hypot log "
    "log10 log1p log2 logaddexp logaddexp2 radians sin sinh sqrt tan tanh"
).split()
_ALIASES = {np.deg2rad: "radians", np.rad2deg: "degrees"}
_MOST_MULTIPLIED = {"f": 5, "c": 99}


def _in_library(name: str, dtype: np.dtype[np.generic], *arguments: Number) -> Number:
    operands = [dtype.type(argument) for argument in arguments]
    if is_float(dtype):
        working: Number = np.promote_types(dtype, np.float32).type
        return dtype.type(mathlib.FUNCTIONS[name](*map(working, operands)))
    result = mathlib.COMPLEX_FUNCTIONS[name](*(part for z in operands for part in (z.real, z.imag)))
    return dtype.type(complex(*result)) if isinstance(result, tuple) else result


def _inexact(ufunc: np.ufunc, name: str, *arguments: Number) -> Number:
    result = ufunc(*arguments)
    is_complex = any(isinstance(argument, complex | np.complexfloating) for argument in arguments)
    is_inexact = is_float(result.dtype) or result.dtype.kind == "c"
    if not is_inexact or name not in (mathlib.COMPLEX_FUNCTIONS if is_complex else mathlib.FUNCTIONS):
        return result
    return _in_library(name, np.result_type(*arguments) if is_complex else result.dtype, *arguments)


def special(function: Callable[..., Number]) -> Callable[..., Number] | None:
    """What serves for a function of `scipy.special`."""
    name = special_name(function)
    return None if name is None else lambda *arguments: _in_library(name, function(*arguments).dtype, *arguments)


def _extreme(ufunc: np.ufunc, a: Number, b: Number) -> Number:
    """NumPy's own choice between 0.0 and -0.0 depends on the CPU."""
    result = ufunc(a, b)
    return type(result)(getattr(routines, ufunc.__name__)(a, b)) if is_float(result.dtype) and a == b else result


def power(dtype: np.dtype[np.generic], base: Number, exponent: Number) -> Number:
    """Of floats or complex numbers. An exponent that is a Python number is taken for a constant."""
    if not isinstance(exponent, np.generic):
        working: Number = np.promote_types(dtype, np.float32).type
        x = working(dtype.type(base))
        if exponent in range(_MOST_MULTIPLIED["f" if is_float(dtype) else "c"] + 1):
            return dtype.type(_multiplied(x, int(exponent.real)))
        if is_float(dtype) and exponent in (-1, 0.5, -0.5, 1.5, -1.5):
            return dtype.type(1 / x if exponent == -1 else _by_root(x, exponent))
    return _in_library("power", dtype, base, exponent)


def _multiplied(x: Number, exponent: int) -> Number:
    if exponent < 2:
        return x if exponent else type(x)(1)
    root = _multiplied(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def _by_root(x: Number, exponent: float) -> Number:
    root = abs(x if x == -math.inf else np.sqrt(x))
    if exponent > 0:
        return root * abs(x) if exponent > 1 else root
    return 1 / root / abs(x) if exponent < -1 else 1 / root


UFUNCS: dict[object, Callable[..., Number]] = {
    ufunc: functools.partial(_inexact, ufunc, name)
    for ufunc, name in ({getattr(np, name): name for name in _INEXACT} | _ALIASES).items()
} | {ufunc: functools.partial(_extreme, ufunc) for ufunc in (np.maximum, np.minimum, np.fmax, np.fmin)}
