"""Finds data races with vector clocks.

Each item counts epochs, and begins a new one at each barrier and fence. An access by one item is ordered before
another item if its epoch is below that item's clock for it. Barriers join clocks. So does this chain: a fence, an
atomic write, an atomic read of the same cell by the other item, and a fence there.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

ItemId = tuple[int, ...]
Clock = dict[ItemId, int]
"""Never changed once made, since items share them."""
Kind = Literal["read", "write", "atomic read", "atomic write"]

_CONFLICTS: dict[Kind, tuple[Kind, ...]] = {
    "read": ("write", "atomic write"),
    "write": ("write", "read", "atomic write", "atomic read"),
    "atomic read": ("write",),
    "atomic write": ("write", "read"),
}


class Access(NamedTuple):
    kind: Kind
    item: ItemId
    epoch: int
    filename: str
    lineno: int
    array: str
    place: tuple[int, ...]


class Cell:
    """The last plain write to one place in memory, and each item's last access of every kind since."""

    __slots__ = ("accesses", "releases")

    def __init__(self) -> None:
        self.accesses: dict[Kind, dict[ItemId, Access]] = {}
        self.releases: list[Clock] = []

    @property
    def is_written(self) -> bool:
        return "write" in self.accesses or "atomic write" in self.accesses

    def copy(self) -> "Cell":
        other = Cell()
        other.accesses = {kind: dict(accesses) for kind, accesses in self.accesses.items()}
        other.releases = list(self.releases)
        return other

    def record(self, access: Access, known: Clock) -> Access | None:
        """Adds `access`, by an item whose clock is `known`. Gives an earlier access that it races with, if any."""
        for kind in _CONFLICTS[access.kind]:
            for earlier in self.accesses[kind].values() if kind in self.accesses else ():
                if earlier.item != access.item and earlier.epoch >= known.get(earlier.item, 0):
                    return earlier
        if access.kind == "write":
            self.accesses.clear()
        self.accesses.setdefault(access.kind, {})[access.item] = access
        return None


class Shadow:
    """The cells of one allocation, or of arguments that may overlap. A cell is as fine as the accesses need."""

    def __init__(self, starts_undefined: bool = False) -> None:
        self.unit = 16
        self.starts_undefined = starts_undefined
        self.cells: dict[int, Cell] = {}

    def cells_at(self, address: int, nbytes: int) -> list[Cell]:
        if (address | nbytes) % self.unit:
            self._split(self.unit // math.gcd(self.unit, address, nbytes))
        first = address // self.unit
        numbers = range(first, first + nbytes // self.unit)
        return [self.cells.get(number) or self.cells.setdefault(number, Cell()) for number in numbers]

    def _split(self, parts: int) -> None:
        self.unit //= parts
        self.cells = {
            number * parts + part: cell.copy() if part else cell
            for number, cell in self.cells.items()
            for part in range(parts)
        }


class Order:
    """What one item knows of the order of accesses."""

    __slots__ = ("item", "epoch", "known", "released", "observed")

    def __init__(self, item: ItemId) -> None:
        self.item = item
        self.epoch = 0
        self.known: Clock = {}
        self.released: Clock = {}  # What a fence has made ready for an atomic write to publish.
        self.observed: dict[Cell, int] = {}  # How many of a cell's releases wait for this item's next fence.

    def fence(self) -> None:
        acquired = [clock for cell, count in self.observed.items() for clock in cell.releases[:count]]
        self.epoch += 1
        self.known = self.released = _join([self.known, *acquired, {self.item: self.epoch}])
        self.observed = {}

    def pass_through(self, cell: Cell, writes: bool) -> None:
        """Takes note of an atomic operation on `cell`."""
        if cell.releases:
            self.observed = {**self.observed, cell: len(cell.releases)}
        if writes and self.released and not (cell.releases and cell.releases[-1] is self.released):
            cell.releases.append(self.released)


def meet(orders: Sequence[Order], is_barrier: bool) -> None:
    """These items have waited for each other, so one item's atomic may stand between the fences of the others."""
    released = _join(order.released for order in orders)
    observed: dict[Cell, int] = {}
    for order in orders:
        for cell, count in order.observed.items():
            observed[cell] = max(count, observed.get(cell, 0))
    for order in orders:
        order.released, order.observed = released, observed
    if is_barrier:
        known = _join([*(order.known for order in orders), {order.item: order.epoch + 1 for order in orders}])
        for order in orders:
            order.epoch += 1
            order.known = known


def _join(clocks: Iterable[Clock]) -> Clock:
    joined: Clock = {}
    for clock in {id(clock): clock for clock in clocks}.values():
        for item, epoch in clock.items():
            if epoch > joined.get(item, 0):
                joined[item] = epoch
    return joined
