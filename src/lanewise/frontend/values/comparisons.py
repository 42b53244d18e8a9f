"""Comparisons of numbers. Integers of any two types compare by value, and so do a Python int and a Python float."""

import math
import operator
from typing import SupportsInt

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.ir import BOOL, I64, U64, Value, const
from lanewise.language import routines

from .arithmetic import SYMBOLS, Operator, fits_float
from .classes import Scalar, Term, constant_if, kind_of, known_value, number_kind
from .conversions import as_working, convert, scalar
from .kinds import CATEGORY, PART_TYPE, WEAK, Kind, loses_integers, promoted
from .times import has_time, on_times

_CODES: dict[Operator, str] = {operator.eq: "eq", operator.ne: "ne", operator.lt: "lt", operator.le: "le"}
MIRRORED: dict[Operator, Operator] = {
    operator.eq: operator.eq, operator.ne: operator.ne, operator.lt: operator.gt, operator.le: operator.ge,
    operator.gt: operator.lt, operator.ge: operator.le,
}  # fmt: skip


def compare(cx: Context, operation: Operator, a: Term, b: Term) -> Term:
    if has_time(a, b):
        return on_times(cx, operation, f"`{SYMBOLS[operation]}`", a, b)
    first, second = number_kind(a), number_kind(b)
    categories = CATEGORY[first] + CATEGORY[second]
    if "c" in categories and operation not in (operator.eq, operator.ne):
        raise Refusal(f"Complex numbers have no order for `{SYMBOLS[operation]}`: compare abs(z) or z.real.")
    if type(a) in WEAK and type(b) in WEAK:
        return operation(a, b)
    if operation in (operator.gt, operator.ge):
        return compare(cx, MIRRORED[operation], b, a)
    if {first, second} == {int, float}:
        result = _int_with_float(cx, operation, a, b)
    elif "f" in categories or "c" in categories:
        result = _in_kind(cx, operation, promoted(first, second), a, b)
    else:
        result = _integers(cx, operation, a, b, first, second)
    return constant_if(Scalar(bool if first in WEAK and second in WEAK else np.bool_, (result,)), a, b)


def _in_kind(cx: Context, operation: Operator, kind: Kind, a: Term, b: Term) -> Value:
    left, right = (as_working(cx, operand, kind) for operand in (a, b))
    tests = [cx.pure(_CODES[operation], x, y) for x, y in zip(left.parts, right.parts, strict=True)]
    return tests[0] if len(tests) == 1 else cx.pure("and" if operation is operator.eq else "or", *tests)


def _integers(cx: Context, operation: Operator, a: Term, b: Term, first: Kind, second: Kind) -> Value:
    kind = promoted(first, second)
    if CATEGORY[kind] == "b":
        return _in_kind(cx, operation, kind if operation in (operator.eq, operator.ne) else np.int32, a, b)
    known = [known_value(operand) for operand in (a, b)]
    if int in map(type, known):
        wholes = [int(value) if isinstance(value, SupportsInt) else None for value in known]
        limits = PART_TYPE[kind]
        if all(value is None or limits.min <= value <= limits.max for value in wholes):
            return _in_kind(cx, operation, kind, a, b)
        # One side is beyond every value of the other, so any value will stand for that.
        return const(BOOL, operation(*(value or 0 for value in wholes)))
    first, second = (np.int64 if kind is int else kind for kind in (first, second))
    if not loses_integers(first, second):
        return _in_kind(cx, operation, promoted(first, second), a, b)
    x, y = scalar(a).value, scalar(b).value
    signed = x if x.type.is_signed else y
    as_unsigned = cx.pure(_CODES[operation], cx.cast(x, U64), cx.cast(y, U64))
    if_negative = operation(-1, 0) if signed is x else operation(0, -1)
    return cx.pure("select", cx.pure("lt", signed, const(signed.type, 0)), const(BOOL, if_negative), as_unsigned)


def _int_with_float(cx: Context, operation: Operator, a: Term, b: Term) -> Value:
    if kind_of(a) is float:
        operation, a, b = MIRRORED[operation], b, a
    whole, real = known_value(a), known_value(b)
    if type(real) is float:
        if not math.isfinite(real) or (real != int(real) and operation in (operator.eq, operator.ne)):
            return const(BOOL, operation(0, real))
        bound = math.ceil(real) if operation in (operator.lt, operator.ge) else math.floor(real)
        return scalar(compare(cx, operation, a, bound)).value
    rounded = convert(cx, a, float)
    by_floats = scalar(compare(cx, operation, rounded, b)).value
    if type(whole) is int and (abs(whole) <= 2**53 or not I64.min <= whole <= I64.max):
        return by_floats
    exact = scalar(compare(cx, operation, cx.call(routines.difference_sign, a, b), 0.0)).value
    return cx.pure("select", cx.pure("likely", fits_float(cx, a)), by_floats, exact)
