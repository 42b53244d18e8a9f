"""The combined type of values that meet where paths join, and how values of it travel as flat lists of IR values."""

import dataclasses
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.objects.structure import NUMBER, declared_count, own_method
from lanewise.frontend.refusals import Refusal
from lanewise.ir import I32, I64, Buffer, Const, Type, Value, const, undefined

from .classes import (
    NOTHING,
    Array,
    MaybeUnset,
    Nothing,
    Record,
    Scalar,
    Term,
    Unusable,
    class_of,
    describe,
    is_constant_number,
    kind_of,
    number_inside,
    number_kind,
    with_article,
)
from .conversions import convert, number
from .kinds import DTYPES, KINDS, PART_TYPE, Kind, joined, name_of, part_count


@dataclass(frozen=True, slots=True)
class Fixed:
    """The same constant on every path. It takes no IR values."""

    key: object
    value: Term = field(compare=False)


@dataclass(frozen=True, slots=True)
class Fields:
    """A tuple, a record, or a `MaybeUnset`."""

    kind: type
    names: tuple[str, ...]
    fields: tuple["Layout", ...]


@dataclass(frozen=True, slots=True)
class View:
    kind: Kind
    buffers: tuple[Buffer, ...]
    known: tuple[Const | None, ...]
    """The selector, offset, shape and strides, where every path has the same."""
    name: str = field(compare=False)
    home: Buffer | None = None
    stage: Buffer | None = None
    """Where each path copies its array, if not straight home. See `arrays/homes.py`."""


Layout: TypeAlias = Kind | Fixed | Fields | View | Nothing


_ONE_SIDED = Fixed("one-sided", Unusable("is no field, and differs between the paths that lead here: make it a field"))
_OPERATORS = frozenset(name for kind in (int, float) for name in vars(kind) if name.startswith("__")) - {
    "__doc__", "__new__", "__hash__", "__repr__", "__str__", "__format__", "__getnewargs__"
}  # fmt: skip
"""A subclass that defines one of these cannot join a plain number, since its own would be lost."""


def layout_of(value: Term) -> Layout:
    if type(value) is Scalar:
        return value.kind
    if isinstance(value, tuple):
        return Fields(tuple, (), tuple(map(layout_of, value)))
    if type(value) is Record:
        return Fields(value.kind, value.names, tuple(map(layout_of, value.fields)))
    if type(value) is MaybeUnset:
        return Fields(MaybeUnset, (), (layout_of(value.is_set), layout_of(value.value)))
    if type(value) is Array:
        known = tuple(part if isinstance(part, Const) else None for part in _array_parts(value))
        return View(value.kind, value.buffers, known, value.name)
    if value is NOTHING:
        return NOTHING
    if is_constant_number(value):
        return Fixed((type(value), value if type(value) is int else np.asarray(value).tobytes()), value)
    return Fixed((type(value), value) if isinstance(value, str | np.dtype | types.MethodType) else id(value), value)


def unify(a: Layout, b: Layout) -> Layout:
    """The layout that holds both. A refusal's text goes after the name of what is joined."""
    if a == b or b is NOTHING:
        return a
    if a is NOTHING:
        return b
    for side in (a, b):
        if type(side) is Fixed and type(side.value) is Unusable:
            raise Refusal(side.value.reason)
    first, second = _number_kind(a), _number_kind(b)
    if first is not None and second is not None:
        kinds = _class_of(a), _class_of(b)
        if kinds[0] is kinds[1] and kinds[0] not in KINDS:
            return _unify_fields(*(s if type(s) is Fields else Fields(kinds[0], (NUMBER,), (first,)) for s in (a, b)))
        if not any(own_method(kind, _OPERATORS) for kind in kinds):
            return joined(first, second)
    if _is_maybe(a) or _is_maybe(b):
        a, b = (side if _is_maybe(side) else Fields(MaybeUnset, (), (bool, side)) for side in (a, b))
    if type(a) is type(b) is Fields and a.kind is b.kind and _declared_count(a) == _declared_count(b):
        return _unify_fields(a, b)
    if type(a) is type(b) is View and a.kind is b.kind and len(a.known) == len(b.known):
        known = tuple(x if x is y else None for x, y in zip(a.known, b.known, strict=True))
        return View(a.kind, tuple(dict.fromkeys(a.buffers + b.buffers)), known, a.name if a.name == b.name else "")
    if describe_layout(a) == describe_layout(b):
        raise Refusal(
            f"is {describe_layout(a)} that depends on run-time data: choose it by a constant, or use it in each branch"
        )
    raise Refusal(f"is {describe_layout(a)} on one path and {describe_layout(b)} on another: give it one type")


