"""Collectives over a sub-group: `sub_group_size` consecutive items of the work-group, all of which must reach them."""

import operator as _operator
from collections.abc import Callable as _Callable

from . import hints as _hints
from . import ids as _ids
from . import item as _item

__all__ = [
    "all", "any", "ballot", "barrier", "broadcast", "id", "lane", "reduce", "scan", "shuffle", "shuffle_down",
    "shuffle_up", "shuffle_xor", "size",
]  # fmt: skip


def size() -> int:
    """The number of items in a sub-group, a constant."""
    return _item.running_item("sub_group.size").sub_group_size


def id() -> int:
    """This sub-group's place in the work-group."""
    width = _item.running_item("sub_group.id").sub_group_size
    return _ids.local_linear_id() // width


def lane() -> int:
    """This item's place in its sub-group."""
    width = _item.running_item("sub_group.lane").sub_group_size
    return _ids.local_linear_id() % width


def barrier() -> None:
    """Waits for the sub-group, and orders its local and global memory accesses."""
    _item.running_item("sub_group.barrier").barrier(size())


def reduce(v: _hints.Shared, op: _Callable[..., object] = _operator.add) -> _hints.Shared:
    """All lanes' `v`, combined by the associative function `op`."""
    return _collective("reduce", v, op)


def scan(
    v: _hints.Shared, op: _Callable[..., object] = _operator.add, *, initial: object = None, exclusive: bool = False
) -> _hints.Shared:
    """`initial` and the `v` of the lanes up to this one, combined by `op`. `exclusive` leaves this lane's out."""
    return _collective("scan", v, op, initial, exclusive)


def broadcast(v: _hints.Shared, source: int = 0) -> _hints.Shared:
    """The `v` of lane `source`, on which all lanes must agree."""
    return _collective("broadcast", v, source)


def any(p: object) -> bool:
    """Whether `p` is true in some lane."""
    return _collective("any", p)


def all(p: object) -> bool:
    """Whether `p` is true in every lane."""
    return _collective("all", p)


def ballot(p: object) -> _hints.Number:
    """A `uint32` whose bit k is set if `p` is true in lane k."""
    return _collective("ballot", p)


def shuffle(v: _hints.Shared, lane: int) -> _hints.Shared:
    """The `v` of `lane`, or this item's own if the sub-group has no such lane."""
    return _collective("shuffle", v, lane)


def shuffle_up(v: _hints.Shared, n: int) -> _hints.Shared:
    """The `v` of the lane `n` below this one, or this item's own if there is none."""
    return _collective("shuffle_up", v, n)


def shuffle_down(v: _hints.Shared, n: int) -> _hints.Shared:
    """The `v` of the lane `n` above this one, or this item's own if there is none."""
    return _collective("shuffle_down", v, n)


def shuffle_xor(v: _hints.Shared, bits: int) -> _hints.Shared:
    """The `v` of the lane whose number is this one's `^ bits`, or this item's own if there is none."""
    return _collective("shuffle_xor", v, bits)


def _collective(name: str, *arguments: object) -> _hints.Number:
    return _item.running_item(f"sub_group.{name}").collective(name, size(), *arguments)
