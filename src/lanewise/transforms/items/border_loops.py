"""Puts the first test of a loop such as `while x < 0 or x >= width` before it, where the interior can settle that."""

import itertools
from collections.abc import Sequence

from lanewise.analysis.counted import counted
from lanewise.analysis.shapes import Shapes, along_axis
from lanewise.ir import Block, Function, Op, Value
from lanewise.transforms.scalar.simplify import Simplifier

_LONGEST_HEAD = 10


def guard_border_loops(function: Function) -> Function:
    loops = [op for op in function.body.walk() if op.code == "loop" and not op.site.routine and not counted(op)]
    axes = [along_axis(function, axis) for axis in range(function.ndim if loops else 0)]
    guarded = {loop for loop in loops if _starts_at_a_place(loop, axes)}
    return _Guard(function, guarded).run() if guarded else function


def _head(loop: Op) -> list[Op]:
    return [*itertools.takewhile(lambda op: op.is_pure, loop.blocks[0].ops)]


def _starts_at_a_place(loop: Op, axes: list[Shapes]) -> bool:
    body, head = loop.blocks[0], _head(loop)
    if len(head) > min(_LONGEST_HEAD, len(body.ops) - 1) or body.ops[len(head)].code != "break_if":
        return False
    firsts = dict(zip(body.params, loop.args, strict=True))
    tested = [firsts[arg] for op in head if op.code in ("lt", "le") for arg in op.args if arg in firsts]
    return any(shapes[first] for first in tested for shapes in axes)


class _Guard(Simplifier):
    def __init__(self, function: Function, loops: set[Op]) -> None:
        super().__init__(function)
        self.loops = loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return super().rewrite(op)
        body, head = op.blocks[0], _head(op)
        self.bind(body.params, self.news(op.args))
        leaves, *results = self.inline(Block(ops=head, yields=body.ops[len(head)].args))
        self.builder.site = op.site
        with self.builder.inside(Block()) as entered:
            entered.yields = [*super().rewrite(op)]
        return self.builder.branch(leaves, Block(yields=results), entered)
