"""What a loop, `tuple(...)`, `sum(...)` or an unpacking goes through."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lanewise.frontend.arrays.access import item_of, length_of, unpacked
from lanewise.frontend.arrays.indexes import ONE, ZERO, constant_length, index_value, needed_length, range_length
from lanewise.frontend.context import Context
from lanewise.frontend.objects.records import method_of
from lanewise.frontend.refusals import Refusal
from lanewise.ir import I64, Block, Const, Value, const

from .classes import (
    Array,
    Term,
    Transient,
    describe,
    integer,
    is_structured,
    kind_of,
    known_value,
    list_of,
    sequence_items,
)
from .tuples import is_table, item_at

_LONGEST_UNROLLED = 8
"""A longer tuple of constants of one type is read from a table in a real loop, which the passes may still unroll."""


@dataclass(eq=False)
class Range(Transient):
    start: Value
    stop: Value
    step: Value

    description = "a range"


@dataclass(eq=False)
class Series(Transient):
    """Items that can be had by their place."""

    length: Value
    item: Callable[[Value], Term]
    must_unroll: bool = False


@dataclass(eq=False)
class Generator(Transient):
    elements: Callable[[int | None], Iterator[Callable[[], Term]]]
    """Takes the number wanted, if any. Gives, for each element, a function that compiles it."""

    description = "a generator"


@dataclass(eq=False)
class OneShot(Transient):
    """An iterator, which the first use exhausts."""

    source: Series | Generator
    block: Block | None

    def take(self, cx: Context) -> Series | Generator:
        if self.block is not cx.block:
            raise Refusal("An iterator or generator serves once, where it is made: keep its items with tuple(...).")
        self.block = None
        return self.source


def series_of(cx: Context, value: Term) -> Series:
    source = value.take(cx) if type(value) is OneShot else value
    if is_structured(source):
        source = cx.call(method_of(cx, source, "__iter__"), source)
    if type(source) is Series:
        return source
    if type(source) is range:
        source = Range(
            *(index_value(cx, bound, "A range's bound") for bound in (source.start, source.stop, source.step))
        )
    if type(source) is Range:
        length = range_length(cx, source.start, source.stop, source.step)
        return Series(length, functools.partial(_range_item, cx, source))
    if type(source) is Array:
        return Series(length_of(source), functools.partial(item_of, cx, source))
    items = _fixed_items(cx, source)
    if items is None:
        advice = "put tuple(...) around it" if type(source) is Generator else "use a range, a tuple or an array"
        raise Refusal(f"A kernel cannot loop over {describe(source)}: {advice}.")
    must_unroll = len(items) <= _LONGEST_UNROLLED or cx.frame.is_library or not is_table(items)
    return Series(const(I64, len(items)), functools.partial(item_at, cx, items), must_unroll)


def lazy_items(cx: Context, value: Term, user: str, wanted: int | None = None) -> Iterator[Callable[[], Term]]:
    """For each of a constant number of items, a function that compiles it.

    An unpacking says how many are `wanted`. A length that is known only at run time is then checked there.
    """
    source = value.take(cx) if type(value) is OneShot else value
    if type(source) is Generator:
        return source.elements(wanted)
    items = unpacked(cx, source, wanted) if type(source) is Array and wanted is not None else _fixed_items(cx, source)
    if items is not None:
        return (functools.partial(items.__getitem__, place) for place in range(len(items)))
    series = series_of(cx, source)
    series = dataclasses.replace(series, length=constant_length(cx, series.length))
    length = series.length.value if isinstance(series.length, Const) else wanted
    if length is None:
        advice = "use a `for` loop" if type(source) is Range else "use a `for` loop, or a slice such as a[:3]"
        problem = f"{user} needs a constant length, and that of {describe(source)} is long or known only at run time"
        length = needed_length(cx, series.length, f"{problem}: {advice}.")
    fits = cx.pure("eq", series.length, const(I64, length))
    cx.require(fits, ValueError, "cannot unpack ", integer(series.length), f" items into {length} values")
    cx.spend(length)
    if isinstance(source, Range | range):  # Known items are constants, so `math.prod(range(1, 30))` is exact.
        return (functools.partial(known_value, series.item(const(I64, place))) for place in range(length))
    return (functools.partial(series.item, const(I64, place)) for place in range(length))


def items_of(cx: Context, value: Term, user: str, wanted: int | None = None) -> tuple[Term, ...]:
    items = _fixed_items(cx, value)
    return tuple(item() for item in lazy_items(cx, value, user, wanted)) if items is None else items


def unpack(cx: Context, value: Term, count: int, star: int | None) -> tuple[Term, ...]:
    """The values for `count` targets, of which number `star` takes the rest."""
    if _fixed_items(cx, value) is None and not isinstance(value, Array | Transient | range):
        is_id = cx.function.ndim == 1 and kind_of(value) is int
        hint = " (in a 1-D launch, an id is one int)" if is_id else ""
        raise Refusal(f"This unpacks {describe(value)} into {count} values{hint}: assign it to one name.")
    items = items_of(cx, value, "Unpacking", count if star is None else None)
    if len(items) != count if star is None else len(items) < count - 1:
        raise Refusal(f"This unpacks {len(items)} values into {count} targets: make the numbers agree.")
    if star is None:
        return items
    end = len(items) - (count - star - 1)
    return (*items[:star], list_of(items[star:end]), *items[end:])


def _fixed_items(cx: Context, value: Term) -> tuple[Term, ...] | None:
    if type(value) is not tuple and (method := method_of(cx, value, "__iter__")):
        return items_of(cx, cx.call(method, value), "`__iter__`")
    return sequence_items(value)


def _range_item(cx: Context, source: Range, place: Value) -> Term:
    distance = place if source.step is ONE else cx.pure("mul", place, source.step)
    return integer(distance if source.start is ZERO else cx.pure("add", source.start, distance))
