"""The range of every integer in a kernel, which checks cannot fail, and how often each loop can run.

Ranges are formulas over the launch's slots, so `a[i + 1]` under `if i < n - 1` is proved once for a whole launch, by
its guard.
"""

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from lanewise.ir import BOOL, I64, OPERATIONS, Block, Const, Function, Op, Undefined, Value
from lanewise.ir.algebra import split_constant
from lanewise.ir.bounds import Bound, least, most
from lanewise.ir.nodes import NEAR_ZERO
from lanewise.ir.operations import ARRAY_LOOPS

from .conditions import Knowledge
from .intervals import Interval, is_narrow, whole
from .recurrences import Recurrences
from .speculation import Assumptions

Insets = Mapping[int, tuple[int, int]]
"""For some axes, how many ids at the start and at the end this body never runs for."""
_VISITS_FOR_EACH_OP = 12
"""Loops are revisited to sharpen their ranges until the whole walk has cost this much."""


class Ranges(Knowledge):
    def __init__(
        self, function: Function, assumptions: Assumptions, insets: Insets | None = None, hoped: Collection[Op] = ()
    ) -> None:
        """`hoped` are the comparisons, clamps and remainders that are worth a guard if it settles them."""
        super().__init__(assumptions)
        self.function = function
        self.insets = insets or {}
        self.hoped = hoped
        self.passing: set[Op] = set()
        """The checks that need not run."""
        self.same: dict[Op, Value] = {}
        """The operations that always give one of their arguments."""
        self.passes: dict[Op, Bound] = {}
        self._recurrences = Recurrences(self)
        self._distrusted: set[Value] = set()
        self._visits_left = _VISITS_FOR_EACH_OP * sum(1 for _ in function.body.walk())
        with self.scope():  # What a check teaches holds only after it.
            self._block(function.body)

    def _block(self, block: Block) -> None:
        self._visits_left -= len(block.ops)
        for op in block.ops:
            if op.code == "if":
                self._branch(op)
            elif op.code == "loop":
                self._loop(op)
            elif op.code in ARRAY_LOOPS:
                self._index_space(op)
            elif op.code == "check":
                self._check(op)
            elif op.code == "break_if":
                with self.scope():
                    self.learn(op.args[0], True)
                    self.operands[op] = [self.afresh(arg) for arg in op.args]
                self.learn(op.args[0], False)
            elif op.results and not op.result.type.is_float:
                self.exact.discard(op)
                self.same.pop(op, None)
                self.defined[op.result] = self._result(op) or whole(op.result.type)
            elif op.code == "cast":
                self.operands[op] = [self.here(op.args[0])]

    def _index_space(self, op: Op) -> None:
        for value in (*op.results, *(param for block in op.blocks[1:] for param in block.params)):
            self.defined[value] = whole(value.type)
        for index, length in zip(op.blocks[0].params, op.shape, strict=True):
            self.defined[index] = 0, self.here(length)[1] - 1
        for block in op.blocks:
            with self.scope():
                self._block(block)

    def _check(self, op: Op) -> None:
        wanted = self.function.signature.checked or op.fault.explicit
        if wanted and self._prove(op.args[0], True):
            self.passing.add(op)
        else:
            (self.passing.discard if wanted else self.passing.add)(op)
            self.learn(op.args[0], True)

    def _prove(self, condition: Value, truth: bool) -> bool:
        claims = self.claims(condition, truth)
        return claims is not None and self.assumptions.suppose(*claims, wish=True)

    def _result(self, op: Op) -> Interval | None:
        if op.code == "load" and (data := op.buffer.data) is not None and data.size:
            return int(data.min()), int(data.max())
        if op.code in ("leader", "least"):
            return self.here(op.args[0])
        if op.code == "cast" and op.is_near_zero and op.args[0].type.is_float:
            return -NEAR_ZERO, NEAR_ZERO
        if not op.is_pure or op.code in ("call", "by_value", "flat") or any(arg.type.is_float for arg in op.args):
            return None
        if not op.args:
            return self._launch_value(op)
        args = self.operands[op] = [self.here(arg) for arg in op.args]
        if op.code == "select":
            return self._merge(op.args[0], [[op.args[1]], [op.args[2]]], [Block(), Block()])[0]
        if op.code == "likely":
            return next(((truth, truth) for truth in (1, 0) if self._prove(op.args[0], bool(truth))), None)
        if OPERATIONS[op.code].compares:
            return self.decide(op, args[0], args[1], op in self.hoped) if op.args[0].type.is_integer else None
        if op.result.type is BOOL:
            return _logic(op.code, args)
        if op.code in ("min", "max", "mod") and (index := self._unchanged(op, *args)) is not None:
            self.same[op] = op.args[index]
            return args[index]
        interval = self.fit(self.unwrapped(op, args), op.result.type)
        if interval is not None:
            self.exact.add(op)
        return interval

    def _unchanged(self, op: Op, x: Interval, y: Interval) -> int | None:
        """Which argument a clamp or a remainder always gives, if any."""
        if op.code == "mod":
            return 0 if self.settles(self.compare("within", x, y), op in self.hoped) else None
        for index, (small, large) in enumerate(((x, y), (y, x))):
            if self.settles(self.compare("le", small, large), op in self.hoped):
                return index if op.code == "min" else 1 - index
        return None

    def _launch_value(self, op: Op) -> Interval | None:
        group = self.function.group_size or ()
        if op.code == "slot":
            slot = self.assumptions.slot(self.function, op.slot)
            return None if slot is None else (slot, slot)
        if op.code == "local_id":
            return 0, group[op.axis] - 1
        if op.code == "local_index":
            return 0, math.prod(group) - 1
        size = self.assumptions.size(self.function, op.axis)
        if size is None:
            return 0, I64.max - 1
        if op.code == "group_id":
            span = self.function.group_span[op.axis]
            return 0, (self.assumptions.quotient(size + (span - 1) * (self.function.team > 0), span) or size) - 1
        before, after = self.insets.get(op.axis, (0, 0))
        return before, size - 1 - after

    def _branch(self, op: Op) -> None:
        intervals = self._merge(op.args[0], [block.yields for block in op.blocks], op.blocks)
        self.defined.update(zip(op.results, intervals, strict=True))

    def _merge(self, condition: Value, sides: Sequence[Sequence[Value]], blocks: Sequence[Block]) -> list[Interval]:
        outcomes = []
        for truth, values, block in zip((True, False), sides, blocks, strict=True):
            possible = self.here(condition) != (not truth, not truth)
            with self.scope():
                self.learn(condition, truth)
                self._block(block)
                outcomes.append([self._outcome(value) if possible else None for value in values])
            if block.yields:
                self.yielded[block] = outcomes[-1]
        return [self._join(value, pair) for value, *pair in zip(sides[0], *outcomes, strict=True)]

    def _outcome(self, value: Value) -> Interval | None:
        return None if isinstance(value, Undefined) or value.type.is_float else self.afresh(value)

    def _join(self, value: Value, outcomes: Iterable[Interval | None]) -> Interval:
        present = [outcome for outcome in outcomes if outcome is not None]
        return functools.reduce(self.hull, present) if present else whole(value.type)

    def _loop(self, op: Op) -> None:
        """Guesses a range for each variable, and walks the body until each guess is confirmed or given up."""
        body = op.blocks[0]
        starts = {p: self._outcome(arg) for p, arg in zip(body.params, op.args, strict=True) if p.type.is_integer}
        following = dict(zip(body.params, body.yields, strict=True))
        guesses = {param: self._guess(body, param, following[param], starts) for param in starts}
        for param, start in starts.items():
            counter, step = split_constant(following[param])
            # A step that divides the type's range keeps its rhythm even if it wraps.
            if counter is param and step > 1 and start and start[0] == start[1] and step.bit_count() == 1:
                self.steps[param] = start[0], step
            else:
                self.steps.pop(param, None)
        while True:
            facts, wishes = dict(self.assumptions.facts), dict(self.assumptions.wishes)
            seen = self._walk_loop(body, guesses, starts)
            claimed = (param for param in starts if guesses[param] != whole(param.type))
            wrong = [param for param in claimed if not self.contains(guesses[param], seen[param])]
            if not wrong:
                break
            for param in wrong:
                guesses[param] = self._second_guess(param, guesses[param], seen[param])
            self.assumptions.facts, self.assumptions.wishes = facts, wishes

        passes, sharper = self._recurrences.solve(op, starts, seen)
        self.passes.pop(op, None)
        if passes is not None:
            self.passes[op] = passes
        known = {param: sharper.get(param, seen[param]) for param in starts}
        gains = [param for param in starts if is_narrow(known[param]) and not is_narrow(guesses[param])]
        if self._visits_left > 0 and any(param in sharper or not _is_tested_first(body, param) for param in gains):
            seen = self._walk_loop(body, known, starts)
            # A running maximum of another variable only now has that one's range.
            vague = [param for param in starts if not is_narrow(known[param])] if sharper else []
            later = self._recurrences.solve(op, starts, seen)[1] if vague else {}
            if gained := {param: later[param] for param in vague if param in later}:
                self._walk_loop(body, known := known | gained, starts)
        self.defined.update(known)
        exits = [inner for inner in body.ops if inner.code == "break_if"]
        for index, result in enumerate(op.results, 1):
            defined = [exit for exit in exits if not isinstance(exit.args[index], Undefined)]
            if result.type.is_integer:
                outcomes = (self.meet(self.operands[e][index], self.here(e.args[index])) for e in defined)
                self.defined[result] = self._join(result, outcomes)

    def _walk_loop(
        self, body: Block, ranges: Mapping[Value, Interval], starts: Mapping[Value, Interval | None]
    ) -> dict[Value, Interval]:
        """What each variable can be, if all start a pass within `ranges`."""
        self.defined.update(ranges)
        with self.scope():
            self._block(body)
            outcomes = self.yielded[body] = [self._outcome(value) for value in body.yields]
        return {p: self._join(p, [starts[p], end]) for p, end in zip(body.params, outcomes, strict=True) if p in starts}

    def _guess(self, body: Block, param: Value, following: Value, starts: Mapping[Value, Interval | None]) -> Interval:
        start, step = starts[param], following.op
        if start is None or param in self._distrusted or not is_narrow(start):
            return whole(param.type)
        if step is not None and step.code in ("add", "sub") and step.args[0] is param:
            falls = most(self.here(step.args[1])[1]) < 0
            return (param.type.min, start[1]) if falls != (step.code == "sub") else (start[0], param.type.max)
        # The count of an append, or the size of a stack, stays within the array's length.
        if lengths := [*filter(is_narrow, map(self.here, _capacities(body, param)))]:
            return functools.reduce(self.hull, [(0, 0), start, *lengths])
        # A search's bounds stay between their first values, and what is divided stays between its own and zero.
        others = [other for other in starts.values() if other is not None and is_narrow(other)]
        return functools.reduce(self.hull, [(0, 0), *others])

    def _second_guess(self, param: Value, guess: Interval, seen: Interval) -> Interval:
        """The end that held, such as the zero below a value that doubles, gets one more chance."""
        low, high = whole(param.type)
        if param not in self._distrusted and is_narrow(guess):
            low = guess[0] if self.assumptions.holds(seen[0] - guess[0]) else low
            high = guess[1] if self.assumptions.holds(guess[1] - seen[1]) else high
        if (low, high) == whole(param.type) or (low, high) == guess:
            self._distrusted.add(param)
            return whole(param.type)
        return low, high


