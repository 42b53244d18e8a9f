"""How a loop's integer variables change from pass to pass, and from that, its length and their ranges."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lanewise.ir import Block, Const, Op, Undefined, Value
from lanewise.ir.bounds import Bound, is_moderate, least, most

from .conditions import Knowledge
from .intervals import Interval, is_narrow, whole

_DEEPEST = 150
_MOST_PASSES = 1 << 31


class Change(NamedTuple):
    """A value is some variable plus an `increase`, or else a `fresh` value, modulo its type's range."""

    increase: Interval | None
    fresh: Interval | None


class Recurrences:
    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.totals: dict[Value, tuple[Value, Change]] = {}
        """For a variable of a solved loop: its first value, and its change from that over any number of passes."""
        self._changes: dict[Value, Change] = {}
        self._forgets_steps = False

    def solve(
        self, loop: Op, starts: Mapping[Value, Interval | None], seen: Mapping[Value, Interval]
    ) -> tuple[Bound | None, dict[Value, Interval]]:
        """The most passes, if known, and the ranges that are sharper than those `seen` in one walk."""
        knowledge, body = self.knowledge, loop.blocks[0]
        changes, counts = {}, []
        for param, following, outcome in zip(body.params, body.yields, knowledge.yielded[body], strict=True):
            if param in starts:
                self._changes = {param: Change((0, 0), None)}
                changes[param] = self._change(following, outcome, _DEEPEST)
                counts.append(self._count(param, following, changes[param], seen[param]))
        known = [count for count in counts if count is not None and is_moderate(count) and most(count) <= _MOST_PASSES]
        passes = min(known, key=lambda count: max(knowledge.assumptions.values(count)), default=None)

        sharper = {}
        for place, (param, first) in enumerate(zip(body.params, loop.args, strict=True)):
            self.totals.pop(param, None)
            if param in starts and (total := self._over_passes(changes[param], passes) or self._fenced(body, place)):
                self.totals[param] = first, total
                reached = self._hull([self._plus(starts[param], total.increase), total.fresh])
                is_vague = seen[param] == whole(param.type) or not is_narrow(seen[param])
                if is_vague and (fitted := knowledge.fit(reached, param.type)):
                    sharper[param] = knowledge.meet(fitted, seen[param])
        return passes, sharper

    def _fenced(self, body: Block, place: int) -> Change | None:
        """For any number of passes, if a check bounds each step, as `found[count] = j` does for `count += 1`."""
        self._changes, self._forgets_steps = {body.params[place]: Change((0, 0), None)}, True
        change = self._change(body.yields[place], self.knowledge.yielded[body][place], _DEEPEST)
        self._forgets_steps = False
        return self._over_passes(change, None) if change.fresh and is_narrow(change.fresh) else None

    def _count(self, param: Value, following: Value, change: Change, seen: Interval) -> Bound | None:
        knowledge, op = self.knowledge, following.op
        if op is not None and op.code in ("shr", "floordiv") and op.args[0] is param and op in knowledge.operands:
            shrinks = isinstance(op.args[1], Const) and op.args[1].value > (op.code == "floordiv")
            return param.type.bits if shrinks and least(knowledge.operands[op][0][0]) > 0 else None
        if change.increase is None or change.fresh is not None or seen == whole(param.type):
            return None
        low, high = change.increase
        # Unless the step could wrap, each pass moves the variable further through a range that it never leaves.
        if not (op in knowledge.exact or knowledge.fit(self._plus(seen, change.increase), param.type)):
            return None
        for step in (low, -high):
            if knowledge.assumptions.suppose(step - 1):
                return knowledge.assumptions.quotient(seen[1] - seen[0], step)
        return None

    def _over_passes(self, change: Change, passes: Bound | None) -> Change | None:
        increase = self.knowledge.hull(change.increase or (0, 0), (0, 0))
        if increase != (0, 0):
            if passes is None:
                return None
            increase = self.knowledge.multiply(increase, (0, self.knowledge.assumptions.maximum(passes, 0)))
        return Change(increase, self._plus(change.fresh, increase))

    def _change(self, value: Value, interval: Interval | None, depth: int) -> Change:
        """`interval` is the value's own where it is used."""
        if isinstance(value, Undefined) or interval is None:
            return Change(None, None)
        if value not in self._changes:
            self._changes[value] = (self._trace(value, depth - 1) if depth else None) or Change(None, None)
        change = self._changes[value]
        return Change(None, interval) if change.increase is None else change

    def _trace(self, value: Value, depth: int) -> Change | None:
        knowledge, op = self.knowledge, value.op
        if value in self.totals:
            first, total = self.totals[value]
            before = self._change(first, knowledge.here(first), depth)
            return self._either([self._shifted(before, total.increase), Change(None, total.fresh)])
        if op is None:
            return None
        if op.code in ("add", "sub") and op in knowledge.operands and not self._forgets_steps:
            x, y = knowledge.operands[op]
            change = self._change(op.args[0], x, depth)
            if change.increase is None and op.code == "add":
                return self._shifted(self._change(op.args[1], y, depth), x)
            return self._shifted(change, y if op.code == "add" else (-y[1], -y[0]))
        index = op.results.index(value)
        sources: list[tuple[Value, Interval | None]] = []
        if op.code == "select" and op in knowledge.operands:
            sources = list(zip(op.args[1:], knowledge.operands[op][1:], strict=True))
        elif op.code in ("min", "max") and op in knowledge.operands:
            sources = list(zip(op.args, knowledge.operands[op], strict=True))
        elif op.code == "if":
            sources = [(block.yields[index], knowledge.yielded[block][index]) for block in op.blocks]
        elif op.code == "loop":
            exits = (inner for inner in op.blocks[0].ops if inner.code == "break_if")
            sources = [(exit.args[index + 1], knowledge.operands[exit][index + 1]) for exit in exits]
        return self._either([self._change(source, interval, depth) for source, interval in sources])

    def _either(self, changes: list[Change]) -> Change:
        return Change(self._hull(change.increase for change in changes), self._hull(change.fresh for change in changes))

    def _shifted(self, change: Change, amount: Interval | None) -> Change:
        return Change(self._plus(change.increase, amount), self._plus(change.fresh, amount))

    def _plus(self, a: Interval | None, b: Interval | None) -> Interval | None:
        return None if a is None or b is None else (a[0] + b[0], a[1] + b[1])

    def _hull(self, intervals: Iterable[Interval | None]) -> Interval | None:
        result = None
        for interval in intervals:
            if interval is not None:
                result = interval if result is None else self.knowledge.hull(result, interval)
        return result
