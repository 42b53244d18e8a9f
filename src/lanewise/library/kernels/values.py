"""Takes a value of any form apart into a flat tuple of numbers, which is how the passes carry it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lanewise import language as lw
from lanewise.ir.elements import number_class
from lanewise.ir.forms import Group, Leaf
from lanewise.library.arguments import Element, Elements
from lanewise.library.folds import Operator, check_shape, combine, narrowed
from lanewise.runtime.memory.layout import DType

Numbers = tuple[Element, ...]
Index = tuple[int, ...]


class Part(NamedTuple):
    """One number of a value: its leaf of the form, its index in that, and the type in which it is carried."""

    leaf: int
    index: Index  # type: ignore[assignment]
    dtype: DType


class Combiner(NamedTuple):
    form: Leaf | Group
    parts: tuple[Part, ...]
    op: Operator
    is_elementwise: bool
    worst: Numbers | None
    """For Python's `min` and `max` of floats: what stands for a value that starts with NaN, which they pass over."""


def leaves_of(value: Element, form: Element) -> tuple[Element, ...]:
    if isinstance(form, Leaf):
        axes = value.ndim if isinstance(value, np.ndarray) else 0
        assert axes == len(form.shape) and not isinstance(value, tuple), "`op` must give a value like the two it takes."
        if form.shape:
            check_shape(value, form.shape)
        return (value,)
    assert isinstance(value, form.kind), f"`op` must give a {form.kind.__name__}, as it takes two."
    assert form.names or len(value) == len(form.parts), "`op` must give a tuple as long as those that it takes."
    fields = tuple(getattr(value, name) for name in form.names) if form.names else value
    return sum((leaves_of(fields[place], form.parts[place]) for place in range(len(form.parts))), ())


def numbers_of(value: Element, combiner: Combiner) -> Numbers:
    leaves = leaves_of(value, combiner.form)
    return tuple(narrowed(leaves[p.leaf][p.index] if p.index else leaves[p.leaf], p.dtype) for p in combiner.parts)


def value_of(numbers: Numbers, form: Leaf | Group) -> Element:
    if isinstance(form, Leaf):
        return np.array(numbers).reshape(form.shape) if form.shape else numbers[0]
    fields = _fields_of(numbers, form.parts)
    return form.kind(*fields) if form.names else fields


def _fields_of(numbers: Numbers, forms: tuple[Element, ...]) -> tuple[Element, ...]:
    if not forms:
        return ()
    count = _count(forms[0])
    return (value_of(numbers[:count], forms[0]), *_fields_of(numbers[count:], forms[1:]))


def _count(form: Element) -> int:
    return product(form.shape) if isinstance(form, Leaf) else sum(_count(part) for part in form.parts)


def product(shape: Index) -> int:
    return shape[0] * product(shape[1:]) if shape else 1


def combined(combiner: Combiner, left: Numbers, right: Numbers) -> Numbers:
    form, parts, op = combiner.form, combiner.parts, combiner.op
    if combiner.is_elementwise:
        return tuple(combine(op, left[k], right[k], parts[k].dtype) for k in range(len(parts)))
    return numbers_of(op(value_of(left, form), value_of(right, form)), combiner)


def zeros(combiner: Combiner) -> Numbers:
    return tuple(number_class(part.dtype)(0) for part in combiner.parts)


def load(arrays: tuple[Elements, ...], place: Index, combiner: Combiner) -> Numbers:
    """There is an array for each leaf, with the leaf's axes first."""
    return tuple(arrays[part.leaf][(*part.index, *place)] for part in combiner.parts)


def store(arrays: tuple[Elements, ...], place: Index, combiner: Combiner, numbers: Numbers) -> None:
    """With no `place`, the array for a number may have any axes of length 1."""
    for part, number in zip(combiner.parts, numbers):  # noqa: B905 - both have one entry a number
        arrays[part.leaf][(*part.index, *place) or (0,) * arrays[part.leaf].ndim] = number


def private_arrays(combiner: Combiner, length: int) -> tuple[Elements, ...]:
    """One for each number."""
    return tuple(lw.private_array(length, part.dtype) for part in combiner.parts)


def local_arrays(dtypes: tuple[DType, ...], shape: Index) -> tuple[Elements, ...]:
    """Each chain of calls has memory of its own."""
    half = len(dtypes) // 2
    if not half:
        return (lw.local_array(shape, dtypes[0]),)
    return local_arrays(dtypes[:half], shape) + local_arrays(dtypes[half:], shape)


def get(arrays: tuple[Elements, ...], index: int | Index) -> Numbers:
    return tuple(array[index] for array in arrays)


def put(arrays: tuple[Elements, ...], index: int | Index, numbers: Numbers) -> None:
    for array, number in zip(arrays, numbers):  # noqa: B905 - both have one entry a number
        array[index] = number


def unravel(place: int, shape: Index) -> Index:
    """The index of the element with this place in C order."""
    if len(shape) < 2:
        return (place,) * len(shape)
    outer, last = divmod(np.uint64(place), np.uint64(shape[len(shape) - 1]))
    return (*unravel(int(outer), shape[: len(shape) - 1]), int(last))


def line_of(array: Elements, line: int) -> Elements:
    """Lines lie along the last axis, and are numbered in C order."""
    return array if array.ndim == 1 else array[unravel(line, array.shape[: array.ndim - 1])]


def places_below(count: int, visit: Callable[..., Element], *state: Element) -> Element:
    """The group shares them out, with a mask only for the last few. `visit` takes any state too, and gives the next."""
    group = lw.group_size(0)
    whole = count // group * group
    for first in range(0, whole, group):
        state = visit(first + lw.local_id(0), *state) or ()
    if whole + lw.local_id(0) < count:
        state = visit(whole + lw.local_id(0), *state) or ()
    return state
