"""Python's arithmetic and bit operators on numbers, spelled out in the IR's primitives."""

import fractions
import math
import operator
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from lanewise.frontend.context import FALSE, Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.limits import MAX_CONSTANT_BITS
from lanewise.frontend.refusals import Refusal
from lanewise.ir import I64, Const, Value, const
from lanewise.language import routines

from .classes import Scalar, Term, constant_if, is_wide_constant, known_value, number_kind
from .conversions import as_working, convert, scalar
from .kinds import CATEGORY, PART_TYPE, REAL_KIND, Kind, name_of, result_kind, typed, working_kind
from .library import call_library, complex_function, real_function
from .times import has_time, on_times

Operator = Callable[..., Term]

SYMBOLS: dict[Operator, str] = {
    operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/", operator.floordiv: "//",
    operator.mod: "%", operator.pow: "**", operator.lshift: "<<", operator.rshift: ">>", operator.and_: "&",
    operator.or_: "|", operator.xor: "^", operator.matmul: "@", operator.neg: "-", operator.pos: "+",
    operator.invert: "~", operator.abs: "abs", operator.eq: "==", operator.ne: "!=", operator.lt: "<",
    operator.le: "<=", operator.gt: ">", operator.ge: ">=", divmod: "divmod",
}  # fmt: skip

_CODES: dict[Operator, str] = {
    operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.truediv: "div",
    operator.floordiv: "floordiv", operator.mod: "mod", operator.and_: "and", operator.or_: "or", operator.xor: "xor",
}  # fmt: skip

_MAX_MULTIPLIED_POWER = 5
"""Each multiplication may add an error of one ULP, and a power must be within four."""


def binary(cx: Context, operation: Operator, a: Term, b: Term) -> Term:
    if operation is divmod:
        return binary(cx, operator.floordiv, a, b), binary(cx, operator.mod, a, b)
    kinds = number_kind(a), number_kind(b)
    symbol = SYMBOLS[operation]
    if has_time(a, b):
        return on_times(cx, operation, f"`{symbol}`", a, b)
    kind = result_kind(operation, *kinds)
    if CATEGORY[kinds[0]] == CATEGORY[kinds[1]] == "b" and (operation is operator.add or kind is None):
        raise Refusal(f"`{symbol}` on two bools is ambiguous: use `|` or `^` for logic, or int(...) to count.")
    if kind is None:
        raise Refusal(f"`{symbol}` does not take {name_of(kinds[0])} and {name_of(kinds[1])}: cast them.")
    if type(a) is not Scalar and type(b) is not Scalar:
        exact = _exact_constant(operation, a, b)
        if exact is not None:
            if operation is operator.pow and type(b) is int and b < 0:
                cx.note_from_end(b, ("**",))  # The debug device, too, must know that this is no run-time exponent.
            return exact
    elif not cx.frame.is_library:
        cx.traps.note_widening(cx.site, kinds, kind)
        if symbol in ("+", "-", "*", "<<"):
            cx.traps.note_wrapping(cx.site, symbol, kind, cx.node)
    category = CATEGORY[kind]
    if category == "f":
        if operation in (operator.truediv, operator.floordiv, operator.mod) and all(CATEGORY[k] in "bi" for k in kinds):
            _require_divisor(cx, b, "division by zero")
        is_exact = operation is operator.truediv and kinds == (int, int)
        result = _int_quotient(cx, a, b) if is_exact else _float_binary(cx, operation, kind, a, b)
    elif category == "c":
        result = _complex_binary(cx, operation, kind, a, b)
    else:
        result = _integer_binary(cx, operation, kind, a, b)
    return constant_if(note_python_arithmetic(cx, result), a, b)


def unary(cx: Context, operation: Operator, a: Term) -> Term:
    if type(a) is int:
        return operation(a)
    if has_time(a):
        return on_times(cx, operation, f"`{SYMBOLS[operation]}`", a)
    source = scalar(a)
    kind = int if source.kind is bool else result_kind(operation, source.kind)
    if kind is None:
        advice = "use `not`, or cast it" if source.kind is np.bool_ else "cast it"
        raise Refusal(f"`{SYMBOLS[operation]}` does not take {name_of(source.kind)}: {advice}.")
    if operation is operator.abs and source.kind in REAL_KIND:
        return constant_if(complex_function(cx, "absolute", source.kind, source), a)
    parts = convert(cx, source, working_kind(kind)).parts
    if operation is operator.abs:
        parts = (_absolute(cx, parts[0]),)
    elif operation is not operator.pos:
        parts = tuple(cx.pure("neg" if operation is operator.neg else "not", part) for part in parts)
    return constant_if(convert(cx, Scalar(working_kind(kind), parts), kind), a)


