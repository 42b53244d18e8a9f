"""Stores into whole views, and the arrays that tuples and lists stand for."""

import functools
import operator
from collections.abc import Callable, Iterator

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import (
    Array,
    Term,
    describe,
    is_constant_number,
    is_number,
    number_kind,
    sequence_items,
)
from lanewise.frontend.values.conversions import convert, number
from lanewise.frontend.values.kinds import DTYPES, Kind, name_of, promoted, typed
from lanewise.ir import I64, const

from .access import element_at, load, require_length, require_writable, row_of, store, title_of
from .broadcasting import are_equal, broadcast, require_shapes, value_at
from .buffers import table_of
from .spaces import Index, allocated, copied, each
from .updates import INDIVISIBLE, update

_LONGEST_SPELLED_OUT = 64
"""More constants than this are copied from a table."""


def is_array_like(value: Term) -> bool:
    return type(value) is Array or sequence_items(value) is not None


def as_operand(cx: Context, value: Term) -> Term:
    """A tuple or a list becomes an array, as it does where it meets one."""
    return value if sequence_items(value) is None else new_array(cx, value)


def new_array(cx: Context, value: Term, kind: Kind | None = None, explicit: bool = False) -> Array:
    """`np.array(value, kind)`."""
    if type(value) is Array:
        return copied(cx, value, kind, explicit)
    shape, parts = _shape_of(cx, value), list(_parts(value))
    kinds = [part.kind if type(part) is Array else typed(number_kind(part)) for part in parts]
    kind = kind or functools.reduce(promoted, kinds or [np.float64])
    if len(parts) > _LONGEST_SPELLED_OUT and all(map(is_constant_number, parts)) and set(kinds) == {kind}:
        lengths = [len(items) for items in _first_items(value)]
        return copied(cx, table_of(cx, "a list", np.array(parts, kind).reshape(lengths)))
    array = allocated(cx, kind, shape)
    _fill(cx, array, value, explicit)
    return array


def _first_items(value: Term) -> Iterator[tuple[Term, ...]]:
    while items := sequence_items(value):
        yield items
        value = items[0]


def _parts(value: Term) -> Iterator[Term]:
    items = sequence_items(value)
    if items is None:
        yield value if type(value) is Array else number(value, "An array's element")
    for item in items or ():
        yield from _parts(item)


def _shape_of(cx: Context, value: Term) -> Index:
    items = sequence_items(value)
    if items is None:
        return value.shape if type(value) is Array else ()
    first, *others = [_shape_of(cx, item) for item in items] or [()]
    message = ["setting an array element with a sequence: the requested array has an inhomogeneous shape"]
    for other in others:
        require_shapes(cx, are_equal(cx, *(const(I64, len(shape)) for shape in (first, other))), message)
        for n, m in zip(first, other, strict=True):
            require_shapes(cx, are_equal(cx, n, m), message)
    return const(I64, len(items)), *first


def _fill(cx: Context, view: Array, value: Term, explicit: bool) -> None:
    items = sequence_items(value)
    if items is None:
        operand = value if type(value) is Array else number(value, "An array's element")

        def store_one(index: Index) -> None:
            store(cx, element_at(cx, view, index), convert(cx, value_at(cx, operand, index), view.kind, explicit))

        each(cx, view.shape, store_one)
    for place, item in enumerate(items or ()):
        _fill(cx, row_of(cx, view, const(I64, place)), item, explicit)


def right_side(cx: Context, value: Term, shape: Index, kind: Kind | None = None) -> Term:
    """A number, or a copy that has this shape: a right side is complete before its store. Passes drop most copies."""
    if is_array_like(value):
        return broadcast(cx, new_array(cx, value, kind), shape)
    value = number(value, "A store to an array")
    return value if kind is None else convert(cx, value, kind)


def store_view(cx: Context, view: Array, value: Term) -> None:
    require_writable(view)
    items = sequence_items(value)
    if not view.shape and not is_array_like(value):
        store(cx, view, value)
    elif items is not None and len(view.shape) == 1 and len(items) != 1 and all(map(is_number, items)):
        require_length(cx, view, len(items), f"cannot store {len(items)} values in {title_of(view)}, of length ", "")
        _fill(cx, view, value, explicit=False)
    elif not view.shape and (type(value) is not Array or value.shape):
        raise Refusal(f"An array's element needs a number, not {describe(value)}: index it to get one element.")
    else:
        source = right_side(cx, value, view.shape, view.kind)
        each(cx, view.shape, lambda index: store(cx, element_at(cx, view, index), value_at(cx, source, index)))


def update_view(
    cx: Context, view: Array, operation: Callable[..., Term], value: Term, combine: Callable[[Term, Term], Term]
) -> None:
    """`view += value` and its like, element by element. `combine` does it for two numbers."""
    require_writable(view)
    if is_array_like(value):
        value = as_operand(cx, value)
        if isinstance(value, Array) and len(value.shape) > len(view.shape):
            raise Refusal(f"NumPy cannot update {describe(view)} in place by {describe(value)}: write `a = a + b`.")
    source = right_side(cx, value, view.shape)

    def update_one(index: Index) -> None:
        update_element(cx, element_at(cx, view, index), operation, value_at(cx, source, index), combine)

    each(cx, view.shape, update_one)


def update_element(
    cx: Context, element: Array, operation: Callable[..., Term], operand: Term, combine: Callable[[Term, Term], Term]
) -> None:
    def checked(old: Term, operand: Term) -> Term:
        return same_kind(combine(old, operand), element.kind, operation)

    if operation in INDIVISIBLE:
        update(cx, element, lambda: operand, checked)
    else:
        store(cx, element, checked(load(cx, element), operand))


def same_kind(result: Term, kind: Kind, operation: Callable[..., Term] = operator.add) -> Term:
    """NumPy's rule for an operation in place."""
    found = result.kind if type(result) is Array else number_kind(result)
    if not np.can_cast(DTYPES[found], DTYPES[kind], "same_kind"):
        raise Refusal(
            f"NumPy cannot cast the {name_of(found)} result of `{operation.__name__}` into {name_of(kind)} in place: "
            "cast the operand, or store the result with `a[...] = `."
        )
    return result
