"""Which values may be compile-time constants, and when two of them are the same constant."""

import dataclasses
import enum
import functools
import struct
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from lanewise.frontend.objects.captures import field_names, is_frozen_dataclass
from lanewise.frontend.translation import cell_value

_BY_VALUE = (bool, int, str, bytes, range, enum.Enum, np.dtype, types.NoneType, types.EllipsisType)


class MutableError(Exception):
    """Its argument is the part of a value that could change."""


class _Identity:
    """Equal only for the very same object, which it keeps alive."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value


def is_always_constant(value: Any) -> bool:
    """Whether an argument needs no `Const` annotation to be a constant."""
    return value is None or isinstance(value, str | np.dtype) or callable(value)


def constant_key(value: Any, enclosing: tuple[Any, ...] = ()) -> Hashable:
    """Equal for values that compile to the same code. It goes by type and bits, since `1 == 1.0` and `0.0 == -0.0`."""
    kind: Any = type(value)
    if isinstance(value, _BY_VALUE):
        return kind, value
    if isinstance(value, np.generic):
        return kind, value.tobytes()
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return kind, *(constant_key(item, enclosing) for item in value)
    if isinstance(value, frozenset):
        return kind, frozenset(constant_key(item, enclosing) for item in value)
    if is_frozen_dataclass(kind):
        return kind, *(constant_key(getattr(value, name), enclosing) for name in field_names(kind))
    if callable(value) or isinstance(value, types.ModuleType):
        return _callable_key(value, enclosing)
    if kind.__hash__ in (None, object.__hash__) or dataclasses.is_dataclass(kind):
        raise MutableError(value)
    return _Identity(value)  # It hashes by its value, as a `Fraction` does, so it claims to be immutable.


def _callable_key(value: Any, enclosing: tuple[Any, ...]) -> Hashable:
    """A lambda or closure that is made anew for each launch is the same constant while it holds the same values."""
    if any(value is outer for outer in enclosing):
        return _Identity(value)
    if isinstance(value, types.FunctionType) and not value.__dict__:
        fixed = [value.__code__, value.__globals__]
        closure = tuple(map(cell_value, value.__closure__ or ()))
        held: Any = (closure, value.__defaults__, tuple((value.__kwdefaults__ or {}).items()))
    elif isinstance(value, types.MethodType):
        fixed, held = [], (value.__func__, value.__self__)
    elif type(value) is functools.partial:
        fixed, held = [], (value.func, value.args, tuple(value.keywords.items()))
    else:
        return _Identity(value)
    try:
        return *map(_Identity, (type(value), *fixed)), constant_key(held, (*enclosing, value))
    except MutableError:
        return _Identity(value)  # The front end will name the line that reads it, if any does.
