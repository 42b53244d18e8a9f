"""The primitives under NumPy's functions, and how a call that is given arrays finds its meaning."""

import dataclasses
import functools
import types
from collections.abc import Callable

import numpy as np

from lanewise.frontend.arrays import broadcasting, spaces
from lanewise.frontend.arrays.access import has_no_axes, loaded
from lanewise.frontend.arrays.indexes import ZERO, constant_integer, index_value, size_value, times
from lanewise.frontend.arrays.reinterpreting import element_stride, viewed_as
from lanewise.frontend.arrays.stores import as_operand, is_array_like, new_array, same_kind, store_view
from lanewise.frontend.arrays.structured import made
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import (
    Array,
    Term,
    Variables,
    describe,
    integer,
    is_number,
    is_structured,
    number_kind,
)
from lanewise.frontend.values.conversions import number, scalar
from lanewise.frontend.values.iterables import Range, items_of, series_of
from lanewise.frontend.values.kinds import DTYPES, KINDS, WEAK, kind_of_dtype, typed
from lanewise.frontend.values.operators import as_bool, truth
from lanewise.ir import I64, Const, Space, Value, const
from lanewise.language import scalars
from lanewise.language.arrays import primitives

from .array_functions import name_in_numpy, refuse_keywords
from .array_remedies import remedy_for
from .numbers import cast, kind_from
from .registry import BUILTINS, compiles

_OF_EACH_ELEMENT = (
    np.angle, np.around, np.clip, np.fix, np.imag, np.isclose, np.isneginf, np.isposinf, np.nan_to_num, np.real,
    np.round, np.sinc, np.where, scalars.bitcast, scalars.count_leading_zeros, scalars.fma, scalars.mul_high,
)  # fmt: skip
"""Like the ufuncs and NumPy's casts, these are compiled for numbers and broadcast over arrays."""
_ELEMENTWISE = frozenset(map(id, _OF_EACH_ELEMENT))


def array_form(callee: Term, args: tuple[Term, ...], keywords: Variables) -> Callable[..., Term] | None:
    """The handler for a function of numbers that is given arrays."""
    has_arrays = any(map(is_array_like, (*args, *keywords.values())))
    is_cast = isinstance(callee, type) and callee in KINDS and callee not in WEAK
    is_elementwise = (
        is_cast or id(callee) in _ELEMENTWISE or (isinstance(callee, np.ufunc) and callee.signature is None)
    )
    if has_arrays and is_elementwise and callable(callee):
        return functools.partial(_on_each_element, callee)
    if has_arrays and any(map(has_no_axes, args)) and _is_for_python_numbers(callee):
        return lambda cx, /, *args, **keywords: cx.call(callee, *(loaded(cx, arg) for arg in args), **keywords)
    is_late_kind = is_cast and id(callee) not in BUILTINS  # Such as a unit of time.
    return functools.partial(cast, callee) if is_late_kind and isinstance(callee, type) else None


def _is_for_python_numbers(callee: Term) -> bool:
    is_math = type(callee) is types.BuiltinFunctionType and callee.__module__ in ("math", "cmath")
    return is_math or any(callee is function for function in (*WEAK, range, min, max))


def _on_each_element(
    callee: Callable[..., Term], cx: Context, /, *args: Term, out: Term = None, **keywords: Term
) -> Term:
    if isinstance(callee, np.ufunc) and len(args) == callee.nin + 1 and out is None:
        args, out = args[:-1], args[-1]

    if callee is np.where and len(args) == 1:
        raise Refusal(f"In a kernel, np.where needs its two values: {remedy_for('np.where')}.")
    if isinstance(callee, np.ufunc):
        refuse_keywords(name_in_numpy(callee), keywords, ["out"])

    def on_numbers(*numbers: Term) -> Term:
        return cx.call(callee, *numbers[: len(args)], **dict(zip(keywords, numbers[len(args) :], strict=True)))

    operands = [as_operand(cx, operand) for operand in (*args, *keywords.values())]
    has_arrays = Array in map(type, operands)
    result = broadcasting.elementwise(cx, on_numbers, operands) if has_arrays else on_numbers(*operands)
    if out is None:
        return result
    if type(out) is not Array or type(result) is tuple:
        raise Refusal(f"`out=` takes one array for one result, not {describe(out)}: store the results instead.")
    store_view(cx, out, same_kind(result, out.kind, callee))
    return out


@compiles(np.array)
def _array(cx: Context, object: Term, dtype: Term = None, *, copy: Term = True, ndmin: Term = 0) -> Term:
    if is_structured(object) and dtype is None:
        return object if truth(cx, copy) is False else cx.call(np.copy, object)
    kind = None if dtype is None else kind_from(dtype)
    if isinstance(object, Range | range):
        series = series_of(cx, object)
        object = spaces.tabulate(cx, (series.length,), lambda index: series.item(index[0]))
    if type(object) is Array and kind in (None, object.kind) and truth(cx, copy) is False:
        array = object
    elif copy is False:
        raise Refusal("NumPy raises ValueError here, since this array needs a copy: leave out `copy=False`.")
    else:
        array = new_array(cx, object, kind, explicit=True)
    missing = max(constant_integer(cx, ndmin, "`ndmin`") - len(array.shape), 0)
    return broadcasting.stretched(cx, array, (const(I64, 1),) * missing + array.shape) if missing else array


