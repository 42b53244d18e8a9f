"""Arrays whose numbers are not their buffer's cells: `a.view(dtype)`, and unaligned or byte-swapped arguments.

Their offsets and strides count cells or numbers, whichever are smaller. Every target is little-endian.
"""

import dataclasses
import functools

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array
from lanewise.frontend.values.kinds import DTYPES, Kind, name_of, part_count
from lanewise.ir import I64, Buffer, Space, Type, Value, const, storage_type

from .indexes import ONE, ZERO, plus, times


def is_reinterpreted(buffer: Buffer, kind: Kind) -> bool:
    return buffer.is_swapped or (buffer.space is not Space.TABLE and buffer.type is not storage_type(DTYPES[kind]))


def refuse_if_reinterpreted(buffer: Buffer, kind: Kind, what: str) -> None:
    """What is left has a cell for each number, which `from_stored` and `to_stored` convert."""
    if buffer.is_unaligned:
        raise Refusal(
            f"{what} cannot work on `{buffer.name}`, which is unaligned: pass a copy, or make the structured dtype "
            "with align=True."
        )
    if is_reinterpreted(buffer, kind) and not buffer.is_swapped:
        raise Refusal(
            f"{what} cannot work on `{buffer.name}` viewed as {name_of(kind)}: "
            "make that view before the launch, and pass it as an argument."
        )


def from_stored(cx: Context, buffer: Buffer, bits: Value, kind: Kind) -> Value:
    """A number's part, in its storage type, from its bytes as they lie in the buffer."""
    return _same_bits(cx, _reversed(cx, bits) if buffer.is_swapped else bits, storage_type(DTYPES[kind]))


def to_stored(cx: Context, buffer: Buffer, part: Value, kind: Kind) -> Value:
    part = cx.cast(part, storage_type(DTYPES[kind]))
    bits = _same_bits(cx, part, _unsigned(part.type)) if is_reinterpreted(buffer, kind) else part
    return _reversed(cx, bits) if buffer.is_swapped else bits


