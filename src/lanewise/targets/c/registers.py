"""Keeps a short private array in registers, by choosing among its cells where an index is known only at run time.

One such index would otherwise put the whole array in memory, for the accesses with constant indexes too.
"""

from collections.abc import Sequence

from lanewise.analysis.cost import cost_of, sampled
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, Block, Buffer, Const, Function, Op, Space, Value, const
from lanewise.ir.algebra import number
from lanewise.transforms.scalar.simplify import Simplifier

_LONGEST = 16
_CHOICES_FOR_AN_ACCESS = 2
"""An access to memory takes about as long as this many comparisons and selects."""


def keep_in_registers(function: Function, assumptions: Assumptions, forced: bool) -> Function:
    def pays(buffer: Buffer) -> bool:
        def saving(op: Op) -> float:
            if op.code not in ("load", "store") or op.buffer is not buffer:
                return 0
            return _CHOICES_FOR_AN_ACCESS - (0 if isinstance(op.args[0], Const) else buffer.length)

        return forced or sampled(cost_of(function.body, saving), assumptions) > 0

    indexed = {op.buffer for op in function.body.walk() if _is_indexed(op)}
    chosen = {buffer for buffer in indexed if 0 < buffer.length <= _LONGEST and pays(buffer)}
    return _Chooser(function, chosen).run() if chosen else function


def _is_indexed(op: Op) -> bool:
    return op.code in ("load", "store") and op.buffer.space is Space.PRIVATE and not isinstance(op.args[0], Const)


class _Chooser(Simplifier):
    def __init__(self, function: Function, buffers: set[Buffer]) -> None:
        super().__init__(function)
        self.buffers = buffers

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "loop" and self._is_search(op.blocks[0]):
            return self._without_exits(op.blocks[0])
        if not (_is_indexed(op) and op.buffer in self.buffers):
            return super().rewrite(op)
        builder, buffer, index = self.builder, op.buffer, self.new(op.args[0])
        places = [const(index.type, place) for place in range(buffer.length)]
        cells = [builder.load(buffer, place) for place in places]
        if op.code == "load":
            found = cells[0]
            for place, cell in zip(places[1:], cells[1:], strict=True):
                found = builder.pure("select", builder.pure("eq", index, place), cell, found)
            return [found]
        self._forget([op])
        for place, cell in zip(places, cells, strict=True):
            builder.store(
                buffer, place, builder.pure("select", builder.pure("eq", index, place), self.new(op.args[1]), cell)
            )
        return []

    def _is_search(self, body: Block) -> bool:
        """Whether it is an unrolled loop over such arrays. Each of its exits would copy all their registers."""
        accesses = [op for op in body.ops if not op.is_pure and op.code != "break_if"]
        if (
            body.params
            or not accesses
            or body.ops[-1].args[:1] != [const(BOOL, True)]
            or body.ops[-1].code != "break_if"
        ):
            return False
        return all(
            op.code in ("load", "store") and op.buffer in self.buffers and number(op.args[0]) in range(op.buffer.length)
            for op in accesses
        )

    def _without_exits(self, body: Block) -> list[Value]:
        builder, pure = self.builder, self.builder.pure
        goes_on: Value = const(BOOL, True)
        results: list[Value] = []
        for op in body.ops:
            builder.site, args = op.site, self.news(op.args)
            if op.code == "break_if":
                pairs = zip(args[1:], results or args[1:], strict=True)
                results = [pure("select", goes_on, *pair) for pair in pairs]
                goes_on = pure("and", goes_on, pure("not", args[0]))
            elif op.code == "store":
                self._forget([op])
                builder.store(op.buffer, args[0], pure("select", goes_on, args[1], builder.load(op.buffer, args[0])))
            else:
                self.bind(op.results, self.rewrite(op))
        return results
