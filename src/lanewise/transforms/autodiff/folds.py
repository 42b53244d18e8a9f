"""Spells out array loops for a derivative, which need not follow a long fold's tree of pairs.

A sum has the derivative of a plain loop over its terms, and an extreme has that of the element that won. Short
sums go the same way, so that the bits do not depend on which lengths a variant knows.
"""

import functools
from collections.abc import Callable, Sequence

from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Const, Function, Op, Value, const
from lanewise.ir.algebra import operands
from lanewise.ir.operations import MARKS, ORDERS, PRINTS, WRITES
from lanewise.language.arrays.primitives import COLUMNS
from lanewise.transforms.arrays.control import Control, Values
from lanewise.transforms.arrays.folds import Fold
from lanewise.transforms.arrays.loops import Expander

from .levels import ELEMENT

_SHORT = 8


class _Naming(Control):
    def repeat(
        self,
        start: Value | int,
        stop: Value | int,
        body: Callable[[Value, Values], Values],
        carried: Sequence[Value] = (),
        step: int = 1,
    ) -> Values:
        def named(counter: Value, given: Values) -> Values:
            counter.name = ELEMENT
            return body(counter, given)

        return super().repeat(start, stop, named, carried, step)


class FoldFollower(Expander):
    def __init__(self, function: Function, assumptions: Assumptions) -> None:
        super().__init__(function, assumptions)
        self._bodies = {block for op in function.body.walk() if op.code != "if" for block in op.blocks}
        self._has_checks, self._depth, self.control = True, 0, _Naming(self.builder)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "check" and not self._has_checks:
            return []
        if op.code != "fold" or any(inner.code == "loop" or inner.has(ORDERS | PRINTS) for inner in op.walk()):
            return super().rewrite(op)
        floats = [place for place, result in enumerate(op.results) if result.type.is_float]
        sums = [place for place in floats if _is_sum(op.blocks[1], place)]
        choices = [place for place in floats if _is_choice(op.blocks[1], place, op.blocks[1].yields[place])]
        if len(sums) + len(choices) < len(floats) or not (sums or self._is_long(op)):
            return super().rewrite(op)
        self._forget(op.walk())
        results = self._with_winners(op, floats, choices)
        outer, self._has_checks = self._has_checks, False
        followers = dict(zip(sums, self._sums(op, sums), strict=True))
        for place, winner in zip(choices, results[len(op.results) :], strict=True):
            followers[place] = self._element(op, place, winner)
        self._has_checks = outer
        self._forget(op.walk())
        for place, follower in followers.items():
            results[place] = self.builder.pure("graft", results[place], follower)
        return results[: len(op.results)]

    def remark(self, op: Op, text: str) -> None:
        """Later steps may change how the loops run."""

    def _is_long(self, op: Op) -> bool:
        count = op.args[0]
        return count.value > COLUMNS if isinstance(count, Const) else self.most(op) > _SHORT

    def inline(self, block: Block) -> Values:
        """It counts the loops around the operation at hand."""
        is_looped = block in self._bodies
        self._depth += is_looped
        results = super().inline(block)
        self._depth -= is_looped
        return results

    def _with_winners(self, op: Op, floats: list[int], choices: list[int]) -> Values:
        """Its results without derivatives, and then the place from which each choice comes."""
        b, pair, count = self.builder, op.blocks[1], len(op.results)

        def stopped(values: Values) -> Values:
            return [b.pure("graft", v, const(v.type, 0)) if place in floats else v for place, v in enumerate(values)]

        def element(index: Values) -> Values:
            return stopped(self.run_block(op, 0, index)) + index * len(choices)

        def combine(both: Values) -> Values:
            sides = both[: len(both) // 2], both[len(both) // 2 :]
            total = self.run_block(op, 1, [value for side in sides for value in side[:count]])

            def winner(extra: int, value: Value) -> Value:
                if value in pair.params:
                    return sides[pair.params.index(value) // count][extra]
                condition, *options = operands(value, "select")
                return b.pure("select", self.new(condition), *(winner(extra, option) for option in options))

            return total + [winner(extra, pair.yields[place]) for extra, place in enumerate(choices, count)]

        types = [*(result.type for result in op.results), *[I64] * len(choices)]
        args = [self.new(op.args[0]), *stopped(self.news(op.args[1:])), *[const(I64, 0)] * len(choices)]
        if self._is_long(op) and not self._depth and not any(inner.has(WRITES | MARKS) for inner in op.walk()):
            # No sweep back enters it, so it can stay whole for a team of lanes.
            blocks = Block([Value(I64)]), Block([Value(type) for type in types * 2])
            for block, run in zip(blocks, (element, combine), strict=True):
                with b.inside(block):
                    block.yields = run(block.params)
            return list(b.emit("fold", args, types, blocks=blocks).results)
        wider = Op("fold", args, types, None, op.site, op.blocks)
        return list(Fold(wider, args, element, combine, self.control, self.is_multiple, self.most(op)).alone())

    def _sums(self, op: Op, places: list[int]) -> Values:
        b, count = self.builder, self.new(op.args[0])

        def add(index: Value, totals: Values) -> Values:
            terms = self.run_block(op, 0, [index])
            return [b.pure("add", total, terms[place]) for total, place in zip(totals, places, strict=True)]

        empty = (self.new(op.args[1 + place]) for place in places)
        first = [b.pure("select", self.control.pure("le", count, 0), value, const(value.type, 0)) for value in empty]
        return self.control.repeat(0, count, add, first) if places else []

    def _element(self, op: Op, place: int, index: Value) -> Value:
        exists = self.control.pure("within", index, self.control.pure("max", self.new(op.args[0]), 0))
        element = functools.partial(self.run_block, op, 0, [index])
        return self.control.when(exists, lambda: [element()[place]], lambda: [self.new(op.args[1 + place])])[0]


def _sides(pair: Block, place: int) -> set[Value]:
    return set(pair.params[place :: len(pair.yields)])


def _is_sum(pair: Block, place: int) -> bool:
    return set(operands(pair.yields[place], "add")) == _sides(pair, place)


def _is_choice(pair: Block, place: int, value: Value) -> bool:
    options = operands(value, "select")[1:]
    return value in _sides(pair, place) or bool(options) and all(_is_choice(pair, place, one) for one in options)
