"""Scratch memory, and the barrier that orders a group's accesses."""

import operator

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .hints import Number
from .item import current_item, running_item


def local_array(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Number]:
    """An array of constant shape that the work-group shares. It starts undefined."""
    return running_item("local_array").local_array(_as_shape(shape), np.dtype(dtype))


def private_array(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Number]:
    """An array of constant shape for this work-item alone, zeroed at each call. Outside a kernel it is NumPy's."""
    item = current_item.get()
    return (np.zeros if item is None else item.private_array)(_as_shape(shape), np.dtype(dtype))


def barrier() -> None:
    """Waits for the whole work-group, and orders its local and global memory accesses."""
    running_item("barrier").barrier(None)


def _as_shape(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
