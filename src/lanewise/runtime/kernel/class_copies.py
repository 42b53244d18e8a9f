"""Copies the classes that a pickled kernel uses, and matches a worker's arguments to those copies."""

import collections
import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Iterable
from typing import Any

from lanewise.frontend.objects.captures import field_names, is_frozen_dataclass, is_record_class

_METHODS = (types.FunctionType, property, functools.cached_property, staticmethod, classmethod)


def reduce_class(kind: Any) -> tuple[Any, ...]:
    """A bare class of the same sort first, and then the members that its author wrote, which may refer back to it."""
    bases = tuple(base for base in kind.__bases__ if base is not typing.Generic)
    make: Any
    details: tuple[Any, ...]
    if issubclass(kind, enum.Enum):
        make, details = _new_enum, (bases, {name: member.value for name, member in kind.__members__.items()})
    elif issubclass(kind, tuple) and "_fields" in vars(kind):
        make, details = _new_named_tuple, (kind._fields, tuple(kind._field_defaults.values()))
    elif "__dataclass_fields__" in vars(kind):
        settings = {name: getattr(kind.__dataclass_params__, name) for name in ("eq", "order", "frozen")}
        fields = {field.name: _settings(field) for field in dataclasses.fields(kind)}
        make, details = _new_dataclass, (bases, settings, fields, "__post_init__" in vars(kind))
    else:
        make, details = types.new_class, (bases,)
    bare = vars(make(kind.__name__, *details))
    members = {name: member for name, member in vars(kind).items() if _is_written(kind, name, member, bare)}
    members |= {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    return make, (kind.__name__, *details), members, None, None, _fill_class


def _settings(field: dataclasses.Field[Any]) -> dict[str, Any]:
    settings = {name: getattr(field, name) for name in ("default", "default_factory", "init", "compare", "kw_only")}
    return {name: value for name, value in settings.items() if value is not dataclasses.MISSING}


def _is_written(kind: type, name: str, member: Any, bare: Any) -> bool:
    """Whether the class's body has it, and not just the machinery that made the class."""
    if bare.get(name) is not None:
        return _own_code(kind, member) is not None
    if name.startswith("__"):
        return isinstance(member, _METHODS) and not name.startswith("__annotate")
    return isinstance(member, _METHODS) or not hasattr(type(member), "__get__")


def _own_code(kind: type, member: Any) -> types.CodeType | None:
    """The code of a method that is defined in the class's body."""
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    if not isinstance(function, types.FunctionType):
        return None
    code = function.__code__
    is_own = f".{code.co_qualname}".endswith(f".{kind.__name__}.{code.co_name}")
    return code if is_own and not code.co_name.startswith("__annotate") else None


def _new_enum(name: str, bases: tuple[type, ...], members: dict[str, Any]) -> type:
    return types.new_class(name, bases, exec_body=lambda body: body.update(members))


def _new_named_tuple(name: str, fields: tuple[str, ...], defaults: tuple[Any, ...]) -> type:
    return collections.namedtuple(name, fields, defaults=defaults, rename=True)


def _new_dataclass(
    name: str, bases: tuple[type, ...], settings: dict[str, Any], fields: dict[str, Any], has_post_init: bool
) -> type:
    specs = [(field_name, Any, dataclasses.field(**options)) for field_name, options in fields.items()]
    # The generated __init__ calls __post_init__ only if the class has one by then.
    namespace = {"__post_init__": None} if has_post_init else {}
    return dataclasses.make_dataclass(name, specs, bases=bases, namespace=namespace, **settings)


def _fill_class(kind: type, members: dict[str, Any]) -> None:
    for name, member in members.items():
        setattr(kind, name, member)


def new_record(kind: Any, fields: Iterable[Any]) -> Any:
    """A tuple, `NamedTuple` or frozen dataclass with just these fields; its constructor might change them."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, fields)
    record = object.__new__(kind)
    for name, value in zip(field_names(kind), fields, strict=True):
        object.__setattr__(record, name, value)
    return record


class Twins:
    """The arguments of a launch travel apart from the kernel, so their classes are other objects than its copies.

    Left so, `mode is Mode.FAST` would be false, and two records of one class would not join.
    """

    def __init__(self, copies: Iterable[Any]) -> None:
        self._copies = {_outline(copy): copy for copy in copies}

    def localise(self, value: Any) -> Any:
        if isinstance(value, type | types.FunctionType):
            return self._copies.get(_outline(value), value)
        kind = type(value)
        if isinstance(value, enum.Enum):
            return self.localise(kind)(value.value)
        if isinstance(value, tuple):
            return new_record(self.localise(kind) if is_record_class(kind) else tuple, map(self.localise, value))
        if is_frozen_dataclass(kind):
            return new_record(self.localise(kind), [self.localise(getattr(value, name)) for name in field_names(kind)])
        return value


def _outline(value: Any) -> Any:
    """Equal for an object and its copy. Closures and lambdas share names and code, so they match only themselves."""
    module = "__main__" if value.__module__ == "__mp_main__" else value.__module__
    if isinstance(value, types.FunctionType):
        is_named = not value.__closure__ and "<" not in value.__qualname__
        return (module, value.__qualname__, value.__code__) if is_named else value
    fields = field_names(value) if is_record_class(value) else tuple(getattr(value, "__members__", ()))
    methods = {_own_code(base, member) for base in value.__mro__ for member in vars(base).values()}
    return module, value.__qualname__, fields, frozenset(methods)
