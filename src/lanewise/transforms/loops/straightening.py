"""Makes every pass of a short, light search, and picks the result of the first exit by selects.

A gang waits for its slowest lane anyway, and here masks and mispredicted exits would cost more than the passes.
"""

import functools
import itertools
from collections.abc import Sequence

from lanewise.analysis.access import constant_buffers, defined_within
from lanewise.analysis.cost import cost_of
from lanewise.analysis.ranges import Insets
from lanewise.analysis.safety import Safety
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Block, Buffer, Function, Op, Space, Value
from lanewise.transforms.scalar.simplify import Simplifier

from .unroll import unroll_searches

_MOST_COST = 160
"""Of the vector operations in all the passes."""


def straighten(shapes: Shapes, assumptions: Assumptions, insets: Insets) -> Function:
    function = shapes.function
    searches = {loop for loop in shapes.ragged_loops if _is_light(loop, shapes)}
    if not searches:
        return function
    unrolled = unroll_searches(function, searches)
    safety, constant = Safety(unrolled, assumptions, insets), constant_buffers(unrolled)
    loops = {op for op in unrolled.body.walk() if _is_one_pass(op) and _can_run_anyway(op, safety, constant)}
    return _Straightener(unrolled, loops).run() if loops else function


def _is_light(loop: Op, shapes: Shapes) -> bool:
    def is_plain(op: Op) -> bool:
        if op.code == "load":
            return op.buffer.space is not Space.PRIVATE and shapes[op.args[0]] in (0, 1)
        return op.is_pure or op.code in ("if", "break_if") or (op.code == "loop" and isinstance(op.passes, int))

    if not all(map(is_plain, loop.walk())):
        return False
    cost = cost_of(Block(ops=[loop]), lambda op: op.cost * any(shapes[result] is None for result in op.results))
    return cost[()] <= _MOST_COST


def _is_one_pass(op: Op) -> bool:
    return op.code == "loop" and op.passes == 0


def _can_run_anyway(loop: Op, safety: Safety, constant: set[Buffer]) -> bool:
    inside = defined_within(loop)

    def is_harmless(op: Op) -> bool:
        if op.code == "load":
            return op.buffer.space is Space.ARGUMENT and op.buffer in constant and safety.allows(op, inside)
        return op.is_pure or op.code in ("if", "break_if") or _is_one_pass(op)

    return all(map(is_harmless, loop.walk()))


class _Straightener(Simplifier):
    def __init__(self, function: Function, loops: set[Op]) -> None:
        super().__init__(function)
        self.loops = loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return super().rewrite(op)
        ops = op.blocks[0].ops
        self.bind(op.blocks[0].params, self.news(op.args))
        self.inline(Block(ops=[inner for inner in ops if inner.code != "break_if"]))
        *exits, (_, *results) = (self.news(inner.args) for inner in ops if inner.code == "break_if")
        self.builder.site, pure, later = op.site, self.builder.pure, results
        # By whether any exit so far is taken, neighbouring exits that give the same value share a select.
        has_left = itertools.accumulate((condition for condition, *_ in exits), functools.partial(pure, "or"))
        for flag, (_, *values) in reversed([*zip(has_left, exits, strict=True)]):
            choices = zip(values, later, results, strict=True)
            results = [rest if own is after else pure("select", flag, own, rest) for own, after, rest in choices]
            later = values
        return results
