"""Walks the tuples, lists, dicts and dataclasses in which a function on the host takes and gives its values."""

import copy
import dataclasses
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any


def members(value: Any) -> dict[Hashable, object] | None:
    """None for a leaf. A dataclass has those fields that its constructor takes."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    return None


def leaves(value: object) -> Iterator[Any]:
    parts = members(value)
    if parts is None:
        yield value
    for part in (parts or {}).values():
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
