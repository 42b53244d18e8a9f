"""Indexes, views, loads and stores."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from lanewise.frontend.context import Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.translation import Role
from lanewise.frontend.values.classes import (
    Array,
    Scalar,
    Term,
    Transient,
    constant_if,
    describe,
    integer,
    kind_of,
    known_value,
    tuple_items,
)
from lanewise.frontend.values.conversions import convert, number, scalar
from lanewise.frontend.values.joins import Layout, build, flatten
from lanewise.frontend.values.kinds import PART_TYPE, part_count
from lanewise.ir import BOOL, I64, U8, Buffer, Const, Space, Type, Value, const

from .indexes import (
    ONE,
    ZERO,
    constant_length,
    index_value,
    is_rising,
    known_range_length,
    moved,
    plus,
    range_length,
    whole_number,
)
from .reinterpreting import is_reinterpreted, load_numbers, store_numbers


@dataclass(eq=False)
class Slice(Transient):
    start: Term
    stop: Term
    step: Term

    description = "a slice"


@dataclass(eq=False)
class Cells(Transient):
    """Local memory for values of any layout, with an array for each part. Only library code has these."""

    layout: Layout
    arrays: list[Array]

    def read(self, cx: Context, index: Term) -> Term:
        return build(self.layout, iter([load(cx, view_of(cx, array, index)).value for array in self.arrays]))

    def write(self, cx: Context, index: Term, value: Term) -> None:
        for array, part in zip(self.arrays, flatten(cx, value, self.layout), strict=True):
            store(cx, view_of(cx, array, index), Scalar(array.kind, (part,)))


def read(cx: Context, array: Array, index: Term) -> Term:
    """`array[index]`: an element or a view."""
    view = view_of(cx, array, index)
    if view.shape:
        return view
    return constant_if(load(cx, view), *parts_of(index))


def has_no_axes(value: Term) -> TypeGuard[Array]:
    return type(value) is Array and not value.shape


def loaded(cx: Context, value: Term) -> Term:
    """The number in an array of no axes. Any other value stays as it is."""
    return load(cx, value) if has_no_axes(value) else value


def view_of(cx: Context, array: Array, index: Term) -> Array:
    """Checks the index. An element is a view with no axes."""
    parts = [_checked_part(cx, part) for part in parts_of(index)]
    used = sum(part is not None and part is not ... for part in parts)
    if used > len(array.shape) or parts.count(...) > 1:
        raise Refusal(
            f"{title_of(array)} is {describe(array)}, and has {used} indexes here: give it at most one an axis."
        )
    message = _out_of_bounds(array, parts)
    offset, shape, strides = array.offset, [], []
    axes = list(zip(array.shape, array.strides, strict=True))
    for part in parts if ... in parts else [*parts, ...]:
        if part is None:
            shape.append(ONE)
            strides.append(ZERO)
        elif part is ...:
            for _ in range(len(array.shape) - used):
                extent, stride = axes.pop(0)
                shape.append(extent)
                strides.append(stride)
        else:
            axis = (len(array.shape), len(array.shape) - len(axes))
            extent, stride = axes.pop(0)
            if type(part) is Slice:
                first, length, step = _slice_axis(cx, part, extent, axis, message)
                shape.append(length)
                strides.append(stride if step is ONE else cx.pure("mul", stride, step))
            else:
                first = from_start(cx, part, extent, axis)
                cx.require(cx.pure("within", first, extent), IndexError, *message)
            offset = moved(cx, array, offset, first, stride)
    name = array.name if not array.name or array.name.startswith("a view") else f"a view of {array.name}"
    return dataclasses.replace(array, name=name, offset=offset, shape=tuple(shape), strides=tuple(strides))


def item_of(cx: Context, array: Array, place: Value) -> Term:
    """`array[place]`, for a place that is known to be in bounds."""
    view = row_of(cx, array, place)
    return view if view.shape else load(cx, view)


def from_start(cx: Context, index: Term, extent: Value, role: Role) -> Value:
    """Only a constant counts from the end."""
    if type(index) is not int:
        return convert(cx, index, int).value
    value = const(I64, min(max(index, I64.min // 2), I64.max))
    if index >= 0:
        return value
    cx.note_from_end(index, role)
    return plus(cx, extent, value)


def load(cx: Context, element: Array) -> Scalar:
    def load_from(buffer: Buffer) -> Scalar:
        if is_reinterpreted(buffer, element.kind):
            cells = load_numbers(cx, buffer, element)
        else:
            cells = [load_cell(cx, buffer, offset) for offset in cell_offsets(cx, element)]
        return Scalar(element.kind, tuple(from_cell(cx, cell, PART_TYPE[element.kind]) for cell in cells))

    return scalar(in_buffer(cx, element, load_from))


def load_cell(cx: Context, buffer: Buffer, offset: Value) -> Value:
    if buffer.data is not None and isinstance(offset, Const) and 0 <= offset.value < buffer.length:
        return const(buffer.type, buffer.data[offset.value])
    return cx.load(buffer, offset)


def from_cell(cx: Context, cell: Value, type: Type) -> Value:
    """A bool is kept as a byte, and a table's integers may be narrower than their type."""
    return cx.pure("ne", cell, const(U8, 0)) if type is BOOL else cx.cast(cell, type)


