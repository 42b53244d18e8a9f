"""Turns numbers into unsigned keys that compare as NumPy sorts: NaN comes last, and the two zeros are equal."""

import functools
from typing import NamedTuple

import numpy as np

from lanewise.ir.elements import native
from lanewise.language.intrinsics import select
from lanewise.library.arguments import Element, Elements, check_has_numbers
from lanewise.library.kernels.values import places_below
from lanewise.runtime.memory.layout import DType

Words = tuple[Element, ...]


class Coding(NamedTuple):
    """Of a type, or of the parts of a complex one."""

    kind: str
    bits: DType
    """The unsigned type of that width."""
    word: DType
    """That of a key, which has at least 32 bits."""
    top: np.unsignedinteger
    infinity: np.unsignedinteger
    """The bits of the sign, and those of infinity."""


@functools.cache
def coding_of(dtype: DType) -> Coding:
    check_has_numbers(dtype)
    part = np.zeros((), native(dtype)).real.dtype
    kind = dtype.kind if dtype.kind in "biucmM" else "f"
    bits, word = np.dtype(f"u{part.itemsize}"), np.dtype(f"u{max(part.itemsize, 4)}")
    infinity = np.array(np.inf, part).view(bits) if kind in "fc" else 0
    return Coding(kind, bits, word, word.type(1 << 8 * part.itemsize - 1), word.type(infinity))


def bits_of(value: Element, coding: Coding) -> Element:
    return coding.word.type(value if coding.kind == "b" else value.view(coding.bits))


def key_of(value: Element, coding: Coding) -> Element:
    bits, top = bits_of(value, coding), coding.top
    if coding.kind in "bu":
        return bits
    if coding.kind == "i":
        return bits ^ top
    if coding.kind in "mM":
        return (bits ^ top) - 1  # NaT, the lowest, wraps round.
    size = bits & top - 1
    return select(size > coding.infinity, top | top - 1, select(bits >= top, top - size, top + size))


def words_of(value: Element, coding: Coding) -> Words:
    """The most significant first."""
    if coding.kind != "c":
        return (key_of(value, coding),)
    nans = coding.word.type(np.isnan(value.real)) * 2 + coding.word.type(np.isnan(value.imag))
    return nans, key_of(value.real, coding), key_of(value.imag, coding)


def precedes(a: Words, b: Words) -> Element:
    is_first = False
    for left, right in zip(a[::-1], b[::-1], strict=True):
        is_first = (left < right) | (left == right) & is_first
    return is_first


def descends(x: Elements, coding: Coding) -> bool:
    """Whether an item's share of `x` has a neighbour out of order."""

    def look(place: int, found: bool) -> tuple[bool]:
        left, right = x[place], x[place + 1]
        if coding.kind == "f":
            return (found | (not (left <= right) | (right != right)),)
        return (found | precedes(words_of(right, coding), words_of(left, coding)),)

    return bool(places_below(max(len(x) - 1, 0), look, False)[0])


def digit_of(value: Element, coding: Coding, place: int) -> Element:
    """The key's byte at `place`, from the least significant."""
    words, width = words_of(value, coding), coding.bits.itemsize
    word = words[0]
    if len(words) > 1:
        word = select(place < width, words[2], select(place < 2 * width, words[1], word))
    return np.uint32(word >> coding.word.type(8 * (place & width - 1))) & 255


def digit_count(coding: Coding) -> int:
    return 2 * coding.bits.itemsize + 1 if coding.kind == "c" else coding.bits.itemsize
