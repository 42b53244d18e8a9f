"""`math` and `cmath`. A function keeps a NumPy float's type, and takes any other number as a Python float."""

import cmath
import functools
import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from lanewise.frontend.arrays.indexes import whole_number
from lanewise.frontend.context import Context
from lanewise.frontend.limits import MAX_CONSTANT_BITS
from lanewise.frontend.refusals import Refusal, fold
from lanewise.frontend.values import arithmetic, operators
from lanewise.frontend.values.classes import Number, Scalar, Term, category_of, constant_if, is_plain, number_kind
from lanewise.frontend.values.conversions import convert, number, real_and_imaginary
from lanewise.frontend.values.iterables import items_of
from lanewise.frontend.values.kinds import CATEGORY, Kind, promoted
from lanewise.frontend.values.library import call_library, complex_function, on_floats, real_function
from lanewise.language import routines

from .numbers import cast, numbers_of, to_integer
from .registry import compiles
from .scalar_functions import fma
from .ufuncs import TESTS, float_function

_LIBRARY_NAMES = {
    **{name: name for name in "cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs gamma lgamma log10 log1p".split()},
    **{name: name for name in "log2 modf radians sin sinh sqrt tan tanh ulp".split()},
    **{f"a{name}": f"arc{name}" for name in "cos cosh sin sinh tan tanh".split()},
}
_TWO_ARGUMENTS = {
    "atan2": "arctan2", "copysign": "copysign", "fmod": "fmod", "nextafter": "nextafter", "pow": "power",
    "remainder": "ieee_remainder",
}  # fmt: skip


def _float_kind(cx: Context, name: str, *values: Term) -> tuple[list[Number], Kind]:
    operands = [numbers_of(f"math.{name}", "bif", value)[0][0] for value in values]
    kinds = [kind for kind in map(number_kind, operands) if CATEGORY[kind] == "f"]
    kind: Kind = functools.reduce(promoted, [float, *kinds])
    cx.note_widening(kinds, kind)
    return operands, kind


def _apply(cx: Context, name: str, *values: Term) -> Term:
    if name in ("log", "log2", "log10") and type(values[0]) is int and values[0].bit_length() > 1000:
        excess = values[0].bit_length() - 1000  # No float holds it, but Python takes its logarithm.
        rest = arithmetic.binary(cx, operator.mul, excess, _apply(cx, name, 2))
        return arithmetic.binary(cx, operator.add, _apply(cx, name, values[0] >> excess), rest)
    operands, kind = _float_kind(cx, name, *values)
    result = float_function(cx, name, kind, *operands)
    if type(result) is Scalar:
        arithmetic.note_python_arithmetic(cx, result)
    return constant_if(result, *operands)


for _name, _own in _LIBRARY_NAMES.items():
    compiles(getattr(math, _name))(partial(lambda own, cx, x, /: _apply(cx, own, x), _own))
for _name, _own in _TWO_ARGUMENTS.items():
    compiles(getattr(math, _name))(partial(lambda own, cx, x, y, /: _apply(cx, own, x, y), _own))
for _name in ("floor", "ceil", "trunc"):
    compiles(getattr(math, _name))(partial(to_integer, _name))
if hasattr(math, "fma"):
    compiles(math.fma)(lambda cx, x, y, z, /: fma(cx, *_float_kind(cx, "fma", x, y, z)[0]))


def _test(name: str, categories: str, cx: Context, x: Term, /) -> Term:
    (x,), _ = numbers_of(f"math.{name}", categories, x)
    return cast(bool, cx, constant_if(TESTS[name](cx, x), x))


for _name in TESTS:
    compiles(getattr(math, _name))(partial(_test, _name, "bif"))
    compiles(getattr(cmath, _name))(partial(_test, _name, "bifc"))


@compiles(math.log)
def _log(cx: Context, x: Term, base: Term = None, /) -> Term:
    if base is None:
        return _apply(cx, "log", x)
    return operators.binary(cx, operator.truediv, _apply(cx, "log", x), _apply(cx, "log", base))


@compiles(math.hypot)
def _hypot(cx: Context, first: Term, /, *others: Term) -> Term:
    return functools.reduce(partial(_apply, cx, "hypot"), others, first) if others else _apply(cx, "fabs", first)


@compiles(math.dist)
def _dist(cx: Context, p: Term, q: Term, /) -> Term:
    first, second = items_of(cx, p, "math.dist"), items_of(cx, q, "math.dist")
    if len(first) != len(second) or not first:
        raise Refusal("math.dist needs two points with the same number of coordinates: make them agree.")
    pairs = (_float_kind(cx, "dist", *pair) for pair in zip(first, second, strict=True))
    gaps = (operators.binary(cx, operator.sub, cast(kind, cx, a), cast(kind, cx, b)) for (a, b), kind in pairs)
    return _hypot(cx, *gaps)