def _unify_fields(a: Fields, b: Fields) -> Fields:
    count = _declared_count(a)
    fields = list(map(unify, a.fields[:count], b.fields[:count]))
    # An attribute that is no field may differ in any way, as long as nothing reads it.
    left, right = (dict(zip(side.names[count:], side.fields[count:], strict=True)) for side in (a, b))
    for name in left | right:
        try:
            fields.append(unify(left.get(name, _ONE_SIDED), right.get(name, _ONE_SIDED)))
        except Refusal:
            fields.append(_ONE_SIDED)
    return Fields(a.kind, (*a.names[:count], *(left | right)), tuple(fields))


def flatten(cx: Context, value: Term, layout: Layout) -> list[Value]:
    """The IR values of `value`, converted to `layout`."""
    if value is NOTHING and type(layout) is Fields:
        return [part for inner in layout.fields for part in flatten(cx, NOTHING, inner)]
    if value is NOTHING and type(layout) is View and layout.home:  # A later join may copy it, so it is empty.
        ndim = len(layout.known) // 2 - 1
        parts = undefined(I32), undefined(I64), *[const(I64, 0)] * ndim, *[undefined(I64)] * ndim
        return [part for part, known in zip(parts, layout.known, strict=True) if known is None]
    if value is NOTHING:
        return [undefined(type) for type in part_types(layout)]
    if type(layout) is Fields:
        fields: tuple[Term, ...]
        if layout.kind is MaybeUnset:
            fields = (value.is_set, value.value) if type(value) is MaybeUnset else (True, value)
        elif type(value) is Record:
            fields = tuple(map(dict(zip(value.names, value.fields, strict=True)).get, layout.names))
        else:
            fields = value if isinstance(value, tuple) else (number_inside(value),)
        return [part for pair in zip(fields, layout.fields, strict=True) for part in flatten(cx, *pair)]
    if type(layout) is View and type(value) is Array:
        value = cx.taken_home(value, layout) if layout.home else value
        return [part for part, known in zip(_array_parts(value), layout.known, strict=True) if known is None]
    if not isinstance(layout, type):
        return []
    if type(value) is Scalar and value.kind is not layout:
        cx.note_widening((value.kind, layout), layout)
    value = number(value, "A join")
    parts = convert(cx, value, layout).parts
    if not cx.frame.is_library:
        cx.traps.note_conversion(number_kind(value), layout, parts)
    return list(parts)


def build(layout: Layout, parts: Iterator[Value]) -> Term:
    """The inverse of `flatten`."""
    if type(layout) is Fields:
        fields = tuple(build(inner, parts) for inner in layout.fields)
        if layout.kind is MaybeUnset:
            return MaybeUnset(*fields)
        return fields if layout.kind is tuple else Record(layout.kind, layout.names, fields)
    if type(layout) is View:
        selector, offset, *axes = (known or next(parts) for known in layout.known)
        ndim = len(axes) // 2
        return Array(layout.name, layout.kind, layout.buffers, selector, offset, tuple(axes[:ndim]), tuple(axes[ndim:]))
    if type(layout) is Fixed:
        return layout.value
    if not isinstance(layout, type):
        return NOTHING
    return Scalar(layout, tuple(next(parts) for _ in range(part_count(layout))))


