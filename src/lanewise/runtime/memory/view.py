"""An array's place in its allocation: all of `lw.Array` that needs no queue."""

import itertools
import math
import types
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from lanewise.drivers.base import Place
from lanewise.errors import LaunchError
from lanewise.ir.types import storage_type
from lanewise.runtime.device import Device

from . import layout
from .allocation import Allocation, Kind
from .gpu import Gpu
from .layout import Shape

NumpyArray = np.ndarray[Any, Any]

_numbers = itertools.count()


class _Family:
    """It lives as long as an array or any view of it. Their allocation may be held for longer."""

    __slots__ = ("__weakref__", "number")

    def __init__(self) -> None:
        self.number = next(_numbers)


class View:
    __slots__ = (
        *("__weakref__", "_allocation", "_dtype", "_family", "_key"),
        *("_numpy", "_offset", "_readonly", "_shape", "_strides"),
    )

    _allocation: Allocation
    _offset: int
    _shape: Shape
    _strides: Shape
    _dtype: np.dtype[Any]
    _readonly: bool
    _numpy: NumpyArray | None
    _family: _Family
    _key: Hashable
    """Only views that a launch cannot tell from this one have the same."""

    def __init__(self, *_: object, **__: object) -> None:
        raise LaunchError("An Array cannot be made directly; use lw.empty, lw.zeros, lw.full or lw.asarray.")

    @classmethod
    def _over(
        cls,
        allocation: Allocation,
        offset: int,
        shape: Shape,
        strides: Shape,
        dtype: np.dtype[Any],
        readonly: bool,
        family: _Family | None = None,
    ) -> Self:
        view = object.__new__(cls)
        view._allocation, view._offset, view._shape, view._strides = allocation, offset, shape, strides
        view._dtype, view._readonly, view._numpy = dtype, readonly, None
        view._family = family or _Family()
        view._key = view._family.number if family is None else (family.number, offset, shape, strides, dtype)
        return view

    @classmethod
    def _new(cls, shape: Shape, dtype: np.dtype[Any], device: Device, kind: Kind = "device", order: str = "C") -> Self:
        allocation = Allocation.new(device, kind, math.prod(shape) * dtype.itemsize)
        return cls._over(allocation, 0, shape, layout.dense_strides(shape, dtype.itemsize, order), dtype, False)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return self._strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    @property
    def device(self) -> Device:
        """The device that it was made for."""
        return self._allocation.device

    @property
    def memory(self) -> Kind:
        """Its kind: "device", "host" or "shared"."""
        return self._allocation.kind

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        return self._view(0, self._shape[::-1], self._strides[::-1])

    def reshape(self, *shape: Any) -> Self:
        """A view of the same elements, in C order, in another shape. It never copies."""
        return self._view(0, *layout.reshape(self, layout.integers(shape[0] if len(shape) == 1 else shape)))

    def _view(self, offset: int, shape: Shape, strides: Shape, dtype: np.dtype[Any] | None = None) -> Self:
        dtype = self._dtype if dtype is None else dtype
        return self._over(self._allocation, self._offset + offset, shape, strides, dtype, self._readonly, self._family)

    @property
    def _address(self) -> int:
        """Of element zero, on the host if it can be there. It serves to tell overlap."""
        allocation = self._allocation
        if allocation.host is not None:
            return address_of(allocation.host) + self._offset
        return next(iter(allocation.blocks.values())).memory.address + self._offset

    def _on_host(self) -> NumpyArray:
        """The host's bytes as they are, with no wait. The result is shared: hand users a `view()` of it."""
        if self._numpy is None:
            offset = 0 if 0 in self._shape else self._offset
            array: NumpyArray = np.ndarray(self._shape, self._dtype, self._allocation.host, offset, self._strides)
            array.flags.writeable = not self._readonly
            self._numpy = array
        return self._numpy

    def _place(self, gpu: Gpu) -> Place | None:
        """Of element zero, if that device can work on it in place."""
        memory = self._allocation.memory_on(gpu)
        return None if memory is None else (memory, self._offset)


Operand = NumpyArray | View


def element_type(dtype: Any, name: str = "dtype") -> np.dtype[Any]:
    try:
        storage_type(checked := np.dtype(dtype))
    except (TypeError, ValueError, KeyError):
        raise LaunchError(
            f"{name} is {dtype!r}, but must be bool or an integer, float or complex type in this machine's byte order."
        ) from None
    return checked


def address_of(array: Operand) -> int:
    return array._address if isinstance(array, View) else int(array.__array_interface__["data"][0])


def is_readonly(array: Operand) -> bool:
    return array._readonly if isinstance(array, View) else not array.flags.writeable


def numpy_at(
    address: int, shape: Shape, strides: Shape, dtype: np.dtype[Any], readonly: bool, owner: Any
) -> NumpyArray:
    """A NumPy array at any address, which keeps `owner` alive. One on a GPU's memory must never be read or shown."""
    interface = {"version": 3, "data": (address, readonly), "shape": shape, "strides": strides, "typestr": dtype.str}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner))


def bytes_under(array: NumpyArray) -> NumpyArray:
    """All the bytes from its lowest to its highest."""
    low, count = layout.extent(array)
    return numpy_at(address_of(array) + low, (count,), (1,), np.dtype(np.uint8), is_readonly(array), array)


def overlap(a: Operand, b: Operand) -> bool:
    """Whether two arrays have a byte in common."""
    spaces = [x.device._gpu if isinstance(x, View) and x._allocation.host is None else None for x in (a, b)]
    if spaces[0] is not spaces[1] or a.size == 0 or b.size == 0:
        return False
    first, second = (numpy_at(address_of(x), x.shape, x.strides, x.dtype, True, None) for x in (a, b))
    return np.shares_memory(first, second)
