"""Structured arrays and their elements. Each is a record of views, one for each field, so it passes joins as they do.

The record starts with its *outline*, an array that is never loaded, and that gives the shape and checks the indexes.
A field's view has the outline's axes, and then those of its sub-array.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np
import numpy.typing as npt

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values import operators
from lanewise.frontend.values.classes import (
    Array,
    Bound,
    Handler,
    Record,
    Structured,
    Term,
    describe,
    is_number,
    is_structured,
    known_value,
    tuple_items,
)
from lanewise.frontend.values.iterables import Series
from lanewise.ir import I64, const
from lanewise.ir.elements import is_element, members_of

from .access import Slice, loaded, parts_of, row_of, view_of
from .buffers import table_of
from .indexes import ZERO, size_value
from .picking import Picks, is_picking
from .spaces import Index, copied

View = Array | Record
_Dtype = np.dtype[np.void]


def _structured(dtype: _Dtype, outline: Array, fields: Sequence[View]) -> Record:
    kind = _kind(dtype, len(outline.shape))
    return Record(kind, tuple(map(str, range(len(fields) + 1))), (outline, *fields))


def _outline_of(cx: Context, name: str, shape: Index) -> Array:
    byte = cx.once("outline", lambda: table_of(cx, "an outline", np.zeros((), np.uint8)))
    return Array(name, byte.kind, byte.buffers, byte.selector, ZERO, shape, (ZERO,) * len(shape))


def made(cx: Context, name: str, dtype: _Dtype, shape: Index, make: Callable[[str, _Dtype, Index], Array]) -> Record:
    """`make` gives the array of each field of numbers in turn, from its name, dtype and whole shape."""
    if not is_element(dtype):
        raise Refusal(f"Kernels have no type {dtype}: leave out the fields that hold objects.")

    def field(key: str, own: _Dtype, _: int) -> View:
        lengths = *shape, *(const(I64, length) for length in own.shape)
        title = name and f"{name}[{key!r}]"
        return made(cx, title, own.base, lengths, make) if own.base.names else make(title, own.base, lengths)

    return _structured(dtype, _outline_of(cx, name, shape), [field(*member) for member in members_of(dtype)])


def table(cx: Context, name: str, data: npt.NDArray[np.void]) -> Record:
    def numbers(array: npt.NDArray[np.void]) -> Iterator[npt.NDArray[np.void]]:
        for _, dtype, offset in members_of(array.dtype):
            yield from numbers(array.getfield(dtype, offset))
        if array.dtype.names is None:
            yield array

    fields, shape = numbers(data), tuple(const(I64, length) for length in data.shape)
    return made(cx, name, data.dtype, shape, lambda title, *_: table_of(cx, title, next(fields)))


def attribute_of(cx: Context, record: Record, name: str, of_array: Callable[[Array, str], Term]) -> Term:
    """A field is an attribute too, as in a `np.recarray`."""
    dtype = _dtype(record)
    if name in ("dtype", "itemsize"):
        return dtype if name == "dtype" else dtype.itemsize
    if name in ("shape", "ndim", "size"):
        return of_array(_outline(record), name)
    if name == "copy":
        return Bound(np.copy, (record,))
    if has_attribute(record, name):
        return _read(cx, record, name)
    if hasattr(record.kind, name):
        raise Refusal(f"In a kernel, {describe(record)} has no `{name}`: use that of each field.")
    return _field(record, name)


def has_attribute(record: Record, name: str) -> bool:
    return name in (_dtype(record).names or ()) and not hasattr(record.kind, name)


def place_of(cx: Context, record: Record, index: Term) -> tuple[View, Term]:
    """Where the index names a field, its view and an index for all of that. So a field is updated as any array is."""
    if (name := _name(record, index)) is None:
        return record, index
    if type(index) is int and index < 0:
        cx.note_from_end(index, (len(_fields(record)),))
    return _field(record, name), ()


@functools.cache
def _kind(dtype: _Dtype, ndim: int) -> type:
    names = ", ".join(dtype.names or ())
    title = f"{ndim}-D structured array ({names})" if ndim else f"structured element ({names})"
    methods: dict[str, Callable[..., Term]] = {
        **{"__getitem__": _read, "__setitem__": _write, "__len__": _length, "__iter__": _items, "__str__": _text},
        **{"__eq__": _equal, "__ne__": _differs, "__bool__": _truth, "__repr__": _text},
    }
    members = {"element": dtype, "methods": {name: Handler(method) for name, method in methods.items()}}
    return type(title, (np.ndarray if ndim else np.void, Structured), members)


def _dtype(record: Record) -> _Dtype:
    return cast(type[Structured], record.kind).element


def _outline(view: View) -> Array:
    return view if isinstance(view, Array) else cast(Array, view.fields[0])


def _fields(record: Record) -> tuple[View, ...]:
    return cast(tuple[View, ...], record.fields[1:])


def _mapped(view: View, change: Callable[[Array], Array]) -> View:
    if isinstance(view, Array):
        return change(view)
    return _structured(_dtype(view), change(_outline(view)), [_mapped(field, change) for field in _fields(view)])


def _name(record: Record, index: Term) -> str | None:
    """An element's fields have numbers too."""
    names = _dtype(record).names or ()
    if isinstance(index, str):
        return index
    if _outline(record).shape or not is_number(index):
        return None
    place = known_value(index)
    if not isinstance(place, int | np.integer) or not -len(names) <= place < len(names):
        raise Refusal(
            f"A field of {describe(record)} is chosen by its name, or a constant below {len(names)}: use one."
        )
    return names[place]


