"""Turns a plain loop whose passes need nothing of each other into an `each`, which a team can then share.

Its checks move in front of it, where the first and the last pass answer for all the others.
"""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence

from lanewise.analysis.access import constant_buffers, used_values
from lanewise.analysis.collisions import passes_may_meet
from lanewise.analysis.cost import nested_passes
from lanewise.analysis.counted import Counted, counted
from lanewise.analysis.slopes import Slopes
from lanewise.analysis.speculation import Assumptions
from lanewise.analysis.sums import Integers
from lanewise.ir import I64, Block, Function, Op, Space, Value, undefined
from lanewise.ir.algebra import operands
from lanewise.ir.operations import ACCESSES, FAULTS, ORDERS, PRINTS, SYNCHRONISES, WRITES
from lanewise.transforms.scalar.checks import settle_conditions
from lanewise.transforms.scalar.layout import is_large
from lanewise.transforms.scalar.simplify import Simplifier

from .control import Control, Values

_LONGEST_STEP = 16
"""In cells, from the store of one pass to that of the next."""
_FEWEST_PASSES, _LEAST_WORK = 17, 1 << 14
"""For one item, and for the launch."""
_MOST_PAIRS = 200
_NO_WRAP = 1 << 31


def free_passes(function: Function, assumptions: Assumptions, is_forced: bool) -> Function | None:
    """None if it has no such loop that fills a row, or with `is_forced` none at all."""
    if function.group_size or not _candidates(function, is_forced):
        return None
    wishes = dict(assumptions.wishes)
    function = settle_conditions(function, assumptions)
    assumptions.wishes = wishes  # The step that removes checks makes its own.
    loops = {
        op: loop for op, loop in _candidates(function, is_forced).items() if _checks(function, op, loop) is not None
    }
    loops = {op: loop for op, loop in loops.items() if is_forced or _is_long(function, assumptions, op)}
    if not loops:
        return None
    pairs = {op: _pairs(function, op) for op in loops}
    known = Integers(function, assumptions, {op for own in pairs.values() for pair in own for op in pair})
    free = {op: loop for op, loop in loops.items() if not any(passes_may_meet(known, op, *pair) for pair in pairs[op])}
    if not free or (not is_forced and _stores_in_order(function, assumptions, free)):
        return None
    return _Freer(function, free).run()


def _stores_in_order(function: Function, assumptions: Assumptions, free: Collection[Op]) -> bool:
    """Whether a long loop is left whose stores one lane of a team would make, with a meeting at each."""
    shared = {inner for op in free for inner in op.walk()}
    return any(
        shared.isdisjoint(op.walk())
        and (op.passes is None or assumptions.holds(op.passes - _FEWEST_PASSES))
        and any(inner.code == "store" and inner.buffer.space is Space.ARGUMENT for inner in op.walk())
        for op in function.body.walk()
        if op.code == "loop"
    )


def _candidates(function: Function, is_forced: bool) -> dict[Op, Counted]:
    found, used = {}, functools.cache(lambda: used_values(function))
    for op in function.body.walk():
        loop = counted(op) if op.code == "loop" and len(op.args) == 1 else None
        if loop is None or not loop.is_plain or any(inner.has(ORDERS | SYNCHRONISES | PRINTS) for inner in op.walk()):
            continue
        slopes = Slopes(function, {loop.counter}, op)
        stores = (inner for inner in op.walk() if inner.code == "store" and inner.buffer.space is Space.ARGUMENT)
        fills = any(0 < abs((slopes[store.args[0]] or 0) * loop.step) <= _LONGEST_STEP for store in stores)
        if (fills or is_forced) and used().isdisjoint(op.results) and len(_pairs(function, op)) <= _MOST_PAIRS:
            found[op] = loop
    return found


def _is_long(function: Function, assumptions: Assumptions, loop: Op) -> bool:
    if loop.passes is None:
        return assumptions.worthwhile(is_large(function, assumptions))
    work = assumptions.product(is_large(function, assumptions, 0), nested_passes(function.body, assumptions)[loop])
    return assumptions.worthwhile(loop.passes - _FEWEST_PASSES, 0 if work is None else work - _LEAST_WORK)


def _pairs(function: Function, loop: Op) -> list[tuple[Op, Op]]:
    """The accesses that must not meet. An array that each pass makes anew is its own."""
    own = {op.buffer for op in loop.blocks[0].ops if op.code == "clear"}
    own -= {op.buffer for op in set(function.body.walk()) - set(loop.walk()) if op.has(ACCESSES)} if own else set()
    accesses = [op for op in loop.walk() if op.has(ACCESSES) and op.buffer not in own]
    return [
        (a, b)
        for a, b in itertools.combinations_with_replacement(accesses, 2)
        if (a.has(WRITES) or b.has(WRITES)) and function.memory_of(a.buffer) == function.memory_of(b.buffer)
    ]


