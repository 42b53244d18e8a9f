"""What a kernel is compiled for, and how a launch's values are laid out as a flat list of slots."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from .elements import native
from .types import I64, U8, Type, integer_type, storage_type


@dataclass(frozen=True, slots=True)
class ScalarSpec:
    dtype: np.dtype
    weak: bool = False
    """A Python `bool`, `int`, `float` or `complex`, whose dtype is the 64-bit one."""


@dataclass(frozen=True, slots=True)
class ArraySpec:
    dtype: np.dtype
    ndim: int
    lengths: tuple[tuple[int, int], ...] = ()
    """Axes whose lengths the kernel needs as constants, each with its length."""
    grain: int = 0
    """If it is unaligned, the greatest power of two that divides its address and strides."""
    fields: tuple["ArraySpec", ...] = ()
    """If it is structured, the view of each field. They are arguments of their own, and hold all that is accessed."""

    @property
    def cell(self) -> Type:
        """An unaligned number lies in several cells. Those, and the cell of a byte-swapped one, are unsigned."""
        if self.dtype.names:
            return U8
        cell = storage_type(native(self.dtype))
        return cell if self.dtype.isnative and not self.grain else integer_type(8 * (self.grain or cell.size), False)

    def titled(self, name: str) -> Iterator[tuple[str, "ArraySpec"]]:
        return zip((f"{name}[{field!r}]" for field in self.dtype.names or ()), self.fields, strict=False)


@dataclass(frozen=True, slots=True)
class RecordSpec:
    """A tuple, `NamedTuple` or frozen dataclass."""

    kind: type
    names: tuple[str, ...]
    """The fields' names; "0", "1"... for a plain tuple."""
    fields: tuple["Spec", ...]

    def titled(self, name: str) -> Iterator[tuple[str, "Spec"]]:
        for part, inner in zip(self.names, self.fields, strict=True):
            yield f"{name}[{part}]" if part.isdigit() else f"{name}.{part}", inner


class Part(NamedTuple):
    """What a kernel reads of an object: an attribute, a string key's item, whether it has that, or all its keys."""

    way: Literal["attribute", "item", "contains", "keys"]
    name: str

    def title(self, holder: str) -> str:
        if self.way == "keys":
            return f"{holder}.keys()"
        return f"{holder}.{self.name}" if self.way == "attribute" else f"{holder}[{self.name!r}]"


@dataclass(frozen=True, slots=True)
class ObjectSpec:
    """Any other object, or a dict: the parts of it that the kernel reads."""

    kind: type
    parts: tuple[Part, ...]
    fields: tuple["Spec", ...]
    explore: Callable[[Part], "Spec"] | None = None
    """Gives any other part, to a translation whose only purpose is to find out which are read."""

    def titled(self, name: str) -> Iterator[tuple[str, "Spec"]]:
        return zip((part.title(name) for part in self.parts), self.fields, strict=True)


@dataclass(frozen=True, slots=True)
class ConstSpec:
    key: Hashable
    """Stands for the value in comparisons, by type and bits, since `1 == 1.0` and `0.0 == -0.0`."""
    value: object = field(compare=False)


Spec = ScalarSpec | ArraySpec | RecordSpec | ObjectSpec | ConstSpec

AxisKind = Literal["length", "range", "stepped"]
"""How one axis of a launch was given. A range has a slot for its start, and a stepped one another for its step."""


@dataclass(frozen=True, slots=True)
class Slot:
    """One number that a launch supplies. Strides count memory cells (`ArraySpec.cell`), and addresses bytes."""

    role: Literal["size", "start", "step", "scalar", "address", "shape", "stride"]
    type: Type
    name: str
    axis: int = 0


@dataclass(frozen=True, slots=True)
class Signature:
    names: tuple[str, ...]
    """One for each argument; those that `*args` collects are `args[0]`, `args[1]`..."""
    arguments: tuple[Spec, ...]
    ndim: int
    group_size: tuple[int, ...] | None = None
    checked: bool = True
    fast_math: bool = False
    sub_group_size: int = 32
    axes: tuple[AxisKind, ...] | None = None
    """None if they are `ndim` lengths. A launch with no axes runs as a 1-D launch of one item."""

    @property
    def id_count(self) -> int:
        """How many ids the kernel sees."""
        return self.ndim if self.axes is None else len(self.axes)

    def leaves(self) -> Iterator[tuple[str, ScalarSpec | ArraySpec]]:
        """The run-time scalars and arrays, depth first, with names such as `ray.origin.x`."""
        for name, spec in zip(self.names, self.arguments, strict=True):
            yield from _leaves(name, spec)

    def slots(self) -> list[Slot]:
        """The launch's size and ranges, then each leaf: a scalar's cells, or an array's address, shape and strides."""
        slots = [Slot("size", I64, "size", axis) for axis in range(self.ndim)]
        for axis, kind in enumerate(self.axes or ()):
            slots += [Slot("start", I64, "size", axis)] * (kind != "length")
            slots += [Slot("step", I64, "size", axis)] * (kind == "stepped")
        for name, spec in self.leaves():
            if isinstance(spec, ScalarSpec):
                cell = storage_type(spec.dtype)
                slots += [Slot("scalar", cell, name, part) for part in range(spec.dtype.itemsize // cell.size)]
            else:
                slots.append(Slot("address", I64, name))
                slots += [Slot("shape", I64, name, axis) for axis in range(spec.ndim)]
                slots += [Slot("stride", I64, name, axis) for axis in range(spec.ndim)]
        return slots


def _leaves(name: str, spec: Spec) -> Iterator[tuple[str, ScalarSpec | ArraySpec]]:
    if isinstance(spec, ScalarSpec | ArraySpec):
        yield name, spec
    if isinstance(spec, RecordSpec | ObjectSpec | ArraySpec):
        for title, inner in spec.titled(name):
            yield from _leaves(title, inner)
