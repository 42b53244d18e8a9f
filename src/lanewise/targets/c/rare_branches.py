"""Puts the math library's branches for rare inputs behind one test, where several do not depend on each other.

Each branch costs a warp four instructions even if no thread takes it, and nothing is scheduled across it.
"""

import functools
import itertools
from collections.abc import Iterator

from lanewise.ir import Block, Function, Op, Space, Value
from lanewise.transforms.rewriter import Rewriter

_MOST_TOGETHER = 8
"""All of their inputs are in registers at once."""


def is_rare(op: Op) -> bool:
    """Whether it is a routine's branch that most items skip."""
    if op.code != "if" or not op.site.routine or op.blocks[1].ops:
        return False
    effects = (inner for inner in op.walk() if not inner.is_pure and inner.code != "if")
    return all(inner.code == "load" and inner.buffer.space is Space.TABLE for inner in effects)


def join_rare_branches(function: Function) -> Function:
    """Only in loops: elsewhere the registers that it takes would be missed more, for hiding the time of loads."""
    bodies = (op.blocks[0] for op in function.body.walk() if op.code == "loop")
    crowded = {body for body in bodies if sum(map(is_rare, body.ops)) > 1}
    return _Joiner(function, crowded).run() if crowded else function


def _stretches(ops: list[Op]) -> Iterator[list[Op]]:
    """Within each, operations may come in any order that their values allow."""
    stretch: list[Op] = []
    count = 0
    for op in ops:
        stretch.append(op)
        count += (rare := is_rare(op))
        if count == _MOST_TOGETHER or not (rare or op.is_pure or op.code == "load"):
            yield stretch
            stretch, count = [], 0
    yield stretch


class _Joiner(Rewriter):
    def __init__(self, function: Function, blocks: set[Block]) -> None:
        super().__init__(function)
        self.blocks = blocks

    def inline(self, block: Block) -> list[Value]:
        if block not in self.blocks:
            return super().inline(block)
        for stretch in _stretches(block.ops):
            rounds: dict[Op | None, int] = {}
            """Odd for a rare branch, and even for what comes between those."""
            for op in stretch:
                inside = list(op.walk())
                inputs = [
                    arg for inner in inside for arg in (*inner.args, *(y for b in inner.blocks for y in b.yields))
                ]
                ready = max((rounds.get(value.op, 0) + 1 & ~1 for value in inputs), default=0)
                rounds[op] = (
                    ready + 1 if is_rare(op) else ready if op.is_pure or op.code == "load" else 2 * len(stretch)
                )
            for number, group in itertools.groupby(sorted(stretch, key=rounds.__getitem__), rounds.__getitem__):
                together = Block(ops=list(group))
                if number % 2 and len(together.ops) > 1:
                    self._join(together)
                else:
                    super().inline(together)
        return self.news(block.yields)

    def _join(self, branches: Block) -> None:
        builder, results = self.builder, [result for op in branches.ops for result in op.results]
        builder.site = branches.ops[0].site
        conditions = dict.fromkeys(self.new(op.args[0]) for op in branches.ops)
        is_any = functools.reduce(functools.partial(builder.pure, "or"), conditions)
        with builder.inside(Block()) as then:
            super().inline(branches)
            then.yields = self.news(results)
        usual = Block(yields=[self.new(value) for op in branches.ops for value in op.blocks[1].yields])
        self.bind(results, builder.branch(is_any, then, usual))
