"""Proves that two accesses meet in a cell only if one item makes both.

Suppose that they meet. Then their addresses are equal, which is an equation between two sums. A term whose factor is
larger than all that the others can add up to is a *digit*: it must be the same on both sides. That is a new, smaller
equation, and so on, until one cannot hold or the ids are known to be equal. What the steps rely on joins the guard,
which so covers strides, overlapping elements and overlapping arguments.
"""

from collections.abc import Iterator

from lanewise.ir import I64, Const, Op, Value
from lanewise.ir.algebra import split_constant
from lanewise.ir.bounds import Bound

from .access import defined_in
from .dependence import Id, ids_of, most_without_rivals
from .sums import Integers, Sum, Sums, Term, difference, sample

_Digit = tuple[Term, Term | None, int]
"""A term is its partner, or zero, plus a gap."""


def items_may_collide(known: Integers, first: Op, second: Op) -> bool:
    """Whether one item's `first` and another's `second` may touch one cell. Each is an update or an atomic."""
    a, b = known.ranges.places[first], known.ranges.places[second]
    (base, shift), (other, other_shift) = split_constant(first.args[0]), split_constant(second.args[0])
    # What held for a pair holds further down its blocks too, which spares most of the pairs of an unrolled row.
    likeness = a.block, b.block, first.buffer, second.buffer, base, other, shift - other_shift
    if (proved := known.proved.get(likeness)) and proved[0] <= a.position and proved[1] <= b.position:
        return False
    if known.proofs_left <= 0:
        return True
    known.proofs_left -= 1
    proof, ids = _Proof(known, first, second), sorted(known.item_ids) or ids_of(known.function)
    is_shown = any(proof.are_apart or all(map(proof.is_same_id, ids)) for _ in proof.rounds())
    if not (is_shown and known.assumptions.suppose(*proof.claims)):
        return True
    known.proved.setdefault(likeness, (a.position, b.position))
    return False


def item_may_repeat(known: Integers, first: Op, second: Op) -> bool:
    """Whether one item may touch one cell twice by them."""
    proof = _Proof(known, first, second)
    loops = proof.places[0].loops
    if first is second and not loops:
        return False
    proof.equal.update(known.ids, [known.numbers["local_index", None]])
    is_shown = any(proof.are_apart or (first is second and all(map(proof.is_same_pass, loops))) for _ in proof.rounds())
    return not (is_shown and known.assumptions.suppose(*proof.claims))


def passes_may_meet(known: Integers, loop: Op, first: Op, second: Op) -> bool:
    """Whether two passes of one run of the loop may touch one cell by them."""
    if not (first.args and second.args):
        return True
    proof, inside = _Proof(known, first, second), list(loop.walk())
    own = defined_in(loop.blocks[0])
    proof.equal.update(known.ids, (known.numbers[arg] for op in inside for arg in op.args if arg not in own))
    is_shown = any(proof.are_apart or proof.is_same_pass(loop) for _ in proof.rounds())
    return not (is_shown and known.assumptions.suppose(*proof.claims))


