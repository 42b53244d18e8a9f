"""The 64-bit integer arithmetic of indexes, offsets and ranges."""

import collections
import functools
import itertools
from collections.abc import Hashable
from typing import SupportsIndex

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array, Scalar, Term, category_of, describe, integer, kind_of
from lanewise.frontend.values.conversions import advice_for_number, convert, scalar, without_subclass
from lanewise.ir import I64, U64, Const, Value, const
from lanewise.ir.evaluation import fold

ZERO: Value = const(I64, 0)
ONE: Value = const(I64, 1)
_DEEPEST_FORM = 6


def whole_number(value: Term, user: str) -> int | Scalar:
    """`value` if Python would take it as an index; a constant comes back as an `int`."""
    value = without_subclass(value)
    if category_of(value) != "i" and kind_of(value) is not bool:
        advice = "use `//` to divide, or convert it with int(...)" if kind_of(value) else advice_for_number(value)
        raise Refusal(f"{user} must be an integer, not {describe(value)}: {advice}.")
    return int(value) if isinstance(value, SupportsIndex) else scalar(value)


def index_value(cx: Context, value: Term, user: str) -> Value:
    return convert(cx, whole_number(value, user), int).value


def constant_length(cx: Context, length: Value) -> Value:
    """Where a constant is needed, `a[i : i + 3]` has length 3, and is an error if it comes out short."""
    conditions: list[Value] = []

    @functools.cache
    def known(value: Value) -> Const | None:
        if value in cx.nominal:
            value, is_whole = cx.nominal[value]
            conditions.append(is_whole)
        if isinstance(value, Const) or value.op is None or not (value.op.is_pure and value.op.args):
            return value if isinstance(value, Const) else None
        args = list(itertools.takewhile(lambda arg: arg is not None, map(known, value.op.args)))
        return fold(value.op.code, [*filter(None, args)], value.type) if len(args) == len(value.op.args) else None

    if not cx.nominal or (constant := known(length)) is None or not conditions:
        return length
    message = "a slice is out of bounds here, where it must have its whole length of ", integer(constant)
    cx.require(functools.reduce(functools.partial(cx.pure, "and"), conditions), IndexError, *message)
    return constant


def needed_length(cx: Context, length: Value, refusal: str) -> int:
    """A length that must be a constant. If it is not, binding tries again with the arguments' short axes as such."""
    if isinstance(known := constant_length(cx, length), Const):
        return int(known.value)
    slots, pending, seen = cx.function.slots, [length], set()
    while pending:
        op = pending.pop().op
        if op is not None and op.is_pure and op not in seen:
            seen.add(op)
            pending += op.args
    found = {(slot.name, slot.axis) for op in seen if op.code == "slot" and (slot := slots[op.slot]).role == "shape"}
    # What a loop or a branch hands on cannot be traced yet.
    cx.wanted_axes = found or {(buffer.name, buffer.ndim - 1) for buffer in cx.function.arguments}
    raise Refusal(refusal)


def constant_integer(cx: Context, value: Term, user: str) -> int:
    number = whole_number(value, user)
    if type(number) is Scalar and (length := constant_length(cx, number.value)) is not number.value:
        number = size_value(length)
    if type(number) is not int:
        raise Refusal(
            f"{user} must be a constant: use a literal, a global, a variable that is assigned once, or a parameter "
            "annotated lw.Const[int]."
        )
    return number


def size_value(value: Value) -> int | Scalar:
    """An extent as the kernel sees it: a constant where it is known."""
    return value.value if isinstance(value, Const) else integer(value)


def plus(cx: Context, a: Value, b: Value) -> Value:
    """For sums that cannot overflow. So too `times`."""
    return b if a is ZERO else a if b is ZERO else cx.pure("add", a, b, exact=True)


def times(cx: Context, a: Value, b: Value) -> Value:
    if a is ZERO or b is ZERO:
        return ZERO
    return b if a is ONE else a if b is ONE else cx.pure("mul", a, b, exact=True)


def moved(cx: Context, array: Array, offset: Value, count: Value, stride: Value) -> Value:
    """`offset + count * stride`. It is an `element` wherever the argument and its axis are known, as most are."""
    buffer, origin, step, source = array.buffers[0], offset.op, ONE, stride.op
    while source is not None and source.code == "mul":  # The stride of a slice.
        step, source = times(cx, step, source.args[1]), source.args[0].op
    axis = source.slot - (buffer.slot + 1 + buffer.ndim) if source is not None and source.code == "slot" else -1
    has_indexes = offset is ZERO or (origin is not None and origin.code == "element" and origin.buffer is buffer)
    if count is ZERO or not (has_indexes and 0 <= axis < buffer.ndim):
        return plus(cx, offset, times(cx, count, stride))
    indexes = [ZERO] * buffer.ndim if origin is None else list(origin.args)
    indexes[axis] = plus(cx, indexes[axis], times(cx, count, step))
    return cx.pure("element", *indexes, attr=buffer)


def is_rising(cx: Context, step: Value) -> Value:
    return cx.pure("likely", cx.pure("lt", ZERO, step))


def range_length(cx: Context, start: Value, stop: Value, step: Value) -> Value:
    """For a step that is not zero. It is known for `range(i, i + 3)` too."""
    if (known := known_range_length(start, stop, step)) is not None:
        return known
    rising = is_rising(cx, step)
    low, high = cx.pure("select", rising, start, stop), cx.pure("select", rising, stop, start)
    distance = cx.pure("sub", cx.pure("max", high, low), low)
    stride = cx.pure("select", rising, step, cx.pure("neg", step))
    if stride is ONE:
        return distance
    steps = cx.pure("floordiv", cx.cast(cx.pure("sub", distance, ONE), U64), cx.cast(stride, U64))
    return cx.pure("select", cx.pure("lt", low, high), cx.pure("add", cx.cast(steps, I64), ONE), ZERO)


def known_range_length(start: Value, stop: Value, step: Value) -> Const | None:
    gap = _known_difference(stop, start)
    if gap is None or not isinstance(step, Const):
        return None
    return const(I64, min(max(-(-gap // (step.value or 1)), 0), I64.max))


def _known_difference(a: Value, b: Value) -> int | None:
    terms: collections.Counter[Hashable] = collections.Counter()
    _add_terms(terms, a, 1, _DEEPEST_FORM)
    _add_terms(terms, b, -1, _DEEPEST_FORM)
    constant = terms.pop(None, 0)
    return None if any(terms.values()) else constant


def _add_terms(terms: collections.Counter[Hashable], value: Value, factor: int, depth: int) -> None:
    op = value.op if depth else None
    if isinstance(value, Const):
        terms[None] += factor * value.value
    elif op and op.code in ("add", "sub"):
        _add_terms(terms, op.args[0], factor, depth - 1)
        _add_terms(terms, op.args[1], factor if op.code == "add" else -factor, depth - 1)
    elif op and op.code == "mul" and (scale := next((arg for arg in op.args if isinstance(arg, Const)), None)):
        _add_terms(terms, op.args[op.args[0] is scale], factor * scale.value, depth - 1)
    else:
        terms[(op.code, op.attr, *op.args) if op and op.is_pure else value] += factor
