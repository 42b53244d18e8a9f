"""Collectives over the work-group, in linear-id order. Every item must reach them; they do not order memory."""

import operator as _operator
from collections.abc import Callable as _Callable

from . import hints as _hints
from . import item as _item

__all__ = ["all", "any", "broadcast", "reduce", "scan"]


def reduce(v: _hints.Shared, op: _Callable[..., object] = _operator.add) -> _hints.Shared:
    """All items' `v`, combined by the associative function `op`."""
    return _collective("reduce", v, op)


def scan(
    v: _hints.Shared, op: _Callable[..., object] = _operator.add, *, initial: object = None, exclusive: bool = False
) -> _hints.Shared:
    """`initial` and the `v` of the items up to this one, combined by `op`. `exclusive` leaves this item's out."""
    return _collective("scan", v, op, initial, exclusive)


def broadcast(v: _hints.Shared, source: int = 0) -> _hints.Shared:
    """The `v` of the item whose linear id is `source`, on which all items must agree."""
    return _collective("broadcast", v, source)


def any(p: object) -> bool:
    """Whether `p` is true for some item."""
    return _collective("any", p)


def all(p: object) -> bool:
    """Whether `p` is true for every item."""
    return _collective("all", p)


def _collective(name: str, *arguments: object) -> _hints.Number:
    return _item.running_item(f"group.{name}").collective(name, None, *arguments)
