"""Counts a loop such as `range(16 * k, 16 * (k + 1))` from zero, so that its length is seen not to depend on `k`."""

from collections.abc import Sequence
from typing import NamedTuple

from lanewise.analysis.counted import counted
from lanewise.analysis.intervals import is_narrow
from lanewise.analysis.polynomials import Span, span
from lanewise.analysis.ranges import Ranges
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Function, Op, Value, const
from lanewise.transforms.scalar.checks import remove_checks
from lanewise.transforms.scalar.simplify import Simplifier

from .unroll import unroll


class _Length(NamedTuple):
    place: int
    """The counter's, among the variables."""
    test: Op
    span: Span


def count_from_zero(function: Function, assumptions: Assumptions) -> Function:
    found = {op: length for op in function.body.walk() if op.code == "loop" and (length := _length(op))}
    if found:
        ranges = Ranges(function, assumptions)
        # Far from wrapping, what holds modulo 2**64 holds of the numbers themselves.
        found = {
            loop: own
            for loop, own in found.items()
            if all(
                is_narrow(ranges.here(value)) for value in (loop.args[own.place], own.test.args[0], *own.span.factors)
            )
        }
    return remove_checks(unroll(_Counter(function, found).run()), assumptions) if found else function


def _length(loop: Op) -> _Length | None:
    count = counted(loop)
    if count is None or count.step != 1 or (test := count.exit.args[0].op) is None:
        return None
    length = span(loop.args[count.place], count.stop)
    return length and _Length(count.place, test, length)


class _Counter(Simplifier):
    def __init__(self, function: Function, loops: dict[Op, _Length]) -> None:
        super().__init__(function)
        self.loops = loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return super().rewrite(op)
        (place, test, own_span), source, builder = self.loops[op], op.blocks[0], self.builder
        length = own_span.spelled(builder, self.new)
        passes = Value(I64, name="passes")
        counter = Op("add", [op.args[place], passes], [I64], None, op.site)
        done = Op("le", [length, passes], [test.result.type], None, op.site)
        following = Op("add", [passes, const(I64, 1)], [I64], None, op.site)
        counter.results, done.results = [source.params[place]], test.results
        params, yields, initial = list(source.params), list(source.yields), list(op.args)
        params[place], yields[place], initial[place] = passes, following.result, const(I64, 0)
        body = Block(params, [counter, *(done if inner is test else inner for inner in source.ops), following], yields)
        return super().rewrite(Op("loop", initial, [result.type for result in op.results], op.attr, op.site, [body]))
