"""What is known of each integer at one point of a kernel, given the conditions that led there."""

import contextlib
from collections.abc import Iterator

from lanewise.ir import BOOL, Block, Const, Op, Value, const
from lanewise.ir.bounds import Bound, is_moderate, least

from .intervals import Arithmetic, Interval, whole
from .speculation import Assumptions

_NEGATED = {"lt": "le", "le": "lt", "eq": "ne", "ne": "eq"}


def _comparison(op: Op, truth: bool) -> tuple[str, Value, Value] | None:
    """`op == truth` as a comparison of integers that is true."""
    if op.code not in (*_NEGATED, "within") or not op.args[0].type.is_integer:
        return None
    if truth:
        return op.code, op.args[0], op.args[1]
    return (_NEGATED[op.code], op.args[1], op.args[0]) if op.code in _NEGATED else None


class Knowledge(Arithmetic):
    def __init__(self, assumptions: Assumptions) -> None:
        super().__init__(assumptions)
        self.defined: dict[Value, Interval] = {}
        """Each value's interval where it is defined."""
        self.exact: set[Op] = set()
        """The operations that are known not to wrap."""
        self.operands: dict[Op, list[Interval]] = {}
        """The intervals of the arguments of a pure operation or an exit, where it stands."""
        self.yielded: dict[Block, list[Interval | None]] = {}
        """Those of what a block yields; None for a value that never comes."""
        self.steps: dict[Value, tuple[Bound, int]] = {}
        """For a counter, a start and a step: it is that start plus a multiple of the step."""
        self._refined: dict[Value, Interval] = {}
        self._undo: list[tuple[Value, Interval | None]] = []

    def here(self, value: Value) -> Interval:
        if isinstance(value, Const):
            return int(value.value), int(value.value)
        return self._refined.get(value) or self.defined.get(value) or whole(value.type)

    def afresh(self, value: Value, depth: int = 3) -> Interval:
        """Like `here`, but it also applies what has been learnt of the value's operands since it was defined."""
        known, op = self.here(value), value.op
        if not self._refined or not depth or op is None or not op.is_pure or not op.args or value.type is BOOL:
            return known
        if not all(arg.type.is_integer for arg in op.args):
            return known
        again = self.fit(self.unwrapped(op, [self.afresh(arg, depth - 1) for arg in op.args]), value.type)
        return known if again is None or again == known else self.meet(known, again)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Forgets, at its end, what was learnt inside it."""
        mark = len(self._undo)
        yield
        while len(self._undo) > mark:
            value, before = self._undo.pop()
            if before is None:
                del self._refined[value]
            else:
                self._refined[value] = before

    def learn(self, condition: Value, truth: bool) -> None:
        self._confine(condition, (int(truth), int(truth)))
        op = condition.op
        if op is None:
            return
        if op.code in ("not", "likely"):
            self.learn(op.args[0], truth == (op.code == "likely"))
        elif op.code == ("and" if truth else "or"):
            for arg in op.args:
                if arg not in self._refined:
                    self.learn(arg, truth)
        elif op.code == "if":
            # A short-circuit `and` or `or`: one side cannot have given this answer.
            sides = [block.yields[op.results.index(condition)] for block in op.blocks]
            for taken, (own, other) in zip((True, False), (sides, sides[::-1]), strict=True):
                if other is const(BOOL, not truth) or (other is op.args[0] and taken == truth):
                    self.learn(op.args[0], taken)
                    self.learn(own, truth)
        elif comparison := _comparison(op, truth):
            self._learn_comparison(*comparison)

    def _learn_comparison(self, code: str, left: Value, right: Value) -> None:
        x, y = self.here(left), self.here(right)
        if code == "eq":
            self._confine(left, y)
            self._confine(right, x)
        elif code == "ne":
            for value, own, other in ((left, x, y), (right, y, x)):
                if other[0] == other[1] and self.assumptions.suppose(own[0] - other[0]):
                    self._confine(value, (other[0] + 1, own[1]))
                elif other[0] == other[1] and self.assumptions.suppose(other[0] - own[1]):
                    self._confine(value, (own[0], other[0] - 1))
        else:
            gap = int(code != "le")
            self._confine(left, (0 if code == "within" else x[0], y[1] - gap))
            if code != "within":
                self._confine(right, (x[0] + gap, y[1]))

    def _confine(self, value: Value, interval: Interval) -> None:
        if isinstance(value, Const):
            return
        low, high = self.meet(self.here(value), interval)
        if value in self.steps:
            start, step = self.steps[value]
            count = self.assumptions.quotient(high - start, step)
            high = high if count is None or not is_moderate(start + count * step) else start + count * step
        self._undo.append((value, self._refined.get(value)))
        self._refined[value] = low, high
        op = value.op
        if op is not None and op in self.exact:
            if op.code == "cast" and op.args[0].type.is_integer:
                self._confine(op.args[0], (low, high))
            elif op.code == "add" and isinstance(addend := op.args[1], Const):
                self._confine(op.args[0], (low - addend.value, high - addend.value))

    def claims(self, condition: Value, truth: bool, depth: int = 6) -> list[Bound] | None:
        """Bounds whose not being negative makes `condition == truth` here, if there are such."""
        op = condition.op
        if self.here(condition) == (truth, truth):
            return []
        if op is None or not depth:
            return None
        if op.code in ("not", "likely"):
            return self.claims(op.args[0], truth == (op.code == "likely"), depth)
        if op.code in ("and", "or"):
            parts = [self.claims(arg, truth, depth - 1) for arg in op.args]
            if (op.code == "or") == truth:
                return self._either(parts)
            return None if parts[0] is None or parts[1] is None else parts[0] + parts[1]
        if not (comparison := _comparison(op, truth)):
            return None
        code, left, right = comparison
        claims = self.compare(code, self.here(left), self.here(right))
        if not self.assumptions.holds(*claims):
            claims = self.compare(code, self.afresh(left), self.afresh(right))
        return claims

    def compare(self, code: str, x: Interval, y: Interval) -> list[Bound]:
        """The claims that make a comparison true."""
        match code:
            case "lt":
                return [y[0] - x[1] - 1]
            case "le":
                return [y[0] - x[1]]
            case "within":
                return [x[0], y[0] - x[1] - 1]
            case "eq":
                return [y[0] - x[1], x[0] - y[1]]
        return self._either([[y[0] - x[1] - 1], [x[0] - y[1] - 1]]) or []

    def settles(self, claims: list[Bound], with_guard: bool) -> bool:
        return self.assumptions.suppose(*claims) if with_guard else all(least(claim) >= 0 for claim in claims)

    def decide(self, op: Op, x: Interval, y: Interval, with_guard: bool) -> Interval:
        """A comparison's result as far as it is the same for every item."""
        for truth, code, left, right in ((1, op.code, x, y), (0, _NEGATED.get(op.code), y, x)):
            # The options of `ne` are told apart here, since `compare` would choose between them by the samples.
            options = [("lt", left, right), ("lt", right, left)] if code == "ne" else [(code, left, right)]
            if code and any(self.settles(self.compare(*option), with_guard) for option in options):  # type: ignore[arg-type]
                return truth, truth
        return 0, 1

    def _either(self, options: list[list[Bound] | None]) -> list[Bound] | None:
        possible = [option for option in options if option is not None]
        return next((option for option in possible if self.assumptions.holds(*option)), next(iter(possible), None))
