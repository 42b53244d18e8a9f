"""Python's built-in functions of tuples, arrays and iterators, and those that only ask about types."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from lanewise.frontend.arrays.access import Slice, length_of
from lanewise.frontend.arrays.indexes import ONE, ZERO, index_value, size_value
from lanewise.frontend.context import Context
from lanewise.frontend.objects.captures import ask_python
from lanewise.frontend.objects.records import method_of, replace
from lanewise.frontend.objects.watching import watch_class_of
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values import operators
from lanewise.frontend.values.classes import (
    Array,
    Bound,
    Matrix,
    Record,
    Scalar,
    Term,
    class_of,
    describe,
    integer,
    is_number,
    is_plain,
    list_of,
    sequence_items,
)
from lanewise.frontend.values.conversions import scalar
from lanewise.frontend.values.iterables import OneShot, Range, Series, items_of, lazy_items, series_of
from lanewise.frontend.values.operators import any_of, as_bool, truth
from lanewise.frontend.values.text import formatted, print_values
from lanewise.ir import Block, Const, Value
from lanewise.language import routines

from .registry import compiles

compiles(print)(print_values)
compiles(dataclasses.replace)(replace)
compiles(breakpoint)(lambda cx: None)  # Only the debug device, which runs the Python itself, can stop there.
compiles(str)(lambda cx, value="", /: formatted(cx, value, "s"))
compiles(repr)(lambda cx, value, /: formatted(cx, value, "r"))
compiles(tuple)(lambda cx, source=(), /: items_of(cx, source, "tuple()"))
compiles(list)(lambda cx, source=(), /: list_of(items_of(cx, source, "list()")))
compiles(slice)(lambda cx, a, b=..., step=None, /: Slice(None, a, None) if b is ... else Slice(a, b, step))


@compiles(type)
def _type(cx: Context, value: Term, /) -> type:
    watch_class_of(cx, value)
    return class_of(value)


@compiles(isinstance)
def _isinstance(cx: Context, value: Term, kinds: Term, /) -> Term:
    return _of_constants(issubclass, cx, _type(cx, value), kinds)


def _of_constants(function: Callable[..., Term], cx: Context, *args: Term, **keywords: Term) -> Term:
    if not is_plain((*args, *keywords.values())):
        raise Refusal(f"In a kernel, {function.__name__}() takes only constants: give it those, or a dtype.")
    return ask_python(cx, f"{function.__name__}()", partial(function, **keywords), *args)


for _function in (issubclass, ord, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast):
    compiles(_function)(partial(_of_constants, _function))


@compiles(np.result_type)
def _result_type(cx: Context, *values: Term) -> Term:
    samples = (value.kind(1) if isinstance(value, Scalar | Array) else value for value in values)
    return _of_constants(np.result_type, cx, *samples)


@compiles(dataclasses.astuple)
def _astuple(cx: Context, record: Term, /) -> Term:
    if type(record) is not Record or not dataclasses.is_dataclass(record.kind):
        raise Refusal(f"dataclasses.astuple() needs a frozen dataclass, not {describe(record)}: pass one.")
    return _without_dataclasses(record)


def _without_dataclasses(value: Term) -> Term:
    if type(value) is Array:
        raise Refusal("dataclasses.astuple() would copy an array: make the tuple from the fields instead.")
    if type(value) is tuple:
        return tuple(map(_without_dataclasses, value))
    if type(value) is not Record or is_number(value):
        return value
    fields = tuple(map(_without_dataclasses, value.declared))
    return Record(value.kind, value.names[: len(fields)], fields) if issubclass(value.kind, tuple | list) else fields


@compiles(functools.partial)
def _partial(cx: Context, function: Term, /, *fixed: Term, **named: Term) -> Term:
    return Bound(function, fixed, named)


@compiles(len)
def _len(cx: Context, value: Term, /) -> Term:
    if method := method_of(cx, value, "__len__"):
        return cx.call(method, value)
    if isinstance(value, Array | Matrix):
        return size_value(length_of(value if isinstance(value, Array) else value.table))
    if isinstance(value, Range | range):
        return size_value(series_of(cx, value).length)
    items = value if isinstance(value, str | bytes) else sequence_items(value)
    if items is None:
        raise Refusal(f"len() needs a tuple or an array, not {describe(value)}: give it one.")
    return len(items)


@compiles(range)
def _range(cx: Context, first: Term, second: Term = ..., step: Term = 1, /) -> Range:
    bounds = (0, first, step) if second is ... else (first, second, step)
    source = Range(*(index_value(cx, bound, "A bound of range()") for bound in bounds))
    cx.require(cx.pure("ne", source.step, ZERO), ValueError, "range() arg 3 must not be zero")
    return source


@compiles(enumerate)
def _enumerate(cx: Context, iterable: Term, start: Term = 0) -> OneShot:
    source, first = series_of(cx, iterable), index_value(cx, start, "The start of enumerate()")

    def item(place: Value) -> tuple[Term, Term]:
        return integer(place if first is ZERO else cx.pure("add", first, place)), source.item(place)

    return OneShot(Series(source.length, item, source.must_unroll), cx.block)


@compiles(zip)
def _zip(cx: Context, first: Term, /, *others: Term, strict: Term = False) -> OneShot:
    sources = [series_of(cx, iterable) for iterable in (first, *others)]
    lengths = [source.length for source in sources]
    if truth(cx, strict) is not False:
        for length in lengths[1:]:
            message = "zip() got lengths of ", integer(lengths[0]), " and ", integer(length)
            cx.require(cx.pure("eq", lengths[0], length), ValueError, *message)
        lengths = [next((length for length in lengths if isinstance(length, Const)), lengths[0])]
    known = [length for length in lengths if isinstance(length, Const)]
    shortest = functools.reduce(partial(cx.pure, "min"), lengths)
    series = Series(shortest, lambda place: tuple(source.item(place) for source in sources))
    series.must_unroll = len(known) == len(lengths) and any(source.must_unroll for source in sources)
    return OneShot(series, cx.block)


@compiles(reversed)
def _reversed(cx: Context, sequence: Term, /) -> OneShot:
    if type(sequence) is OneShot:
        raise Refusal("reversed() needs a range, a tuple or an array: reverse those before enumerate() or zip().")
    if method := method_of(cx, sequence, "__reversed__"):
        return _iter(cx, cx.call(method, sequence))
    if method_of(cx, sequence, "__getitem__") or method_of(cx, sequence, "__len__"):
        places = _range(cx, _len(cx, sequence))
        sequence = _map(cx, Bound(operator.getitem, (sequence,)), places)
    source = series_of(cx, sequence_items(sequence) or sequence)
    last = cx.pure("sub", source.length, ONE)
    return OneShot(
        Series(source.length, lambda place: source.item(cx.pure("sub", last, place)), source.must_unroll), cx.block
    )


@compiles(iter)
def _iter(cx: Context, iterable: Term, /) -> OneShot:
    return iterable if type(iterable) is OneShot else OneShot(series_of(cx, iterable), cx.block)


@compiles(map)
def _map(cx: Context, function: Term, first: Term, /, *others: Term) -> OneShot:
    source = series_of(cx, _zip(cx, first, *others))
    return OneShot(
        Series(
            source.length,
            lambda place: cx.call(function, *items_of(cx, source.item(place), "map()")),
            source.must_unroll,
        ),
        cx.block,
    )


@compiles(sum)
def _sum(cx: Context, iterable: Term, /, start: Term = 0) -> Term:
    if type(iterable) is Array:
        if len(iterable.shape) != 1:
            raise Refusal(f"sum() takes a 1-D array, not {describe(iterable)}: sum one row at a time.")
        with cx.inside(Block()):  # Only for its warnings, which library code does not give.
            operators.binary(cx, operator.add, start, scalar(iterable.kind(0)))
        return cx.call(routines.array_sum, iterable, start)
    return _accumulate(cx, operator.add, lazy_items(cx, iterable, "sum()"), start)


@compiles(math.prod)
def _prod(cx: Context, iterable: Term, /, *, start: Term = 1) -> Term:
    return _accumulate(cx, operator.mul, lazy_items(cx, iterable, "math.prod()"), start)


@compiles(functools.reduce)
def _reduce(cx: Context, function: Term, iterable: Term, /, *initial: Term) -> Term:
    items = (*initial, *items_of(cx, iterable, "functools.reduce()"))
    if not items or len(initial) > 1:
        raise Refusal("functools.reduce() needs some values, and at most one to start from: correct the call.")
    return functools.reduce(partial(cx.call, function), items)


def _accumulate(cx: Context, operation: Callable[..., Term], items: Iterable[Callable[[], Term]], total: Term) -> Term:
    for item in items:
        total = operators.binary(cx, operation, total, item())
    return total


def _quantify(wanted: bool, cx: Context, iterable: Term, /) -> Term:
    items = lazy_items(cx, iterable, "any()" if wanted else "all()")
    return as_bool(any_of(cx, (partial(lambda item: truth(cx, item()), item) for item in items), wanted))


compiles(any)(partial(_quantify, True))
compiles(all)(partial(_quantify, False))