def require_writable(view: Array) -> None:
    if any(buffer.space is Space.TABLE for buffer in view.buffers):
        raise Refusal("A table is a constant, and cannot be written: pass a writable array as an argument.")


def store(cx: Context, view: Array, value: Term) -> None:
    """Stores a number in an element."""
    require_writable(view)
    parts = convert(cx, number(value, "An array's element"), view.kind).parts

    def store_in(buffer: Buffer) -> None:
        if is_reinterpreted(buffer, view.kind):
            return store_numbers(cx, buffer, view, parts)
        for offset, part in zip(cell_offsets(cx, view), parts, strict=True):
            cx.store(buffer, offset, cx.cast(part, buffer.type))

    in_buffer(cx, view, store_in)


def in_buffer(cx: Context, array: Array, access: Callable[[Buffer], Term], first: int = 0) -> Term:
    """Makes an access in whichever buffer the array is a view of."""
    buffer = array.buffers[first]
    if first == len(array.buffers) - 1:
        return access(buffer)
    is_this = cx.pure("eq", array.selector, cx.selector_of(buffer))
    return choose(cx, is_this, lambda: access(buffer), lambda: in_buffer(cx, array, access, first + 1), "The element")


def unpacked(cx: Context, array: Array, count: int) -> tuple[Term, ...]:
    """The items of an array that must have `count` of them."""
    require_length(cx, array, count, f"cannot unpack {title_of(array)}, of length ", f", into {count} values")
    return tuple(item_of(cx, array, const(I64, place)) for place in range(count))


def length_of(array: Array) -> Value:
    if not array.shape:
        raise Refusal("An array with no axes has no items: read its element with a[()].")
    return array.shape[0]


def require_length(cx: Context, array: Array, count: int, before: str, after: str) -> None:
    length = constant_length(cx, length_of(array))
    cx.require(cx.pure("eq", length, const(I64, count)), ValueError, before, integer(length), after)


def row_of(cx: Context, array: Array, place: Value) -> Array:
    return element_at(cx, array, (place,))


def element_at(cx: Context, array: Array, index: Sequence[Value]) -> Array:
    """The view at an index of the first axes that is known to be in bounds."""
    offset, used = array.offset, len(index)
    for place, stride in zip(index, array.strides, strict=False):
        offset = moved(cx, array, offset, place, stride)
    return dataclasses.replace(array, offset=offset, shape=array.shape[used:], strides=array.strides[used:])


def cell_offsets(cx: Context, element: Array) -> list[Value]:
    return [plus(cx, element.offset, const(I64, cell)) for cell in range(part_count(element.kind))]


def parts_of(index: Term) -> tuple[Term, ...]:
    items = tuple_items(index)
    return (index,) if items is None else items