def _checks(function: Function, loop: Op, count: Counted) -> list[Op] | None:
    """Its checks and all that they need, in order; or None, unless its two ends answer for each."""
    body, slopes, constant = loop.blocks[0], Slopes(function, {count.counter}, loop), constant_buffers(function)
    if any(inner.has(FAULTS) for op in body.ops if op.blocks for inner in op.walk()):
        return None
    needed, ops = set[Value](), []
    for op in reversed(body.ops):
        if op.code == "check" or not needed.isdisjoint(op.results):
            is_fixed_load = op.code == "load" and op.buffer in constant and slopes[op.args[0]] == 0
            if not (op.is_pure or is_fixed_load or (op.code == "check" and _is_convex(op.args[0], slopes))):
                return None
            needed.update(op.args)
            ops.append(op)
    return ops[::-1]


def _is_convex(condition: Value, slopes: Slopes) -> bool:
    """Whether it holds for every pass between two for which it holds."""
    if parts := operands(condition, "and"):
        return all(_is_convex(part, slopes) for part in parts)
    match operands(condition, "within"):
        case [index, length] if index.type is I64 and slopes[length] == 0 and _is_straight(index, slopes):
            return abs(slopes[index] or 0) < _NO_WRAP
    return slopes[condition] == 0


def _is_straight(value: Value, slopes: Slopes) -> bool:
    """Linear, and in 64 bits all the way, where a short run of passes cannot wrap."""
    if slopes[value] is None or (slopes[value] != 0 and value.type is not I64):
        return False
    return slopes[value] == 0 or value.op is None or all(_is_straight(arg, slopes) for arg in value.op.args)


def _lengths(checks: list[Op], slopes: Slopes) -> Iterator[Value]:
    """Those of the axes that the loop walks along, which it cannot have more passes than."""
    pending = [op.args[0] for op in checks if op.code == "check"]
    for condition in pending:
        pending += operands(condition, "and")
        if (test := operands(condition, "within")) and slopes[test[0]]:
            yield test[1]


class _Freer(Simplifier):
    def __init__(self, function: Function, loops: dict[Op, Counted]) -> None:
        super().__init__(function)
        self.loops, self.control = loops, Control(self.builder)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return super().rewrite(op)
        loop, control, pure, start = self.loops[op], self.control, self.control.pure, self.new(op.args[0])
        low, high = (start, self.new(loop.stop))[:: 1 if loop.step > 0 else -1]
        count = pure("floordiv", pure("add", pure("sub", high, low), abs(loop.step) - 1), abs(loop.step))
        checks = _checks(self.source, op, loop) or []

        def run(number: Value, ops: list[Op]) -> Values:
            self.mapping[loop.counter] = pure("add", start, pure("mul", number, loop.step))
            return self.inline(Block(ops=ops))

        def check_all() -> Values:
            run(control.value(0), checks)
            lengths = self.news(_lengths(checks, Slopes(self.source, {loop.counter}, op)))
            run(pure("sub", count, 1), [inner for inner in checks if inner.code != "check"])
            tests = self.news(inner.args[0] for inner in checks if inner.code == "check")
            is_short = pure("within", pure("sub", high, low), _NO_WRAP)
            passed = functools.reduce(functools.partial(pure, "and"), tests, is_short)
            in_order = Op("loop", op.args, [], None, op.site, [Block([loop.counter], ordered, op.blocks[0].yields)])
            control.when(passed, list, lambda: list(Simplifier.rewrite(self, in_order)))
            return [functools.reduce(functools.partial(pure, "min"), lengths, count)]

        others = [inner for inner in op.blocks[0].ops if inner is not loop.exit and inner.code != "check"]
        bare_exit = Op("break_if", loop.exit.args[:1], [], None, op.site)
        ordered = [
            bare_exit if inner is loop.exit else inner
            for inner in op.blocks[0].ops
            if inner is loop.exit or inner.is_pure or inner in checks
        ]
        if checks:
            (count,) = control.when(pure("lt", low, high), check_all, lambda: [control.value(0)])
        self._forget(op.walk())
        with self.builder.inside(Block([Value(I64, name=loop.counter.name)])) as block:
            run(block.params[0], others)
        self.builder.site = op.site
        self.builder.emit("each", [pure("max", count, 0)], blocks=[block])
        self._forget(op.walk())
        return [undefined(result.type) for result in op.results]
