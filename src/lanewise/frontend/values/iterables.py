"""What a loop, `tuple(...)`, `sum(...)` or an unpacking goes through."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lanewise.frontend.arrays.access import item_of, length_of, unpacked
from lanewise.frontend.arrays.indexes import ONE, ZERO, constant_length, index_value, needed_length, range_length
from lanewise.frontend.context import Context
from lanewise.frontend.control.flow import Exit, Flow, Way
from lanewise.frontend.objects.captures import lift
from lanewise.frontend.objects.instances import argument_keys, is_dict_argument
from lanewise.frontend.objects.records import method_of
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.ir import I64, Block, Const, Value, const

from .classes import Array, Frame, Term, Transient, describe, integer, kind_of, known_value, list_of, sequence_items
from .mappings import is_mapping, keys_of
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
class Mapped(Transient):
    """A function of each item of a source whose items have places."""

    source: Term
    function: Callable[[Term], Term]


@dataclass(frozen=True, slots=True)
class Consumer:
    """What is done with each item of a generator, in the frame that is current when that starts."""

    assigned: frozenset[str]
    carried: frozenset[str]
    """The variables that `body` assigns, and those of them that the next item or what follows may read."""
    body: Callable[[Term], Flow]
    longest_unrolled: int = 0
    collects_for: str = ""
    """What needs a constant number of items, if anything does."""

    def serving(self, final: "Consumer") -> "Consumer":
        """For a loop that yields to another consumer, whose wishes it passes on."""
        return dataclasses.replace(final, assigned=self.assigned, carried=self.carried, body=self.body)


@dataclass(eq=False)
class Generator(Transient):
    run: Callable[[Consumer], Flow]

    description = "a generator"


@dataclass(eq=False, slots=True, kw_only=True)
class GeneratorFrame(Frame):
    consumer: Consumer
    on_yield: Callable[[Term], Flow]


@dataclass(eq=False)
class OneShot(Transient):
    """An iterator, which the first use exhausts."""

    source: Term
    block: Block | None


def opened(cx: Context, value: Term) -> Term:
    """Python's `iter`: what the items come from. It may be opened again."""
    if type(value) is OneShot:
        if value.block is not cx.block:
            raise Refusal("An iterator or generator serves once, where it is made: keep its items with tuple(...).")
        value.block = None
        return value.source
    if type(value) is range:
        return Range(*(index_value(cx, bound, "A range's bound") for bound in (value.start, value.stop, value.step)))
    if isinstance(value, enum.EnumType):
        return lift(cx, tuple(value), value.__name__)
    if is_mapping(value):
        return keys_of(cx, value)
    if is_dict_argument(value):
        return argument_keys(value)
    if type(value) is not tuple and (method := method_of(cx, value, "__iter__")):
        return opened(cx, cx.call(method, value))
    return value if (items := sequence_items(value)) is None else items


def series_of(cx: Context, value: Term) -> Series:
    source = opened(cx, value)
    if type(source) is Series:
        return source
    if type(source) is Mapped:
        series = series_of(cx, source.source)
        return dataclasses.replace(series, item=lambda place: source.function(series.item(place)))
    if type(source) is Range:
        length = range_length(cx, source.start, source.stop, source.step)
        return Series(length, functools.partial(_range_item, cx, source))
    if type(source) is Array:
        return Series(length_of(source), functools.partial(item_of, cx, source))
    if not isinstance(source, tuple):
        advice = "put tuple(...) around it" if type(source) is Generator else "use a range, a tuple or an array"
        raise Refusal(f"A kernel cannot loop over {describe(source)}: {advice}.")
    must_unroll = len(source) <= _LONGEST_UNROLLED or cx.frame.is_library or not is_table(source)
    return Series(const(I64, len(source)), functools.partial(item_at, cx, source), must_unroll)


def lazy_items(cx: Context, source: Term, user: str, wanted: int | None = None) -> Iterator[Callable[[], Term]]:
    """For each of a constant number of items of an opened source, a function that compiles it.

    An unpacking says how many are `wanted`. A length that is known only at run time is then checked there.
    """
    if type(source) is Mapped:
        inner = lazy_items(cx, source.source, user, wanted)
        return (functools.partial(lambda item: source.function(item()), item) for item in inner)
    items = unpacked(cx, source, wanted) if type(source) is Array and wanted is not None else source
    if isinstance(items, tuple):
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
    if type(source) is Range:  # Known items are constants, so `math.prod(range(1, 30))` is exact.
        return (functools.partial(known_value, series.item(const(I64, place))) for place in range(length))
    return (functools.partial(series.item, const(I64, place)) for place in range(length))


def items_of(cx: Context, value: Term, user: str, wanted: int | None = None) -> tuple[Term, ...]:
    source = opened(cx, value)
    if type(source) is Generator:
        return _collected(cx, source, user)
    return source if isinstance(source, tuple) else tuple(item() for item in lazy_items(cx, source, user, wanted))


def _collected(cx: Context, generator: Generator, user: str) -> tuple[Term, ...]:
    items, block = [], cx.block

    def keep(item: Term) -> Flow:
        if cx.block is not block:
            raise Refusal(
                f"{user} needs a constant length, so its generator can have no `while`, and no `if` on data: use "
                "`a if c else 0`, or a `for` loop."
            )
        items.append(item)
        return {Way.ONWARD: Exit({})}

    if not generator.run(Consumer(frozenset(), frozenset(), keep, collects_for=user)):
        raise Unreachable
    return tuple(items)


def unpack(cx: Context, value: Term, count: int, star: int | None) -> tuple[Term, ...]:
    """The values for `count` targets, of which number `star` takes the rest."""
    value = opened(cx, value)
    if not isinstance(value, tuple | Array | Transient):
        is_id = cx.function.ndim == 1 and kind_of(value) is int
        hint = " (in a 1-D launch, an id is one int)" if is_id else ""
        raise Refusal(f"This unpacks {describe(value)} into {count} values{hint}: assign it to one name.")
    items = items_of(cx, value, "Unpacking", count if star is None else None)
    if len(items) != count if star is None else len(items) < count - 1:
        raise Refusal(f"This unpacks {len(items)} values into {count} targets: make the numbers agree.")
    return with_rest(items, count, star)


def with_rest(items: tuple[Term, ...], count: int, star: int | None) -> tuple[Term, ...]:
    """As `count` values, of which number `star` is a list of those that the others leave."""
    if star is None:
        return items
    end = len(items) - (count - star - 1)
    return (*items[:star], list_of(items[star:end]), *items[end:])


def _range_item(cx: Context, source: Range, place: Value) -> Term:
    distance = place if source.step is ONE else cx.pure("mul", place, source.step)
    return integer(distance if source.start is ZERO else cx.pure("add", source.start, distance))