@compiles(np.asarray, np.asanyarray)
def _asarray(cx: Context, a: Term, dtype: Term = None, *, copy: Term = None) -> Term:
    if is_number(a):
        return cx.call(typed(number_kind(number(a, "np.asarray"))) if dtype is None else kind_from(dtype), a)
    return _array(cx, a, dtype, copy=copy)


def view(cx: Context, array: Array, dtype: Term = None) -> Array:
    kind = array.kind if dtype is None else kind_from(dtype)
    if kind is array.kind:
        return array
    if not array.shape and DTYPES[kind].itemsize != DTYPES[array.kind].itemsize:
        raise Refusal("NumPy keeps the size of a 0-D array's element: give it an axis with a[None].")
    is_table = all(buffer.space is Space.TABLE for buffer in array.buffers)  # Its cells may be narrower than its type.
    return viewed_as(cx, spaces.copied(cx, array) if is_table else array, kind)


def _lengths(cx: Context, shape: Term) -> spaces.Index:
    return tuple(index_value(cx, length, "An array's shape") for length in items_of(cx, shape, "An array's shape"))


def _new_lengths(cx: Context, shape: Term) -> spaces.Index:
    lengths = _lengths(cx, shape)
    for length in lengths:
        broadcasting.require_shapes(cx, cx.pure("le", ZERO, length), ["negative dimensions are not allowed"])
    return lengths


def _calling(cx: Context, function: Term) -> Callable[[spaces.Index], Term]:
    return lambda index: cx.call(function, tuple(map(integer, index)))


@compiles(primitives.tabulate)
def _tabulate(cx: Context, shape: Term, element: Term) -> Term:
    lengths = _new_lengths(cx, shape)
    return spaces.tabulate(cx, lengths, _calling(cx, element)) if lengths else cx.call(element, ())


@compiles(primitives.blank_records)
def _blank_records(cx: Context, shape: Term, dtype: np.dtype[np.void]) -> Term:
    def field(title: str, own: np.dtype[np.void], lengths: spaces.Index) -> Array:
        return spaces.tabulate(cx, lengths, lambda _: cast(kind_of_dtype(own), cx, 0))

    return made(cx, "", dtype, _new_lengths(cx, shape), field)


@compiles(primitives.each)
def _each(cx: Context, shape: Term, body: Term) -> None:
    spaces.each(cx, _lengths(cx, shape), _calling(cx, body))


@compiles(primitives.fold)
def _fold(cx: Context, count: Term, element: Term, combine: Term, empty: Term = None) -> Term:
    length = index_value(cx, count, "A count")
    return spaces.fold(cx, length, lambda k: cx.call(element, integer(k)), functools.partial(cx.call, combine), empty)


@compiles(primitives.permuted)
def _permuted(cx: Context, a: Array, axes: Term) -> Array:
    order = [constant_integer(cx, axis, "An axis") for axis in items_of(cx, axes, "The axes")]
    return dataclasses.replace(a, shape=tuple(a.shape[k] for k in order), strides=tuple(a.strides[k] for k in order))


@compiles(primitives.strided)
def _strided(cx: Context, a: Array, shape: Term, strides: Term) -> Array:
    offset = cx.pure("flat", a.offset)
    return dataclasses.replace(a, offset=offset, shape=_lengths(cx, shape), strides=_lengths(cx, strides))


compiles(primitives.packed_stride)(lambda cx, a: size_value(element_stride(cx, a)))


@compiles(primitives.strides_of)
def _strides_of(cx: Context, a: Array) -> Term:
    """Those of a new array come from its shape, so that tests of contiguity fold."""
    return tuple(size_value(_plain(cx, step)) for step in a.strides)


def _plain(cx: Context, stride: Value) -> Value:
    op = stride.op
    if op is None or op.code != "map":
        return stride
    return times(cx, spaces.size_of(cx, op.shape[op.results.index(stride) :]), const(I64, op.buffer.cells))


@compiles(primitives.likely)
def _likely(cx: Context, condition: Term) -> Term:
    test = truth(cx, condition)
    return as_bool(cx.pure("likely", test) if isinstance(test, Value) else test)


@compiles(primitives.common_length)
def _common_length(cx: Context, *lengths: Term) -> Term:
    shapes: list[tuple[Value, ...]] = [(length,) for length in _lengths(cx, lengths)]
    return size_value(functools.reduce(functools.partial(broadcasting.common_shape, cx), shapes)[0])


@compiles(primitives.broadcast)
def _broadcast(cx: Context, a: Term, shape: Term) -> Array:
    return broadcasting.broadcast(cx, a if type(a) is Array else new_array(cx, a), _lengths(cx, shape))


@compiles(primitives.same_length)
def _same_length(cx: Context, n: Term, m: Term, *message: Term) -> Term:
    first, second = _lengths(cx, (n, m))
    pieces = [piece if isinstance(piece, str) else scalar(piece) for piece in message]
    broadcasting.require_shapes(cx, broadcasting.are_equal(cx, first, second), pieces)
    return size_value(second if isinstance(second, Const) else first)
