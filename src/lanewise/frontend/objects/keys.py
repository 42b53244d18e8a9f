"""Which values may be compile-time constants, and when two of them are the same constant."""

import dataclasses
import enum
import functools
import struct
import types
import weakref
from collections.abc import Hashable

import numpy as np

from lanewise.ir.elements import is_number
from lanewise.language.derivatives import Gradient

from .structure import Unreadable, cell_value, parts_of

_BY_VALUE = frozenset({bool, int, str, np.str_, bytes, Unreadable, types.NoneType, types.EllipsisType})
_TOLD_APART: weakref.WeakSet[types.CodeType] = weakref.WeakSet()


class MutableError(Exception):
    """Its argument is the part of a value that could change."""


class _Identity:
    """Equal only for the very same object, which it keeps alive."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value


def constant_key(value: object, enclosing: tuple[object, ...] | None = ()) -> Hashable:
    """Equal for values that compile to the same code. It goes by type and bits, since `1 == 1.0` and `0.0 == -0.0`.

    `enclosing` holds the functions that this value was found in. With None, all but data goes by its identity.
    """
    kind: type = type(value)
    if kind in _BY_VALUE:
        return kind, value
    if type(value) is float or type(value) is complex:
        return kind, struct.pack("dd", value.real, value.imag)
    if type(value) is tuple:
        return kind, *(constant_key(item, enclosing) for item in value)
    if isinstance(value, enum.Enum):
        return _Identity(value)
    if (parts := parts_of(value)) is not None:
        keys = (
            _Identity(vars(value)[name]) if type(part) is Unreadable else constant_key(part, enclosing)
            for name, part in parts.items()
        )
        return kind, *parts, *keys
    if isinstance(value, np.generic) and is_number(value.dtype):
        return kind, value.dtype, value.tobytes()
    if isinstance(value, np.dtype):
        return kind, value
    if type(value) is range:
        return kind, value.start, value.stop, value.step
    if type(value) is np.ndarray and not value.flags.writeable:
        return kind, value.dtype, value.shape, value.tobytes()
    if type(value) is frozenset:
        return kind, *(constant_key(item, enclosing) for item in value)  # Their order shows in a loop or a `print`.
    if enclosing is None:
        is_method = isinstance(value, types.MethodType)
        return (_Identity(value.__func__), _Identity(value.__self__)) if is_method else _Identity(value)  # type: ignore[attr-defined]
    if callable(value) or isinstance(value, types.ModuleType):
        return _callable_key(value, enclosing)
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        return _Identity(value)
    if not isinstance(value, np.void) and (kind.__hash__ in (None, object.__hash__) or dataclasses.is_dataclass(kind)):
        raise MutableError(value)
    return _Identity(value)  # It claims to be immutable, as a `Fraction` does. What a kernel reads of it is watched.


def is_same_constant(a: object, b: object) -> bool:
    """Whether they are one object, or equal data."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) in _BY_VALUE or (type(a) is float and a):
        return a == b or constant_key(a) == constant_key(b)
    return constant_key(a, None) == constant_key(b, None)


def note_comparison(a: object, b: object) -> None:
    """A kernel asks whether two functions are one. From now on, those that are merely alike get different keys."""
    if isinstance(a, types.FunctionType) and isinstance(b, types.FunctionType) and a.__code__ is b.__code__:
        _TOLD_APART.add(a.__code__)


def _callable_key(value: object, enclosing: tuple[object, ...]) -> Hashable:
    """A lambda or closure that is made anew for each launch is the same constant while it holds the same values."""
    if any(value is outer for outer in enclosing):
        return _Identity(value)
    held: tuple[object, ...]
    if isinstance(value, types.FunctionType) and not value.__dict__ and value.__code__ not in _TOLD_APART:
        fixed = [value.__code__, value.__globals__]
        closure = tuple(map(cell_value, value.__closure__ or ()))
        held = (closure, value.__defaults__, tuple((value.__kwdefaults__ or {}).items()))
    elif isinstance(value, types.MethodType):
        fixed, held = [], (value.__func__, value.__self__)
    elif type(value) is functools.partial and not value.__dict__:
        fixed, held = [], (value.func, value.args, tuple(value.keywords.items()))
    elif type(value) is Gradient:
        fixed, held = [], tuple(vars(value).values())
    else:
        return _Identity(value)
    try:
        return *map(_Identity, (type(value), *fixed)), constant_key(held, (*enclosing, value))
    except MutableError:
        return _Identity(value)  # The front end will name the line that reads it, if any does.
