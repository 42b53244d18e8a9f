"""Stands for an object that is an argument: it has the parts that the launch took, and its class's special methods."""

import functools
import types
from collections.abc import Mapping
from typing import cast

from lanewise.frontend.objects.parts import KEYS, OwnMethod
from lanewise.frontend.objects.structure import MISSING
from lanewise.ir.signature import Part

from .run import Runnable

_NOT_INHERITED = frozenset(
    f"__{name}__"
    for name in (
        *("init", "new", "del", "init_subclass", "class_getitem", "set_name", "hash"),
        *("getattr", "getattribute", "setattr", "delattr", "getitem", "contains"),
    )
)
_STATE = "__snapshot__"


class Snapshot:
    def __init__(self, kind: type, parts: dict[Part, object], runnable: Runnable) -> None:
        setattr(self, _STATE, (kind, parts, runnable))

    def __getattribute__(self, name: str) -> object:
        kind, parts, _ = object.__getattribute__(self, _STATE)
        if name == "__class__":  # So `isinstance` and `super()` take it for the object.
            return kind
        value = parts.get(Part("attribute", name), MISSING)
        if value is MISSING and name == "get" and issubclass(kind, Mapping):
            return lambda key, default=None: self[key] if parts.get(Part("contains", key)) else default
        if value is MISSING:
            raise AttributeError(name)
        return types.MethodType(value.function, self) if type(value) is OwnMethod else value  # type: ignore[arg-type]

    def __getitem__(self, key: object) -> object:
        return _by_key(self, Part("item", key), "__getitem__")  # type: ignore[arg-type]

    def __contains__(self, key: object) -> object:
        return _by_key(self, Part("contains", key), "__contains__")  # type: ignore[arg-type]


def snapshot(kind: type, parts: dict[Part, object], runnable: Runnable) -> object:
    if parts.get(KEYS) is not None:  # It is a plain dict, all of whose keys are known.
        return kind((key, parts.get(Part("item", key))) for key in cast(tuple[str, ...], parts[KEYS]))
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    special = (name for name in members if name.startswith("__") and name not in _NOT_INHERITED)
    written = tuple((name, members[name]) for name in special if isinstance(members[name], types.FunctionType))
    return _class_with(kind.__name__, written)(kind, parts, runnable)


@functools.lru_cache(maxsize=64)
def _class_with(name: str, methods: tuple[tuple[str, types.FunctionType], ...]) -> type[Snapshot]:
    return type(name, (Snapshot,), {"__hash__": object.__hash__, **dict(methods)})


def _by_key(holder: Snapshot, part: Part, method: str) -> object:
    kind, parts, runnable = object.__getattribute__(holder, _STATE)
    return parts[part] if type(part.name) is str else runnable(getattr(kind, method))(holder, part.name)