def note_python_arithmetic(cx: Context, result: Scalar) -> Scalar:
    if result.kind in (float, complex) and not cx.frame.is_library:
        cx.traps.python_arithmetic.update((part, cx.site) for part in result.parts if not isinstance(part, Const))
    return result


def _exact_constant(operation: Operator, a: Term, b: Term) -> Term:
    """Python's own result where it is the same everywhere. Constants are not held to 64 bits: `(1 << 64) - 1`."""
    if isinstance(a, int) and isinstance(b, int):
        bits = b * (a.bit_length() - 1) if operation is operator.pow else b if operation is operator.lshift else 0
        if abs(bits) + a.bit_length() > MAX_CONSTANT_BITS:
            refuse_large_constant()
        if operation is not operator.pow or b >= 0:
            try:
                return operation(a, b)
            except (ZeroDivisionError, ValueError, OverflowError):
                return None  # The item raises it, if it gets here.
    if not ((type(a) is int or type(a) is float) and (type(b) is int or type(b) is float)):
        return None
    if operation is operator.pow and abs(b) <= 1100 and b == int(b) and 0 < abs(a) < math.inf:
        try:
            return float(fractions.Fraction(a) ** int(b)) or None
        except OverflowError:
            return None
    return None


def refuse_large_constant() -> NoReturn:
    raise Refusal(
        f"This constant has over {MAX_CONSTANT_BITS:,} bits: work out what is needed of it before the launch."
    )


def _absolute(cx: Context, value: Value) -> Value:
    if value.type.is_float:
        return cx.pure("abs", value)
    return cx.pure("max", value, cx.pure("neg", value)) if value.type.is_signed else value


def _require_divisor(cx: Context, divisor: Term, message: str) -> None:
    if type(divisor) is Scalar:
        cx.require(convert(cx, divisor, bool).value, ZeroDivisionError, message)
    elif not divisor:
        cx.require(FALSE, ZeroDivisionError, message)


def require_not_negative(cx: Context, value: Term, what: str) -> None:
    if not isinstance(value, Scalar):
        if isinstance(value, int | np.integer) and value < 0:
            cx.require(FALSE, ValueError, f"negative {what} {max(int(value), -(2**63))}")
    elif value.value.type.is_signed:
        cx.require(cx.pure("le", const(value.value.type, 0), value.value), ValueError, f"negative {what} ", value)


def _integer_binary(cx: Context, operation: Operator, kind: Kind, a: Term, b: Term) -> Scalar:
    if operation in (operator.lshift, operator.rshift, operator.pow):
        require_not_negative(cx, b, "exponent" if operation is operator.pow else "shift count")
    left, right = convert(cx, a, kind), convert(cx, b, kind)
    x, y = left.value, right.value
    if operation is operator.pow:
        return _integer_power(cx, left, right)
    if operation in (operator.lshift, operator.rshift):
        return Scalar(kind, (_shift(cx, "shl" if operation is operator.lshift else "shr", x, y),))
    if operation in (operator.floordiv, operator.mod):
        _require_divisor(cx, right, "integer division or modulo by zero")
    code = "and" if operation is operator.mul and CATEGORY[kind] == "b" else _CODES[operation]
    return Scalar(kind, (cx.pure(code, x, y),))


def _shift(cx: Context, code: str, value: Value, count: Value) -> Value:
    type = value.type
    if 0 <= count.value < type.bits if isinstance(count, Const) else cx.frame.is_library:
        return cx.pure(code, value, count)
    if code == "shr" and type.is_signed:
        return cx.pure(code, value, cx.pure("min", count, const(type, type.bits - 1)))
    is_narrow = cx.pure("likely", cx.pure("lt", count, const(type, type.bits)))
    return cx.pure("select", is_narrow, cx.pure(code, value, count), const(type, 0))


