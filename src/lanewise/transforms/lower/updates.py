"""Settles each `update`: as a plain load and store where no other item can meet it, and else as an atomic."""

import dataclasses
import itertools
import warnings
from collections.abc import Sequence

from lanewise.analysis.access import constant_buffers
from lanewise.analysis.collisions import item_may_repeat, items_may_collide
from lanewise.analysis.dependence import Dependence, most_without_rivals
from lanewise.analysis.races import find_races
from lanewise.analysis.speculation import Assumptions
from lanewise.analysis.sums import Integers
from lanewise.analysis.tallies import identity
from lanewise.errors import KernelWarning
from lanewise.ir import Atomic, Buffer, Function, Op, Value
from lanewise.ir.swapping import swap
from lanewise.transforms.scalar.simplify import Simplifier

_KINDS = {"add": "add", "sub": "add", "and": "and", "or": "or", "xor": "xor", "not": "xor"}


def guard_races(function: Function, assumptions: Assumptions) -> None:
    """A launch that races gets another variant than one that does not, so that the runtime sees it and warns."""
    for race in find_races(function):
        if race.safe_size and (size := assumptions.size(function, race.axis)) is not None:
            assumptions.suppose(race.safe_size - size, wish=True)


def settle_updates(function: Function, assumptions: Assumptions, widest_atomic: int) -> Function:
    """Indexes must be flat. `widest_atomic` is in bits."""
    if all(op.code != "update" for op in function.body.walk()):
        return function
    return _Settler(function, assumptions, widest_atomic).run()


class _Settler(Simplifier):
    def __init__(self, function: Function, assumptions: Assumptions, widest_atomic: int) -> None:
        super().__init__(function)
        self.assumptions, self.widest_atomic = assumptions, widest_atomic
        changes = {op for op in function.body.walk() if op.code in ("update", "atomic")}
        self.integers = Integers(function, assumptions, changes)
        self.rivals: dict[Buffer | int, list[Op]] = {}
        for op in self.integers.ranges.places:
            self.rivals.setdefault(function.memory_of(op.buffer), []).append(op)
        self.contended: set[Op] = set()
        for ops in self.rivals.values():
            for pair in [*zip(ops, ops, strict=True), *itertools.combinations(ops, 2)]:
                is_open = any(op.code == "update" and op not in self.contended for op in pair)
                if is_open and items_may_collide(self.integers, *pair):
                    self.contended.update(pair)
        self.dependence = Dependence(function, constant_buffers(function)) if self.contended else None

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code != "update":
            return super().rewrite(op)
        buffer, offset, site = op.buffer, op.args[0], op.site

        def changed(old: Value) -> Value:
            self.mapping[op.blocks[0].params[0]] = old
            (new,) = self.inline(op.blocks[0])
            self.builder.site = site
            return new

        if op in self.contended and (obstacle := self._obstacle(buffer)):
            message = f"Several items may update one element of `{buffer.name}` here, and {obstacle}."
            warnings.warn_explicit(message, KernelWarning, site.filename, site.lineno)
        if buffer.is_unaligned:
            return []
        if op not in self.contended or buffer.type.bits > self.widest_atomic:
            (old,) = super().rewrite(Op("load", [offset], [buffer.type], buffer, site))
            return super().rewrite(Op("store", [offset, changed(old)], [], buffer, site))
        self._forget([op])
        site = self.builder.site = dataclasses.replace(site, is_update=True)
        if kind := self._kind(op):
            term = changed(identity(kind, buffer.type))
            self.builder.emit("atomic", [self.new(offset), term], [buffer.type], Atomic(buffer, kind))
        else:
            swap(self.builder, buffer, self.new(offset), changed)
        return []

    def _obstacle(self, buffer: Buffer) -> str | None:
        if buffer.is_unaligned:
            return "it is unaligned, so updates can be lost: pass a copy, or make the structured dtype with align=True"
        if buffer.type.bits > self.widest_atomic:
            return f"this device has no {buffer.type.bits}-bit atomics, so updates can be lost: use a 32-bit array"
        return None

    def _kind(self, update: Op) -> str | None:
        """The atomic that does the same, given what the update makes of that atomic's identity."""
        block = update.blocks[0]
        chain, reached = [], {block.params[0]}
        for op in block.ops:
            if not reached.isdisjoint(op.args):
                chain.append(op)
                reached.add(op.result)
        kinds = {_KINDS.get(op.code) for op in chain if op.code != "cast"}
        if len(kinds) != 1 or block.yields[0] not in reached:
            return None
        if not update.buffer.type.is_float:
            return kinds.pop() if all(value.type.is_integer for value in reached) else None
        if kinds != {"add"}:
            return None
        if self._is_surely_shared(update):
            return "add"
        # An element that one item has to itself keeps Python's roundings, and their order.
        if len(chain) > 1:
            return None
        rivals = self.rivals[self.source.memory_of(update.buffer)]
        return "add_in_order" if any(item_may_repeat(self.integers, update, other) for other in rivals) else "add"

    def _is_surely_shared(self, update: Op) -> bool:
        assert self.dependence is not None
        for id in self.dependence.alike_along(update):
            size = self.assumptions.size(self.source, id[1])
            if size is not None and self.assumptions.suppose(size - most_without_rivals(self.source, id) - 1):
                return True
        return False
