"""Sums of the integers that two accesses see, with factors that are formulas over the launch's slots."""

import math
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field

from lanewise.ir import I64, Const, Function, Op, Value
from lanewise.ir.algebra import operands
from lanewise.ir.bounds import Bound, sample_value

from .access import constant_buffers
from .intervals import Interval, is_narrow, whole
from .numbering import Numbering
from .places import Places
from .speculation import Assumptions

_MOST_EXPANSIONS = 600
"""For one pair of accesses."""
_MOST_PROOFS = 5000
"""For one kernel."""

Term = tuple[int, Value]
"""A value as the first (0) or the second (1) access has it."""


def sample(bound: Bound) -> int:
    return sample_value(bound, -1)


@dataclass
class Sum:
    constant: Bound = 0
    factors: dict[Term, Bound] = field(default_factory=dict)

    def add(self, term: Term, factor: Bound) -> "Sum":
        total = self.factors.pop(term, 0) + factor
        if total != 0:
            self.factors[term] = total
        return self

    def without(self, *terms: Term) -> "Sum":
        return Sum(self.constant, {term: factor for term, factor in self.factors.items() if term not in terms})


def difference(first: Value, second: Value) -> Sum:
    return Sum().add((0, first), 1).add((1, second), -1)


class Integers:
    """What is known of the integers of a function whose indexes are flat."""

    def __init__(self, function: Function, assumptions: Assumptions, accesses: Container[Op]) -> None:
        self.function, self.assumptions = function, assumptions
        self.ranges = Places(function, assumptions, accesses)
        self.numbers = Numbering(function, constant_buffers(function))
        self.counters: dict[Value, tuple[Value, Bound, Value]] = {}
        """For a loop's variable with a fixed step: its start, that step, and a value that counts the passes."""
        self.proved: dict[Hashable, tuple[int, int]] = {}
        """Kinds of pairs that cannot collide, with the positions in their blocks from which that is known."""
        self.proofs_left = _MOST_PROOFS
        """Pairs grow with the square of a kernel's length. Past these, they count as colliding."""
        self.ids: dict[int, list[Value]] = {}
        """By number."""
        self.item_ids: set[tuple[str, int]] = set()
        """Where one item runs several of another launch, the ids that name those."""
        self.local_index: list[tuple[Value, Bound]] = []
        """As a sum of local ids."""
        group = function.group_size or ()
        for axis, length in enumerate(group):
            op = Op("local_id", (), [I64], axis, function.site)
            self.numbers.add(op)
            self.ranges.defined[op.result] = 0, length - 1
            self.local_index.append((op.result, math.prod(group[axis + 1 :])))
        for op in function.body.walk():
            if op.code == "item_id":
                self.item_ids.add((op.code, op.axis))
            if op.code in ("global_id", "group_id", "local_id", "item_id"):
                self.ids.setdefault(self.numbers[op.result], []).append(op.result)
            elif op.code == "loop":
                passes = self._passes(op)
                for param, start, following in zip(op.blocks[0].params, op.args, op.blocks[0].yields, strict=True):
                    if (step := self._step(param, following)) is not None:
                        self.counters[param] = start, step, passes

    def _passes(self, loop: Op) -> Value:
        """A value that counts those before this one."""
        passes, ops = Value(I64), loop.blocks[0].ops
        if (most := self.ranges.passes.get(loop)) is not None:
            last_exit = max((place for place, op in enumerate(ops) if op.code == "break_if"), default=0)
            is_whole = not any(inner in self.ranges.places for op in ops[:last_exit] for inner in op.walk())
            self.ranges.defined[passes] = 0, most - is_whole
        return passes

    def fixed(self, value: Value) -> Bound | None:
        """What an integer is for every item, if the ranges say."""
        if isinstance(value, Const):
            return int(value.value)
        low, high = self.ranges.defined.get(value) or whole(value.type)
        return low if low == high else None

    def _is_exact(self, op: Op) -> bool:
        """Sums of 64 bits may wrap on the way, since that changes no small difference."""
        is_integer = all(value.type.is_integer for value in (op.result, *op.args))
        return is_integer and (op.result.type.bits == 64 or op in self.ranges.exact)

    def _step(self, param: Value, following: Value) -> Bound | None:
        parts = self.parts(following) or []
        steps = [(self.fixed(value), factor) for value, factor in parts if (value, factor) != (param, 1)]
        if len(parts) != 2 or len(steps) != 1:
            return None
        step, factor = steps[0]
        return None if step is None else self.assumptions.product(step, factor)

    def parts(self, value: Value) -> list[tuple[Value, Bound]] | None:
        """The value as a sum of multiples of others."""
        op = value.op
        if op is None or not op.is_pure or not self._is_exact(op):
            return None
        if op in self.ranges.same:  # A remainder that never wraps round.
            return [(self.ranges.same[op], 1)]
        match op.code, op.args:
            case "local_index", _:
                return self.local_index
            case "add" | "sub", [a, b]:
                return [(a, 1), (b, 1 if op.code == "add" else -1)]
            case "cast" | "neg", [a]:
                return [(a, 1 if op.code == "cast" else -1)]
            case "shl", [a, Const(value=count)] if 0 <= count < 48:
                return [(a, 1 << count)]
            case "mul", [a, b]:
                return next(([(x, f)] for x, y in ((a, b), (b, a)) if (f := self.fixed(y)) is not None), None)
        return None