def _reversed(cx: Context, bits: Value) -> Value:
    """Neighbouring bytes change places, then pairs, and so on. Compilers know it for one instruction."""
    type = bits.type
    for width in (8, 16, 32)[: type.size.bit_length() - 1]:
        shift, mask = const(type, width), const(type, type.max // ((1 << width) + 1))
        low, high = cx.pure("and", bits, mask), cx.pure("and", cx.pure("shr", bits, shift), mask)
        bits = cx.pure("or", cx.pure("shl", low, shift), high)
    return bits


def _cells_per_number(buffer: Buffer, kind: Kind) -> int:
    return max(storage_type(DTYPES[kind]).size // buffer.type.size, 1) if is_reinterpreted(buffer, kind) else 1


def number_stride(cx: Context, array: Array) -> Value:
    """The offset from one real number to the next in memory."""
    stride: Value
    stride, *others = (const(I64, _cells_per_number(buffer, array.kind)) for buffer in array.buffers)
    for buffer, other in zip(array.buffers[1:], others, strict=True):
        if other is not stride:
            stride = cx.pure("select", cx.pure("eq", array.selector, cx.selector_of(buffer)), other, stride)
    return stride


def element_stride(cx: Context, array: Array) -> Value:
    return times(cx, number_stride(cx, array), const(I64, part_count(array.kind)))


def load_numbers(cx: Context, buffer: Buffer, element: Array) -> list[Value]:
    """The parts of an element, in its own storage type."""
    wanted, count = storage_type(DTYPES[element.kind]), _cells_per_number(buffer, element.kind)
    bits, share = _unsigned(wanted), buffer.type.size // wanted.size

    def piece(place: int, order: int) -> Value:
        offset = plus(cx, element.offset, const(I64, place))
        if share <= 1:
            cell = cx.cast(_same_bits(cx, cx.load(buffer, offset), _unsigned(buffer.type)), bits)
            return cx.pure("shl", cell, const(bits, order * buffer.type.bits))
        cell = cx.load(buffer, cx.pure("floordiv", offset, const(I64, share)))
        shift = times(cx, cx.pure("and", offset, const(I64, share - 1)), const(I64, wanted.bits))
        whole = _unsigned(buffer.type)
        return cx.cast(cx.pure("shr", _same_bits(cx, cell, whole), cx.cast(shift, whole)), bits)

    pieces = ([piece(part * count + k, k) for k in range(count)] for part in range(part_count(element.kind)))
    numbers = (functools.reduce(functools.partial(cx.pure, "or"), own) for own in pieces)
    return [from_stored(cx, buffer, number, element.kind) for number in numbers]


def store_numbers(cx: Context, buffer: Buffer, element: Array, parts: tuple[Value, ...]) -> None:
    given, count = storage_type(DTYPES[element.kind]), _cells_per_number(buffer, element.kind)
    if given.size < buffer.type.size:  # It would rewrite the rest of the cell, which another lane may be storing.
        raise Refusal(
            f"A kernel cannot store through a view of {buffer.type.dtype} as the narrower {name_of(element.kind)}: "
            f"make or pass the array as {name_of(element.kind)}, and view that as the wider type."
        )
    for place, part in enumerate(parts):
        bits = to_stored(cx, buffer, part, element.kind)
        for k in range(count):
            cell = cx.cast(cx.pure("shr", bits, const(bits.type, k * buffer.type.bits)), _unsigned(buffer.type))
            cx.store(buffer, plus(cx, element.offset, const(I64, place * count + k)), _same_bits(cx, cell, buffer.type))


def viewed_as(cx: Context, array: Array, kind: Kind) -> Array:
    """For an array that is no table. As in NumPy, another size of element changes the last axis."""
    if len({buffer.type for buffer in array.buffers}) > 1 or any(b.space is Space.TABLE for b in array.buffers):
        raise Refusal("This array is chosen at run time, from unlike ones: view each before the choice, or .copy() it.")
    if any(buffer.is_swapped for buffer in array.buffers):
        raise Refusal("A kernel cannot view a byte-swapped array as another type: make that view before the launch.")
    old, new, number = DTYPES[array.kind].itemsize, DTYPES[kind].itemsize, storage_type(DTYPES[kind]).size
    old_unit, unit = (min(array.buffers[0].type.size, storage_type(DTYPES[k]).size) for k in (array.kind, kind))

    def rescaled(count: Value, size: int, other_size: int, problem: str) -> Value:
        if size >= other_size:
            return times(cx, count, const(I64, size // other_size))
        ratio = const(I64, other_size // size)
        cx.insist(cx.pure("eq", cx.pure("mod", count, ratio), ZERO), ValueError, problem)
        return cx.pure("floordiv", count, ratio)

    def stride_of(length: Value, stride: Value) -> Value:
        """A whole number of numbers, unless the memory is unaligned."""
        if array.buffers[0].is_unaligned:
            return rescaled(stride, old_unit, unit, unaligned)
        used = cx.pure("select", cx.pure("likely", cx.pure("lt", ONE, length)), stride, ZERO)
        numbers = rescaled(stride if old_unit >= number else used, old_unit, number, unaligned)
        return times(cx, numbers, const(I64, number // unit))

    unaligned = f"a kernel cannot view this array as {name_of(kind)}, since it is not aligned for that: .copy() it"
    shape, offset = array.shape, rescaled(cx.pure("flat", array.offset), old_unit, unit, unaligned)
    kept = len(shape) - (old != new)
    strides = tuple(map(stride_of, shape[:kept], array.strides))
    if old != new:
        is_packed = cx.pure("eq", array.strides[-1], const(I64, old // old_unit))
        problem = "To change to a dtype of a different size, the last axis must be contiguous"
        cx.insist(cx.pure("or", is_packed, cx.pure("le", shape[-1], ONE)), ValueError, problem)
        problem = "When changing to a larger dtype, its size must divide the size in bytes of the last axis"
        shape, strides = (*shape[:-1], rescaled(shape[-1], old, new, problem)), (*strides, const(I64, new // unit))
    return dataclasses.replace(array, kind=kind, offset=offset, shape=shape, strides=strides)


def _unsigned(type: Type) -> Type:
    return storage_type(np.dtype(f"u{type.size}"))


def _same_bits(cx: Context, value: Value, type: Type) -> Value:
    return cx.cast(value, type) if value.type.is_float == type.is_float else cx.pure("bitcast", value, type=type)
