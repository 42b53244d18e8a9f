"""NumPy's broadcasting, and any function of numbers applied to each element."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from lanewise.frontend.context import FALSE, TRUE, Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array, Scalar, Term, integer, known_value
from lanewise.ir import Const, Value

from .access import element_at, load
from .indexes import ONE, ZERO
from .spaces import Index, tabulate

Text = Sequence[str | Scalar]
_MOST_AXES_SHOWN = 4


def require_shapes(cx: Context, condition: Value, message: Text) -> None:
    """Library code is checked too. Between literals, it is a refusal."""
    pieces = [piece if isinstance(known := known_value(piece), Scalar) else str(known) for piece in message]
    if condition is FALSE:
        text = "".join("?" if isinstance(piece, Scalar) else piece for piece in pieces)
        raise Refusal(f"NumPy raises ValueError here ({text}): make the shapes agree.")
    cx.insist(condition, ValueError, *pieces)


def shape_text(shape: Sequence[Value]) -> list[str | Scalar]:
    lengths: list[str | Scalar] = [piece for length in shape[-_MOST_AXES_SHOWN:] for piece in (",", integer(length))]
    return ["(..." if len(shape) > _MOST_AXES_SHOWN else "(", *lengths[len(shape) <= _MOST_AXES_SHOWN :]] + [
        ",)" if len(shape) == 1 else ")"
    ]


def are_equal(cx: Context, n: Value, m: Value) -> Value:
    return TRUE if n is m else cx.pure("eq", n, m)


def _either(cx: Context, a: Value, b: Value) -> Value:
    return TRUE if TRUE in (a, b) else b if a is FALSE else a if b is FALSE else cx.pure("or", a, b)


def _stretches_to(cx: Context, n: Value, length: Value) -> Value:
    return _either(cx, are_equal(cx, n, length), cx.pure("eq", n, ONE))


def common_length(cx: Context, n: Value, m: Value, message: Text) -> Value:
    if n is ONE or m is ONE or n is m:
        return m if n is ONE else n
    require_shapes(cx, _either(cx, _stretches_to(cx, n, m), cx.pure("eq", m, ONE)), message)
    if isinstance(m, Const):
        return m
    return cx.pure("select", cx.pure("likely", cx.pure("eq", n, ONE)), m, n)


def common_shape(cx: Context, a: Index, b: Index) -> Index:
    message = "operands could not be broadcast together with shapes ", *shape_text(a), " ", *shape_text(b)
    ndim = max(len(a), len(b))
    padded = ((ONE,) * (ndim - len(shape)) + shape for shape in (a, b))
    return tuple(common_length(cx, n, m, message) for n, m in zip(*padded, strict=True))


def stretched(cx: Context, array: Array, shape: Index) -> Array:
    """A view of that shape, to which the array is known to broadcast."""
    strides = [ZERO] * len(shape)
    for axis in range(-min(len(shape), len(array.shape)), 0):
        length, stride = array.shape[axis], array.strides[axis]
        is_whole = TRUE if isinstance(length, Const) and length is not ONE else are_equal(cx, length, shape[axis])
        strides[axis] = ZERO if length is ONE else cx.pure("select", cx.pure("likely", is_whole), stride, ZERO)
    return dataclasses.replace(array, shape=shape, strides=tuple(strides))


def broadcast(cx: Context, array: Array, shape: Index) -> Array:
    """As a store does, it drops leading axes of length 1."""
    message = "could not broadcast input array from shape ", *shape_text(array.shape), " into shape "
    for n, length in zip(reversed(array.shape), (*reversed(shape), *[ONE] * len(array.shape)), strict=False):
        require_shapes(cx, _stretches_to(cx, n, length), (*message, *shape_text(shape)))
    return stretched(cx, array, shape)


def value_at(cx: Context, operand: Term, index: Index) -> Term:
    """An array's element; anything else stands for each of them."""
    return load(cx, element_at(cx, operand, index)) if type(operand) is Array else operand


def elementwise(cx: Context, function: Callable[..., Term], operands: Sequence[Term]) -> Term:
    """`function` takes numbers, and gives one or a tuple of them."""
    shapes = (operand.shape for operand in operands if type(operand) is Array)
    shape = functools.reduce(functools.partial(common_shape, cx), shapes)
    views = [stretched(cx, operand, shape) if type(operand) is Array else operand for operand in operands]
    counts = []

    def result(place: int, index: Index) -> Term:
        value = function(*(value_at(cx, view, index) for view in views))
        counts.append(len(value) if type(value) is tuple else 0)
        return value[place] if type(value) is tuple else value

    if not shape:
        return function(*(value_at(cx, view, ()) for view in views))
    first = tabulate(cx, shape, functools.partial(result, 0))
    if not any(counts):
        return first
    return first, *(tabulate(cx, shape, functools.partial(result, place)) for place in range(1, counts[0]))
