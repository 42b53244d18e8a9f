"""Scratch memory. It is used again, since fresh pages cost the host more than most kernels' work on them."""

import functools
import sys
from collections import defaultdict
from collections.abc import MutableMapping
from typing import cast

import numpy as np

from lanewise.runtime.memory.allocation import Allocation, Bytes
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.layout import DType, Shape, dense_strides
from lanewise.runtime.memory.view import Operand

from . import moves
from .stores import Layout, Room, Shadow

_MOST_VIEWS = 16
_UNSHARED = 2
"""What `getrefcount` gives for an attribute that nothing else refers to."""


class Block:
    def __init__(self, allocation: Allocation, room: Room) -> None:
        self.allocation, self.room = allocation, room
        self._views: dict[Layout, Array] = {}

    def view(self, layout: Layout) -> Array:
        view = self._views.get(layout)
        if view is None:
            if len(self._views) == _MOST_VIEWS:
                self._views.clear()
            view = self._views[layout] = Array._over(self.allocation, *layout, False)
        return view

    @functools.cached_property
    def words(self) -> Array:
        return moves.words(self.allocation, 0, self.room.nbytes)

    def is_shared(self) -> bool:
        """Whether anything else refers to its memory."""
        vars(self).pop("words", None)
        self._views.clear()
        return sys.getrefcount(self.allocation) > _UNSHARED

    def dense(self, shape: Shape, dtype: DType) -> Array:
        return self.view(Layout(0, shape, dense_strides(shape, dtype.itemsize), dtype))


class Pool:
    def __init__(self) -> None:
        self._idle: defaultdict[Room, list[Block]] = defaultdict(list)
        self._idle_bytes = self._loans = 0
        self._used: set[Room] = set()
        self._lent: defaultdict[Room, list[Bytes]] = defaultdict(list)
        """Host memory that the user was given."""

    def take(self, room: Room, most_idle: float = np.inf) -> Block:
        """With undefined contents. Before it allocates, it frees idle blocks until they are within `most_idle`."""
        if blocks := self._idle.get(room):
            self._idle_bytes -= room.nbytes
            return blocks.pop()
        if self._idle_bytes > most_idle:
            self.trim(most_idle)
        lent = self._lent.get(room, [])
        for index in range(len(lent)):
            if sys.getrefcount(lent[index]) == sys.getrefcount(lent[index].base) == _UNSHARED:
                allocation = Allocation(*room, host=lent.pop(index))
                allocation.is_ours = True
                return Block(allocation, room)
        return Block(Allocation.new(*room), room)

    def lend(self, block: Block) -> None:
        """It goes to the user, and may be taken again once nothing refers to it. A GPU has a pool for that."""
        if block.room.device._gpu is None and block.room.kind != "shared":
            self._lent[block.room].append(cast(Bytes, block.allocation.host))
            self._used.add(block.room)
            self._loans += 1

    def zeros(self, room: Room) -> Block:
        moves.zero((block := self.take(room)).words)
        return block

    def give(self, block: Block) -> None:
        self._idle[block.room].append(block)
        self._used.add(block.room)
        self._idle_bytes += block.room.nbytes

    def settled(self) -> "Pool":
        """With only the sizes that it has met since the last time, and about two such times' loans."""
        for room in self._idle.keys() - self._used:
            self._idle_bytes -= len(self._idle.pop(room)) * room.nbytes
        for room, lent in list(self._lent.items()):
            del lent[: -2 * self._loans if room in self._used and self._loans else None]
            if not lent:
                del self._lent[room]
        self._used.clear()
        self._loans = 0
        return self

    def clear(self) -> None:
        self._idle.clear()
        self._lent.clear()
        self._idle_bytes = 0

    def trim(self, most_idle: float) -> None:
        """The sizes that it met first go first."""
        for room, blocks in list(self._idle.items()):
            while blocks and self._idle_bytes > most_idle:
                self._idle_bytes -= blocks.pop().room.nbytes
            if not blocks:
                del self._idle[room]


class Shadows:
    """The memory of shadows, which starts as zeros."""

    def __init__(self, blocks: MutableMapping[Shadow, Block], pool: Pool) -> None:
        self.blocks, self.pool = blocks, pool

    def view(self, shadow: Shadow | None, layout: Layout) -> Array:
        assert shadow is not None
        block = self.blocks.get(shadow)
        if block is None:
            block = self.blocks[shadow] = self.pool.zeros(shadow.room)
        return block.view(layout)

    def start_blank(self, shadow: Shadow | None, layout: Layout) -> bool:
        """If this is its first use and covers it, it is left undefined, and the caller must store every element."""
        assert shadow is not None
        if shadow in self.blocks or not layout.covers(shadow.room):
            return False
        self.blocks[shadow] = self.pool.take(shadow.room)
        return True

    def add(self, shadow: Shadow | None, layout: Layout, term: Operand | float) -> None:
        is_blank, own = self.start_blank(shadow, layout), self.view(shadow, layout)
        if isinstance(term, float):
            moves.add_number(own, term, is_blank)
        else:
            moves.add(own, term, is_blank)
