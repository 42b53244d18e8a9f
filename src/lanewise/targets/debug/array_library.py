"""The primitives under `language/arrays`, on this device's arrays. The functions there run as a kernel's own do."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from lanewise.language.arrays import FUNCTIONS, primitives
from lanewise.language.arrays.primitives import Shape
from lanewise.language.hints import Number
from lanewise.targets.capacity import physical_memory

from . import functions
from .arrays import KernelArray, as_array, copied, new_array, objects
from .derivatives.tape import plain
from .running import call, running_item

_BYTES_FOR_A_VALUE = 48
"""Each is a Python object on its way into the array."""


def _tabulate(shape: Shape, element: Callable[[Shape], Number]) -> Number:
    if not shape:
        return element(())
    if min(shape) < 0:
        raise ValueError("negative dimensions are not allowed")
    if (need := _BYTES_FOR_A_VALUE * math.prod(map(int, shape))) > physical_memory():
        raise MemoryError(f"an array of shape {shape} needs {need:,} bytes on debug, and the host has no room for it")
    values = list(map(element, itertools.product(*map(range, shape))))
    return new_array(values, tuple(map(int, shape)), _common_type(values or [_probed(element, (0,) * len(shape))]))


def _common_type(values: list[Number]) -> np.dtype[np.generic]:
    """Where paths join, CPython leaves some values Python numbers."""
    return np.result_type(*{getattr(n, "dtype", type(n)): n for n in map(plain, values)}.values())


def _probed(element: Callable[[Shape], Number], index: Shape) -> Number:
    item = running_item()
    before, item.is_probing = item.is_probing, True
    try:
        return element(index)
    finally:
        item.is_probing = before


def _fold(count: int, element: Callable[[int], Number], combine: Callable[..., Number], empty: Number = None) -> Number:
    item = running_item()
    element, combine = item.run.runnable(element), item.run.runnable(combine)
    return primitives.fold(max(count, item.is_probing), element, combine, empty)


def _of_memory(primitive: Callable[..., Number]) -> Callable[..., Number]:
    def view(a: object, *arguments: object, **keywords: object) -> Number:
        array = as_array(a)
        return array.viewed(primitive(array.memory, *arguments, **keywords))

    return view


def _array(value: object, dtype: DTypeLike | None = None, *, copy: bool | None = True, ndmin: int = 0) -> Number:
    """An array with no axes is a number."""
    if isinstance(value, functions.ARRAYS) and not copy and (dtype is None or dtype == value.dtype):
        array = as_array(value)
    elif dtype is None and getattr(value, "dtype", np.dtype(bool)).names:
        return call(np.copy, value)
    elif dtype is None:
        array = copied(as_array(value))
    else:
        numbers = objects(value)
        array = new_array(numbers.flat, numbers.shape, np.dtype(dtype))
    return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim or not array.ndim else array


STAND_INS: dict[object, Callable[..., Number]] = {
    **{function: functools.partial(call, written) for function, written in FUNCTIONS.items()},
    np.array: _array,
    np.asarray: functools.partial(_array, copy=None),
    np.shape: lambda a: as_array(a).shape,
    np.ndim: lambda a: as_array(a).ndim,
    np.size: lambda a, axis=None: np.size(as_array(a).memory, axis),
    primitives.tabulate: _tabulate,
    primitives.fold: _fold,
    primitives.blank_records: lambda shape, dtype: KernelArray(np.zeros(shape, dtype), "an array"),
    primitives.packed_stride: lambda a: as_array(a).itemsize,
    primitives.strides_of: lambda a: primitives.strides_of(as_array(a).memory),
    **{view: _of_memory(view) for view in (primitives.permuted, primitives.strided, primitives.broadcast)},
}
