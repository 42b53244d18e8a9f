"""Extends functions of plain numbers to numbers that have a derivative, and to arrays."""

import cmath
import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from lanewise.ir.elements import number_class
from lanewise.language import fma, intrinsics, routines
from lanewise.language.hints import Number

from .arrays import KernelArray, as_array, new_array, objects, spread
from .derivatives.partials import last_slope, partials_of
from .derivatives.tape import Tape, Traced, cast, differentiated, imaginary_part, innermost, joined, plain, real_part
from .library_math import special
from .numbers import FUNCTIONS
from .operands import COMPARISONS
from .running import call

ARRAYS = (KernelArray, np.ndarray)
SEQUENCES = (*ARRAYS, tuple, list, range)


def on_traced(function: Callable[..., Number], name: str) -> Callable[..., Number]:
    """`name` is that of its rule."""
    partials = partials_of(name)

    def extended(*arguments: Number, **keywords: object) -> Number:
        bound = functools.partial(function, **keywords) if keywords else function
        return differentiated(bound, partials, *arguments)

    return extended


def on_arrays(function: Callable[..., Number], kinds: tuple[type, ...] = SEQUENCES) -> Callable[..., Number]:
    """It goes element by element if an argument is of one of these kinds."""

    def extended(*arguments: Number, out: KernelArray | None = None, **keywords: object) -> Number:
        def on_numbers(*numbers: Number) -> Number:
            return function(*numbers[: len(arguments)], **dict(zip(keywords, numbers[len(arguments) :], strict=True)))

        operands = *arguments, *keywords.values()
        has_arrays = any(isinstance(operand, kinds) for operand in operands)
        result = each(on_numbers, *operands) if has_arrays else function(*arguments, **keywords)
        if out is None:
            return result
        out[...] = result
        return out

    return extended


def each(function: Callable[..., Number], *operands: Number) -> Number:
    """`function` of the elements that broadcasting brings together: an array, or a tuple of them."""
    operands = tuple(as_array(operand) if isinstance(operand, SEQUENCES) else operand for operand in operands)
    shape = np.broadcast_shapes(*(operand.shape for operand in operands if isinstance(operand, KernelArray)))
    rows = zip(*(np.broadcast_to(objects(operand), shape).flat for operand in operands), strict=True)
    results = [function(*row) for row in rows]
    if not shape:
        return results[0]
    model = results[0] if results else function(*map(_sample, operands))
    if not isinstance(model, tuple):
        return new_array(results, shape, dtype_of(model))
    return tuple(new_array((row[k] for row in results), shape, dtype_of(part)) for k, part in enumerate(model))


def dtype_of(number: Number) -> np.dtype[np.generic]:
    return np.asarray(plain(number)).dtype


def make(kind: type[Number], *parts: Number) -> Number:
    """A call of a class of numbers."""
    if len(parts) < 2:
        return cast(kind, *parts)
    return joined(kind, *parts)


def cast_to(kind: type[Number]) -> Callable[..., Number]:
    return on_arrays(functools.partial(make, kind))


def conjugate(z: Number) -> Number:
    return joined(type(plain(z)), real_part(z), -imaginary_part(z)) if dtype_of(z).kind == "c" else z


def _sample(operand: Number) -> Number:
    if isinstance(operand, KernelArray):
        return np.ones((), operand.dtype)[()]
    return type(plain(operand))(1) if type(plain(operand)) in (int, float) else plain(operand)


def _select(condition: object, a: Number, b: Number) -> Number:
    chosen = a if condition else b
    model = intrinsics.select(condition, plain(a), plain(b))
    return cast(type(model), chosen) if type(chosen) is Traced else model


def _where(condition: Number, x: Number, y: Number) -> Number:
    return cast(number_class(np.result_type(plain(x), plain(y))), x if condition else y)


def _clip(a: Number, a_min: Number = None, a_max: Number = None, *, min: Number = None, max: Number = None) -> Number:
    low, high = a_min if min is None else min, a_max if max is None else max
    value = np.clip(plain(a), plain(low), plain(high))
    chosen = a if low is None or a > low or a != a else low
    chosen = chosen if high is None or chosen < high or chosen != chosen else high
    return cast(type(value), chosen) if isinstance(value, np.floating) else value


def _nan_to_num(x: Number, **replacements: Number) -> Number:
    return routines.nan_to_num(plain(x), **replacements) if not np.isfinite(plain(x)) else np.positive(x)


def _distance(p: Number, q: Number) -> Number:
    return call(math.hypot, *(cast(float, a) - cast(float, b) for a, b in zip(p, q, strict=True)))


def _rectangular(r: Number, phi: Number) -> Number:
    return joined(complex, *(cast(float, r) * call(function, phi) for function in (math.cos, math.sin)))


def _of_plain(function: Callable[..., Number]) -> Callable[..., Number]:
    return lambda *arguments, **keywords: function(*map(plain, arguments), **{k: plain(v) for k, v in keywords.items()})


def of_numbers(function: Callable[..., Number]) -> Callable[..., Number]:
    """What a kernel calls in place of a ufunc, or of another function of numbers."""
    name = "ieee_remainder" if function is math.remainder else function.__name__
    kinds = SEQUENCES if type(function).__module__.startswith("numpy") else ARRAYS
    return on_arrays(on_traced(FUNCTIONS.get(function) or special(function) or function, name), kinds)


_OF_SEQUENCES = (math.prod, math.fsum, math.dist)
_OTHERS: list[Callable[..., Number]] = [np.angle, np.around, np.round, np.fix, np.sinc, np.isposinf, np.isneginf, fma]
_MATH = [
    value for module in (math, cmath) for name, value in vars(module).items() if callable(value) and name[0] != "_"
]

_OF_NUMBERS = [*filter(callable, FUNCTIONS), *_MATH, *_OTHERS]

STAND_INS: dict[object, Callable[..., Number]] = {
    **{function: of_numbers(function) for function in _OF_NUMBERS if function not in _OF_SEQUENCES},
    **{kind: on_arrays(functools.partial(make, kind), ARRAYS) for kind in (float, complex)},
    **{getattr(operator, name): on_arrays(_of_plain(getattr(operator, name)), ARRAYS) for name in COMPARISONS},
    math.isclose: _of_plain(math.isclose),
    math.dist: _distance,
    cmath.rect: _rectangular,
    cmath.polar: lambda z: (call(abs, cast(complex, z)), call(cmath.phase, z)),
    **{getattr(routines, ufunc.__name__): of_numbers(ufunc) for ufunc in (np.maximum, np.minimum, np.fmax, np.fmin)},
    intrinsics.select: _select,
    intrinsics.graft: lambda value, follower: differentiated(lambda _: plain(value), lambda _: (1.0,), follower),
    intrinsics.once: functools.partial(differentiated, intrinsics.once, last_slope),
    intrinsics.is_followed: lambda: bool(Tape.alive),
    intrinsics.is_pushed: lambda a: getattr(innermost(spread(a, a.shape)), "is_forward", False),
    np.where: on_arrays(_where),
    np.clip: on_arrays(_clip),
    np.isclose: on_arrays(_of_plain(np.isclose)),
    np.nan_to_num: on_arrays(_nan_to_num),
    np.real: on_arrays(real_part),
    np.imag: on_arrays(imaginary_part),
    np.conjugate: on_arrays(lambda z: conjugate(np.positive(z)) if type(z) is Traced else np.conjugate(z)),
    np.result_type: lambda *values: np.result_type(*(v.dtype if isinstance(v, ARRAYS) else plain(v) for v in values)),
}
