"""Brings the arguments of a launch into the world of an unpickled kernel.

They travel apart from it, so their classes and functions are *twins* of its copies: other objects for the same thing.
Left so, `mode is Mode.FAST` would be false, and two records of one class would not join.
"""

import contextlib
import enum
import functools
import os
import pickle
import time
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from cloudpickle.cloudpickle import _get_or_create_tracker_id

from lanewise.frontend.objects.keys import MutableError, constant_key
from lanewise.frontend.objects.structure import field_names, is_record_class

from . import by_value
from .by_value import Definition

_STARTED = time.time_ns()


class Identity(NamedTuple):
    """How another process may come to hold a class."""

    tracker: str
    """cloudpickle's id for it, which follows it from process to process."""
    name: tuple[str, str] | None
    """Its module and name, if plain pickle can send it by those."""
    process: tuple[int, int]


_OF_COPIES: weakref.WeakKeyDictionary[Definition, Identity | None] = weakref.WeakKeyDictionary()
"""A copy passes on its original's, since a scheduler may pickle a kernel again."""


def identify(value: Definition) -> Identity | None:
    if value in _OF_COPIES or not isinstance(value, type):
        return _OF_COPIES.get(value)
    name = _name(value) if by_value.has_own_name(value) else None
    return Identity(_get_or_create_tracker_id(value), name, (os.getpid(), _STARTED))


class Twins:
    def __init__(self, copies: Iterable[tuple[Definition, Identity | None]]) -> None:
        self._copies = list(copies)
        _OF_COPIES.update(self._copies)
        self._load = functools.lru_cache(maxsize=64)(self._unpack)  # So that equal arguments stay equal constants.

    def localise(self, arguments: object) -> object:
        """What is no twin may still refer to one, as a helper or a subclass does, and is then copied too."""
        met: dict[int, object] = {}
        _replaced(arguments, lambda value: met.setdefault(id(value), value))
        originals = list(met.values())
        copies = [self._copy_of(value) for value in originals]
        if any(copy is value for copy, value in zip(copies, originals, strict=True)):
            with contextlib.suppress(pickle.PicklingError, TypeError):  # The front end judges what cannot be copied.
                packer = _Repacker(self._index_of)
                packer.add(originals)
                copies = self._load(packer.file.getvalue()) if packer.has_twins else originals
        places = dict(zip(met, copies, strict=True))
        return _replaced(arguments, lambda value: places[id(value)])

    def _copy_of(self, value: object) -> object:
        return value if (index := self._index_of(value)) is None else self._copies[index][0]

    def _index_of(self, value: object) -> int | None:
        if not isinstance(value, Definition):
            return None
        for index, (copy, identity) in enumerate(self._copies):
            if copy is value or (_name(copy) == _name(value) and self._is_twin(value, copy, identity)):
                return index
        return None

    def _is_twin(self, value: Definition, copy: Definition, sent: Identity | None) -> bool:
        if isinstance(value, type):
            if not isinstance(copy, type) or sent is None or (own := identify(value)) is None:
                return False
            # In the sender's own process, another class under the same name is a later one.
            is_namesake = own.name is not None and own.name == sent.name and own.process != sent.process
            return own.tracker == sent.tracker or (is_namesake and _outline(value) == _outline(copy))
        # Closures and lambdas share names and code with others that mean something else.
        if isinstance(copy, type) or value.__closure__ or "<" in value.__qualname__ or value.__code__ != copy.__code__:
            return False
        try:
            return constant_key(_replaced(_settings(value), self._copy_of)) == constant_key(_settings(copy))
        except MutableError:
            return False

    def _unpack(self, payload: bytes) -> list[object]:
        return list(_Reunpacker(payload, [copy for copy, _ in self._copies]).take())


class _Repacker(by_value.Packer):
    def __init__(self, index_of: Callable[[object], int | None]) -> None:
        super().__init__()
        self._index_of = index_of
        self.has_twins = False

    def persistent_id(self, value: object) -> int | None:
        index = self._index_of(value)
        self.has_twins |= index is not None
        return index


class _Reunpacker(by_value.Unpacker):
    def __init__(self, payload: bytes, copies: list[Definition]) -> None:
        super().__init__(payload)
        self._copies = copies

    def persistent_load(self, index: int) -> Definition:
        return self._copies[index]


def _replaced(value: object, replace: Callable[[object], object], outer: tuple[object, ...] = ()) -> object:
    """With `replace` applied to each callable in it, and to the class of each record and enum member."""
    kind, inner = type(value), functools.partial(_replaced, replace=replace, outer=(*outer, value))
    if isinstance(value, enum.Enum):
        return by_value.member_of(replace(kind), value._name_, value._value_)  # type: ignore[arg-type]
    if kind is tuple:
        return tuple(map(inner, value))  # type: ignore[call-overload]
    if by_value.is_record(value) and not any(value is holder for holder in outer):
        items, attributes = by_value.take_apart(value)
        record = by_value.new_record(replace(kind), map(inner, items))  # type: ignore[arg-type]
        by_value.fill_record(record, {name: inner(part) for name, part in attributes.items()})
        return record
    return replace(value) if callable(value) else value


def _name(value: Definition) -> tuple[str, str]:
    return "__main__" if value.__module__ == "__mp_main__" else value.__module__, value.__qualname__


def _settings(function: types.FunctionType) -> tuple[object, ...]:
    return function.__defaults__, tuple((function.__kwdefaults__ or {}).items()), tuple(vars(function).items())


def _outline(kind: type) -> Hashable:
    """It tells a class from the one that a later edit of its file made."""
    fields = field_names(kind) if is_record_class(kind) else tuple(getattr(kind, "__members__", ()))
    members = vars(kind).values()
    methods = (getattr(member, name, member) for member in members for name in ("__func__", "fget", "func"))
    codes = {method.__code__ for method in methods if isinstance(method, types.FunctionType)}
    return fields, frozenset(code for code in codes if code.co_qualname.endswith(f"{kind.__name__}.{code.co_name}"))