def _integer_power(cx: Context, base: Scalar, exponent: Scalar) -> Scalar:
    if isinstance(exponent.value, Const):
        return _multiplied(cx, base, max(exponent.value.value, 0))
    kind = typed(base.kind)
    power = call_library(cx, routines.integer_power, convert(cx, base, kind), convert(cx, exponent, kind))
    return convert(cx, power, base.kind)


def _multiplied(cx: Context, base: Scalar, exponent: int) -> Scalar:
    """A power with a known whole exponent, by repeated squaring."""
    if exponent < 2:
        return base if exponent else convert(cx, 1, base.kind)
    root = _multiplied(cx, base, exponent // 2)
    square = _product(cx, root, root)
    return _product(cx, square, base) if exponent % 2 else square


def _product(cx: Context, a: Scalar, b: Scalar) -> Scalar:
    if a.kind in REAL_KIND:
        return complex_function(cx, "multiply", a.kind, a, b)
    return Scalar(a.kind, (cx.pure("mul", a.value, b.value),))


def _float_binary(cx: Context, operation: Operator, kind: Kind, a: Term, b: Term) -> Scalar:
    if operation in (operator.floordiv, operator.mod):
        return scalar(real_function(cx, "floor_divide" if operation is operator.floordiv else "remainder", kind, a, b))
    if operation is operator.pow:
        return float_power(cx, kind, a, b)
    working = working_kind(kind)
    x, y = (as_working(cx, operand, kind).value for operand in (a, b))
    return convert(cx, Scalar(working, (cx.pure(_CODES[operation], x, y),)), kind)


def _int_quotient(cx: Context, a: Term, b: Term) -> Scalar:
    """Python rounds the quotient of two ints once, even where a float cannot hold them."""
    if is_wide_constant(a) or is_wide_constant(b):
        return _float_binary(cx, operator.truediv, float, a, b)
    quotient = choose(
        cx,
        cx.pure("likely", cx.pure("and", fits_float(cx, a), fits_float(cx, b))),
        lambda: _float_binary(cx, operator.truediv, float, a, b),
        lambda: cx.call(routines.exact_quotient, scalar(a), scalar(b)),
        "The quotient",
    )
    return scalar(quotient)


def fits_float(cx: Context, whole: Term) -> Value:
    """Whether a Python int is small enough that converting it is exact."""
    value = scalar(whole).value
    return cx.pure("and", cx.pure("le", const(I64, -(2**53)), value), cx.pure("le", value, const(I64, 2**53)))


def float_power(cx: Context, kind: Kind, a: Term, b: Term) -> Scalar:
    working = working_kind(kind)
    base, power = (as_working(cx, operand, kind) for operand in (a, b))
    exponent = known_value(power)
    if not isinstance(exponent, float | np.floating):
        return scalar(real_function(cx, "power", kind, base, power))
    x, type_ = base.value, PART_TYPE[working]
    if exponent in range(_MAX_MULTIPLIED_POWER + 1):
        result = _multiplied(cx, base, int(exponent)).value
    elif exponent == -1:
        result = cx.pure("div", const(type_, 1), x)
    elif exponent in (0.5, -0.5, 1.5, -1.5):
        # Unlike a square root, a power of -0 or -infinity is positive.
        size = cx.pure("abs", x)
        is_lowest = cx.pure("eq", x, const(type_, -math.inf))
        result = cx.pure("select", is_lowest, size, cx.pure("abs", cx.pure("sqrt", x)))
        if float(exponent) < 0:
            result = cx.pure("div", const(type_, 1), result)
        if abs(float(exponent)) > 1:
            result = cx.pure("mul" if exponent > 0 else "div", result, size)
    else:
        return scalar(real_function(cx, "power", kind, base, power))
    return convert(cx, Scalar(working, (result,)), kind)


def _complex_binary(cx: Context, operation: Operator, kind: Kind, a: Term, b: Term) -> Scalar:
    left, right = convert(cx, a, kind), convert(cx, b, kind)
    if operation in (operator.add, operator.sub):
        pairs = zip(left.parts, right.parts, strict=True)
        return Scalar(kind, tuple(cx.pure(_CODES[operation], x, y) for x, y in pairs))
    if operation is operator.pow:
        exponent = known_value(right)
        if isinstance(exponent, complex | np.complexfloating) and exponent in range(100):
            return _multiplied(cx, left, int(exponent.real))
    name = {operator.mul: "multiply", operator.truediv: "divide", operator.pow: "power"}[operation]
    return complex_function(cx, name, kind, left, right)
