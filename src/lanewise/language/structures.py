"""Walks the tuples, lists, dicts and dataclasses in which a function on the host takes and gives its values."""

import copy
import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any


def members(value: Any) -> dict[Hashable, object] | None:
    """None for a leaf. A dataclass has those fields that its constructor takes."""
    if _is_leaf(type(value)):  # type: ignore[arg-type]
        return None
    if isinstance(value, (tuple, list)):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return dict(value)
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}


@functools.lru_cache(maxsize=64)
def _is_leaf(kind: type) -> bool:
    return not (issubclass(kind, tuple | list | dict) or dataclasses.is_dataclass(kind))


def leaves(value: object) -> Iterator[Any]:
    if (parts := members(value)) is None:
        yield value
    else:
        for part in parts.values():
            yield from leaves(part)


def mapped(change: Callable[[Any], object], value: Any, constructs: bool = True) -> Any:
    """With each leaf changed. If it `constructs`, a dataclass derives its other attributes anew; else they are None."""
    parts = members(value)
    if parts is None:
        return change(value)
    new: dict[Any, object] = {key: mapped(change, part, constructs) for key, part in parts.items()}
    if all(map(operator.is_, new.values(), parts.values())):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), new.values())
    made = copy.copy(value)
    if isinstance(value, list | dict):
        for key, part in new.items():
            made[key] = part
        return made
    derived = {*(field.name for field in dataclasses.fields(value)), *getattr(value, "__dict__", ())} - set(new)
    if derived and constructs:
        return dataclasses.replace(value, **new)
    for name, part in (dict.fromkeys(derived) | new).items():
        object.__setattr__(made, name, part)
    return made
