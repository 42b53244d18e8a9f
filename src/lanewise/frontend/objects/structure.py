"""Takes records apart: tuples, frozen dataclasses, and instances of a subclass of a tuple or a number.

Each keeps its class in a kernel, so that the methods and operators that the class wrote are the ones compiled.
"""

import dataclasses
import enum
import functools
import types
from collections.abc import Collection
from typing import Any

import numpy as np

from lanewise.ir.elements import NUMBER_CODES, is_element, is_number
from lanewise.language.derivatives import Gradient
from lanewise.language.tracking import TrackedNumber

MISSING = object()
"""The value of a name that is not bound, such as a global that would hide a built-in."""

NUMBER = "__number__"
"""The name of the one field of a number's subclass."""

_NUMBERS = frozenset({bool, int, float, complex, *(np.dtype(code).type for code in NUMBER_CODES)})
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, functools.partial, np.ufunc)
_CONSTANTS = (*_FUNCTIONS, str, np.dtype, type, types.NoneType)


class Unreadable(str):
    """The type's name in place of an attribute that is no field, and that a kernel cannot take or read."""


def class_member(kind: type, name: str) -> Any:
    """What the class or a base defines, with no descriptor run."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def own_method(kind: type, names: Collection[str]) -> str | None:
    """One of these that the class, or a base of the user's, defines for itself."""
    bases = (base for base in kind.__mro__ if base.__module__ not in ("builtins", "enum", "numpy"))
    inherited = (types.WrapperDescriptorType, types.MethodDescriptorType)
    members = (item for base in bases for item in vars(base).items() if item[0] in names)
    return next(
        (n for n, m in members if not isinstance(m, inherited) and getattr(m, "__module__", "") != "enum"), None
    )


def cell_value(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def is_frozen_dataclass(kind: type) -> bool:
    if kind is Gradient:  # To a kernel it is a function.
        return False
    return dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen  # type: ignore[attr-defined]


def is_record_class(kind: type) -> bool:
    """Whether it has named fields."""
    return (issubclass(kind, tuple) and hasattr(kind, "_fields")) or is_frozen_dataclass(kind)


def field_names(kind: type) -> tuple[str, ...]:
    if issubclass(kind, tuple):
        return tuple(class_member(kind, "_fields"))
    return tuple(field.name for field in dataclasses.fields(kind))  # type: ignore[arg-type]


def declared_count(kind: type, names: tuple[str, ...]) -> int:
    """How many of a record's parts are fields, which come first."""
    if names[:1] == (NUMBER,):
        return 1
    return len(field_names(kind)) if is_record_class(kind) else sum(map(str.isdigit, names))


def number_base(kind: type) -> type | None:
    """The class of numbers that `kind` is, or derives from."""
    return next((base for base in kind.__mro__ if base in _NUMBERS), None)


def parts_of(value: object) -> dict[str, object] | None:
    """A record's fields by name, then the attributes that this instance has besides. None for any other value.

    A tuple without names has the fields "0", "1"... No method of the value's class runs, unless it is a dataclass.
    """
    kind = type(value)
    if kind in _NUMBERS:
        return None
    if isinstance(value, tuple):
        items = tuple(tuple.__iter__(value))
        names = getattr(kind, "_fields", ())
        parts = dict(zip(names if len(names) == len(items) else map(str, range(len(items))), items, strict=True))
    elif base := number_base(kind):
        parts = {NUMBER: _as_base(base, value)}
    elif is_frozen_dataclass(kind):
        parts = {name: getattr(value, name, None) for name in field_names(kind)}
    else:
        return None
    if not isinstance(value, enum.Enum):
        for name, part in getattr(value, "__dict__", {}).items():
            if name not in parts:
                parts[name] = part if _can_pass(part, (value,)) else Unreadable(type(part).__name__)
    return parts


def _as_base(base: type, value: object) -> object:
    if isinstance(value, np.generic):
        return np.frombuffer(np.generic.tobytes(value), base)[0]
    return getattr(base, f"__{base.__name__}__")(value)


def _can_pass(value: object, enclosing: tuple[object, ...]) -> bool:
    """Whether a launch takes it on every device."""
    if type(value) is np.ndarray:
        return is_element(value.dtype)
    if isinstance(value, np.generic) and is_number(value.dtype):
        return True
    if isinstance(value, int) and not -(2**63) <= int.__int__(value) < 2**63:
        return False
    if type(value) in _NUMBERS or isinstance(value, (*_CONSTANTS, enum.IntEnum, enum.IntFlag, TrackedNumber)):
        return True
    is_record = isinstance(value, tuple) or number_base(type(value)) or is_frozen_dataclass(type(value))
    if any(value is outer for outer in enclosing) or not is_record:
        return False
    names = field_names(type(value)) if is_frozen_dataclass(type(value)) else ()
    parts = [getattr(value, name, None) for name in names] + [*getattr(value, "__dict__", {}).values()]
    parts += tuple.__iter__(value) if isinstance(value, tuple) else ()
    return all(_can_pass(part, (*enclosing, value)) for part in parts)
