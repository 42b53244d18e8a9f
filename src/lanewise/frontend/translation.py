"""What the front end gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from lanewise.ir import Function, Site
from lanewise.ir.forms import Form

from .objects.keys import is_same_constant
from .objects.structure import MISSING, cell_value

_Value = TypeVar("_Value")

Role = tuple[int | str, ...]
"""Tells apart the indexes of one expression: an array's ndim, the axis and any slice's end; or a tuple's length."""
FromEnd = tuple[str, int, int, int, Role]
"""The file, line and column of a subscript with a negative constant, then that constant and its role.

A constant's power with a negative constant exponent is noted likewise."""


@dataclass(frozen=True, slots=True, eq=False)
class Capture:
    """Something outside the kernel that its translation depends on. `current() is value` implies `holds()`."""

    kind: Literal["global", "cell", "attribute", "state"]
    holder: Any
    """A dictionary, a closure's cell, or any object with attributes. For a state, the function that reads it."""
    name: str
    value: object
    title: str
    site: Site
    """What the kernel calls it, and where it first reads it."""

    def current(self) -> object:
        if self.kind == "global":
            return self.holder.get(self.name, MISSING)
        if self.kind == "cell":
            return cell_value(self.holder)
        return self.holder() if self.kind == "state" else getattr(self.holder, self.name, MISSING)

    def holds(self) -> bool:
        """Whether the translation is still valid, as far as this goes."""
        try:
            return is_same_constant(self.current(), self.value)
        except Exception:  # The user's code raised it. Translating again reports that, at its line.
            return False


class Reads:
    """What a translation found outside the kernel. The debug device runs on it, however long a launch has waited."""

    def __init__(self) -> None:
        self._found: dict[int, tuple[object, dict[str, Any]]] = {}
        self.special_methods: set[str] = set()
        """The special methods that the kernel calls."""
        self.unkept: list[Capture] = []
        """What it depends on that is not kept here: a class's methods, say, or the truth of a deque."""

    def keep(self, holder: object, name: str, read: Callable[[], _Value]) -> _Value:
        """What `read` gave when this name of this holder was first asked for."""
        _, found = self._found.setdefault(id(holder), (holder, {}))
        if name not in found:
            found[name] = read()
        return self.recall(holder, name, read)

    def recall(self, holder: object, name: str, otherwise: Callable[[], _Value]) -> _Value:
        found = self.all_of(holder)
        return found[name] if name in found else otherwise()

    def has(self, value: object) -> bool:
        return any(value is other for _, found in self._found.values() for other in found.values())

    def all_of(self, holder: object) -> dict[str, Any]:
        return self._found[id(holder)][1] if id(holder) in self._found else {}


@dataclass(frozen=True, slots=True)
class Trap:
    """A `KernelWarning` for the caller to issue with `warnings.warn_explicit`."""

    message: str
    filename: str
    lineno: int


@dataclass(frozen=True, slots=True)
class Translation:
    function: Function
    captures: tuple[Capture, ...]
    warnings: tuple[Trap, ...]
    from_end: frozenset[FromEnd]
    reads: Reads
    announced: Form | None = None