def _field(record: Record, name: str) -> View:
    dtype, title = _dtype(record), _outline(record).name.removeprefix("a view of ") or "this array"
    names = dtype.names or ()
    if name not in names:
        raise Refusal(f"`{title}` has no field {name!r}: use one of {', '.join(map(repr, names))}.")
    if not is_element(dtype[name].base):
        raise Refusal(
            f"The field {name!r} of `{title}` is {dtype[name].base}, which a kernel only copies with its record: "
            "use a field of numbers."
        )
    return _fields(record)[names.index(name)]


def _padded(record: Record, view: Array, index: Term) -> Term:
    """The index of the record, for one of its fields."""
    parts = parts_of(index)
    if any(isinstance(item, str) for part in parts for item in getattr(part, "fields", (part,))):
        raise Refusal("A kernel takes one field of a structured array at a time: index it with each name.")
    extra = len(view.shape) - len(_outline(record).shape)
    return (*parts, *[Slice(None, None, None)] * extra) if any(part is ... for part in parts) else index


def _indexed(cx: Context, record: Record, index: Term) -> View:
    def indexed(view: Array) -> Array:
        own = _padded(record, view, index)
        return Picks(cx, view, own).read() if is_picking(own) else view_of(cx, view, own)

    return _mapped(record, indexed)


def _read(cx: Context, record: Record, index: Term) -> Term:
    view, _ = place_of(cx, record, index)
    return loaded(cx, _indexed(cx, record, index) if view is record else view)


def _write(cx: Context, record: Record, index: Term, value: Term) -> None:
    """All of the value is read before any field is written."""
    if _name(record, index) is not None:
        operators.set_item(cx, *place_of(cx, record, index), value)
        return
    outline = _outline(record)
    if not is_picking(_padded(record, outline, index)):
        view_of(cx, outline, index)
    sources = [(view, _read_now(cx, source)) for view, source in _matched(record, value)]
    for view, source in sources:
        operators.set_item(cx, view, _padded(record, view, index), source)


def _read_now(cx: Context, value: Term) -> Term:
    return copied(cx, value) if type(value) is Array and value.shape else loaded(cx, value)


def _matched(view: View, value: Term) -> Iterator[tuple[Array, Term]]:
    """Each array of `view` with what it gets. As in NumPy, fields go by position."""
    if isinstance(view, Array):
        yield view, value
        return
    fields, dtype = _fields(view), _dtype(view)
    parts = (
        _fields(value) if is_structured(value) else (value,) * len(fields) if is_number(value) else tuple_items(value)
    )
    if parts is None or len(parts) != len(fields):
        raise Refusal(
            f"This stores {describe(value)} in {describe(view)}: give it a record or a tuple with each of its "
            f"{len(fields)} fields."
        )
    for place, (field, part) in enumerate(zip(fields, parts, strict=True)):
        own, given = dtype[place], _dtype(value)[place] if is_structured(value) else None
        are_numbers = is_element(own.base) and (given is None or is_element(given.base))
        if not (are_numbers and (given is None or given.shape == own.shape)) and (given is None or given != own):
            raise Refusal(
                f"A kernel cannot convert this to the field {(dtype.names or ())[place]!r}, which is {own}: "
                "store the other fields one by one."
            )
        yield from _matched(field, part)


def _length(cx: Context, record: Record) -> Term:
    shape = _outline(record).shape
    return size_value(shape[0]) if shape else len(_fields(record))


def _items(cx: Context, record: Record) -> Term:
    if shape := _outline(record).shape:
        return Series(shape[0], lambda place: _mapped(record, lambda view: row_of(cx, view, place)))
    return tuple(_read(cx, record, name) for name in _dtype(record).names or ())


def _truth(cx: Context, record: Record) -> Term:
    raise Refusal(f"The truth of {describe(record)} is ambiguous: test a field.")


def _text(cx: Context, record: Record) -> Term:
    raise Refusal(f"A kernel cannot format {describe(record)}: print its fields.")


def _equal(cx: Context, record: Record, other: Term) -> Term:
    if not is_structured(other) or _dtype(other) != _dtype(record):
        raise Refusal(f"`==` does not take {describe(record)} and {describe(other)}: compare their fields.")

    def same(a: View, b: View) -> Term:
        result = operators.compare(cx, operator.eq, loaded(cx, a), loaded(cx, b))
        extra = len(_outline(a).shape) - len(_outline(record).shape)
        return cx.call(np.all, result, tuple(range(-extra, 0))) if extra else result

    tests = map(same, _fields(record), _fields(other))
    return functools.reduce(functools.partial(operators.binary, cx, operator.and_), tests)


def _differs(cx: Context, record: Record, other: Term) -> Term:
    return operators.unary(cx, operator.invert, _equal(cx, record, other))
