"""Indexes tuples. With a run-time index, constants are read from tables, and other values are selected."""

import itertools
from dataclasses import dataclass
from typing import SupportsIndex

import numpy as np

from lanewise.frontend.arrays.access import Slice, from_cell, load_cell
from lanewise.frontend.arrays.buffers import table_buffer
from lanewise.frontend.arrays.indexes import plus, times, whole_number
from lanewise.frontend.context import FALSE, Context
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.ir import BOOL, I64, U8, Buffer, Const, Type, Value, const

from .classes import NOTHING, Scalar, Term, as_variable, ir_values, is_wide_constant, known_value, sequence_items
from .conversions import convert, scalar
from .joins import Fields, Layout, build, flatten, layout_of, leaves, unify
from .kinds import DTYPES, KINDS, PART_TYPE, WEAK, name_of

_PLAIN_KINDS = {kind for kind, type in PART_TYPE.items() if type.dtype == DTYPES[kind] and type is not BOOL}
"""Those that NumPy can pack into a table as they are, which is much quicker than converting each item."""


@dataclass(frozen=True, slots=True)
class _Table:
    buffer: Buffer
    type: Type


_Column = _Table | tuple[Value, ...]
"""One part of every item."""


@dataclass(frozen=True, slots=True)
class _Row:
    """A tuple that a run-time index took from a tuple of tuples. A second index can then read one flat table."""

    value: Term
    rows: tuple[Term, ...]
    place: Value


def read_tuple(cx: Context, items: tuple[Term, ...], index: Term, name: str) -> Term:
    if type(index) is Slice:
        return _sliced(items, index)
    index = whole_number(index, "A tuple's index")
    if type(index) is int:
        if not -len(items) <= index < len(items):
            raise Refusal(f"The index {index} is out of range for a tuple of length {len(items)}: use a smaller one.")
        if index < 0:
            cx.note_from_end(index, (len(items),))
        return items[index]
    place = convert(cx, index, int).value
    fits = cx.pure("within", place, const(I64, len(items))) if items else FALSE
    cx.require(fits, IndexError, "index ", scalar(index), f" is out of bounds for a tuple of length {len(items)}")
    if fits is FALSE:
        raise Unreachable
    return item_at(cx, items, place, name)


def item_at(cx: Context, items: tuple[Term, ...], place: Value, name: str = "table") -> Term:
    """The item at a place that is in bounds. It is never a constant."""
    if isinstance(place, Const):
        return as_variable(items[place.value])
    row = cx.memo.get(("row", id(items)))
    if row is not None:
        rows = (sequence_items(inner) or () for inner in row.rows)
        flat = cx.once(("flat", id(row.rows)), lambda: tuple(itertools.chain(*rows)))
        return item_at(cx, flat, plus(cx, times(cx, row.place, const(I64, len(items))), place), name)
    emitted = len(cx.block.ops)
    _, layout, columns = cx.memo.get(("columns", id(items))) or (items, *_columns(cx, items, name))
    if len(cx.block.ops) == emitted:  # Conversions would not be visible from every later use.
        cx.memo["columns", id(items)] = items, layout, columns
    item = build(layout, (_pick(cx, column, place) for column in columns))
    if inner := sequence_items(item):
        cx.memo["row", id(inner)] = _Row(item, items, place)
    return item


def is_table(items: tuple[Term, ...]) -> bool:
    """Whether `item_at` would read each item from memory, in exactly the type that it has."""
    are_known = all(isinstance(part, Const) for part in ir_values(items, set()))
    return are_known and len({layout_of(as_variable(item)) for item in items}) == 1


def _sliced(items: tuple[Term, ...], part: Slice) -> tuple[Term, ...]:
    start, stop, step = (_known_bound(bound) for bound in (part.start, part.stop, part.step))
    if step == 0:
        raise Refusal("A slice's step cannot be zero: use another.")
    return items[start:stop:step]


def _known_bound(bound: Term) -> int | None:
    """A variable will do if its value is known, as in an unrolled loop, but only a constant counts from the end."""
    if bound is None:
        return None
    known = known_value(whole_number(bound, "A slice's bound"))
    if not isinstance(known, SupportsIndex) or (type(bound) is Scalar and int(known) < 0):
        raise Refusal("A tuple's slice needs constant bounds: index the tuple in a loop instead.")
    return int(known)


def _columns(cx: Context, items: tuple[Term, ...], name: str) -> tuple[Layout, list[_Column]]:
    """The items' common layout, and for each of its parts a table or the items' values."""
    classes = set(map(type, items))
    if classes == {tuple} and len({len(item) for item in items if isinstance(item, tuple)}) == 1:
        fields = [_columns(cx, field, name) for field in zip(*items, strict=True)]
        return Fields(tuple, (), tuple(layout for layout, _ in fields)), [part for _, parts in fields for part in parts]
    kind = KINDS.get(classes.pop()) if len(classes) == 1 else None
    if kind in _PLAIN_KINDS and len(items) > 2 and not (kind is int and any(map(is_wide_constant, items))):
        return kind, [_Table(table_buffer(name, np.array(items, DTYPES[kind])), PART_TYPE[kind])]
    layout = _common_layout(items)
    rows = [flatten(cx, item, layout) for item in items]
    cx.traps.note_join(cx.site, "", ((part, part) for row in rows for part in row))
    return layout, [_column(values, name) for values in zip(*rows, strict=True)]


def _common_layout(items: tuple[Term, ...]) -> Layout:
    layouts = list(dict.fromkeys(layout_of(as_variable(item)) for item in items))
    layout: Layout = NOTHING
    try:
        for other in layouts:
            layout = unify(layout, other)
    except Refusal as refusal:
        raise Refusal(f"A run-time index needs a tuple of one type, but its item {refusal}.") from None
    for other in layouts:
        for own, common in zip(leaves(other), leaves(layout), strict=True):
            if isinstance(own, type) and own in KINDS and own not in WEAK and own is not common:
                raise Refusal(
                    f"A run-time index needs a tuple of one type, but this one mixes {name_of(own)} with another: "
                    "cast its items to one type."
                )
    return layout


def _column(values: tuple[Value, ...], name: str) -> _Column:
    if len(set(values)) == 1:
        return values[:1]
    numbers = [value.value for value in values if isinstance(value, Const)]
    if len(numbers) < len(values) or len(values) == 2:
        return values
    type = values[0].type
    return _Table(table_buffer(name, np.array(numbers, (U8 if type is BOOL else type).dtype)), type)


def _pick(cx: Context, column: _Column, place: Value) -> Value:
    if isinstance(column, _Table):
        return from_cell(cx, load_cell(cx, column.buffer, place), column.type)
    chosen: Value = column[0]
    for position, value in enumerate(column[1:], 1):
        chosen = cx.pure("select", cx.pure("eq", place, const(I64, position)), value, chosen)
    return chosen