def _checked_part(cx: Context, part: Term) -> Term:
    if part is None or part is ...:
        return part
    part = loaded(cx, part)
    if type(part) is Slice:
        bounds = (loaded(cx, bound) for bound in (part.start, part.stop, part.step))
        return Slice(*(None if bound is None else whole_number(bound, "A slice's bound") for bound in bounds))
    if kind_of(part) is bool:
        raise Refusal("NumPy takes a single bool index as a new axis, which kernels do not: convert it with int(...).")
    return whole_number(part, "An array's index")


def _slice_axis(
    cx: Context, part: Slice, extent: Value, axis: Role, message: Sequence[str | Scalar]
) -> tuple[Value, Value, Value]:
    """The first place, the length and the step. A bound past the end is clamped."""
    step = ONE if part.step is None else index_value(cx, part.step, "A slice's step")
    cx.require(cx.pure("ne", step, ZERO), ValueError, "slice step cannot be zero")
    rising = is_rising(cx, step)
    before, end = (cx.pure("select", rising, at, cx.pure("sub", at, ONE)) for at in (ZERO, extent))

    def bound(given: Term, name: str, default: Value) -> Value:
        if given is None:
            return default
        place = from_start(cx, given, extent, (*axis, name))
        if type(given) is not int:
            cx.require(cx.pure("le", ZERO, place), IndexError, *message)
        return place

    start = bound(part.start, "start", cx.pure("select", rising, before, end))
    stop = bound(part.stop, "stop", cx.pure("select", rising, end, before))
    if part.start is part.stop is None and step is ONE:
        return ZERO, extent, ONE
    low, high = cx.pure("select", rising, start, stop), cx.pure("select", rising, stop, start)
    nominal, is_whole = known_range_length(start, stop, step), cx.pure("le", high, end)
    if any(type(given) is int and given < 0 for given in (part.start, part.stop)):
        is_whole = cx.pure("and", is_whole, cx.pure("le", before, low))
        low, high = cx.pure("max", low, before), cx.pure("max", high, before)
    high = cx.pure("min", high, end)
    span = cx.pure("min", cx.pure("max", cx.pure("sub", high, low), ZERO), extent)
    length = (
        span if step is ONE else range_length(cx, ZERO, span, cx.pure("select", rising, step, cx.pure("neg", step)))
    )
    if nominal is not None and not isinstance(length, Const):
        length = cx.pure("select", cx.pure("likely", is_whole), nominal, length)
        cx.nominal[length] = nominal, is_whole
    return cx.pure("select", rising, low, high), length, step


def title_of(array: Array) -> str:
    return array.name or "an array"


def _out_of_bounds(array: Array, parts: list[Term]) -> list[str | Scalar]:
    """The pieces of the message, which every axis's check shares."""
    index = _listed([_spelled(part) for part in parts])
    shape = _listed([_spelled(integer(extent)) for extent in array.shape])
    return [
        *(["index ", *index] if len(parts) == 1 else ["index (", *index, ")"]),
        f" is out of bounds for {title_of(array)}, whose shape is (",
        *shape,
        ",)" if len(array.shape) == 1 else ")",
        *(["; a computed index never counts from the end"] if any(map(_may_mean_from_end, parts)) else []),
    ]


def _may_mean_from_end(part: Term) -> bool:
    if type(part) is not Scalar:
        return False
    index = part.value
    return index.value < 0 if isinstance(index, Const) else index.op is not None and index.op.code in ("sub", "neg")


def _listed(items: list[list[str | Scalar]]) -> list[str | Scalar]:
    return [piece for item in items for piece in (", ", *item)][1:]


def _spelled(part: Term) -> list[str | Scalar]:
    if type(part) is Slice:
        bounds = (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
        return [piece for bound in bounds for piece in (":", *([] if bound is None else _spelled(bound)))][1:]
    known = known_value(part)
    return [known if type(known) is Scalar else "..." if known is ... else str(known)]