class _Proof(Sums):
    def __init__(self, known: Integers, first: Op, second: Op) -> None:
        super().__init__(known, first, second)
        self.are_apart = False
        self._digits: dict[_Digit, None] = {}
        self._dividends: dict[tuple[Value, Value, Bound], Value] = {}
        """For those whose quotients are equal, a value that is their difference."""
        self._compared: set[tuple[Term, ...]] = set()

    def rounds(self) -> Iterator[None]:
        """Learns more before each turn, while there is more to learn."""
        addresses, learnt = self._addresses(), -1
        equations = [*([addresses] if addresses else []), *self._conditions()]
        while learnt < len(self._digits):
            learnt = len(self._digits)
            for from_limit in (False, True) if self.known.counters else (False,):
                self.from_limit = from_limit
                for equation in equations:
                    self._solve(equation.without())
                self._follow_digits()
                yield

    def is_same_id(self, id: Id) -> bool:
        if self.numbers[id] in self.equal:
            return True
        size = None if id in self.known.item_ids else self.assumptions.size(self.known.function, id[1])
        spans = (self.span(difference(value, value)) for value in self.known.ids.get(self.numbers[id], ()))
        return any(span is not None and self.claim(span[0], -span[1]) for span in spans) or (
            size is not None and self.claim(most_without_rivals(self.known.function, id) - size)
        )

    def is_same_pass(self, loop: Op) -> bool:
        counters = [(p, *self.known.counters[p]) for p in loop.blocks[0].params if p in self.known.counters]
        return any(
            self.is_equal(passes) or (self.is_equal(counter) and self.is_equal(start) and self.sign(step, 1))
            for counter, start, step, passes in counters
        )

    def _addresses(self) -> Sum | None:
        a, b = (place.op for place in self.places)
        if a.buffer is b.buffer:
            return difference(a.args[0], b.args[0])
        first, second = (self.assumptions.slot(self.known.function, op.buffer.slot) for op in (a, b))
        if first is None or second is None:
            return None
        size = min(a.buffer.type.size, b.buffer.type.size)
        total = Sum()
        for side, (op, sign) in enumerate(((a, 1), (b, -1))):
            total.add((side, op.args[0]), sign * (width := op.buffer.type.size // size))
            if width > 1:  # The narrower cell may be any part of this one, as with two fields of a structured array.
                self.intervals[part := (side, Value(I64))] = 0, width - 1
                total.add(part, sign)
        total.constant = sample(first - second) // size
        rest = first - second - total.constant * size
        return total if self.claim(rest, -rest) else None

    def _conditions(self) -> Iterator[Sum]:
        """Under `if a == b`, both accesses have the same `a - b`."""
        tests = [[(a, b) for code, a, b in place.comparisons if code == "eq"] for place in self.places]
        for a, b in tests[0]:
            for c, d in tests[1]:
                if (self.numbers[a], self.numbers[b]) == (self.numbers[c], self.numbers[d]):
                    yield difference(a, c).add((0, b), -1).add((1, d), 1)

    def _follow_digits(self) -> None:
        done = 0
        while done < len(self._digits) and not self.are_apart:
            fresh, done = list(self._digits)[done:], len(self._digits)
            for term, partner, gap in fresh:
                equation = Sum(-gap, {term: 1, partner: -1} if partner else {term: 1})
                if partner and not gap and self.from_limit:
                    self._compare_shares(term, partner)
                if self.expand(equation, *equation.factors):
                    self._solve(equation)
                elif partner and not gap and self.numbers[term[1]] == self.numbers[partner[1]]:
                    self._invert(term[1], partner[1])

    def _solve(self, total: Sum) -> None:
        """Learns what follows from the sum's being zero."""
        while not self.are_apart:
            self.cancel(total)
            span = self.span(total) if self.places[0] is not self.places[1] else None
            self.are_apart = span is not None and (self.claim(span[0] - 1) or self.claim(-span[1] - 1))
            if (rest := self._without_digit(total)) is not None:
                total = rest
            elif not self.expand_widest(total):
                return

    def _without_digit(self, total: Sum) -> Sum | None:
        """Takes out the term with the greatest factor, and its partner on the other side, if they make a digit."""
        if not total.factors:
            return None
        term = max(total.factors, key=lambda term: (abs(sample(total.factors[term])), self.width(term)))
        factor, number, mark = total.factors[term], self.numbers[term[1]], len(self.claims)
        partners = [other for other, own in total.factors.items() if other[0] != term[0] and not sample(own + factor)]
        partner = max(partners, key=lambda other: (self.numbers[other[1]] == number, self.width(other)), default=None)
        mismatch = factor + total.factors[partner] if partner else 0
        rest = total.without(term, partner or term)
        if (span := self.span(rest)) and (sign := self.sign(factor, 1)) and self.claim(mismatch, -mismatch):
            for shift in (0, round(sample(span[0] + span[1]) / (2 * sample(factor)))):
                low, high = (end - factor * shift for end in span)
                if self.claim(factor * sign + low - 1, factor * sign - high - 1):
                    self._learn(term, partner, -shift)
                    rest.constant -= factor * shift
                    return rest
        del self.claims[mark:]
        return None

    def _learn(self, term: Term, partner: Term | None, gap: int = 0) -> None:
        if partner is None:
            self.intervals[term] = gap, gap
        elif term[0]:
            term, partner, gap = partner, term, -gap
        if partner and not gap and self.numbers[term[1]] == self.numbers[partner[1]]:
            self.equal.add(self.numbers[term[1]])
        self._digits[term, partner, gap] = None

    def _invert(self, first: Value, second: Value) -> None:
        """Two equal results that are no sums may still say that their operands are equal."""
        if first.op is None or second.op is None:
            return
        pairs = list(zip(first.op.args, second.op.args, strict=True))
        if first.op.code == "xor":
            for (a, b), (other, _) in (pairs, pairs[::-1]):
                if self.is_equal(other):
                    self._learn((0, a), (1, b))
        elif (divisor := self._divisor(first, "floordiv", "shr")) is not None:
            gap = 0, self._dividends.setdefault((*pairs[0], divisor), Value(I64))
            self.intervals.setdefault(gap, (1 - divisor, divisor - 1))
            self._solve(difference(*pairs[0]).add(gap, 1))
        elif (modulus := self._divisor(first, "mod", "and")) is not None:
            a, b = pairs[0]
            is_near = (self.claim(modulus + low - 1, modulus - high - 1) for low, high in self.spans(difference(a, b)))
            if self._has_equal_quotient(a, modulus) or any(is_near):
                self._learn((0, a), (1, b))
            elif isinstance(modulus, int):
                self._join_halves((a, b), modulus)

    def _join_halves(self, values: tuple[Value, Value], modulus: int) -> None:
        """With equal remainders of `values`, an equal quotient settles anything that has the same remainder."""

        def is_congruent(side: int, other: Value) -> bool:
            gap = Sum().add((side, other), 1).add((side, values[side]), -1)
            list(self.spans(gap))
            return all(isinstance(part, int) and not part % modulus for part in (gap.constant, *gap.factors.values()))

        for a, b, divisor in list(self._dividends):
            if divisor == modulus and is_congruent(0, a) and is_congruent(1, b):
                self._learn((0, a), (1, b))

    def _compare_shares(self, *counters: Term) -> None:
        """For k in `range(a // p, b // p)`, `(k + 1) * p` lies above a, and no higher than b."""
        total, divisors = Sum(), set()
        for (side, counter), sign in zip(counters, (1, -1), strict=True):
            start, step, _ = self.known.counters.get(counter, (counter, -1, counter))
            limit = next((b for code, a, b in self.places[side].comparisons if code == "lt" and a is counter), start)
            divisors |= {self._divisor(end, "floordiv", "shr") for end in (start, limit)}
            if not (start.op and limit.op and len(divisors) == 1 and None not in divisors and self.claim(step)):
                return
            above, rest = (side, limit.op.args[0]), (side, Value(I64))
            lengths = [most for _, most in self.spans(Sum().add(above, 1).add((side, start.op.args[0]), -1))]
            if limit is start or not lengths:
                return
            self.intervals[rest] = 1, min(lengths, key=sample)
            total.add(above, sign).add(rest, -sign)
        if counters not in self._compared:
            self._compared.add(counters)
            self._solve(total)

    def _has_equal_quotient(self, value: Value, modulus: Bound) -> bool:
        base, divisor = self._as_quotient(value)
        wanted = self.assumptions.product(divisor, modulus)
        quotients = (self._as_quotient(own) for (_, own), _, _ in self._digits if self.is_equal(own))
        return wanted is not None and any(
            other == base and self.claim(own - wanted, wanted - own) for other, own in quotients
        )

    def _as_quotient(self, value: Value) -> tuple[int, Bound]:
        """The number of what it is a quotient of, and the whole divisor."""
        if value.op is not None and (divisor := self._divisor(value, "floordiv", "shr")) is not None:
            base, inner = self._as_quotient(value.op.args[0])
            if (product := self.assumptions.product(inner, divisor)) is not None:
                return base, product
        return self.numbers[value], 1

    def _divisor(self, value: Value, code: str, for_powers: str) -> Bound | None:
        """The fixed, positive divisor of such an operation, or of the one that stands for it with powers of two."""
        op = value.op
        if op is not None and op.code == code:
            divisor = self.known.fixed(op.args[1])
            return divisor if divisor is not None and self.claim(divisor - 1) else None
        if op is not None and op.code == for_powers and isinstance(operand := op.args[1], Const) and operand.value >= 0:
            power: int = operand.value + 1 if for_powers == "and" else 1 << min(operand.value, 64)
            return power if power.bit_count() == 1 else None
        return None
