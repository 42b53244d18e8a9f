"""Spells other ways of bringing a place back inside its array as the tests and remainders that the interior settles.

These are `abs(x)`, `x & 1023`, `(x + width - 1) % width`, and a loop such as `while x < 0 or x >= width`.
"""

import functools
import itertools
from collections.abc import Sequence

from lanewise.analysis.counted import counted
from lanewise.analysis.intervals import is_narrow
from lanewise.analysis.ranges import Ranges
from lanewise.analysis.shapes import along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Function, Op, Value, const
from lanewise.ir.algebra import number, operands, split_constant
from lanewise.transforms.scalar.simplify import Simplifier

_LONGEST_HEAD = 10


def expose_borders(function: Function, assumptions: Assumptions) -> Function:
    exposer = _Exposer(function, assumptions)
    return exposer.run() if any(map(exposer.hides_a_border, function.body.walk())) else function


def _head(loop: Op) -> list[Op]:
    return [*itertools.takewhile(lambda op: op.is_pure, loop.blocks[0].ops)]


def _without(total: Value, term: Value) -> Value | None:
    """The other term of a sum of two, which a constant may follow."""
    terms = operands(split_constant(total)[0], "add")
    return terms[terms[0] is term] if term in terms else None


class _Exposer(Simplifier):
    def __init__(self, function: Function, assumptions: Assumptions) -> None:
        super().__init__(function)
        self.assumptions = assumptions

    @functools.cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.source, self.assumptions)

    def hides_a_border(self, op: Op) -> bool:
        if op.site.routine or (op.code != "loop" and [result.type for result in op.results] != [I64]):
            return False
        match op.code, op.args:
            case "loop", _:
                return not counted(op) and any(map(self._axes_of, self._tested_first(op)))
            case "max", [x, y]:
                return any(operands(b, "neg") == [a] and self._axes_of(a) for a, b in ((x, y), (y, x)))
            case "and", [x, y] if (mask := number(y) or 0) > 0 and mask & mask + 1 == 0:
                sizes = (self.assumptions.size(self.source, axis) for axis in self._axes_of(x))
                return any(size is not None and self.assumptions.holds(mask + 1 - size) for size in sizes)
            case "mod", [x, y] if (place := _without(x, y)) and self._axes_of(place):
                return all(is_narrow(self.ranges.here(value)) for value in (place, y, x))
        return False

    def _axes_of(self, value: Value) -> list[int]:
        """Those along which it has a fixed step."""
        return [axis for axis in range(self.source.ndim) if along_axis(self.source, axis)[value]]

    def _tested_first(self, loop: Op) -> list[Value]:
        """The first values of the variables that a short head compares."""
        body, head = loop.blocks[0], _head(loop)
        if len(head) > min(_LONGEST_HEAD, len(body.ops) - 1) or body.ops[len(head)].code != "break_if":
            return []
        firsts = dict(zip(body.params, loop.args, strict=True))
        return [firsts[arg] for op in head if op.code in ("lt", "le") for arg in op.args if arg in firsts]

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.hides_a_border(op):
            return super().rewrite(op)
        if op.code == "loop":
            return self._guarded(op)
        pure, zero, (x, y) = self.builder.pure, const(I64, 0), self.news(op.args)
        if op.code == "mod" and (place := _without(*op.args)):
            return [pure("mod", pure("add", self.new(place), const(I64, split_constant(op.args[0])[1])), y)]
        if op.code == "and":
            return [pure("select", pure("and", pure("le", zero, x), pure("le", x, y)), x, pure("and", x, y))]
        return [pure("select", pure("lt", x, zero), y, x)]

    def _guarded(self, loop: Op) -> Sequence[Value]:
        body, head = loop.blocks[0], _head(loop)
        self.bind(body.params, self.news(loop.args))
        leaves, *results = self.inline(Block(ops=head, yields=body.ops[len(head)].args))
        self.builder.site = loop.site
        with self.builder.inside(Block()) as entered:
            entered.yields = [*super().rewrite(loop)]
        return self.builder.branch(leaves, Block(yields=results), entered)
