"""What the front end gives back."""

import types
from dataclasses import dataclass
from typing import Any, Literal

from lanewise.ir import Function

MISSING: Any = object()
"""The value of a name that is not bound, such as a global that would hide a built-in."""

Role = tuple[int | str, ...]
"""Tells apart the indexes of one expression: an array's ndim, the axis and any slice's end; or a tuple's length."""
FromEnd = tuple[str, int, int, int, Role]
"""The file, line and column of a subscript with a negative constant, then that constant and its role."""


@dataclass(frozen=True, slots=True, eq=False)
class Capture:
    """Something outside the kernel that it depends on. The translation holds while `current() is value`."""

    kind: Literal["global", "cell", "attribute"]
    holder: Any
    """A dictionary of globals, a closure's cell, or an object: a module, class, function or instance."""
    name: str
    value: Any

    def current(self) -> Any:
        if self.kind == "global":
            return self.holder.get(self.name, MISSING)
        if self.kind == "cell":
            return cell_value(self.holder)
        return getattr(self.holder, self.name, MISSING)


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


def cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
