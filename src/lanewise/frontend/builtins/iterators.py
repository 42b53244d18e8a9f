"""The built-in functions that give an iterator. Items that have places keep them, and so stay one plain loop."""

import dataclasses
import functools
import itertools
import math
import operator
from functools import partial

import numpy as np

from lanewise.frontend.arrays.indexes import ONE, ZERO, constant_integer, index_value, size_value
from lanewise.frontend.context import Context
from lanewise.frontend.objects.records import method_of
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array, Bound, Handler, Term, integer, sequence_items
from lanewise.frontend.values.iterables import (
    Generator,
    Mapped,
    OneShot,
    Range,
    Series,
    items_of,
    opened,
    series_of,
)
from lanewise.frontend.values.operators import truth
from lanewise.frontend.values.tuples import is_table
from lanewise.ir import Const, Value
from lanewise.language import iterators

from .registry import compiles

_LARGEST_UNROLLED = 16


@compiles(range)
def _range(cx: Context, first: Term, second: Term = ..., step: Term = 1, /) -> Range:
    bounds = (0, first, step) if second is ... else (first, second, step)
    source = Range(*(index_value(cx, bound, "A bound of range()") for bound in bounds))
    cx.require(cx.pure("ne", source.step, ZERO), ValueError, "range() arg 3 must not be zero")
    return source


@compiles(iter)
def _iter(cx: Context, iterable: Term, /) -> OneShot:
    if type(iterable) is OneShot:
        return iterable
    return OneShot(opened(cx, iterable), cx.block)


@compiles(enumerate)
def _enumerate(cx: Context, iterable: Term, start: Term = 0) -> Term:
    items, first = opened(cx, iterable), index_value(cx, start, "The start of enumerate()")
    if type(items) is Generator:
        return cx.call(iterators.enumerated, items, size_value(first))
    source = series_of(cx, items)

    def item(place: Value) -> tuple[Term, Term]:
        return integer(place if first is ZERO else cx.pure("add", first, place)), source.item(place)

    return OneShot(Series(source.length, item, source.must_unroll), cx.block)


@compiles(zip)
def _zip(cx: Context, first: Term, /, *others: Term, strict: Term = False) -> Term:
    sources = [opened(cx, iterable) for iterable in (first, *others)]
    is_strict = truth(cx, strict) is not False
    generators = [place for place, source in enumerate(sources) if type(source) is Generator]
    if not generators:
        return OneShot(_side_by_side(cx, sources, is_strict), cx.block)
    if len(generators) > 1 or is_strict:
        raise Refusal(
            "A kernel cannot pause a generator, so zip() and map() take one at most, and not with strict=True: put "
            "tuple(...) around one of constant length, or store its items in an array first."
        )
    (place,) = generators
    left, right = _by_place(cx, sources[:place]), _by_place(cx, sources[place + 1 :])
    return cx.call(iterators.zipped, *left, sources[place], *right)


def _side_by_side(cx: Context, iterables: list[Term], is_strict: bool = False) -> Series:
    sources = [series_of(cx, iterable) for iterable in iterables]
    lengths = [source.length for source in sources]
    if is_strict:
        for length in lengths[1:]:
            message = "zip() got lengths of ", integer(lengths[0]), " and ", integer(length)
            cx.require(cx.pure("eq", lengths[0], length), ValueError, *message)
        lengths = [next((length for length in lengths if isinstance(length, Const)), lengths[0])]
    known = [length for length in lengths if isinstance(length, Const)]
    shortest = functools.reduce(partial(cx.pure, "min"), lengths)
    series = Series(shortest, lambda place: tuple(source.item(place) for source in sources))
    series.must_unroll = len(known) == len(lengths) and any(source.must_unroll for source in sources)
    return series


def _by_place(cx: Context, iterables: list[Term]) -> tuple[Term, Term]:
    """Two functions of a place: whether these all have an item there, and those items."""
    if not iterables:
        return Handler(lambda cx, place: True), Handler(lambda cx, place: ())
    rows = _side_by_side(cx, iterables)
    has_row = Bound(operator.gt, (size_value(rows.length),))
    return has_row, Handler(lambda cx, place: rows.item(index_value(cx, place, "A place")))


@compiles(reversed)
def _reversed(cx: Context, sequence: Term, /) -> OneShot:
    if type(sequence) is OneShot:
        raise Refusal("reversed() needs a range, a tuple or an array: reverse those before any other iterator.")
    if method := method_of(cx, sequence, "__reversed__"):
        return _iter(cx, cx.call(method, sequence))
    if method_of(cx, sequence, "__getitem__") or method_of(cx, sequence, "__len__"):
        sequence = _map(cx, Bound(operator.getitem, (sequence,)), _range(cx, cx.call(len, sequence)))
    source = series_of(cx, sequence_items(sequence) or sequence)
    last = cx.pure("sub", source.length, ONE)
    return OneShot(
        Series(source.length, lambda place: source.item(cx.pure("sub", last, place)), source.must_unroll), cx.block
    )


@compiles(map)
def _map(cx: Context, function: Term, first: Term, /, *others: Term) -> Term:
    rows = opened(cx, _zip(cx, first, *others))
    if type(rows) is Generator:
        return cx.call(iterators.mapped, function, rows)
    return OneShot(Mapped(rows, lambda row: cx.call(function, *items_of(cx, row, "map()"))), cx.block)


@compiles(filter)
def _filter(cx: Context, function: Term, iterable: Term, /) -> Term:
    return cx.call(iterators.filtered, function, opened(cx, iterable))


@compiles(itertools.product)
def _product(cx: Context, *iterables: Term, repeat: Term = 1) -> Term:
    count = constant_integer(cx, repeat, "The `repeat` of itertools.product()")
    if count < 0:
        raise Refusal("The `repeat` of itertools.product() cannot be negative: use another.")
    sources = [_taken_now(cx, iterable) for iterable in iterables] * count
    size = math.prod(len(source) for source in sources if isinstance(source, tuple))
    return cx.call(iterators.product, *(_factor(cx, source, size) for source in sources))


def _factor(cx: Context, source: Term, size: int) -> Term:
    """Short tuples can make a long product, which gets real loops as a long tuple does."""
    if not isinstance(source, tuple):
        return source
    series = series_of(cx, source)
    return dataclasses.replace(series, must_unroll=False) if size > _LARGEST_UNROLLED and is_table(source) else series


def _taken_now(cx: Context, iterable: Term) -> Term:
    """`itertools.product` takes all items at once, so it does not see a later store."""
    source = opened(cx, iterable)
    if type(source) is Array:
        return cx.call(np.array, source) if len(source.shape) == 1 else source
    return source if type(source) is Range else items_of(cx, source, "itertools.product()")
