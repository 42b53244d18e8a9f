"""Finds where the lanes of a team must wait for each other: between accesses of different lanes to the same memory."""

import functools
import operator
from collections.abc import Container
from dataclasses import dataclass

from lanewise.ir import Block, Buffer, Function, Op, Space
from lanewise.ir.operations import ACCESSES, READS, WRITES

Memories = frozenset[Buffer | int]


@dataclass(frozen=True)
class _Accesses:
    read: Memories = frozenset()
    written: Memories = frozenset()
    written_by_all: Memories = frozenset()
    """The others are written by the first lane alone."""

    def __or__(self, other: "_Accesses") -> "_Accesses":
        return _Accesses(
            self.read | other.read, self.written | other.written, self.written_by_all | other.written_by_all
        )

    def must_precede(self, later: "_Accesses") -> bool:
        clashes = later.written & (self.read | self.written_by_all), self.written & (later.read | later.written_by_all)
        return any(clashes)


class Meetings:
    def __init__(self, function: Function, spread: Container[Op]) -> None:
        self.function, self.spread = function, spread
        self.before: set[Op] = set()
        self._block(function.body, _Accesses(), [])

    def _block(self, block: Block, pending: _Accesses, exits: list[_Accesses]) -> _Accesses:
        for op in block.ops:
            if op.code == "break_if":
                exits.append(pending)
            elif op.code == "if":
                pending = self._block(op.blocks[0], pending, []) | self._block(op.blocks[1], pending, [])
            elif op.blocks and op not in self.spread:
                pending = self._repeated(op, pending)
            elif (own := self._accesses(op)) != _Accesses():
                if pending.must_precede(own):
                    self.before.add(op)
                pending = own if op in self.before else pending | own
        return pending

    def _repeated(self, loop: Op, pending: _Accesses) -> _Accesses:
        while True:
            exits: list[_Accesses] = []
            after = functools.reduce(
                operator.or_, (self._block(block, pending, exits) for block in loop.blocks), pending
            )
            if after == pending:
                return functools.reduce(operator.or_, exits) if exits else pending
            pending = after

    def _accesses(self, op: Op) -> _Accesses:
        shared = [inner for inner in op.walk() if inner.has(ACCESSES) and inner.buffer.space is not Space.PRIVATE]
        read, written = (
            frozenset(self.function.memory_of(inner.buffer) for inner in shared if inner.has(trait))
            for trait in (READS, WRITES)
        )
        is_by_all = op in self.spread or op.code == "clear"
        return _Accesses(frozenset() if op.code == "atomic" else read, written, written if is_by_all else frozenset())