@compiles(math.frexp)
def _frexp(cx: Context, x: Term, /) -> Term:
    fraction, exponent = items_of(cx, _apply(cx, "frexp", x), "math.frexp")
    return fraction, cast(int, cx, exponent)


@compiles(math.ldexp)
def _ldexp(cx: Context, x: Term, i: Term, /) -> Term:
    (x,), kind = _float_kind(cx, "ldexp", x)
    exponent = convert(cx, whole_number(i, "The exponent of math.ldexp"), np.int64)
    return constant_if(real_function(cx, "ldexp", kind, x, extra=(exponent,)), x, i)


@compiles(math.isclose)
def _isclose(cx: Context, a: Term, b: Term, *, rel_tol: Term = 1e-9, abs_tol: Term = 0.0) -> Term:
    operands, kind = _float_kind(cx, "isclose", a, b, rel_tol, abs_tol)
    return cast(bool, cx, constant_if(on_floats(cx, routines.is_close, kind, *operands), *operands))


def _divisors(function: Callable[..., Term], routine: Callable[..., Term], cx: Context, *values: Term) -> Term:
    whole = tuple(whole_number(value, f"An argument of math.{function.__name__}") for value in values)
    if is_plain(whole):
        return function(*whole)
    result = function()
    for value in whole:
        result = cx.call(routine, convert(cx, value, int), result)
    return result


compiles(math.gcd)(partial(_divisors, math.gcd, routines.gcd))
compiles(math.lcm)(partial(_divisors, math.lcm, routines.lcm))


def _count(function: Callable[..., Term], routine: Callable[..., Term], cx: Context, *values: Term) -> Term:
    whole = tuple(whole_number(value, f"An argument of math.{function.__name__}") for value in values)
    n, k = whole[0], whole[-1]
    if isinstance(n, int) and isinstance(k, int) and min(n, k) >= 0:
        factors = 0 if k > n else min(k, n - k) if function is math.comb else k
        # No factor is above n, and the average one is above n / 4; a binomial's is above n / factors.
        least = n // max(factors if function is math.comb else 4, 1)
        if factors * max(least.bit_length() - 1, 1) > MAX_CONSTANT_BITS:
            arithmetic.refuse_large_constant()
        return fold(function, *whole)
    for value in whole:
        arithmetic.require_not_negative(cx, value, f"argument of {function.__name__}")
    return cx.call(routine, *(convert(cx, value, int) for value in whole))


@compiles(math.factorial)
def _factorial(cx: Context, n: Term, /) -> Term:
    return _count(math.factorial, routines.factorial, cx, n)


@compiles(math.perm)
def _perm(cx: Context, n: Term, k: Term = None, /) -> Term:
    return _factorial(cx, n) if k is None else _count(math.perm, routines.permutations, cx, n, k)


compiles(math.comb)(lambda cx, n, k, /: _count(math.comb, routines.combinations, cx, n, k))


@compiles(math.isqrt)
def _isqrt(cx: Context, n: Term, /) -> Term:
    n = whole_number(n, "The argument of math.isqrt")
    if type(n) is int:
        return fold(math.isqrt, n)
    arithmetic.require_not_negative(cx, n, "argument of isqrt")
    return convert(cx, call_library(cx, routines.isqrt, convert(cx, convert(cx, n, np.int64), np.uint64)), int)


def _as_complex(cx: Context, z: Term) -> Term:
    z = number(z, "cmath")
    return cast(promoted(number_kind(z), complex) if category_of(z) in ("f", "c") else complex, cx, z)


def _of_complex(name: str, cx: Context, z: Term, /) -> Term:
    z = _as_complex(cx, z)
    return constant_if(complex_function(cx, name, number_kind(z), z), z)


for _name in ("exp", "log", "sqrt"):
    compiles(getattr(cmath, _name))(partial(_of_complex, _name))


@compiles(cmath.phase)
def _phase(cx: Context, z: Term, /) -> Term:
    z = _as_complex(cx, z)
    real, imaginary = real_and_imaginary(convert(cx, z, number_kind(z)))
    return constant_if(real_function(cx, "arctan2", real.kind, imaginary, real), z)


compiles(cmath.polar)(lambda cx, z, /: (operators.unary(cx, operator.abs, _as_complex(cx, z)), _phase(cx, z)))


@compiles(cmath.rect)
def _rect(cx: Context, r: Term, phi: Term, /) -> Term:
    (r, phi), kind = _float_kind(cx, "rect", r, phi)
    r = cast(kind, cx, r)
    real, imaginary = (operators.binary(cx, operator.mul, r, _apply(cx, name, phi)) for name in ("cos", "sin"))
    return cx.call(number_kind(_as_complex(cx, real)), real, imaginary)
