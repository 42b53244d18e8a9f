"""Lanewise's own functions of scalars, and the intrinsics of its library."""

import operator

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import fold
from lanewise.frontend.values import arithmetic, operators
from lanewise.frontend.values.classes import Scalar, Term, constant_if, is_plain, number_kind
from lanewise.frontend.values.conversions import convert, scalar
from lanewise.frontend.values.joins import build, converted, flatten, layout_of, unify
from lanewise.frontend.values.kinds import is_half, promoted
from lanewise.frontend.values.operators import truth
from lanewise.ir import Value
from lanewise.language import constants, intrinsics, routines, scalars

from .numbers import bitcast, cast, numbers_of, on_integers
from .registry import compiles


@compiles(scalars.fma)
def fma(cx: Context, a: Term, b: Term, c: Term) -> Term:
    operands, kind = numbers_of("lw.fma", "bif", a, b, c)
    if is_plain(tuple(operands)):
        return fold(scalars.fma, *operands)
    kind = promoted(kind, float)
    cx.note_widening([number_kind(operand) for operand in operands], kind)
    if is_half(kind):
        halves = (convert(cx, convert(cx, operand, kind), np.float32) for operand in operands)
        return convert(cx, cx.call(routines.fma_to_odd, *halves), kind)
    result = Scalar(kind, (cx.pure("fma", *(convert(cx, operand, kind).value for operand in operands)),))
    return arithmetic.note_python_arithmetic(cx, result)


compiles(scalars.bitcast)(bitcast)
compiles(scalars.mul_high)(lambda cx, a, b: on_integers(cx, "lw.mul_high", "mul_high", a, b))
compiles(scalars.count_leading_zeros)(lambda cx, v: on_integers(cx, "lw.count_leading_zeros", "clz", v))


@compiles(constants.round_up)
def _round_up(cx: Context, size: Term, group_size: Term) -> Term:
    steps = operators.binary(cx, operator.floordiv, operators.unary(cx, operator.neg, cast(int, cx, size)), group_size)
    return operators.binary(cx, operator.mul, operators.unary(cx, operator.neg, steps), group_size)


@compiles(intrinsics.select)
def select(cx: Context, condition: Term, a: Term, b: Term) -> Term:
    layout = unify(layout_of(a), layout_of(b))
    test = truth(cx, condition)
    if not isinstance(test, Value):
        chosen = a if test else b
        return constant_if(converted(cx, chosen, layout), chosen)
    pairs = zip(flatten(cx, a, layout), flatten(cx, b, layout), strict=True)
    return build(layout, iter([cx.pure("select", test, *pair) for pair in pairs]))


@compiles(intrinsics.scale)
def _scale(cx: Context, x: Term, n: Term) -> Scalar:
    base = scalar(x)
    return Scalar(base.kind, (cx.pure("scale", base.value, convert(cx, n, base.kind).value),))


compiles(intrinsics.fast_math)(lambda cx: cx.function.signature.fast_math)
