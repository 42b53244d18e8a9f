"""Names an array's memory without holding it, so that a record of work keeps nothing alive by itself."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.runtime.device import Device
from lanewise.runtime.memory.allocation import Kind
from lanewise.runtime.memory.layout import DType, Shape, is_packed


class Room(NamedTuple):
    """What memory must be like to stand in for an allocation."""

    device: Device
    kind: Kind
    nbytes: int


@dataclass(slots=True, eq=False, weakref_slot=True)
class Shadow:
    """The derivative of one allocation, for as long as that is tracked. It is laid out like the allocation."""

    room: Room
    dtype: DType
    """Of the real numbers in it."""


@dataclass(slots=True, eq=False)
class Store:
    """One allocation, until something that the trace cannot follow writes it; or one array that is not Lanewise's."""

    room: Room
    is_foreign: bool = False
    is_replayable: bool = False
    """The recorded work says what it holds."""
    is_new: bool = False
    """It was made during the call, so to keep it costs memory."""
    shadow: Shadow | None = None
    watch: object = None
    """A weak reference, which forgets it when the allocation goes."""


class Layout(NamedTuple):
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    def covers(self, room: Room) -> bool:
        return math.prod(self.shape) * self.dtype.itemsize == room.nbytes and is_packed(self)


class Window(NamedTuple):
    """An array as a part of a store, whose bytes it uses from `low` up to `high`."""

    store: Store
    layout: Layout
    low: int
    high: int

    @property
    def is_whole(self) -> bool:
        """Whether it covers each byte."""
        count = self.layout.dtype.itemsize
        for length in self.layout.shape:
            count *= length
        return count == self.high - self.low == self.store.room.nbytes
