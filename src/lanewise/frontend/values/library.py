"""Calls the functions that Lanewise writes in its own kernel language."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.language.mathlib import COMPLEX_FUNCTIONS, FUNCTIONS

from .classes import Scalar, known_value, number_kind
from .conversions import convert, real_and_imaginary
from .kinds import REAL_KIND, Kind, typed, working_kind


def call_library(cx: Context, function: Callable[..., Any], *args: Any) -> Any:
    """Inlines `function`, or runs it here if its arguments are known, which gives the same bits."""
    known = [known_value(arg) for arg in args]
    if any(type(arg) is Scalar for arg in known):
        return cx.call(function, *args)
    with np.errstate(all="ignore"):
        return function(*known)


def real_function(cx: Context, name: str, kind: Kind, *args: Any, extra: tuple[Any, ...] = ()) -> Any:
    """The math library's `name` of `args`, as floats of `kind`."""
    return on_floats(cx, FUNCTIONS[name], kind, *args, extra=extra)


def on_floats(cx: Context, function: Callable[..., Any], kind: Kind, *args: Any, extra: tuple[Any, ...] = ()) -> Any:
    """Calls a library function that is written for `float32` and `float64`, on floats of any kind."""
    working = typed(working_kind(kind))
    operands = [convert(cx, convert(cx, arg, kind), working) for arg in args]
    result = call_library(cx, function, *operands, *extra)

    def restore(part: Any) -> Scalar:
        found = number_kind(part)
        return convert(cx, part, kind if found in (working, float) else found, explicit=True)

    return tuple(map(restore, result)) if type(result) is tuple else restore(result)


def complex_function(cx: Context, name: str, kind: Kind, *args: Any) -> Scalar:
    if name not in COMPLEX_FUNCTIONS:
        raise Refusal(f"Kernels have no `{name}` of complex numbers: compute it from .real and .imag.")
    parts = [part for arg in args for part in real_and_imaginary(convert(cx, arg, kind))]
    result = on_floats(cx, COMPLEX_FUNCTIONS[name], REAL_KIND[kind], *parts)
    return Scalar(kind, tuple(part.value for part in result)) if type(result) is tuple else result