class Sums:
    """Works on the sums of one pair of accesses, and collects the claims that this relies on."""

    def __init__(self, known: Integers, first: Op, second: Op) -> None:
        self.known, self.assumptions, self.numbers = known, known.assumptions, known.numbers
        self.places = known.ranges.places[first], known.ranges.places[second]
        self.claims: list[Bound] = []
        self.equal: set[int] = set()
        """The numbers of the values that both accesses are known to have alike."""
        self.intervals: dict[Term, Interval] = {}
        """Beyond those of the range analysis."""
        self.from_limit = False
        """Whether a counter is spelled as a distance from its limit, rather than as steps from its start."""
        self._spellings: dict[Term, list[tuple[Value, Bound]] | None] = {}
        self._expansions_left = _MOST_EXPANSIONS

    def claim(self, *claims: Bound) -> bool:
        if holds := self.assumptions.holds(*claims):
            self.claims += claims
        return holds

    def sign(self, factor: Bound, at_least: int = 0) -> int:
        """1 or -1; or 0 if the factor is not sure to be that far from zero on one side."""
        return next((sign for sign in (1, -1) if self.claim(factor * sign - at_least)), 0)

    def is_equal(self, value: Value) -> bool:
        return self.numbers[value] in self.equal or self.numbers.roots(value) <= self.equal

    def interval(self, term: Term) -> Interval | None:
        interval = self.intervals.get(term) or self.places[term[0]].interval(term[1])
        return interval if is_narrow(interval) else None

    def width(self, term: Term) -> float:
        interval = self.interval(term)
        return math.inf if interval is None else sample(interval[1] - interval[0])

    def span(self, total: Sum) -> Interval | None:
        low = high = total.constant
        for term, factor in total.factors.items():
            if (interval := self.interval(term)) is None or not (sign := self.sign(factor)):
                return None
            least, most = (self.assumptions.product(end, factor) for end in interval[::sign])
            if least is None or most is None:
                return None
            low, high = low + least, high + most
        return low, high

    def spans(self, total: Sum) -> Iterator[Interval]:
        """Those of the sum, as it is spelled out further and further. It changes."""
        while True:
            self.cancel(total)
            if (span := self.span(total)) is not None:
                yield span
            if not self.expand_widest(total):
                return

    def cancel(self, total: Sum) -> None:
        """Takes out what is fixed, and what is on both sides alike."""
        twins: dict[tuple[int, int], Term] = {}
        for term, factor in list(total.factors.items()):
            side, value = term
            fixed = self.known.fixed(value)
            if fixed is not None and (product := self.assumptions.product(fixed, factor)) is not None:
                total.constant += product
                del total.factors[term]
            elif (twin := twins.setdefault((side * (not self.is_equal(value)), self.numbers[value]), term)) != term:
                total.add(twin, total.factors.pop(term))

    def expand_widest(self, total: Sum) -> bool:
        """Spells out the term that varies most, of those that are sums, and its like on the other side."""
        for _, value in sorted(total.factors, key=lambda t: -self.width(t) * (abs(sample(total.factors[t])) or 1)):
            alike = [term for term in total.factors if self.numbers[term[1]] == self.numbers[value]]
            if self.expand(total, *alike):
                return True
        return False

    def expand(self, total: Sum, *terms: Term) -> bool:
        """Whether it spelled out any of them."""
        before = self._expansions_left
        for term, factor in [(term, total.factors[term]) for term in terms if before > 0]:
            parts = [(value, self.assumptions.product(factor, own)) for value, own in self._parts(term) or ()]
            known = [(value, product) for value, product in parts if product is not None]
            if parts and len(known) == len(parts):
                self._expansions_left -= 1
                total.add(term, -factor)
                for value, product in known:
                    total.add((term[0], value), product)
        return self._expansions_left < before

    def _parts(self, term: Term) -> list[tuple[Value, Bound]] | None:
        op = term[1].op
        if op is not None and op.code in ("min", "max", "select"):
            if term not in self._spellings:
                chosen = self._chosen(term[0], op)
                self._spellings[term] = None if chosen is None else [(chosen, 1)]
            return self._spellings[term]
        if term[1] not in self.known.counters:
            return self.known.parts(term[1])
        start, step, passes = self.known.counters[term[1]]
        if not self.from_limit:
            return [(start, 1), (passes, step)]
        if term not in self._spellings:
            self._spellings[term] = None
            self._spellings[term] = self._from_limit(term, start, self.sign(step, 1))
        return self._spellings[term]

    def _chosen(self, side: int, op: Op) -> Value | None:
        """The argument that a choice always gives, if any."""
        a, b = op.args[-2:]
        if op.code == "select":
            options = (
                (a, self.known.ranges.claims(op.args[0], True)),
                (b, self.known.ranges.claims(op.args[0], False)),
            )
            return next((value for value, claims in options if claims is not None and self.claim(*claims)), None)
        for low, high in self.spans(Sum().add((side, a), 1).add((side, b), -1)):
            if (is_greater := self.claim(low)) or self.claim(-high):
                return a if is_greater == (op.code == "max") else b
        return None

    def _from_limit(self, term: Term, start: Value, sign: int) -> list[tuple[Value, Bound]] | None:
        """A counter lies between its start and any limit that it is tested against. The nearest limit says most."""
        side, counter = term
        tests = [(code, pair[::sign]) for code, *pair in self.places[side].comparisons if code in ("lt", "le") and sign]
        limits = [(limit, int(code == "lt")) for code, (value, limit) in tests if value is counter]
        options: list[tuple[Value, Interval]] = []
        for limit, gap in limits:  # The list grows.
            limits += [(own, gap) for own in operands(limit, "min" if sign > 0 else "max")]
            whole_way = Sum().add((side, limit), sign).add((side, start), -sign)
            options += [(limit, (gap, most)) for _, most in self.spans(whole_way)]
        if not options:
            return None
        distance = Value(I64)
        limit, self.intervals[side, distance] = min(options, key=lambda option: sample(option[1][1]))
        return [(limit, 1), (distance, -sign)]
