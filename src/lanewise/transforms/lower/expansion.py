"""Spells out the operations that stand for several: an `element` as arithmetic on strides, a `call` as its routine."""

import dataclasses
from collections import Counter
from collections.abc import Container, Sequence

from lanewise.ir import I64, Function, Op, Routine, Site, Value, const
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingBuilder, FoldingRewriter
from lanewise.transforms.scalar.simplify import Simplifier

_SMALLEST_SHARED = 12
"""A routine with fewer operations is no longer than a call of it."""


def flatten_indexes(function: Function) -> Function:
    return _Flattener(function).run()


class _Flattener(Simplifier):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code != "element":
            return super().rewrite(op)
        builder = self.builder
        offset: Value = const(I64, 0)
        for axis, index in enumerate(self.news(op.args)):
            stride = builder.slot(op.buffer.slot + 1 + op.buffer.ndim + axis)
            offset = builder.pure("add", offset, builder.pure("mul", index, stride))
        return [offset]


def expand_calls(function: Function, most_growth: float) -> Function:
    """A kernel that would grow by more keeps its calls of the commonest."""
    calls = {(op.callee.routine, *op.args): op.callee.routine for op in function.body.walk() if op.code == "call"}
    uses = Counter(calls.values())
    growth = {routine: routine.size * (count - 1) for routine, count in uses.items()}
    shared = set()
    for routine in sorted(growth, key=growth.__getitem__, reverse=True):
        if sum(growth.values()) >= most_growth and routine.size >= _SMALLEST_SHARED:
            shared.add(routine)
            growth[routine] = 0
    return remove_dead_code(_Expander(function, shared).run()) if calls else function


class _Expander(FoldingRewriter):
    def __init__(self, function: Function, shared: Container[Routine]) -> None:
        super().__init__(function)
        self.shared = shared

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code != "call" or op.callee.routine in self.shared:
            return self.copy(op)
        builder, routine, args = self.builder, op.callee.routine, self.news(op.args)
        if (op.callee, *args) not in builder.known:
            inliner = Inliner(builder, dataclasses.replace(op.site, routine=routine.name))
            inliner.bind(routine.body.params, args)
            for index, value in enumerate(inliner.inline(routine.body)):
                builder.known[(routine, index), *args] = value
        return [builder.known[op.callee, *args]]


class Inliner(FoldingRewriter):
    def __init__(self, builder: FoldingBuilder, site: Site) -> None:
        self.builder, self.mapping, self.site = builder, {}, site

    def rewrite(self, op: Op) -> Sequence[Value]:
        self.builder.site = self.site
        return self.copy(op)
