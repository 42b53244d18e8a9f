"""An array's place in its allocation: all of `lw.Array` that needs no queue."""

import contextlib
import functools
import math
import types
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, Self, SupportsIndex, cast

import numpy as np
import numpy.typing as npt

from lanewise.drivers.base import Extent, Place
from lanewise.errors import LaunchError
from lanewise.ir.elements import is_element, members_of
from lanewise.language.tracking import TRACES, watching
from lanewise.runtime.device import Device
from lanewise.runtime.schedule.history import Lender

from . import layout
from .allocation import Allocation, Kind
from .gpu import Gpu
from .layout import DType, Shape

NumpyArray = npt.NDArray[Any]
ELEMENTS = "bool, a number of at most 64 bits a part, a time, or a structure without objects"


class View:
    __slots__ = (
        *("__weakref__", "_allocation", "_dtype", "_extent", "_fields", "_form"),
        *("_numpy", "_offset", "_readonly", "_shape", "_strides"),
    )

    _allocation: Allocation
    _offset: int
    _shape: Shape
    _strides: Shape
    _dtype: DType
    _readonly: bool
    _numpy: NumpyArray | None
    _fields: tuple[Self, ...] | None
    _form: tuple[Hashable, ...]
    """All that a launch's description relies on. The last is its grain."""
    _extent: Extent
    """What fills a launch's slots: on the host, if it can be there."""

    def __init__(self, *_: object, **__: object) -> None:
        raise LaunchError("An Array cannot be made directly; use lw.empty, lw.zeros, lw.full or lw.asarray.")

    @classmethod
    def _over(
        cls, allocation: Allocation, offset: int, shape: Shape, strides: Shape, dtype: DType, readonly: bool
    ) -> Self:
        view = object.__new__(cls)
        view._allocation, view._offset, view._shape, view._strides = allocation, offset, shape, strides
        view._dtype, view._readonly, view._numpy, view._fields = dtype, readonly, None, None
        grain = layout.grain(dtype, allocation.address + offset, strides)
        view._form = allocation.device, allocation.kind, allocation.lender is None, dtype, len(shape), readonly, grain
        view._extent = allocation.address + offset, shape, strides, allocation.memory
        if (views := allocation.views) is not None:
            views[id(view)] = weakref.ref(view, functools.partial(views.pop, id(view)))
        return view

    @classmethod
    def _new(cls, shape: Shape, dtype: DType, device: Device, kind: Kind = "device", order: str = "C") -> Self:
        allocation = Allocation.new(device, kind, math.prod(shape) * dtype.itemsize)
        for trace in TRACES and watching():
            trace.note_new(allocation)
        return cls._over(allocation, 0, shape, layout.dense_strides(shape, dtype.itemsize, order), dtype, False)

    @classmethod
    def _over_numpy(cls, array: NumpyArray, device: Device, kind: Kind, lender: Lender | None = None) -> Self:
        low, count = layout.extent(array)
        allocation = Allocation(device, kind, count, host=bytes_under(array))
        allocation.lender = lender
        return cls._over(allocation, -low, array.shape, array.strides, array.dtype, not array.flags.writeable)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return self._strides

    @property
    def dtype(self) -> DType:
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

    def reshape(self, *shape: SupportsIndex | Sequence[SupportsIndex]) -> Self:
        """A view of the same elements, in C order, in another shape. It never copies."""
        return self._view(0, *layout.reshape(self, layout.integers(shape[0] if len(shape) == 1 else shape)))

    def _view(self, offset: int, shape: Shape, strides: Shape, dtype: DType | None = None) -> Self:
        dtype = self._dtype if dtype is None else dtype
        return self._over(self._allocation, self._offset + offset, shape, strides, dtype, self._readonly)

    def _field(self, dtype: DType, offset: int) -> Self:
        """As NumPy's `getfield`."""
        strides = self._strides + layout.dense_strides(dtype.shape, dtype.base.itemsize)
        return self._view(offset, self._shape + dtype.shape, strides, dtype.base)

    def _all_fields(self) -> tuple[Self, ...]:
        if self._fields is None:
            self._fields = tuple(self._field(dtype, offset) for _, dtype, offset in members_of(self._dtype))
        return self._fields

    @property
    def _address(self) -> int:
        """Of element zero, on the host if it can be there. It serves to tell overlap."""
        return self._extent[0]

    def _on_host(self) -> NumpyArray:
        """The host's bytes as they are, with no wait. The result is shared: hand users a `view()` of it."""
        if self._numpy is None:
            offset = 0 if 0 in self._shape else self._offset
            array: NumpyArray = np.ndarray(self._shape, self._dtype, self._allocation.host, offset, self._strides)
            array.flags.writeable = not self._readonly
            self._numpy = array
        return self._numpy

    def _place(self, gpu: Gpu) -> Place:
        """Of element zero, which that device must be able to reach."""
        return self._allocation.memory_on(gpu), self._offset

    def _extent_on(self, gpu: Gpu) -> Extent:
        memory = self._allocation.memory_on(gpu)
        return memory.address + self._offset, self._shape, self._strides, memory


Operand = NumpyArray | View
Uses = Sequence[tuple[str, Operand, bool]]
"""Each array of a task, between its name for messages and whether it is written."""


def element_type(dtype: npt.DTypeLike, name: str = "dtype") -> DType:
    with contextlib.suppress(TypeError, ValueError):
        if is_element(checked := np.dtype(dtype)):
            return checked
    raise LaunchError(f"{name} is {dtype!r}, but must be {ELEMENTS}.")


def fields_of(array: Operand) -> Sequence[Operand]:
    """The view of each of `members_of` its dtype."""
    if isinstance(array, View):
        return array._all_fields()
    return [array.getfield(dtype, offset) for _, dtype, offset in members_of(array.dtype)]


def grain_of(array: Operand) -> int:
    if isinstance(array, View):
        return cast(int, array._form[-1])
    return 0 if array.flags.aligned else layout.grain(array.dtype, address_of(array), array.strides)


def address_of(array: Operand) -> int:
    return array._address if isinstance(array, View) else int(array.__array_interface__["data"][0])


def is_readonly(array: Operand) -> bool:
    return array._readonly if isinstance(array, View) else not array.flags.writeable


def numpy_at(address: int, shape: Shape, strides: Shape, dtype: DType, readonly: bool, owner: object) -> NumpyArray:
    """A NumPy array at any address, which keeps `owner` alive. One on a GPU's memory must never be read or shown."""
    interface = {"version": 3, "data": (address, readonly), "shape": shape, "strides": strides, "typestr": dtype.str}
    array = np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner))
    return array.view(dtype) if dtype.kind == "V" else array  # Its string tells only the size.


def bytes_under(array: NumpyArray) -> NumpyArray:
    """All the bytes from its lowest to its highest."""
    low, count = layout.extent(array)
    return numpy_at(address_of(array) + low, (count,), (1,), np.dtype(np.uint8), is_readonly(array), array)


def is_same_view(a: Operand, b: Operand) -> bool:
    is_alike = (a.shape, a.strides, a.dtype.itemsize) == (b.shape, b.strides, b.dtype.itemsize)
    return is_alike and address_of(a) == address_of(b)


def overlap(a: Operand, b: Operand) -> bool:
    """Whether two arrays have a byte in common."""
    spaces = [x.device._gpu if isinstance(x, View) and x._allocation.host is None else None for x in (a, b)]
    if spaces[0] is not spaces[1] or a.size == 0 or b.size == 0:
        return False
    first, second = (numpy_at(address_of(x), x.shape, x.strides, x.dtype, True, None) for x in (a, b))
    return np.shares_memory(first, second)
