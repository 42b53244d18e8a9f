"""Arithmetic on shapes and byte strides, as NumPy does it, for memory that NumPy cannot touch."""

import functools
import math
import operator
from typing import Any, Protocol

import numpy as np

from lanewise.errors import LaunchError

Shape = tuple[int, ...]
DType = np.dtype[Any]


class _BadIndex(LaunchError, IndexError):
    """A wrong argument, and what NumPy raises for it."""


class Strided(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def strides(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


def integers(shape: object) -> Shape:
    if type(shape) is int:
        return (shape,)
    try:
        lengths: tuple[Any, ...] = tuple(shape) if np.iterable(shape) else (shape,)
        if not any(isinstance(length, bool) for length in lengths):
            return tuple(map(operator.index, lengths))
    except TypeError:
        pass
    raise LaunchError(f"shape={shape!r} must be an integer or a tuple of integers.")


def dense_strides(shape: Shape, itemsize: int, order: str = "C") -> Shape:
    if order == "F":
        return dense_strides(shape[::-1], itemsize)[::-1]
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(length, 1)
    return tuple(reversed(strides))


def extent(array: Strided) -> tuple[int, int]:
    """The offset of its lowest byte from element zero, and the count of bytes from there to its end."""
    if 0 in array.shape:
        return 0, 0
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    return sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + array.dtype.itemsize


def grain(dtype: DType, address: int, strides: Shape) -> int:
    """As `ArraySpec.grain`, and so 0 for an array that is aligned. The fields of a structured one have their own."""
    common = math.gcd(dtype.alignment, address, *strides)
    return 0 if common == dtype.alignment or dtype.names else common


def is_dense(array: Strided) -> bool:
    """Whether its elements fill their extent exactly, in any order of axes."""
    step = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length != 1 and stride != step:
            return 0 in array.shape
        step *= length
    return True


def has_strides(array: Strided, strides: Shape) -> bool:
    """The stride along an axis of one element means nothing."""
    return all(n == 1 or a == b for n, a, b in zip(array.shape, array.strides, strides, strict=True))


def is_contiguous(array: Strided, order: str) -> bool:
    return 0 in array.shape or has_strides(array, dense_strides(array.shape, array.dtype.itemsize, order))


def is_packed(array: Strided) -> bool:
    """Whether it is contiguous in either order, as C code expects."""
    return _is_packed(array.shape, array.strides, array.dtype.itemsize)


@functools.lru_cache(maxsize=256)
def _is_packed(shape: Shape, strides: Shape, itemsize: int) -> bool:
    orders = (zip(shape, strides, dense_strides(shape, itemsize, order), strict=True) for order in "CF")
    return 0 in shape or any(all(n == 1 or a == b for n, a, b in axes) for axes in orders)


def index(array: Strided, key: object) -> tuple[int, Shape, Shape]:
    """The offset, shape and strides of a basic slice."""
    if type(key) is slice and (shape := array.shape):  # The usual case, which may run at each launch.
        strides = array.strides
        offset, length, stride = _sliced(shape[0], strides[0], key)
        return offset, (length, *shape[1:]), (stride, *strides[1:])
    keys = list(key) if isinstance(key, tuple) else [key]
    ellipses = [position for position, part in enumerate(keys) if part is Ellipsis]
    used = sum(part is not None for part in keys) - len(ellipses)
    if len(ellipses) > 1:
        raise _BadIndex("An index can have only one ellipsis (...).")
    if used > len(array.shape):
        raise _BadIndex(f"{used} indexes are too many for an array of shape {array.shape}.")
    gap = ellipses[0] if ellipses else len(keys)
    keys[gap : gap + 1] = [slice(None)] * (len(array.shape) - used)
    offset, axes = 0, []
    remaining = enumerate(zip(array.shape, array.strides, strict=True))
    for part in keys:
        if part is None:
            axes.append((1, 0))
            continue
        axis, (length, stride) = next(remaining)
        if isinstance(part, slice):
            start, length, stride = _sliced(length, stride, part)
            offset += start
            axes.append((length, stride))
        elif isinstance(part, bool) or not isinstance(part, int | np.integer):
            raise _BadIndex(
                f"An lw.Array takes integers, slices, ... and None as indexes, not a {type(part).__name__}; "
                "index its to_numpy() instead."
            )
        elif -length <= part < length:
            offset += int(part) % length * stride
        else:
            raise _BadIndex(f"Index {part} is out of bounds for axis {axis} of an array of shape {array.shape}.")
    return offset, tuple(length for length, _ in axes), tuple(stride for _, stride in axes)


def _sliced(length: int, stride: int, part: slice) -> tuple[int, int, int]:
    """The offset, length and stride of a part of one axis."""
    chosen = range(length)[part]
    count = len(chosen)
    return chosen.start * stride if count else 0, count, stride * chosen.step if count > 1 else stride


def reshape(array: Strided, shape: Shape) -> tuple[Shape, Shape]:
    """The shape with any -1 worked out, and the strides that give it with no copy."""
    size, known = math.prod(array.shape), math.prod(length for length in shape if length != -1)
    new = tuple(size // known if length == -1 and known > 0 else length for length in shape)
    if shape.count(-1) > 1 or min(new, default=0) < 0 or math.prod(new) != size:
        raise LaunchError(f"An array of shape {array.shape} cannot take shape={shape}; keep its {size} elements.")
    if size == 0:
        return new, dense_strides(new, array.dtype.itemsize)
    runs = [(length, stride) for length, (stride,) in merge_axes(array.shape, array.strides)]
    left, stride = 1, array.dtype.itemsize
    strides = []
    for length in reversed(new):
        if left == 1 and length > 1:
            left, stride = runs.pop()
        if left % length:
            raise LaunchError(
                f"A view with strides {array.strides} cannot take shape={shape} without a copy; "
                "reshape lw.asarray(array, copy=True) instead."
            )
        strides.append(stride)
        left, stride = left // length, stride * length
    return new, tuple(reversed(strides))


def merge_axes(shape: Shape, *strides: Shape) -> list[tuple[int, Shape]]:
    """The fewest axes, each a length and one stride for each array, that visit the same elements in the same order."""
    axes: list[tuple[int, Shape]] = []
    for length, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if axes and axes[-1][1] == tuple(step * length for step in steps):
            axes[-1] = axes[-1][0] * length, steps
        elif length != 1:
            axes.append((length, steps))
    return axes
