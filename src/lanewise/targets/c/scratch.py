"""Moves the new arrays that fit neither a thread's nor a block's own memory to the device's.

That memory has a fixed number of *berths*, however large the launch is. A block locks one when it starts, waiting if
all are taken, and frees it when it ends. So launches on different queues can share it too.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lanewise.ir import I64, U32, Atomic, Block, Buffer, Function, Op, Space, Value, const
from lanewise.ir.operations import ACCESSES
from lanewise.transforms.arrays.control import Control, Values
from lanewise.transforms.scalar.folding import FoldingRewriter

from .limits import WARP, Limits

MOST_PRIVATE, _MOST_LOCAL = 4 << 10, 96 << 10
_RESERVED_LOCAL = 10 << 10
"""For the printer's own arrays."""
_MOST_BYTES = 1 << 28
"""For all the berths, unless one needs more."""
_THREADS_FOR_EACH_UNIT = 1024


class Berths(NamedTuple):
    locks: Buffer
    own: Buffer
    """One cell of local memory, with the number of this block's berth."""


def move_to_scratch(function: Function, limits: Limits) -> tuple[Function, Berths | None]:
    room = min(_MOST_LOCAL, limits.local_memory - _RESERVED_LOCAL) * limits.blocks_of(function.group_size)
    moved = _overflow(function, Space.PRIVATE, MOST_PRIVATE)
    moved += _overflow(function, Space.LOCAL, room) if function.team else []
    if not moved:
        return function, None
    group_size = function.group_size or (1,) * (function.ndim - 1) + (min(WARP, limits.max_group_size),)
    threads = math.prod(group_size)
    cells = {buffer: buffer.length * (threads if buffer.space is Space.PRIVATE else 1) for buffer in moved}
    resident = limits.compute_units * (2 * threads if limits.items_in_lanes else _THREADS_FOR_EACH_UNIT) // threads
    count = max(min(resident, _MOST_BYTES // sum(n * buffer.type.size for buffer, n in cells.items())), 1)
    berths = Berths(
        Buffer("scratch locks", U32, Space.SCRATCH, count, np.zeros(count, np.uint32)),
        Buffer("scratch berth", U32, Space.LOCAL, 1),
    )
    buffers = {old: dataclasses.replace(old, space=Space.SCRATCH, length=n * count) for old, n in cells.items()}
    return _Mover(function, group_size, buffers, berths).run(), berths


def _overflow(function: Function, space: Space, room: int) -> list[Buffer]:
    """The largest new arrays, until the rest fit. A team's local arrays are all new."""
    arrays = [buffer for buffer in function.buffers(space) if buffer.ndim or space is Space.LOCAL]
    arrays.sort(key=lambda buffer: buffer.length * buffer.type.size)
    totals = itertools.accumulate(buffer.length * buffer.type.size for buffer in arrays)
    return [buffer for buffer, total in zip(arrays, totals, strict=True) if total > room]


class _Mover(FoldingRewriter):
    """A kernel without groups gets groups of one warp."""

    def __init__(
        self, function: Function, group_size: tuple[int, ...], buffers: dict[Buffer, Buffer], berths: Berths
    ) -> None:
        super().__init__(function)
        self.builder.function.group_size = group_size
        self.builder.function.team = function.team if function.group_size else 1
        self.buffers, self.berths, self.threads = buffers, berths, math.prod(group_size)
        self.control = control = Control(self.builder)
        self.thread = self.builder.pure("local_index", type=I64)
        self.builder.site = dataclasses.replace(self.builder.site, routine="scratch")
        control.when(control.pure("eq", self.thread, 0), self._lock)
        self.builder.emit("barrier")
        self.berth = self.builder.cast(self.builder.load(berths.own, const(I64, 0)), I64)

    def run(self) -> Function:
        control, last = self.control, self.source.ndim - 1
        is_real = True if self.source.group_size else control.pure("lt", self._id(last), self.builder.slot(last))
        control.when(control.value(is_real), lambda: self.inline(self.source.body))
        return self.builder.function

    def _lock(self) -> Values:
        builder, pure, count = self.builder, self.control.pure, self.berths.locks.length
        first = pure(
            "and", builder.pure("group_id", type=I64, attr=self.source.ndim - 1), (1 << count.bit_length() - 1) - 1
        )
        with builder.inside(Block([Value(I64)])) as body:
            (berth,) = body.params
            swap = [berth, const(U32, 0), const(U32, 1)]
            old = builder.emit("atomic", swap, [U32], Atomic(self.berths.locks, "compare_exchange")).result
            builder.emit("break_if", [pure("eq", old, const(U32, 0)), berth])
            body.yields = [pure("select", pure("eq", berth, count - 1), 0, pure("add", berth, 1))]
        # Passes do not see that the epilogue reads it, and would drop a plain store.
        taken = builder.cast(builder.loop([first], body, [I64])[0], U32)
        builder.emit("atomic", [const(I64, 0), taken], [U32], Atomic(self.berths.own, "exchange"))
        return []

    def _id(self, axis: int) -> Value:
        pure, group = self.control.pure, self.builder.pure("group_id", type=I64, attr=axis)
        return pure("add", pure("mul", group, self.threads), self.thread) if axis == self.source.ndim - 1 else group

    def _cell(self, buffer: Buffer, offset: Value) -> Value:
        """The threads' private arrays are interleaved."""
        pure, offset = self.control.pure, self.builder.cast(offset, I64)
        place = pure("add", pure("mul", self.berth, buffer.length), offset)
        return pure("add", pure("mul", place, self.threads), self.thread) if buffer.space is Space.PRIVATE else place

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "global_id" and not self.source.group_size:
            return [self._id(op.axis)]
        if not op.has(ACCESSES) or op.buffer not in self.buffers:
            return self.copy(op)
        buffer = self.buffers[op.buffer]

        def zero(offset: Value, carried: Values) -> Values:
            self.builder.store(buffer, self._cell(op.buffer, offset), const(buffer.type, 0))
            return []

        if op.code == "clear":
            return self.control.repeat(0, op.buffer.length, zero)
        offset, *values = self.news(op.args)
        types = [result.type for result in op.results]
        attribute = op.atomic._replace(buffer=buffer) if op.code == "atomic" else buffer
        return self.builder.emit(op.code, [self._cell(op.buffer, offset), *values], types, attribute).results
