"""Walks over the numbers and arrays in tuples, lists and records."""

import copy
from collections.abc import Callable
from typing import Any

from lanewise.frontend.objects.structure import field_names, is_frozen_dataclass


def mapped(function: Callable[..., object], value: Any, *others: Any) -> Any:
    """`value` with `function` of each leaf, and of the same leaf of `others`, where None stands for all Nones."""
    kind = type(value)
    if isinstance(value, tuple | list):
        columns = [[None] * len(value) if other is None else _parts(other) for other in others]
        parts = [mapped(function, *row) for row in zip(_parts(value), *columns, strict=True)]
        if all(new is old for new, old in zip(parts, _parts(value), strict=True)):
            return value
        return parts if isinstance(value, list) else _with_attributes(tuple.__new__(kind, parts), value)
    if not is_frozen_dataclass(kind):
        return function(value, *others)
    record = copy.copy(value)
    for place, name in enumerate(field_names(kind)):
        row = (None if other is None else _parts(other)[place] for other in (value, *others))
        object.__setattr__(record, name, mapped(function, *row))
    return record


def leaves(value: object, *others: object) -> list[tuple[Any, ...]]:
    """Each leaf of `value`, with the same leaf of `others`."""
    rows: list[tuple[Any, ...]] = []
    mapped(lambda *row: rows.append(row) or row[0], value, *others)  # type: ignore[func-returns-value]
    return rows


def _parts(value: Any) -> list[object]:
    if is_frozen_dataclass(type(value)):
        return [getattr(value, name) for name in field_names(type(value))]
    return list(tuple.__iter__(value) if isinstance(value, tuple) else value)


def _with_attributes(new: object, old: object) -> object:
    getattr(new, "__dict__", {}).update(getattr(old, "__dict__", {}))
    return new
