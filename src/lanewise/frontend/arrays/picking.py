"""Indexing by integer arrays and masks: reads, stores and updates."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.translation import Role
from lanewise.frontend.values.classes import Array, Handler, Term, describe, integer, sequence_items
from lanewise.frontend.values.conversions import convert, scalar
from lanewise.frontend.values.kinds import CATEGORY
from lanewise.ir import Space, Value
from lanewise.language.arrays import picking

from .access import Slice, element_at, from_start, load, parts_of, require_writable, store, title_of, view_of
from .broadcasting import are_equal, common_shape, elementwise, stretched, value_at
from .indexes import ZERO, plus, times, whole_number
from .spaces import Index, copied, each, size_of, tabulate
from .stores import as_operand, is_array_like, new_array, right_side, same_kind, store_view, update_element
from .updates import INDIVISIBLE

_WHOLE = Slice(None, None, None)


def is_picking(index: Term) -> bool:
    return any(is_array_like(part) and (type(part) is not Array or part.shape) for part in parts_of(index))


class Picks:
    """The elements that an index picks. The indexes are read, and checked, at once."""

    def __init__(self, cx: Context, array: Array, index: Term) -> None:
        self.cx = cx
        parts = [(part, as_operand(cx, part)) for part in parts_of(index)]
        used = sum(map(_axes_taken, (picker for _, picker in parts)))
        basic: list[Term] = []
        pickers: list[tuple[Term, Term, int, Role]] = []
        axis = 0
        for part, picker in parts:
            count = len(array.shape) - used if part is ... else 1 if part is None else _axes_taken(picker)
            if _is_basic(part):
                basic.append(part)
            else:
                pickers.append((part, picker, axis, (len(array.shape), axis - basic.count(None))))
                basic += [_WHOLE] * count
            axis += count
        view = view_of(cx, array, tuple(basic))
        indexes = {picker[2] + k: own for picker in pickers for k, own in enumerate(self._indexes(view, *picker))}
        places = [k for k, (part, _) in enumerate(parts) if not _is_basic(part)]
        others = [axis for axis in range(len(view.shape)) if axis not in indexes]
        self.first = min(indexes) if places[-1] - places[0] < len(places) else 0
        """Where the picked axes go: in their place if they are neighbours, else first."""
        self.name = title_of(array)
        self.axes = [(view.shape[axis], view.strides[axis]) for axis in indexes]
        self.places = self._checked(list(indexes.values()))
        self.picks = self.places[0].shape
        self.rest = dataclasses.replace(
            view, shape=tuple(view.shape[k] for k in others), strides=tuple(view.strides[k] for k in others)
        )
        self.shape = self._ordered(self.picks, self.rest.shape)

    def _indexes(self, view: Array, part: Term, picker: Term, axis: int, role: Role) -> list[Term]:
        cx = self.cx
        if type(picker) is not Array:
            return [integer(from_start(cx, whole_number(picker, "An array's index"), view.shape[axis], role))]
        if CATEGORY[picker.kind] == "i" or sequence_items(part) == ():
            return [
                picker
                if type(part) is Array
                else new_array(cx, _from_starts(cx, part, view.shape[axis], role), np.int64)
            ]
        if CATEGORY[picker.kind] != "b":
            raise Refusal(f"An index array holds integers or bools, and this is {describe(picker)}: use .astype(int).")
        check_mask(cx, view, picker, axis)
        flags = tabulate(
            cx, (size_of(cx, picker.shape),), lambda k: value_at(cx, picker, _unravel(cx, k[0], picker.shape))
        )
        places = cx.call(picking.true_places, flags)

        def along(axis: int, place: Term) -> Term:
            return integer(_unravel(cx, scalar(place).value, picker.shape)[axis])

        return [elementwise(cx, functools.partial(along, axis), [places]) for axis in range(len(picker.shape))]

    def _checked(self, indexes: list[Term]) -> list[Array]:
        """For each picked axis, every pick's index along it."""
        cx = self.cx
        shapes = (index.shape for index in indexes if type(index) is Array)
        shape = functools.reduce(functools.partial(common_shape, cx), shapes)

        def checked(given: Term, length: Value, at: Index) -> Term:
            place = convert(cx, value_at(cx, given, at), int)
            message = f" is out of bounds for an axis of {self.name}, whose length is ", integer(length)
            cx.require(cx.pure("within", place.value, length), IndexError, "index ", place, *message)
            return place

        views = (stretched(cx, given, shape) if type(given) is Array else given for given in indexes)
        pairs = zip(views, self.axes, strict=True)
        return [tabulate(cx, shape, functools.partial(checked, view, length)) for view, (length, _) in pairs]

    def _ordered(self, picked: Index, others: Index) -> Index:
        return *others[: self.first], *picked, *others[self.first :]

    def _split(self, index: Index) -> tuple[Index, Index]:
        end = self.first + len(self.picks)
        return index[self.first : end], (*index[: self.first], *index[end:])

    def _place(self, array: Array, picked: Index) -> Value:
        return scalar(value_at(self.cx, array, picked)).value

    def element(self, index: Index) -> Array:
        picked, others = self._split(index)
        strides = (*(stride for _, stride in self.axes), *self.rest.strides)
        places = (*(self._place(array, picked) for array in self.places), *others)
        return element_at(self.cx, dataclasses.replace(self.rest, shape=places, strides=strides), places)

    def read(self) -> Array:
        return tabulate(self.cx, self.shape, lambda index: load(self.cx, self.element(index)))

    def store(self, value: Term) -> None:
        """Of the values for one element, the last stays."""
        cx = self.cx
        require_writable(self.rest)
        source = right_side(cx, value, self.shape, self.rest.kind)

        def store_one(picked: Index, others: Index) -> None:
            index = self._ordered(picked, others)
            store(cx, self.element(index), value_at(cx, source, index))

        def from_axis(picked: Index) -> None:
            if len(picked) == len(self.picks):
                each(cx, self.rest.shape, functools.partial(store_one, picked))
            else:
                body = Handler(lambda cx, place: from_axis((*picked, scalar(place).value)))
                cx.call(picking.in_order, integer(self.picks[len(picked)]), body)

        from_axis(())

    def update(self, operation: Callable[..., Term], value: Term, combine: Callable[[Term, Term], Term]) -> None:
        """An element that is picked several times is updated once, by the last of its values."""
        cx, picks = self.cx, self.picks
        require_writable(self.rest)
        source = right_side(cx, value, self.shape)
        if operation not in INDIVISIBLE or all(buffer.space is not Space.ARGUMENT for buffer in self.rest.buffers):
            self.store(same_kind(elementwise(cx, combine, [self.read(), source]), self.rest.kind, operation))
            return

        def key(at: Index) -> Term:
            flat, picked = ZERO, _unravel(cx, at[0], picks)
            for array, (length, _) in zip(self.places, self.axes, strict=True):
                flat = plus(cx, times(cx, flat, length), self._place(array, picked))
            return integer(flat)

        are_last = cx.call(picking.are_last, tabulate(cx, (size_of(cx, picks),), key))

        def update_one(index: Index) -> None:
            flat = ZERO
            for place, length in zip(self._split(index)[0], picks, strict=True):
                flat = plus(cx, times(cx, flat, length), place)
            operand = value_at(cx, source, index)
            act = functools.partial(update_element, cx, self.element(index), operation, operand, combine)
            choose(cx, scalar(value_at(cx, are_last, (flat,))).value, act, lambda: None, "The update")

        each(cx, self.shape, update_one)


