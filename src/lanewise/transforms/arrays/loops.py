"""Spells out each `each` and `fold` as loops of the item's own."""

import functools
import math
from collections.abc import Mapping, Sequence

from lanewise.analysis.lengths import Lengths
from lanewise.analysis.notes import ARRAY_LOOP
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Const, Function, Op, Value
from lanewise.transforms.scalar.simplify import Simplifier

from .control import Control, Values
from .folds import Fold
from .scratch import private_bytes, sum_of_slots

_ALWAYS_UNROLLED = 4
_MOST_COPIES = 64
_LIMITS = (1 << 20, 1 << 31)


def expand_arrays(function: Function, assumptions: Assumptions, room: float) -> Function:
    """`room` is the bytes of new arrays and partial totals that an item can keep without a great loss."""
    expanded = Expander(function, assumptions).run()
    if private_bytes(expanded) <= room:
        return expanded
    frugal = Expander(function, assumptions, is_frugal=True).run()
    return frugal if private_bytes(frugal) <= room else expanded


class Expander(Simplifier):
    def __init__(self, function: Function, assumptions: Assumptions, is_frugal: bool = False) -> None:
        super().__init__(function)
        self.assumptions, self.is_frugal = assumptions, is_frugal
        self.control = Control(self.builder)
        self.lengths, self.loose_lengths = Lengths(function), Lengths(function, self._loose_limit)
        self.copies = 1
        """Of the operations at hand, by unrolling."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code not in ("each", "fold"):
            return super().rewrite(op)
        self.remark(op, ARRAY_LOOP)
        self._forget(op.walk())
        results = self.fold(op).alone(self.is_frugal) if op.code == "fold" else self.each(op, [])
        self._forget(op.walk())
        return results

    def run_block(self, op: Op, number: int, args: Sequence[Value]) -> Values:
        self._forget(op.walk() if number == 0 else ())
        self.bind(op.blocks[number].params, args)
        results = self.inline(op.blocks[number])
        self.builder.site = op.site
        return results

    def fold(self, op: Op) -> Fold:
        element, combine = (functools.partial(self.run_block, op, number) for number in (0, 1))
        return Fold(op, self.news(op.args), element, combine, self.control, self.is_multiple, self.most(op))

    def most(self, fold: Op) -> float:
        return min(self.lengths.most(fold.args[0]), self.loose_lengths.most(fold.args[0]))

    def _loose_limit(self, slots: Mapping[int, int]) -> float:
        total = sum_of_slots(self.source, self.assumptions, slots)
        limits = (limit for limit in _LIMITS if total is not None and self.assumptions.suppose(limit - total))
        return next(limits, math.inf)

    def is_multiple(self, count: Value, factor: int) -> bool:
        if isinstance(count, Const):
            return bool(count.value % factor == 0)
        slot = self.assumptions.slot(self.source, count.op.slot) if count.op and count.op.code == "slot" else None
        whole = None if slot is None else self.assumptions.quotient(slot, factor)
        return slot is not None and whole is not None and self.assumptions.suppose(whole * factor - slot, wish=True)

    def each(self, op: Op, index: list[Value | None]) -> Values:
        """Loops over the axes for which `index` has no place yet."""
        index = index or [None] * len(op.shape)
        if None not in index:
            return self.run_block(op, 0, [place for place in index if place is not None])
        axis, control = index.index(None), self.control
        count, most = self.new(op.shape[axis]), self.lengths.most(op.shape[axis])
        most = count.value if isinstance(count, Const) else most

        def run(place: Value, carried: Sequence[Value] = ()) -> Values:
            return self.each(op, [*index[:axis], place, *index[axis + 1 :]])

        if most > _ALWAYS_UNROLLED or self.copies * most > _MOST_COPIES:
            return control.repeat(0, count, run)
        outer, self.copies = self.copies, self.copies * int(most)
        for place in map(control.value, range(int(most))):
            control.when(control.pure("lt", place, count), functools.partial(run, place))
        self.copies = outer
        return []
