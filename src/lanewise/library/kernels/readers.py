"""What a reduction's passes read: a vector, earlier totals, or the values that a kernel's items return."""

from collections.abc import Callable

from lanewise import language as lw
from lanewise.language.arrays.primitives import COLUMNS
from lanewise.language.intrinsics import announce, as_item, item_id
from lanewise.library.arguments import Elements

from .values import Combiner, Index, Numbers, load, numbers_of, store, unravel

Axis = int | tuple[int, int, int | None]
"""A length, or a range's length, start and step. A step of 1 is None, since the compiler should know it."""
Items = tuple[Callable[..., object], tuple[Axis, ...]]
"""A kernel's function, and its launch."""


def read_vector(combiner: Combiner, top: int, column: int, x: Elements) -> Numbers:
    return (combiner.parts[0].dtype.type(x[top + column]),)


def read_totals(combiner: Combiner, top: int, column: int, totals: tuple[Elements, ...]) -> Numbers:
    return load(totals, (top + column,), combiner)


def read_items(combiner: Combiner, top: int, column: int, items: Items, *args: object) -> Numbers:
    return _returned(combiner, unravel(top + column, _lengths(items[1])), items, args)


def read_items_in_gangs(combiner: Combiner, top: int, column: int, items: Items, *args: object) -> Numbers:
    """Where a row lies along the last axis, its items are neighbours, whose accesses need no gathers."""
    size = _lengths(items[1])
    last, first = len(size) - 1, unravel(top, size)
    if first[last] + COLUMNS <= size[last]:
        return _returned(combiner, (*first[:last], first[last] + column), items, args)
    return read_items(combiner, top, column, items, *args)


def _returned(combiner: Combiner, places: Index, items: Items, args: tuple[object, ...]) -> Numbers:
    function, axes = items
    size = _lengths(axes)
    ids = tuple(_id(axes[k], item_id(places[k], size[k], k)) for k in range(len(axes)))
    return as_item(ids, size, lambda: numbers_of(function(*args), combiner))


def _lengths(axes: tuple[Axis, ...]) -> Index:
    return tuple(axis[0] if isinstance(axis, tuple) else axis for axis in axes)


def _id(axis: Axis, place: int) -> int:
    if not isinstance(axis, tuple):
        return place
    return axis[1] + (place if axis[2] is None else place * axis[2])


def announce_returned(function: Callable[..., object], *args: object) -> None:
    announce(function(*args))


def keep_returned(combiner: lw.Const[Combiner], values: tuple[Elements, ...], items: Items, *args: object) -> None:
    """It is launched as the kernel would be, and stores each item's value at its place in C order."""
    function, axes = items
    store(values, (_place(axes),), combiner, numbers_of(function(*args), combiner))


def keep_portion(
    combiner: lw.Const[Combiner], values: tuple[Elements, ...], first: int, items: Items, *args: object
) -> None:
    """The same for a stretch of the items of a launch with one axis."""
    place = lw.global_id(0)
    store(values, (place,), combiner, _returned(combiner, (first + place,), items, args))


def _place(axes: tuple[Axis, ...]) -> int:
    if not axes:
        return 0
    last = len(axes) - 1
    axis, own = axes[last], lw.global_id(last)
    place = own if not isinstance(axis, tuple) else own - axis[1] if axis[2] is None else (own - axis[1]) // axis[2]
    return _place(axes[:last]) * _lengths(axes)[last] + place
