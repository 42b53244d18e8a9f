"""Gives a thread several short items that lie a warp apart, and runs them in step.

One short item keeps too few loads in flight, and its block takes longer to start than to run. Neighbouring threads
still have neighbouring items, so accesses coalesce as before. It follows narrowing, which learns from the branches
that it takes apart.
"""

import dataclasses
from collections.abc import Sequence

from lanewise.analysis.cost import cost_of
from lanewise.ir import BOOL, I32, Block, Function, Op, Space, Value, const, undefined
from lanewise.ir.operations import ORDERS, PRINTS
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter

from .limits import WARP

SPREAD = 4
_MOST_COST = 100
_LARGEST_BODY = 400
_MOST_LOADED_BYTES = 16
"""An item that loads more keeps memory busy by itself."""


def can_spread(function: Function) -> bool:
    """Items that wait for each other must not share a thread."""
    is_plain = not (function.group_size or function.tile or function.buffers(Space.PRIVATE))
    return is_plain and not any(op.has(ORDERS | PRINTS) for op in function.body.walk())


def is_short(function: Function) -> bool:
    """A loop under a condition does not count, since most items may skip it."""
    ops = list(function.body.walk())
    if len(ops) > _LARGEST_BODY or any(op.code == "loop" for op in function.body.ops):
        return False
    looped = {inner for op in ops if op.code == "loop" for inner in op.walk()}
    loads = (op for op in ops if op.code == "load" and op not in looped)
    if sum(op.buffer.type.size for op in loads) > _MOST_LOADED_BYTES:
        return False
    return sum(cost_of(function.body, lambda op: 0 if op in looped else op.cost).values()) <= _MOST_COST


def spread_items(function: Function) -> Function:
    """For a function whose ids are 32-bit."""
    return _Spreader(function).run()


class _Spreader(FoldingRewriter):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.axis = function.ndim - 1
        self.mappings: list[dict[Value, Value]] = [{} for _ in range(SPREAD)]
        self.places: list[Value] = []
        self.place: Value = undefined(I32)

    def run(self) -> Function:
        pure, span = self.builder.pure, SPREAD * WARP
        first, size = (pure(code, type=I32, attr=self.axis) for code in ("global_id", "slot"))
        start = pure("and", first, const(I32, -span))
        lane = pure("and", pure("shr", first, const(I32, SPREAD.bit_length() - 1)), const(I32, WARP - 1))
        # The last run of a row may lack some threads, so there each takes neighbours.
        is_whole = pure("le", pure("add", start, const(I32, span), exact=True), size)
        step = pure("select", is_whole, const(I32, WARP), const(I32, 1))
        self.places.append(pure("select", is_whole, pure("or", start, lane), first))
        while len(self.places) < SPREAD:
            self.places.append(pure("add", self.places[-1], step, exact=True))
        self._in_step(self.source.body, [const(BOOL, True), *(pure("lt", place, size) for place in self.places[1:])])
        return remove_dead_code(dataclasses.replace(self.builder.function, tile=(*[1] * self.axis, SPREAD)))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "global_id" and op.axis == self.axis:
            return [self.builder.cast(self.place, op.result.type)]
        return self.copy(op)

    def _in_step(self, block: Block, actives: list[Value]) -> None:
        # Accesses in a row stay under one condition, where they can be wide.
        row: list[Op] = []
        for op in block.ops:
            joins = op.is_pure or (op.code in ("load", "store") and all(op.code == other.code for other in row))
            if not joins or any(arg.op in row for arg in op.args):
                self._for_each(row, actives)
                row = []
            if op.code in ("load", "store"):
                row.append(op)
            elif op.code == "if" and any(inner.code == "load" for side in op.blocks for inner in side.ops):
                self._branch(op, actives)
            else:
                self._for_each([op], [const(BOOL, True)] * SPREAD if op.is_pure else actives)
        self._for_each(row, actives)

    def _for_each(self, ops: list[Op], actives: list[Value]) -> None:
        block = Block(ops=ops, yields=[result for op in ops for result in op.results])
        for mapping, place, active in zip(self.mappings, self.places, actives, strict=True):
            self.mapping, self.place = mapping, place
            if active is const(BOOL, True) or not ops:
                self.inline(block)
            else:
                self.builder.site = ops[0].site
                skipped = Block(yields=[undefined(result.type) for result in block.yields])
                self.bind(block.yields, self.builder.branch(active, self.nested(block), skipped))

    def _branch(self, op: Op, actives: list[Value]) -> None:
        pure = self.builder.pure
        self.builder.site = op.site
        conditions = [mapping.get(op.args[0], op.args[0]) for mapping in self.mappings]
        for side, taken in zip(op.blocks, (conditions, [pure("not", c) for c in conditions]), strict=True):
            self._in_step(side, [pure("and", *pair) for pair in zip(actives, taken, strict=True)])
        self.builder.site = op.site
        for mapping, condition in zip(self.mappings, conditions, strict=True):
            self.mapping = mapping
            pairs = zip(*(self.news(side.yields) for side in op.blocks), strict=True)
            self.bind(op.results, [pure("select", condition, *pair) for pair in pairs])