def converted(cx: Context, value: Term, layout: Layout) -> Term:
    return build(layout, iter(flatten(cx, value, layout)))


def part_types(layout: Layout) -> list[Type]:
    if type(layout) is Fields:
        return [type for inner in layout.fields for type in part_types(inner)]
    if type(layout) is View:
        return [I64 if index else I32 for index, known in enumerate(layout.known) if known is None]
    if not isinstance(layout, type):
        return []
    return [PART_TYPE[layout]] * part_count(layout)


def leaves(layout: Layout) -> Iterator[Layout]:
    if type(layout) is Fields:
        for inner in layout.fields:
            yield from leaves(inner)
    else:
        yield layout


def map_views(function: Callable[[View], View], layout: Layout) -> Layout:
    if type(layout) is Fields:
        return dataclasses.replace(layout, fields=tuple(map_views(function, inner) for inner in layout.fields))
    return function(layout) if type(layout) is View else layout


def with_homes(cx: Context, layout: Layout, name: str, least: int = 2) -> Layout:
    """Gives a home to each view that may be of a new array, among `least` or more buffers."""

    def housed(view: View) -> View:
        if len(view.buffers) < least or not any(buffer.is_new_array for buffer in view.buffers):
            return view
        ndim = len(view.known) // 2 - 1
        home = cx.new_buffer(view.kind, ndim, purpose=name)
        known = (None, None, *view.known[2 : 2 + ndim], *[None] * ndim)
        return dataclasses.replace(view, buffers=tuple(dict.fromkeys((home, *view.buffers))), known=known, home=home)

    return map_views(housed, layout)


def staged(cx: Context, value: Term, layout: Layout) -> Term:
    """`value` with copies of its arrays, for paths whose arrays may be in the homes that they are about to fill."""

    def with_stage(view: View) -> View:
        stage = view.home and cx.new_buffer(view.kind, view.home.ndim, purpose="stage")
        return dataclasses.replace(view, buffers=(stage, *view.buffers), stage=stage) if stage else view

    has_homes = any(type(leaf) is View and leaf.home for leaf in leaves(layout))
    return converted(cx, value, map_views(with_stage, layout)) if has_homes else value


def arrays_in(value: Term) -> Iterator[Array]:
    if type(value) is Array:
        yield value
    inner = value.fields if type(value) is Record else (value.value,) if type(value) is MaybeUnset else value
    for part in inner if isinstance(inner, tuple) else ():
        yield from arrays_in(part)


def map_parts(cx: Context, function: Callable[[Value], Value], value: Term) -> Term:
    layout = layout_of(value)
    return build(layout, iter([function(part) for part in flatten(cx, value, layout)]))


def describe_layout(layout: Layout) -> str:
    if type(layout) is Fixed:
        return describe(layout.value)
    if type(layout) is Fields:
        return f"a tuple of {len(layout.fields)}" if layout.kind is tuple else with_article(layout.kind.__name__)
    if type(layout) is View:
        return f"a {len(layout.known) // 2 - 1}-D {DTYPES[layout.kind]} array"
    return with_article(name_of(layout)) if isinstance(layout, type) else "nothing"


def _array_parts(array: Array) -> tuple[Value, ...]:
    return (array.selector, array.offset, *array.shape, *array.strides)


def _number_kind(layout: Layout) -> Kind | None:
    if type(layout) is Fixed:
        return kind_of(layout.value) or kind_of(number_inside(layout.value))
    if type(layout) is Fields and layout.names[:1] == (NUMBER,):
        return _number_kind(layout.fields[0])
    return layout if isinstance(layout, type) else None


def _class_of(number: Layout) -> type:
    if isinstance(number, Fields):
        return number.kind
    return number if isinstance(number, type) else class_of(build(number, iter(())))


def _declared_count(layout: Fields) -> int:
    return declared_count(layout.kind, layout.names) if layout.names else len(layout.fields)


def _is_maybe(layout: Layout) -> bool:
    return type(layout) is Fields and layout.kind is MaybeUnset
