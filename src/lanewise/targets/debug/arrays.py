"""Arrays as a kernel reads and writes them: element by element, under the race detector."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lanewise.ir.elements import native, number_class
from lanewise.language.hints import Number

from . import indexes
from .derivatives.tape import Traced, cast, imaginary_part, is_inexact, joined, plain, real_part
from .indexes import Parts, Place
from .numbers import convert
from .operands import Operand
from .races import Kind, Shadow
from .running import running_item

Traces = dict[int, Traced]
"""The floats of some memory that have a derivative, by their address. Each part of a complex number is one."""


class KernelArray(Operand):
    """An array or a view of one. Without a `shadow` it cannot race: it is private, or nothing writes it."""

    __slots__ = ("memory", "title", "shadow", "traces", "_address", "shape", "ndim", "size", "dtype")

    def __init__(
        self, memory: NDArray[Number], title: str, shadow: Shadow | None = None, traces: Traces | None = None
    ) -> None:
        self.memory, self.title, self.shadow, self.traces = memory, title, shadow, {} if traces is None else traces
        self.shape, self.ndim, self.size, self.dtype = memory.shape, memory.ndim, memory.size, memory.dtype
        self.dtype = self.dtype if self.dtype.names else native(self.dtype)
        self._address: int | None = None

    def __repr__(self) -> str:
        return repr(self.memory)

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[np.generic]:
        """The values, without their derivatives."""
        for place in self.places() if self.shadow else ():
            self.touch("read", place, needs_value=True)
        return np.array(self.memory, dtype)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(convert(np.int64, np.asarray(self)[()]))

    def __index__(self) -> int:
        return operator.index(np.asarray(self).item())

    def __contains__(self, value: object) -> bool:
        return bool(np.asarray(self == value).any())

    def __len__(self) -> int:
        return len(self.memory if self.ndim else self.memory[()])

    def __eq__(self, other: object) -> Number:
        if not self.dtype.names:
            return super().__eq__(other)
        same = np.asarray(self) == np.asarray(other)
        return KernelArray(same, "an array") if same.ndim else same

    def __ne__(self, other: object) -> Number:
        return ~(self == other) if self.dtype.names else super().__ne__(other)

    __hash__ = Operand.__hash__

    def __iter__(self) -> Iterator[object]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: object) -> Number:
        if isinstance(index := self.named(index), str):
            return self._field(index)[()] if self.memory[index].ndim == 0 else self._field(index)
        if running_item().is_probing:
            return self._probed(index)
        parts = self.checked(index)
        if self.is_element(parts):
            return self.load(parts)
        if indexes.is_gather(parts):
            places, shape = indexes.gathered(parts, self.shape)
            return new_array(map(self.load, places), shape, self.dtype)
        return self.viewed(self.memory[parts], f"[{', '.join(map(indexes.spelled, parts))}]")

    def __setitem__(self, index: object, value: object) -> None:
        if isinstance(index := self.named(index), str):
            self._field(index)[...] = value
            return
        parts = self.checked(index)
        if self.dtype.names:
            self._store_records(index, value)
        elif self.is_element(parts) and not isinstance(value, KernelArray | np.ndarray):
            self.store(parts, value)
        else:
            array, places, shape = self.picked(parts)
            for place, element in zip(places, spread(value, shape), strict=True):
                array.store(place, element)

    @property
    def itemsize(self) -> int:
        return self.memory.itemsize

    @property
    def T(self) -> "KernelArray":  # noqa: N802 - NumPy's name
        return self.viewed(self.memory.T, ".T")

    def viewed(self, memory: NDArray[Number], suffix: str = "") -> "KernelArray":
        return KernelArray(memory, self.title + suffix, self.shadow, self.traces)

    def named(self, index: object) -> object:
        """An integer chooses a field of a structured element."""
        is_field = self.dtype.names and not self.ndim and isinstance(index, int | np.integer)
        return indexes.KernelTuple(self.dtype.names or ())[index] if is_field else index

    def checked(self, index: object) -> Parts:
        given = index if isinstance(index, tuple) else (index,)
        parts = [np.asarray(part) if isinstance(part, KernelArray) else part for part in given]
        return indexes.checked(parts, self.shape, self.title)

    def is_element(self, parts: Parts) -> bool:
        return len(parts) == self.ndim and all(type(part) is int for part in parts)

    def picked(self, parts: Parts) -> tuple["KernelArray", list[Place], tuple[int, ...]]:
        """An array, the places in it that an index names, and the shape that they have."""
        if self.is_element(parts):
            return self, [parts], ()
        if indexes.is_gather(parts):
            return self, *indexes.gathered(parts, self.shape)
        view = self.viewed(self.memory[parts], f"[{', '.join(map(indexes.spelled, parts))}]")
        return view, list(view.places()), view.shape

    def places(self) -> Iterator[Place]:
        return itertools.product(*map(range, self.shape))

    def elements(self) -> list[Number]:
        return list(map(self.load, self.places()))

    def load(self, place: Place) -> Number:
        if self.dtype.names:
            index: Parts = (*place, ...)
            return self.viewed(self.memory[index], f"[{', '.join(map(str, place))}]" if place else "")
        self.touch("read", place, needs_value=True)
        return self.peek(place)

    def store(self, place: Place, value: Number) -> None:
        if self.dtype.names:
            self._store_records(place, value)
            return
        value = cast(number_class(self.dtype), value)
        self.touch("write", place)
        self.poke(place, value)

    def peek(self, place: Place) -> Number:
        """A load that the race detector does not see. So too `poke`, of a value of the array's type."""
        value = self.memory[place]
        if not self.traces or not is_inexact(value):
            return value
        address = self.address_of(place)
        real = self.traces.get(address, value.real)
        if self.dtype.kind != "c":
            return real
        return joined(self.dtype.type, real, self.traces.get(address + self.itemsize // 2, value.imag))

    def poke(self, place: Place, value: Number) -> None:
        self.memory[place] = plain(value)
        if self.traces or type(value) is Traced:
            parts = (real_part(value), imaginary_part(value)) if self.dtype.kind == "c" else (value,)
            for address, part in zip(itertools.count(self.address_of(place), self.itemsize // 2), parts):
                if type(part) is Traced:
                    self.traces[address] = part
                else:
                    self.traces.pop(address, None)

    def touch(self, kind: Kind, place: Place, needs_value: bool = False) -> None:
        item = running_item()
        if self.shadow is not None and item is not None and not item.is_probing:
            address = self.address_of(place)
            if kind.endswith("write") and address in item.updating:
                item.updating[address] = True
            cells = self.shadow.cells_at(address, self.itemsize)
            item.touch(kind, cells, self.title, place, needs_value and self.shadow.starts_undefined)

    def address_of(self, place: Place) -> int:
        if self._address is None:
            self._address = self.memory.__array_interface__["data"][0]
        return int(self._address + sum(map(operator.mul, place, self.memory.strides)))

    def _field(self, name: str) -> "KernelArray":
        return self.viewed(self.memory[name], f"[{name!r}]")

    def _store_records(self, index: object, value: Number) -> None:
        """Fields are matched by position, and all are read before any is written."""
        names, parts = self.dtype.names or (), index if isinstance(index, tuple) else (index,)
        if getattr(value, "dtype", np.dtype(bool)).names:
            value = tuple(value[name] for name in value.dtype.names)
        values = tuple(map(copied, value)) if isinstance(value, tuple) else [value] * len(names)
        for name, part in zip(names, values, strict=True):
            inner = (slice(None),) * self.dtype[name].ndim * any(each is ... for each in parts)
            self._field(name)[(*parts, *inner)] = part

    def _probed(self, index: object) -> Number:
        """What has the type and the axes of `self[index]`, though the array may have no such element."""
        parts: list[Number] = [0 if isinstance(part, int | np.integer) else part for part in np.index_exp[index]]  # type: ignore[call-overload]
        found = np.ones([max(length, 1) for length in self.shape], self.dtype)[tuple(parts)]
        return KernelArray(found, self.title) if isinstance(found, np.ndarray) else found


def new_array(values: Iterable[Number], shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> KernelArray:
    array = KernelArray(np.empty(shape, dtype), "an array")
    for place, value in zip(array.places(), values, strict=True):
        array.store(place, value)
    return array


def as_array(value: object) -> KernelArray:
    """A table, a number, or nested tuples and lists, as `np.asarray` takes them."""
    if isinstance(value, KernelArray):
        return value
    if isinstance(value, np.ndarray):
        return KernelArray(np.asarray(value), "a table")
    found = objects(value)
    return new_array(found.flat, found.shape, np.array(list(map(plain, found.flat))).dtype)


def copied(value: Number, change: Callable[[Number], Number] = lambda element: element) -> Number:
    """A new array of `change` of each element, or `change` of a number."""
    if not isinstance(value, KernelArray):
        return change(value)
    return new_array(map(change, value.elements()), value.shape, value.dtype)


def objects(value: object) -> NDArray[np.object_]:
    """The numbers in an array, or in nested tuples and lists, read now and each of its own type."""
    if isinstance(value, KernelArray):
        return np.fromiter(value.elements(), object, value.size).reshape(value.shape)
    if isinstance(value, np.ndarray):
        return np.fromiter(value.flat, object, value.size).reshape(value.shape)
    if isinstance(value, tuple | list | range):
        return np.stack(list(map(objects, value))) if value else np.empty(0, object)
    return np.fromiter([value], object, 1).reshape(())


def spread(value: object, shape: tuple[int, ...]) -> list[Number]:
    """What a store of `value` puts in each place of a view of this shape."""
    target = np.empty(shape, object)
    target[...] = objects(value)
    return list(target.flat)
