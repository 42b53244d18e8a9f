"""The operations over an index space: making a new array, running a body, and folding. Passes choose their loops."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.control.flow import nested
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.frontend.values.classes import Array, Term, as_variable, number_kind
from lanewise.frontend.values.conversions import convert, number
from lanewise.frontend.values.joins import Layout, build, flatten, layout_of, part_types, unify
from lanewise.frontend.values.kinds import DTYPES, Kind, typed
from lanewise.ir import I64, Block, Space, Value, const, storage_type, undefined

from .access import element_at, load

Index = tuple[Value, ...]
_NO_OFFSET = const(I64, -1)


def each(cx: Context, shape: Sequence[Value], body: Callable[[Index], object]) -> None:
    """No pass of `body` may touch what another writes."""
    if not shape:
        body(())
        return
    block = Block([Value(I64) for _ in shape])
    with nested(cx, block), contextlib.suppress(Unreachable):
        body(tuple(block.params))
    cx.emit("each", shape, blocks=[block])


def tabulate(cx: Context, shape: Sequence[Value], element: Callable[[Index], Term]) -> Array:
    block = Block([Value(I64) for _ in shape])
    kind: type = np.float64
    with nested(cx, block):
        try:
            value = number(element(tuple(block.params)), "An array's element")
            kind = typed(number_kind(value))
            block.yields = cells_of(cx, value, kind)
        except Unreachable:
            block.yields = [undefined(storage_type(DTYPES[kind]))]
    return allocated(cx, kind, shape, block)


def cells_of(cx: Context, value: Term, kind: Kind) -> list[Value]:
    return [cx.cast(part, storage_type(DTYPES[kind])) for part in convert(cx, value, kind).parts]


def allocated(
    cx: Context, kind: Kind, shape: Sequence[Value], block: Block | None = None, space: Space = Space.PRIVATE
) -> Array:
    """A new array. With no block that gives its elements, the caller must store them all."""
    buffer = cx.new_buffer(kind, len(shape), space)
    selector = cx.selector_of(buffer)
    # What an earlier pass of a loop made here may still be in use.
    in_use = [
        cx.pure("select", cx.pure("eq", array.selector, selector), array.offset, _NO_OFFSET)
        for array in cx.carried
        if buffer in array.buffers and space is Space.PRIVATE
    ]
    block = block or Block([Value(I64) for _ in shape])
    origin, *strides = cx.emit("map", [*shape, *in_use], [I64] * (len(shape) + 1), buffer, [block]).results
    return Array("", kind, (buffer,), selector, origin, tuple(shape), tuple(strides))


def copied(cx: Context, array: Array, kind: Kind | None = None, explicit: bool = False) -> Array:
    def element(index: Index) -> Term:
        return convert(cx, load(cx, element_at(cx, array, index)), kind or array.kind, explicit)

    return tabulate(cx, array.shape, element)


def fold(
    cx: Context, count: Value, element: Callable[[Value], Term], combine: Callable[[Term, Term], Term], empty: Term
) -> Term:
    """`empty` is the result for a count of 0, or None if the count is positive."""
    elements = Block([Value(I64)])
    with nested(cx, elements):
        value = as_variable(element(elements.params[0]))
    layout = layout_of(value)
    while True:
        types = part_types(layout)
        pair = Block([Value(type) for type in types * 2])
        with nested(cx, pair):
            params = iter(pair.params)
            total = combine(build(layout, params), build(layout, params))
            if (wider := _holding(layout, total)) == layout:
                pair.yields = flatten(cx, total, layout)
                break
        layout = wider
    with nested(cx, elements):
        elements.yields = flatten(cx, value, layout)
    fallback = list(map(undefined, types)) if empty is None else flatten(cx, empty, layout)
    return build(layout, iter(cx.emit("fold", [count, *fallback], types, blocks=[elements, pair]).results))


def _holding(layout: Layout, total: Term) -> Layout:
    try:
        return unify(layout, layout_of(total))
    except Refusal as refusal:
        raise Refusal(f"The total {refusal}.") from None


def size_of(cx: Context, shape: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(cx.pure, "mul"), shape) if shape else const(I64, 1)
