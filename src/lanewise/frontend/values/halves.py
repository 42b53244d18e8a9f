"""Converts to and from `float16` and `bfloat16`, which travel as their bits. Each conversion rounds once.

A `bfloat16`'s bits borrow their derivative from the operations of `float16`, which hand one on unchanged.
"""

import numpy as np

from lanewise.frontend.context import Context
from lanewise.ir import F32, F64, U16, U32, U64, Const, Value, const
from lanewise.ir.bfloat16 import from_bfloat16, to_bfloat16

from .classes import Scalar, known_value
from .kinds import Kind


def from_half(cx: Context, half: Scalar) -> Value:
    if isinstance(half.value, Const):
        return const(F32, known_value(half))
    as_float16 = cx.pure("from_half", half.value, type=F32)
    if half.kind is np.float16:
        return as_float16
    return cx.pure("graft", from_bfloat16(cx, _with(cx, "graft", half.value, 0)), as_float16)


def to_half(cx: Context, value: Value, kind: Kind) -> Value:
    """`value` is a bool, an integer or a float."""
    if isinstance(value, Const):
        with np.errstate(all="ignore"):
            return const(U16, np.array(value.value, value.type.dtype).astype(kind).view(np.uint16))
    if kind is np.float16:  # An integer that a float32 cannot hold is out of range anyway.
        return cx.pure("to_half", _odd_single(cx, value) if value.type is F64 else cx.cast(value, F32), type=U16)
    single = _odd_single(cx, value) if value.type.bits > 16 and value.type is not F32 else cx.cast(value, F32)
    return cx.pure("graft", to_bfloat16(cx, _with(cx, "graft", single, 0)), cx.pure("to_half", single, type=U16))


def _odd_single(cx: Context, value: Value) -> Value:
    """Rounding twice is safe if the first step rounds towards zero and marks an inexact result in its last bit."""
    if value.type is not F64:
        value = _odd_double(cx, value) if value.type.bits == 64 else cx.cast(value, F64)
    single = cx.cast(value, F32)
    back = cx.cast(single, F64)
    went_up = cx.cast(cx.pure("lt", cx.pure("abs", value), cx.pure("abs", back)), U32)
    truncated = cx.pure("sub", cx.pure("bitcast", _with(cx, "graft", single, 0), type=U32), went_up)
    marked = cx.pure("bitcast", cx.pure("or", truncated, cx.cast(cx.pure("ne", back, value), U32)), type=F32)
    return cx.pure("graft", marked, single)


def _odd_double(cx: Context, whole: Value) -> Value:
    """An integer that is too long for a `float64` first gathers its low bits in one."""
    size = cx.cast(cx.pure("max", whole, cx.pure("neg", whole)) if whole.type.is_signed else whole, U64)
    marked = _with(cx, "and", cx.pure("or", whole, _with(cx, "add", _with(cx, "and", whole, 0x7FF), 0x7FF)), ~0x7FF)
    return cx.cast(cx.pure("select", _with(cx, "lt", size, 2**53), whole, marked), F64)


def _with(cx: Context, code: str, value: Value, number: int) -> Value:
    return cx.pure(code, value, const(value.type, number))