def _capacities(body: Block, param: Value) -> list[Value]:
    """If a branch adds one to a variable, here or in an inner loop: the lengths that it is checked against."""
    names, lengths, sides = {param}, [], set[Value]()
    for op in body.walk():
        if op.code == "if":
            sides.update(*(block.yields for block in op.blocks))
        elif op.code == "loop":
            names.update(inner for inner, first in zip(op.blocks[0].params, op.args, strict=True) if first in names)
        elif op.code == "add" and op.args[0] in names and isinstance(op.args[1], Const):
            names.add(op.result)
        elif op.code == "within" and op.args[0] in names:
            lengths.append(op.args[1])
    return lengths if any(split_constant(value)[1] == 1 for value in names & sides) else []


def _is_tested_first(body: Block, param: Value) -> bool:
    """Whether nothing computes with a variable before the loop's first exit, which is what bounds a counter."""
    for op in body.ops:
        if op.code == "break_if":
            break
        if op.blocks or (param in op.args and not OPERATIONS[op.code].compares):
            return False
    return True


def _logic(code: str, args: Sequence[Interval]) -> Interval | None:
    x, y = ((least(low), most(high)) for low, high in (args[0], args[-1]))
    match code:
        case "not":
            return 1 - x[1], 1 - x[0]
        case "and":
            return min(x[0], y[0]), min(x[1], y[1])
        case "or":
            return max(x[0], y[0]), max(x[1], y[1])
    return None
