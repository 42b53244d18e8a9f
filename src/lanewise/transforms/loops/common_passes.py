"""Splits a loop whose lanes start or end apart into the passes that the whole gang makes, and the others.

In the first kind, the counter is the same for all lanes, which need no mask. It serves triangles, such as
`range(i + 1, n)`, and lists that are padded to one length, which suggests that their own lengths are alike.
"""

from collections.abc import Sequence

from lanewise.analysis.counted import Counted, counted_upwards
from lanewise.analysis.intervals import is_narrow
from lanewise.analysis.ranges import Insets, Ranges
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, I64, Attribute, Block, Function, Op, Value, const
from lanewise.ir.bounds import Passes
from lanewise.transforms.scalar.simplify import Simplifier

_WIDEST_GANG = 64
_FEWEST_IN_A_TRIANGLE, _FEWEST_IN_A_LIST = 256, 32
_LARGEST_BODY = 400


def split_common_passes(shapes: Shapes, assumptions: Assumptions, insets: Insets, is_forced: bool) -> Function:
    function = shapes.function
    loops = {
        op: count for op in function.body.walk() if op in shapes.divergent_loops and (count := counted_upwards(op))
    }
    loops = {op: count for op, count in loops.items() if _pays(op, count, shapes, assumptions, is_forced)}
    if loops:
        ranges = Ranges(function, assumptions, insets)
        ends = {op: (op.args[count.place], count.stop) for op, count in loops.items()}
        loops = {op: count for op, count in loops.items() if all(is_narrow(ranges.here(end)) for end in ends[op])}
    return _Splitter(shapes, loops).run() if loops else function


def _pays(loop: Op, count: Counted, shapes: Shapes, assumptions: Assumptions, is_forced: bool) -> bool:
    body, ends = loop.blocks[0], (shapes[loop.args[count.place]], shapes[count.stop])
    if sum(1 for _ in body.walk()) > _LARGEST_BODY:
        return False
    if set(ends) in ({0, 1}, {0, -1}):
        fewest = _FEWEST_IN_A_TRIANGLE
    elif ends == (0, None) and (is_forced or _goes_down_columns(body, shapes)):
        fewest = _FEWEST_IN_A_LIST
    else:
        return False
    return is_forced or (loop.passes is not None and assumptions.worthwhile(loop.passes - fewest))


def _goes_down_columns(body: Block, shapes: Shapes) -> bool:
    is_innermost = all(op.code != "loop" for op in body.walk())
    return is_innermost and any(op.code == "load" and shapes[op.args[0]] == 1 for op in body.ops)


class _Splitter(Simplifier):
    def __init__(self, shapes: Shapes, loops: dict[Op, Counted]) -> None:
        super().__init__(shapes.function)
        self.shapes, self.loops = shapes, loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return super().rewrite(op)
        builder, count, state = self.builder, self.loops[op], self.news(op.args)
        start, stop = state[count.place], self.new(count.stop)
        if self.shapes[count.stop] == 0:
            middle = builder.pure("min", self._extreme(op.args[count.place], 1), stop)
            state = self._part(op, self._part(op, state, start, middle, Passes(_WIDEST_GANG)), middle, stop, op.attr)
        else:
            middle = builder.pure("max", self._extreme(count.stop, -1), start)
            rest = op.attr if self.shapes[count.stop] is None else Passes(_WIDEST_GANG)
            state = self._part(op, self._part(op, state, start, middle, op.attr), middle, stop, rest)
        self.bind(op.blocks[0].params, state)
        return self.news(count.exit.args[1:])

    def _extreme(self, end: Value, sign: int) -> Value:
        """No lane's end is beyond it, upwards or downwards."""
        if self.shapes[end] is None:
            return self.builder.emit("least", [self.new(end)], [I64]).result
        first = self.builder.emit("leader", [self.new(end)], [I64]).result
        return self.builder.pure("add", first, const(I64, sign * _WIDEST_GANG * (self.shapes[end] == sign)))

    def _part(self, loop: Op, state: list[Value], start: Value, stop: Value, passes: Attribute) -> list[Value]:
        """Gives the variables after the passes of that range."""
        count, body = self.loops[loop], loop.blocks[0]
        test = Op("le", [stop, count.counter], [BOOL], None, loop.site)
        exit = Op("break_if", [test.result, *body.params], [], None, loop.site)
        own = Block(body.params, [test, exit, *(op for op in body.ops if op is not count.exit)], body.yields)
        initial = [start if place == count.place else value for place, value in enumerate(state)]
        self.builder.site = loop.site
        return list(super().rewrite(Op("loop", initial, [value.type for value in initial], passes, loop.site, [own])))
