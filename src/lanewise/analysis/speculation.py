"""Facts that hold for the launch at hand, and the guard that tests them for later launches.

A pass asks whether a formula over the slots is true. If it is for the sample launch, the pass may rely on it, and it
joins the variant's guard. If it is not, it may become a *wish*: a later launch that grants a wish deserves a better
variant, so this one turns it down.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Literal

from lanewise.ir import Function, Number
from lanewise.ir.bounds import LIMIT, Atom, Bound, Form, Terms, is_moderate, least, most, sample_value

_EXACT_VARIANTS = 5
"""After this many, a new variant must suit every launch sampled so far, so their number stays small."""
_TIERS = (1 << 30, 1 << 46)
_EVALUATE: dict[str, Callable[[int, int], int]] = {
    "min": min,
    "max": max,
    "mul": operator.mul,
    "div": lambda a, b: a // max(b, 1),
}


class Specialiser:
    """Hands out the assumptions for each new variant of one function."""

    def __init__(self) -> None:
        self._samples: list[Sequence[Number]] = []

    def assume(self, slots: Sequence[Number]) -> "Assumptions":
        self._samples.append(tuple(slots))
        exact = len(self._samples) <= _EXACT_VARIANTS
        return Assumptions(self._samples[-1:] if exact else list(self._samples), keeps_wishes=exact)


class Assumptions:
    def __init__(self, samples: list[Sequence[Number]], keeps_wishes: bool = True) -> None:
        self.samples = samples
        self.keeps_wishes = keeps_wishes
        self.facts: dict[Terms, int] = {}
        """For each sum of atoms, the least constant that makes it not negative."""
        self.limits: list[Bound] = []
        """What keeps each atom between its `least` and `most`."""
        self.wishes: dict[tuple[Bound, ...], None] = {}
        self.small_size = False
        self._atoms: dict[tuple[str, tuple[Bound, ...]], Bound | None] = {}

    @property
    def guards(self) -> list[Bound]:
        """A launch is accepted if none of these is negative, and each wish has a part that is."""
        return [*self.limits, *(Form(constant, terms) for terms, constant in self.facts.items())]

    def values(self, bound: Bound) -> list[int]:
        return [sample_value(bound, sample) for sample in range(len(self.samples))]

    def holds(self, *claims: Bound) -> bool:
        """Whether no claim is negative in any sample. It promises nothing for other launches."""
        return all(least(claim) >= 0 or (is_moderate(claim) and min(self.values(claim)) >= 0) for claim in claims)

    def suppose(self, *claims: Bound, wish: bool = False) -> bool:
        """Whether the variant may rely on no claim being negative."""
        if not self.holds(*claims):
            if wish:
                self.wish(*claims)
            return False
        for claim in claims:
            if isinstance(claim, Form) and claim.least < 0:
                self.facts[claim.terms] = min(claim.constant, self.facts.get(claim.terms, claim.constant))
        return True

    def worthwhile(self, *claims: Bound) -> bool:
        """Like `suppose`, for a choice that is right for any launch but only pays where the claims hold."""
        if not self.holds(*claims):
            self.wish(*claims)
        return self.holds(*claims)

    def wish(self, *claims: Bound) -> None:
        possible = all(most(claim) >= 0 and (least(claim) >= 0 or is_moderate(claim)) for claim in claims)
        if self.keeps_wishes and possible and not self.holds(*claims):
            self.wishes[tuple(claim for claim in claims if least(claim) < 0)] = None

    def slot(self, function: Function, index: int) -> Bound | None:
        """An integer slot, or None if it is too large to reason about."""
        if (formula := function.formula(index)) is not None:
            return formula
        key = ("slot", (index,))
        if key not in self._atoms:
            slot = function.slots[index]
            lowest = {"size": 1, "shape": 0, "address": 0}.get(slot.role, slot.type.min)
            values = tuple(int(sample[index]) for sample in self.samples)
            atom = Atom(len(self._atoms), "slot", (index,), lowest, slot.type.max, values)
            self._atoms[key] = self._confine(atom, (LIMIT >> 2,) if slot.role == "address" else _TIERS)
        return self._atoms[key]

    def size(self, function: Function, axis: int) -> Bound | None:
        return self.slot(function, function.size_slot(axis))

    def fix_slot(self, index: int, value: int) -> None:
        """Notes that the guard already allows a slot only one value."""
        self._atoms["slot", (index,)] = value

    def _confine(self, atom: Atom, tiers: Sequence[int]) -> Form | None:
        """Narrows an atom's own range to the first tier that holds its samples, which keeps products exact."""
        tier = next((tier for tier in tiers if max(map(abs, atom.values)) <= tier), None)
        if tier is None:
            return None
        if atom.most > tier:
            self.limits.append(Form(tier, ((atom, -1),)))
        if atom.least < -tier:
            self.limits.append(Form(tier, ((atom, 1),)))
        atom.least, atom.most = max(atom.least, -tier), min(atom.most, tier)
        return Form(0, ((atom, 1),))

    def _atom(
        self, code: Literal["min", "max", "mul", "div"], a: Bound, b: Bound, lowest: int, highest: int
    ) -> Bound | None:
        key = (code, (a, b))
        if key not in self._atoms:
            values = tuple(map(_EVALUATE[code], self.values(a), self.values(b)))
            atom = Atom(len(self._atoms), code, (a, b), lowest, highest, values)
            self._atoms[key] = self._confine(atom, _TIERS) if code == "mul" else Form(0, ((atom, 1),))
        return self._atoms[key]

    def minimum(self, a: Bound, b: Bound) -> Bound:
        """The smaller; for bounds that are not moderate, something below both."""
        gap = b - a
        if least(gap) >= 0 or most(gap) <= 0:
            return a if least(gap) >= 0 else b
        lowest = min(least(a), least(b))
        if not (is_moderate(a) and is_moderate(b)):
            return lowest
        return self._atom("min", a, b, lowest, min(most(a), most(b))) or lowest

    def maximum(self, a: Bound, b: Bound) -> Bound:
        gap = b - a
        if least(gap) >= 0 or most(gap) <= 0:
            return b if least(gap) >= 0 else a
        highest = max(most(a), most(b))
        if not (is_moderate(a) and is_moderate(b)):
            return highest
        return self._atom("max", a, b, max(least(a), least(b)), highest) or highest

    def product(self, a: Bound, b: Bound) -> Bound | None:
        if isinstance(a, int):
            return b * a
        if isinstance(b, int):
            return a * b
        corners = [x * y for x in (a.least, a.most) for y in (b.least, b.most)]
        return self._atom("mul", a, b, min(corners), max(corners)) if max(map(abs, corners)) < 1 << 63 else None

    def quotient(self, a: Bound, b: Bound) -> Bound | None:
        """`a // b`, for a `b` that is known to be positive wherever the code can run."""
        if isinstance(b, int):
            b = max(b, 1)
            if isinstance(a, int):
                return a // b
            if all(factor % b == 0 for _, factor in a.terms):
                return Form(a.constant // b, tuple((atom, factor // b) for atom, factor in a.terms))
        if not (is_moderate(a) and is_moderate(b)):
            return None
        corners = [x // max(y, 1) for x in (least(a), most(a)) for y in (least(b), most(b))]
        return self._atom("div", a, b, min(corners), max(corners))
