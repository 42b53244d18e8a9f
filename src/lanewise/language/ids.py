"""A work-item's place. Without an axis, each function gives a tuple, or an `int` in a 1-D launch."""

from collections.abc import Iterable
from operator import floordiv, mod
from typing import Any, TypeAlias, overload

from .item import running_item

_OneForEachAxis: TypeAlias = Any
"""Only the launch says whether it is an `int` or a tuple."""


@overload
def global_id(d: int) -> int: ...
@overload
def global_id(d: None = None) -> _OneForEachAxis: ...
def global_id(d: int | None = None) -> int | tuple[int, ...]:
    """This item's place in the launch along axis `d`."""
    return _along(d, running_item("global_id").global_id)


@overload
def global_size(d: int) -> int: ...
@overload
def global_size(d: None = None) -> _OneForEachAxis: ...
def global_size(d: int | None = None) -> int | tuple[int, ...]:
    """The launch's size along axis `d`."""
    return _along(d, running_item("global_size").global_size)


@overload
def local_id(d: int) -> int: ...
@overload
def local_id(d: None = None) -> _OneForEachAxis: ...
def local_id(d: int | None = None) -> int | tuple[int, ...]:
    """This item's place in its work-group along axis `d`."""
    item = running_item("local_id")
    return _along(d, map(mod, item.global_id, item.group_size))


@overload
def group_size(d: int) -> int: ...
@overload
def group_size(d: None = None) -> _OneForEachAxis: ...
def group_size(d: int | None = None) -> int | tuple[int, ...]:
    """The work-group's size along axis `d`, a constant."""
    return _along(d, running_item("group_size").group_size)


@overload
def group_id(d: int) -> int: ...
@overload
def group_id(d: None = None) -> _OneForEachAxis: ...
def group_id(d: int | None = None) -> int | tuple[int, ...]:
    """The work-group's place in the launch along axis `d`."""
    item = running_item("group_id")
    return _along(d, map(floordiv, item.global_id, item.group_size))


@overload
def group_count(d: int) -> int: ...
@overload
def group_count(d: None = None) -> _OneForEachAxis: ...
def group_count(d: int | None = None) -> int | tuple[int, ...]:
    """The number of work-groups along axis `d`."""
    item = running_item("group_count")
    return _along(d, map(floordiv, item.global_size, item.group_size))


def local_linear_id() -> int:
    """This item's place in its work-group as one number; the last axis varies fastest."""
    item = running_item("local_linear_id")
    linear = 0
    for place, size in zip(item.global_id, item.group_size, strict=True):
        linear = linear * size + place % size
    return linear


def _along(axis: int | None, numbers: Iterable[int]) -> int | tuple[int, ...]:
    values = tuple(numbers)
    if axis is None:
        return values[0] if len(values) == 1 else values
    return values[axis]
