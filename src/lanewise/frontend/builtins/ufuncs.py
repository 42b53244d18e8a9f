"""NumPy's functions of scalars. NumPy itself says to which types a ufunc converts its operands."""

import functools
import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from lanewise.frontend.context import FALSE, TRUE, Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values import arithmetic, comparisons
from lanewise.frontend.values.classes import Scalar, Term, category_of, constant_if, number_kind
from lanewise.frontend.values.conversions import as_operand_of, convert, meeting, number, real_and_imaginary, scalar
from lanewise.frontend.values.kinds import (
    CATEGORY,
    WEAK,
    Kind,
    is_half,
    name_of,
    promoted,
    typed,
    ufunc_kinds,
    working_kind,
)
from lanewise.frontend.values.library import complex_function, on_floats, real_function
from lanewise.frontend.values.times import has_time, on_times
from lanewise.ir import const
from lanewise.language import routines
from lanewise.language.mathlib import FUNCTIONS

from .numbers import bit_count, cast, conjugate, round_to_digits, rounded
from .registry import compiles
from .scalar_functions import select

_OPERATORS: dict[np.ufunc, Callable[..., Term]] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.divide: operator.truediv,
    np.floor_divide: operator.floordiv, np.remainder: operator.mod, np.power: operator.pow,
    np.left_shift: operator.lshift, np.right_shift: operator.rshift, np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor, np.divmod: divmod,
}  # fmt: skip
_COMPARISONS: dict[np.ufunc, Callable[..., Term]] = {
    np.equal: operator.eq, np.not_equal: operator.ne, np.less: operator.lt, np.less_equal: operator.le,
    np.greater: operator.gt, np.greater_equal: operator.ge,
}  # fmt: skip
_LOGIC: dict[np.ufunc, str] = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.logical_not: "not"}
_ALIASES = {"deg2rad": "radians", "rad2deg": "degrees", "float_power": "power"}


def float_function(cx: Context, name: str, kind: Kind, *args: Term) -> Term:
    """A function of floats of `kind`, by its name in the math library."""
    if name == "power":
        return arithmetic.float_power(cx, kind, *args)
    if name in ("sqrt", "fabs"):
        return rounded(cx, name.replace("fabs", "abs"), convert(cx, args[0], kind))
    return real_function(cx, name, kind, *args)


def _float_test(code: str, limit: float | None, combine: str, cx: Context, value: Term) -> Scalar:
    if category_of(value) in ("b", "i"):
        return Scalar(np.bool_, (TRUE if code == "lt" else FALSE,))
    parts = convert(cx, value, working_kind(scalar(value).kind)).parts
    tests = [
        cx.pure(code, part, part) if limit is None else cx.pure(code, cx.pure("abs", part), const(part.type, limit))
        for part in parts
    ]
    return Scalar(np.bool_, (functools.reduce(partial(cx.pure, combine), tests),))


TESTS: dict[str, Callable[[Context, Term], Scalar]] = {
    "isnan": partial(_float_test, "ne", None, "or"),
    "isinf": partial(_float_test, "eq", math.inf, "or"),
    "isfinite": partial(_float_test, "lt", math.inf, "and"),
}


def _whole(code: str, cx: Context, x: Scalar) -> Term:
    if CATEGORY[x.kind] == "c":
        return Scalar(x.kind, tuple(cx.pure(code, part) for part in x.parts))
    return rounded(cx, code, x) if CATEGORY[x.kind] == "f" else x


def _routine(function: Callable[..., Term], cx: Context, *operands: Scalar) -> Term:
    kind = operands[0].kind
    if CATEGORY[kind] == "c":
        raise Refusal(f"Kernels have no np.{function.__name__} of complex numbers: compute it from .real and .imag.")
    return on_floats(cx, function, kind, *operands) if CATEGORY[kind] == "f" else cx.call(function, *operands)


def _extreme(function: Callable[..., Term], code: str, cx: Context, a: Scalar, b: Scalar) -> Term:
    if CATEGORY[a.kind] == "i":
        return Scalar(a.kind, (cx.pure(code, a.value, b.value),))
    return _routine(function, cx, a, b)


def _reciprocal(cx: Context, x: Scalar) -> Term:
    return convert(cx, arithmetic.binary(cx, operator.truediv, 1, x), x.kind)


def _fmod(cx: Context, a: Scalar, b: Scalar) -> Term:
    if CATEGORY[a.kind] == "f":
        return real_function(cx, "fmod", a.kind, a, b)
    return cx.call(routines.truncated_remainder, a, b, arithmetic.binary(cx, operator.mod, a, b))


def _step(name: str, cx: Context, *operands: Scalar) -> Term:
    if is_half(operands[0].kind):
        raise Refusal(f"Kernels have no np.{name} of {name_of(operands[0].kind)}: step its bits with lw.bitcast.")
    return real_function(cx, name, operands[0].kind, *operands)


_SPECIAL: dict[str, Callable[..., Term]] = {
    **TESTS,
    **{code: partial(_whole, code) for code in ("floor", "ceil", "trunc", "rint")},
    **{name: partial(_extreme, getattr(routines, name), "max") for name in ("maximum", "fmax")},
    **{name: partial(_extreme, getattr(routines, name), "min") for name in ("minimum", "fmin")},
    **{name: partial(_routine, getattr(routines, name)) for name in ("gcd", "heaviside", "lcm", "sign")},
    **{name: partial(_step, name) for name in ("nextafter", "spacing")},
    "absolute": lambda cx, x: arithmetic.unary(cx, operator.abs, x),
    "bitwise_count": lambda cx, x: convert(cx, convert(cx, bit_count(cx, x), np.int64), np.uint8),
    "conjugate": conjugate,
    "fmod": _fmod,
    "invert": lambda cx, x: arithmetic.unary(cx, operator.invert, x),
    "ldexp": lambda cx, x, n: real_function(cx, "ldexp", x.kind, x, extra=(n,)),
    "negative": lambda cx, x: arithmetic.unary(cx, operator.neg, x),
    "positive": lambda cx, x: x,
    "reciprocal": _reciprocal,
    "square": lambda cx, x: arithmetic.binary(cx, operator.mul, x, x),
}
"""The ufuncs that are not in the math library, by name. Their operands come converted."""


