"""A chosen argument arrives as a copy, which shares the original's memory until either is about to be written."""

import weakref

from lanewise.runtime.interop import exports
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.allocation import Allocation
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import Operand
from lanewise.runtime.schedule.queue import blocking_queue

from . import moves
from .blocks import Pool
from .stores import Room


class Loans:
    def __init__(self) -> None:
        self.open: dict[int, list[tuple[weakref.ref[Allocation], Pool]]] = {}
        """The copies that a write to an allocation concerns, by its `id`."""

    def borrow(self, array: Operand, pool: Pool) -> Array | None:
        """None unless every later write to the array will be announced."""
        if not (isinstance(array, Array) and _can_lend(array)):
            return None
        original = array._allocation
        copy = Allocation(original.device, "device", original.nbytes, original.host, *original.blocks.values())
        copy.is_ours, copy.views = True, {}
        for allocation in (original, copy):
            self.open.setdefault(id(allocation), []).append((weakref.ref(copy), pool))
        return Array._over(copy, 0, array.shape, array.strides, array.dtype, False)

    def end(self, *keys: int) -> None:
        """Each copy gets memory of its own, if anything still refers to it."""
        for key in keys:
            for reference, pool in self.open.get(key, ()):
                if (copy := reference()) is not None and copy.views is not None:
                    _part(copy, pool)
            self.open.pop(key, None)


def _can_lend(array: Array) -> bool:
    own = array._allocation
    is_whole = 0 < array.nbytes == own.nbytes and layout.is_packed(array) and array.dtype.isnative
    is_idle = own.is_free and not (own.opened or own.captures)
    is_plain = own.is_ours and own.kind == "device" and own.views is None
    return is_whole and is_idle and is_plain and all(line.is_settled(ticket) for line, ticket in [*own.uses.items()])


def _part(copy: Allocation, pool: Pool) -> None:
    source = moves.words(copy, 0, copy.nbytes)
    pool.lend(block := pool.take(Room(copy.device, copy.kind, copy.nbytes)))
    moves.copy_words(block.words, source)
    if copy.blocks or not copy.is_quiet:
        blocking_queue(copy.device).wait()
        exports.settle(source)  # Other queues may still be reading the original through it.
    own = block.allocation
    copy.host, copy.blocks, copy.memory, copy.address = own.host, own.blocks, own.memory, own.address
    for reference in list((copy.views or {}).values()):
        if (view := reference()) is not None:
            view._extent, view._numpy = (copy.address + view._offset, view._shape, view._strides, copy.memory), None
    copy.views = None
