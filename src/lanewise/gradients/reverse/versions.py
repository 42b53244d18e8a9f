"""What a store held at one time, and the steps that refer to that."""

import math
from collections.abc import Sequence

from lanewise.gradients.memory import moves
from lanewise.gradients.memory.blocks import Block, Pool
from lanewise.gradients.memory.stores import Layout, Room, Store
from lanewise.gradients.operations.base import Numbers, Operation
from lanewise.runtime.memory.array import Array

ALIGNMENT = 64
"""A copy keeps its bytes' addresses up to this, so that the same variants suit it."""


class Version:
    """It has the store's bytes from `low` up to `high`. It stays in the user's array until those are overwritten."""

    __slots__ = ("base", "block", "counted", "high", "holders", "is_copy", "low")

    def __init__(self, block: Block, low: int, high: int, is_pinned: bool, is_copy: bool = False) -> None:
        self.block, self.low, self.high, self.is_copy = block, low, high, is_copy
        self.base = 0
        """The store's byte at which the block starts."""
        self.counted = 0
        """Its share of the bytes that are kept."""
        self.holders = math.inf if is_pinned else 0
        """The checkpoints that have it. One that no step could make again is *pinned*: it has no end of them."""

    @staticmethod
    def empty(pool: Pool, room: Room, low: int, high: int) -> "Version":
        base = low - low % ALIGNMENT
        version = Version(pool.take(room._replace(nbytes=high - base)), low, high, is_pinned=False, is_copy=True)
        version.base = base
        return version

    def words(self, low: int, high: int) -> Array:
        return moves.words(self.block.allocation, low - self.base, high - low)

    def view(self, layout: Layout) -> Array:
        return self.block.view(layout._replace(offset=layout.offset - self.base) if self.base else layout)


class Arrival(Operation):
    """Gives a store contents that no step made."""

    def __init__(self, store: Store, version: Version) -> None:
        super().__init__(())
        self.store, self.version = store, version


Step = tuple[Operation, Numbers, Sequence[Version]]
"""With a version for each of the operation's needs, unless those were given up for checkpoints."""
