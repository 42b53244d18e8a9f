"""Arrays and tuples as a kernel indexes them: with the language's rules, and under the race detector."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lanewise.frontend.translation import Role
from lanewise.language.hints import Number

from .numbers import convert
from .races import Kind, Shadow
from .running import running_item

_UPDATES = {
    "add": operator.add,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
}


class KernelArray:
    """An array or a view of one. Without a `shadow` it cannot race: it is private, or nothing writes it."""

    __slots__ = ("_data", "_name", "_shadow", "_address", "shape", "ndim", "size", "dtype")

    def __init__(self, data: NDArray[np.generic], name: str, shadow: Shadow | None = None) -> None:
        self._data, self._name, self._shadow = data, name, shadow
        self._address = data.__array_interface__["data"][0] if shadow else 0
        self.shape, self.ndim, self.size, self.dtype = data.shape, data.ndim, data.size, data.dtype

    def __repr__(self) -> str:
        return repr(self._data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[np.generic]:
        """For a debugger's prompt."""
        return np.array(self._data, dtype)

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[object]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: object) -> Any:
        parts, is_element = self._checked(index)
        if not is_element:
            return KernelArray(self._data[parts], self._view_name(parts), self._shadow)
        self._touch("read", parts, needs_value=True)
        return self._data[parts]

    def __setitem__(self, index: object, value: Number) -> None:
        parts, is_element = self._checked(index)
        if is_element:
            value = convert(self.dtype.type, value)
            self._touch("write", parts)
            self._data[parts] = value
            return
        view = self[index]
        values = tuple(value) if isinstance(value, tuple | KernelArray | np.ndarray) else (value,) * len(view)
        if len(values) != len(view):
            raise ValueError(f"{len(values)} values do not fit a view of shape {view.shape}")
        for place, part in enumerate(values):
            view[place] = part

    @property
    def itemsize(self) -> int:
        return self._data.itemsize

    @property
    def T(self) -> "KernelArray":  # noqa: N802 - NumPy's name
        return KernelArray(self._data.T, f"{self._name}.T", self._shadow)

    def _atomic(self, kind: str, index: object, *operands: Number) -> Number:
        parts, _ = self._checked(index)
        values = [convert(self.dtype.type, operand) for operand in operands]
        needs_value = kind not in ("store", "exchange")
        self._touch("atomic read" if kind == "load" else "atomic write", parts, needs_value)
        old = self._data[parts]
        if kind in _UPDATES:
            self._data[parts] = _UPDATES[kind](old, values[0])  # type: ignore[operator]
        elif not needs_value or (kind == "compare_exchange" and old.tobytes() == values[0].tobytes()):
            self._data[parts] = values[-1]
        return old

    def _start_update(self, index: object) -> Callable[[Callable[[object], Number]], None] | None:
        """What finishes `self[index] += v` in one step, once v is known. None unless it is an argument's element."""
        parts, is_element = self._checked(index)
        if not is_element or self._shadow is None or self._shadow.starts_undefined:
            return None
        early, address, updating = self._data[parts], self._address_of(parts), running_item().updating
        outer, updating[address] = updating.get(address), False

        def finish(change: Callable[[object], Number]) -> None:
            # Python's store undoes what this item wrote meanwhile. What others did at a barrier stays.
            new = convert(self.dtype.type, change(early if updating.pop(address) else self._data[parts]))
            if outer is not None:
                updating[address] = True
            self._touch("atomic write", parts)
            self._data[parts] = new

        return finish

    def _address_of(self, parts: tuple[int, ...]) -> int:
        return int(self._address + sum(map(operator.mul, parts, self._data.strides)))

    def _touch(self, kind: Kind, parts: tuple[int, ...], needs_value: bool = False) -> None:
        if self._shadow is not None:
            address = self._address_of(parts)
            if kind.endswith("write") and address in running_item().updating:
                running_item().updating[address] = True
            cells = self._shadow.cells_at(address, self.dtype.itemsize)
            running_item().touch(kind, cells, self._name, parts, needs_value and self._shadow.starts_undefined)

    def _checked(self, index: object) -> tuple[tuple[Any, ...], bool]:
        """The index with no negative number in it, and whether it names one element."""
        parts = list(index) if isinstance(index, tuple) else [index]
        is_element = len(parts) == self.ndim
        axis = 0
        for place, part in enumerate(parts):
            if part is None or part is Ellipsis:
                axis += 0 if part is None else self.ndim - sum(other is not None for other in parts) + 1
                is_element = False
                continue
            is_element = is_element and not isinstance(part, slice)
            parts[place] = _within(part, self.shape[axis], (self.ndim, axis))
            if parts[place] is None:
                where = f"axis {axis} of {self._name}" if self.ndim > 1 else self._name
                raise IndexError(f"{_describe(part)} is out of bounds for {where}, whose shape is {self.shape}")
            axis += 1
        return tuple(parts), is_element

    def _view_name(self, parts: tuple[object, ...]) -> str:
        return f"{self._name}[{', '.join(map(_spell, parts))}]"


class KernelTuple:
    """Stands for a tuple while it is indexed."""

    __slots__ = ("values",)

    def __init__(self, values: tuple[object, ...]) -> None:
        self.values = tuple.__getitem__(values, slice(None))  # A subclass may have a length of its own.

    def __getitem__(self, index: object) -> Any:
        if isinstance(index, slice):
            return self.values[index]
        place = _within(index, len(self.values), (len(self.values),))
        if place is None:
            raise IndexError(f"{_describe(index)} is out of bounds for a tuple of length {len(self.values)}")
        return self.values[place]


def _within(part: Any, extent: int, role: Role) -> Any:
    """An index or slice along one axis, counted from its start; None if it is out of bounds."""
    if not isinstance(part, slice):
        place = _from_start(part, extent, role)
        return place if 0 <= place < extent else None
    ends = {"start": part.start, "stop": part.stop}
    start, stop = (None if end is None else _from_start(end, extent, (*role, name)) for name, end in ends.items())
    fits = all(bound is None or 0 <= bound <= extent for bound in (start, stop))
    return slice(start, stop, part.step) if fits else None


def _from_start(number: Number, extent: int, role: Role) -> int:
    place = int(number)
    return place + extent if place < 0 and running_item().counts_from_end(place, role) else place


def _describe(part: object) -> str:
    return f"{'slice' if isinstance(part, slice) else 'index'} {_spell(part)}"


def _spell(part: object) -> str:
    if not isinstance(part, slice):
        return "..." if part is Ellipsis else str(part)
    bounds = (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
    return ":".join("" if bound is None else str(bound) for bound in bounds)