def store_picked(cx: Context, array: Array, index: Term, value: Term) -> None:
    if is_array_like(value) or not _is_mask(index):
        Picks(cx, array, index).store(value)
    else:
        require_writable(array)
        number = right_side(cx, value, (), array.kind)
        _where_true(cx, array, index, lambda view: store_view(cx, view, number))


def update_picked(
    cx: Context,
    array: Array,
    index: Term,
    operation: Callable[..., Term],
    right: Callable[[], Term],
    combine: Callable[[Term, Term], Term],
) -> None:
    if not (_is_mask(index) and len(index.shape) == len(array.shape)):
        Picks(cx, array, index).update(operation, right(), combine)
        return
    mask, value = copied(cx, index), right()
    if is_array_like(value):
        Picks(cx, array, mask).update(operation, value, combine)
    else:
        _where_true(cx, array, mask, lambda element: update_element(cx, element, operation, value, combine))


def _is_mask(index: Term) -> TypeGuard[Array]:
    return type(index) is Array and CATEGORY[index.kind] == "b"


def _where_true(cx: Context, array: Array, mask: Array, act: Callable[[Array], None]) -> None:
    """With one number for all, the places need no list."""
    view_of(cx, array, (_WHOLE,) * len(mask.shape))
    check_mask(cx, array, mask, 0)
    flags = copied(cx, mask)

    def visit(index: Index) -> None:
        view = element_at(cx, array, index)
        choose(cx, scalar(value_at(cx, flags, index)).value, lambda: act(view), lambda: None, "The store")

    each(cx, array.shape[: len(mask.shape)], visit)


def check_mask(cx: Context, array: Array, mask: Array, first: int) -> None:
    for length, own in zip(array.shape[first:], mask.shape, strict=False):
        message = "a mask of length ", integer(own), " does not match an axis of length ", integer(length)
        cx.require(are_equal(cx, length, own), IndexError, *message)


def _is_basic(part: Term) -> bool:
    return part is None or part is ... or type(part) is Slice


def _axes_taken(part: Term) -> int:
    return len(part.shape) if _is_mask(part) else int(part is not None and part is not ...)


def _from_starts(cx: Context, part: Term, length: Value, role: Role) -> Term:
    """In a list, as alone, only a constant counts from the end."""
    if (items := sequence_items(part)) is not None:
        return tuple(_from_starts(cx, item, length, role) for item in items)
    return integer(from_start(cx, part, length, role)) if type(part) is int else part


def _unravel(cx: Context, flat: Value, shape: Index) -> Index:
    index = []
    for length in shape[:0:-1]:
        index.append(cx.pure("mod", flat, length))
        flat = cx.pure("floordiv", flat, length)
    return flat, *reversed(index)
