"""Small arrays as tuples of their numbers, for collectives and for `print`, which move numbers one by one."""

import dataclasses
import itertools
import math

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array, Record, Scalar, Term, describe
from lanewise.ir import I64, const

from .access import element_at, load, store
from .indexes import needed_length
from .spaces import allocated

_MOST_ELEMENTS = 256


def numbers_in(cx: Context, array: Array, user: str) -> tuple[tuple[int, ...], tuple[Scalar, ...]]:
    """The shape, which must be a small constant one, and the elements in C order."""
    problem = f"{user} needs a small array, not {describe(array)} that is large or whose shape depends on data"
    refusal = f"{problem}: take a slice such as a[:8], or loop over its elements."
    shape = tuple(needed_length(cx, length, refusal) for length in array.shape)
    if math.prod(shape) > _MOST_ELEMENTS:
        raise Refusal(refusal)
    return shape, tuple(load(cx, element) for element in _elements(cx, array, shape))


def _elements(cx: Context, array: Array, shape: tuple[int, ...]) -> list[Array]:
    indexes = itertools.product(*([const(I64, k) for k in range(length)] for length in shape))
    return [element_at(cx, array, index) for index in indexes]


def spelled_out(cx: Context, value: Term, user: str) -> Term:
    """`value`, with a record of numbers for each array in it. Only records of one shape can be joined."""
    if type(value) is Array:
        shape, numbers = numbers_in(cx, value, user)
        if not numbers:
            raise Refusal(f"{user} cannot take an empty array: leave it out.")
        return Record(np.ndarray, (" ".join(map(str, shape)),), (numbers,))
    if type(value) is Record:
        return dataclasses.replace(value, fields=tuple(spelled_out(cx, part, user) for part in value.fields))
    return tuple(spelled_out(cx, part, user) for part in value) if type(value) is tuple else value


def restored(cx: Context, value: Term) -> Term:
    """Undoes `spelled_out`, with new arrays."""
    if type(value) is Record and value.kind is np.ndarray:
        shape, (numbers,) = tuple(map(int, value.names[0].split())), value.fields
        assert isinstance(numbers, tuple)
        array = allocated(cx, numbers[0].kind, [const(I64, length) for length in shape])
        for element, number in zip(_elements(cx, array, shape), numbers, strict=True):
            store(cx, element, number)
        return array
    if type(value) is Record:
        return dataclasses.replace(value, fields=tuple(restored(cx, part) for part in value.fields))
    return tuple(restored(cx, part) for part in value) if type(value) is tuple else value
