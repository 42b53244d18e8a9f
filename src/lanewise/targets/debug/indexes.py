"""Checks a subscript by the language's rules, and gives it as NumPy takes it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise.frontend.translation import Role
from lanewise.language.hints import Number

from .running import running_item

Place = tuple[int, ...]
Parts = tuple[Any, ...]
"""An index as NumPy takes it. Only a slice may have a negative number."""

_MAY_BE_MASKS = (np.ndarray, list, tuple, bool, np.bool_)


class KernelTuple:
    """Stands for a tuple or a list while it is indexed."""

    __slots__ = ("values",)

    def __init__(self, values: tuple[object, ...] | list[object]) -> None:
        # A subclass may have a length of its own.
        self.values = values if isinstance(values, list) else tuple.__getitem__(values, slice(None))

    def __getitem__(self, index: object) -> object:
        if isinstance(index, slice):
            return self.values[index]
        place = _from_start(index, len(self.values), (len(self.values),))
        if not 0 <= place < len(self.values):
            kind = type(self.values).__name__
            raise IndexError(f"index {index} is out of bounds for a {kind} of length {len(self.values)}")
        return self.values[place]


def checked(parts: Sequence[object], shape: tuple[int, ...], name: str) -> Parts:
    """`parts` are numbers, slices, `None`, `...`, lists or tuples of numbers, and NumPy arrays."""
    axis, found = 0, []
    for part in parts:
        if part is Ellipsis:
            axis += len(shape) - sum(map(_axes_used, parts))
        elif _is_mask(part):
            part = np.asarray(part)
        elif part is not None:
            given, part = part, _within(part, shape[axis], (len(shape), axis))
            if part is None:
                where = f"axis {axis} of {name}" if len(shape) > 1 else name
                raise IndexError(f"{_culprit(given, shape[axis])} is out of bounds for {where}, whose shape is {shape}")
        axis += _axes_used(part)
        found.append(part)
    return tuple(found)


def is_gather(parts: Parts) -> bool:
    return any(isinstance(part, np.ndarray) for part in parts)


def gathered(parts: Parts, shape: tuple[int, ...]) -> tuple[list[Place], tuple[int, ...]]:
    """The elements that an index with arrays in it picks, in C order, and the shape that they have."""
    axes = [np.broadcast_to(axis, shape)[parts] for axis in np.indices(shape, sparse=True)]
    return list(zip(*(axis.ravel().tolist() for axis in axes), strict=True)), axes[0].shape


def spelled(part: object) -> str:
    if not isinstance(part, slice):
        return "..." if part is Ellipsis else str(part)
    bounds = (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
    return ":".join("" if bound is None else str(bound) for bound in bounds)


def _is_mask(part: object) -> bool:
    return isinstance(part, _MAY_BE_MASKS) and np.asarray(part).dtype.kind == "b"


def _axes_used(part: Any) -> int:
    return 0 if part is None or part is Ellipsis else np.ndim(part) if _is_mask(part) else 1


def _within(part: object, extent: int, role: Role) -> int | slice | NDArray[np.intp] | None:
    """A part along one axis, counted from its start; None if it is out of bounds."""
    if isinstance(part, slice):
        ends = {"start": part.start, "stop": part.stop}
        negatives = [(int(end), (*role, name)) for name, end in ends.items() if end is not None and end < 0]
        return part if all(running_item().counts_from_end(*end) for end in negatives) else None
    if isinstance(part, list | tuple | range):
        numbers = np.array(part, object)
        part = np.array([_from_start(number, extent, role) for number in numbers.flat], np.intp).reshape(numbers.shape)
    if isinstance(part, np.ndarray) and part.ndim:
        return part.astype(np.intp) if ((part >= 0) & (part < extent)).all() else None
    place = _from_start(part, extent, role)
    return place if 0 <= place < extent else None


def _from_start(number: Number, extent: int, role: Role) -> int:
    place = int(number)
    return place + extent if place < 0 and running_item().counts_from_end(place, role) else place


def _culprit(part: object, extent: int) -> str:
    if isinstance(part, np.ndarray) and part.ndim:
        part = part[(part < 0) | (part >= extent)][0]
    return f"{'slice' if isinstance(part, slice) else 'index'} {spelled(part)}"
