"""The few array operations that the compiler supplies. The front end compiles each; its body is its meaning."""

import itertools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lanewise.language.hints import Number, Shared

Array: TypeAlias = NDArray[Number]
Shape: TypeAlias = tuple[int, ...]

COLUMNS = 32
"""Part of the order of `fold`: another number gives other bits."""


def tabulate(shape: Shape, element: Callable[[Shape], Number]) -> Number:
    """A new array of `element(index)`, which writes nothing outside itself; with no axes, that number."""
    if not shape:
        return element(())
    if min(shape) < 0:
        raise ValueError("negative dimensions are not allowed")
    values = [element(index) for index in itertools.product(*map(range, shape))]
    return np.array(values).reshape(shape) if values else np.empty(shape, _type_of_nothing(shape, element))


def _type_of_nothing(shape: Shape, element: Callable[[Shape], Number]) -> np.dtype[np.generic]:
    try:
        return np.asarray(element((0,) * len(shape))).dtype
    except (IndexError, ValueError, ZeroDivisionError):
        return np.dtype(np.float64)


def each(shape: Shape, body: Callable[[Shape], None]) -> None:
    """Runs `body(index)` for each index, in any order: none may read or write what another writes."""
    for index in itertools.product(*map(range, shape)):
        body(index)


def fold(
    count: int,
    element: Callable[[int], Shared],
    combine: Callable[[Shared, Shared], Shared],
    empty: Shared | None = None,
) -> Shared:
    """Combines the elements in the order of `lw.reduce`. With none it gives `empty`, which must then be given."""
    if not count:
        assert empty is not None
        return empty
    columns = [[element(k) for k in range(column, count, COLUMNS)] for column in range(min(count, COLUMNS))]
    for values in columns:
        while len(values) > 1:
            values[:] = [*map(combine, values[::2], values[1::2]), *values[len(values) & -2 :]]
    totals = [values[0] for values in columns]
    while len(totals) > 1:
        half = 1 << (len(totals) - 1).bit_length() - 1
        totals = [*map(combine, totals, totals[half:]), *totals[len(totals) - half : half]]
    return totals[0]


def blank_records(shape: Shape, dtype: np.dtype[np.void]) -> Array:
    """A new structured array of zeros."""
    return np.zeros(shape, dtype)


def permuted(a: Array, axes: Shape) -> Array:
    """A view with the axes in this constant order."""
    return a.transpose(axes)


def strided(a: Array, shape: Shape, strides: Shape) -> Array:
    """A view from the first element of `a`, with strides like its own. A new array under it must stay in memory."""
    return np.lib.stride_tricks.as_strided(a, shape, strides, subok=True)


def strides_of(a: Array) -> Shape:
    """Their unit is the memory's own: those of a field need not be whole elements."""
    return tuple(a.strides)


def packed_stride(a: Array) -> int:
    """The stride of elements that have no gaps."""
    return int(a.itemsize)


def likely(condition: object) -> bool:
    """`condition`, which is worth proving true, or false, for a whole launch."""
    return bool(condition)


def common_length(*lengths: int) -> int:
    """The length to which these broadcast."""
    return np.broadcast_shapes(*((length,) for length in lengths))[0]


def broadcast(a: Number, shape: Shape) -> Array:
    """A view to read from."""
    return np.broadcast_to(a, shape, subok=True)


def same_length(n: int, m: int, *message: object) -> int:
    """The message's pieces are strings and integers. If both lengths are literals, a mismatch is a `CompileError`."""
    if n != m:
        raise ValueError("".join(map(str, message)))
    return n
