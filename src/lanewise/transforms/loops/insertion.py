"""Turns an insertion into a short private array into selects, so that the array can live in registers.

The search has been unrolled. The stores that follow it move into each of its exits, where their index is a constant.
"""

import itertools
from collections.abc import Sequence

from lanewise.ir import BOOL, Const, Function, Op, Space, Value, const, undefined
from lanewise.ir.algebra import number
from lanewise.transforms.scalar.promote import promote
from lanewise.transforms.scalar.simplify import Simplifier

_LONGEST_TAIL = 16


def insert_by_selects(function: Function) -> Function:
    blocks = [function.body, *(block for op in function.body.walk() for block in op.blocks)]
    tails = {
        op: tail
        for block in blocks
        for place, op in enumerate(block.ops, 1)
        if _steps(op) and (tail := _tail(op, block.ops[place : place + _LONGEST_TAIL]))
    }
    if not tails:
        return function
    promoted = promote(_Inserter(function, tails).run())
    return promoted if len(promoted.buffers(Space.PRIVATE)) < len(function.buffers(Space.PRIVATE)) else function


def _steps(loop: Op) -> list[Op]:
    """Those of a search that ends in its first pass, if any item may make them all."""
    ops = loop.blocks[0].ops if loop.code == "loop" else []
    ends = (end for end, op in enumerate(ops, 1) if op.code == "break_if" and number(op.args[0]) is True)
    steps = ops[: next(ends, 0)]
    is_harmless = all(
        op.is_pure or op.code == "break_if" or (_is_private(op) and _is_cell(op, op.args[0])) for op in steps
    )
    return steps if is_harmless else []


def _is_private(op: Op) -> bool:
    return op.code in ("load", "store") and op.buffer.space is Space.PRIVATE


def _is_cell(access: Op, offset: Value) -> bool:
    return isinstance(offset, Const) and 0 <= offset.value < access.buffer.length


def _tail(search: Op, following: list[Op]) -> list[Op]:
    """The operations up to the last store, while each offset follows from the exit alone."""
    firsts = dict(zip(search.blocks[0].params, search.args, strict=True))
    exits = [[firsts.get(arg, arg) for arg in op.args[1:]] for op in _steps(search) if op.code == "break_if"]
    pairs = zip(search.results, *exits, strict=True)
    known = {result for result, *values in pairs if all(isinstance(value, Const) for value in values)}
    ops, end = [*itertools.takewhile(lambda op: op.is_pure or (op.code == "store" and _is_private(op)), following)], 0
    for place, op in enumerate(ops, 1):
        if op.code == "store" and op.args[0] not in known:
            break
        if op.code == "store":
            end = place
        elif op.args and all(arg in known or isinstance(arg, Const) for arg in op.args):
            known.add(op.result)
    return ops[:end]


class _Inserter(Simplifier):
    def __init__(self, function: Function, tails: dict[Op, list[Op]]) -> None:
        super().__init__(function)
        self.tails, self.moved = tails, {op for tail in tails.values() for op in tail if not op.is_pure}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.tails:
            return [] if op in self.moved else super().rewrite(op)
        pure = self.builder.pure
        goes_on: Value = const(BOOL, True)
        results: list[Value] = [undefined(result.type) for result in op.results]
        self.bind(op.blocks[0].params, self.news(op.args))
        for step in _steps(op):
            if step.code != "break_if":
                self._only_where(goes_on, step)
                continue
            condition, *given = self.news(step.args)
            leaves, goes_on = pure("and", goes_on, condition), pure("and", goes_on, pure("not", condition))
            results = [pure("select", leaves, *pair) for pair in zip(given, results, strict=True)]
            self.bind(op.results, given)
            for each in self.tails[op]:
                self._only_where(leaves, each)
        return results

    def _only_where(self, condition: Value, op: Op) -> None:
        self.builder.site = op.site
        if op.code != "store":
            self.bind(op.results, super().rewrite(op))
        elif isinstance(offset := self.new(op.args[0]), Const) and not _is_cell(op, offset):
            return  # In an unchecked kernel, whose items never take this exit.
        else:
            (old,) = super().rewrite(Op("load", [offset], [op.buffer.type], op.buffer, op.site))
            value = self.builder.pure("select", condition, self.new(op.args[1]), old)
            super().rewrite(Op("store", [offset, value], [], op.buffer, op.site))