def _ufunc(ufunc: np.ufunc, cx: Context, /, *args: Term) -> Term:
    name = ufunc.__name__
    if len(args) != ufunc.nin:
        raise Refusal(f"In a kernel, np.{name} takes {ufunc.nin} numbers and returns its result: correct the call.")
    operands = meeting(f"np.{name}", *args, in_numpy=True)
    if ufunc in _COMPARISONS:
        return cast(np.bool_, cx, comparisons.compare(cx, _COMPARISONS[ufunc], *operands))
    if ufunc in _LOGIC:
        result = cx.pure(_LOGIC[ufunc], *(convert(cx, operand, np.bool_).value for operand in operands))
        return constant_if(Scalar(np.bool_, (result,)), *operands)
    if has_time(*operands):
        return on_times(cx, ufunc, f"np.{name}", *operands)
    given = [number_kind(operand) for operand in operands]
    kinds = ufunc_kinds(ufunc, *given)
    if kinds is None:
        raise Refusal(f"np.{name} does not take {' and '.join(map(name_of, given))}: cast them.")
    if ufunc in _OPERATORS:
        if all(kind in (*WEAK, np.float64) for kind in given):
            operands = [cast(typed(functools.reduce(promoted, given)), cx, operand) for operand in operands]
        return arithmetic.binary(cx, _OPERATORS[ufunc], *operands)
    cx.note_widening(given, kinds[0])
    converted = [as_operand_of(cx, operand, kind) for operand, kind in zip(operands, kinds, strict=False)]
    if name in _SPECIAL:
        return constant_if(_SPECIAL[name](cx, *converted), *operands)
    function = complex_function if CATEGORY[kinds[0]] == "c" else float_function
    return constant_if(function(cx, _ALIASES.get(name, name), kinds[0], *converted), *operands)


for _name in (*FUNCTIONS, *_SPECIAL, *_ALIASES, "sqrt", "fabs", "isnat"):
    if isinstance(_function := getattr(np, _name, None), np.ufunc):
        compiles(_function)(partial(_ufunc, _function))
for _function in (*_OPERATORS, *_COMPARISONS, *_LOGIC):
    compiles(_function)(partial(_ufunc, _function))


def _as_numpy(cx: Context, value: Term, user: str) -> Term:
    value = number(value, user)
    return cast(typed(number_kind(value)), cx, value)


@compiles(np.clip)
def _clip(cx: Context, a: Term, a_min: Term = None, a_max: Term = None, *, min: Term = None, max: Term = None) -> Term:
    result = _as_numpy(cx, a, "np.clip")
    for ufunc, bound in ((np.maximum, a_min if min is None else min), (np.minimum, a_max if max is None else max)):
        if type(bound) is int and category_of(result) == "i":
            # NumPy lets a Python int lie beyond the type on the side where it has no effect.
            limits = np.iinfo(number_kind(result))
            bound = None if (bound < limits.min if ufunc is np.maximum else bound > limits.max) else bound
        if bound is not None:
            result = _ufunc(ufunc, cx, result, bound)
    return result


@compiles(np.where)
def _where(cx: Context, condition: Term, x: Term, y: Term, /) -> Term:
    sides = meeting("np.where", x, y, in_numpy=True)
    given = [number_kind(side) for side in sides]
    kind = typed(promoted(*given))
    cx.note_widening(given, kind)
    return select(cx, number(condition, "np.where"), *(convert(cx, side, kind) for side in sides))


@compiles(np.round, np.around)
def _around(cx: Context, a: Term, decimals: Term = 0) -> Term:
    value = _as_numpy(cx, a, "np.round")
    if type(decimals) is int and decimals == 0 and category_of(value) != "b":
        return constant_if(_whole("rint", cx, scalar(value)), value)
    return round_to_digits(cx, value, decimals)


def _part(index: int, cx: Context, val: Term) -> Term:
    value: Term = number(val, "np.real, np.imag or np.angle")
    value = cast(int, cx, value) if number_kind(value) is bool else value
    return constant_if(real_and_imaginary(scalar(value))[index], value)


compiles(np.real)(partial(_part, 0))
compiles(np.imag)(partial(_part, 1))
compiles(np.angle)(lambda cx, z: _ufunc(np.arctan2, cx, _part(1, cx, z), _part(0, cx, z)))
compiles(np.fix)(partial(_ufunc, np.trunc))
compiles(np.isposinf)(lambda cx, x: _ufunc(np.equal, cx, x, math.inf))
compiles(np.isneginf)(lambda cx, x: _ufunc(np.equal, cx, x, -math.inf))


def _written_out(routine: Callable[..., Term], cx: Context, /, *args: Term, **keywords: Term) -> Term:
    return constant_if(cx.call(routine, *args, **keywords), *args, *keywords.values())


compiles(np.isclose)(partial(_written_out, routines.is_close_to))
compiles(np.nan_to_num)(partial(_written_out, routines.nan_to_num))
compiles(np.sinc)(partial(_written_out, routines.sinc))
