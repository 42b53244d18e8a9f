"""Integer formulas over a launch's slots, in which the passes state ranges and guards.

A bound is a plain `int`, or a `Form`: a constant plus multiples of atoms. Each knows the least and most that it can be
in any launch that passes the guard, and its value in each sample launch.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

LIMIT = 1 << 61
"""Atoms and their arguments stay under this, so 64-bit code evaluates a guard exactly."""


@dataclass(eq=False, slots=True)
class Atom:
    index: int
    """Larger than those of the atoms that it is made of."""
    code: Literal["slot", "min", "max", "mul", "div"]
    """`div` is floored, and its divisor is first raised to at least 1."""
    args: tuple["Bound", ...]
    """For a `slot`, its number."""
    least: int
    most: int
    values: tuple[int, ...]


Terms = tuple[tuple[Atom, int], ...]


class Form:
    __slots__ = ("constant", "terms", "least", "most")

    def __init__(self, constant: int, terms: Terms) -> None:
        self.constant, self.terms = constant, terms
        self.least = self.most = constant
        for atom, factor in terms:
            self.least += factor * (atom.least if factor > 0 else atom.most)
            self.most += factor * (atom.most if factor > 0 else atom.least)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and (self.constant, self.terms) == (other.constant, other.terms)

    def __hash__(self) -> int:
        return hash((self.constant, self.terms))

    def __add__(self, other: "Bound") -> "Bound":
        if isinstance(other, int):
            return Form(self.constant + other, self.terms) if other else self
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        terms = tuple(sorted((term for term in factors.items() if term[1]), key=lambda term: term[0].index))
        return Form(self.constant + other.constant, terms) if terms else self.constant + other.constant

    __radd__ = __add__

    def __mul__(self, factor: int) -> "Bound":
        return Form(self.constant * factor, tuple((atom, own * factor) for atom, own in self.terms)) if factor else 0

    __rmul__ = __mul__

    def __neg__(self) -> "Bound":
        return self * -1

    def __sub__(self, other: "Bound") -> "Bound":
        return self + -other

    def __rsub__(self, other: int) -> "Bound":
        return -self + other


Bound = int | Form


@dataclass(frozen=True)
class Passes:
    """The attribute of a loop that is known to end: the most whole passes that it makes."""

    most: Bound


def least(bound: Bound) -> int:
    return bound if isinstance(bound, int) else bound.least


def most(bound: Bound) -> int:
    return bound if isinstance(bound, int) else bound.most


def is_moderate(bound: Bound) -> bool:
    return -LIMIT <= least(bound) and most(bound) <= LIMIT


def sample_value(bound: Bound, sample: int) -> int:
    if isinstance(bound, int):
        return bound
    return bound.constant + sum(factor * atom.values[sample] for atom, factor in bound.terms)


def atoms_of(bounds: Iterable[Bound]) -> list[Atom]:
    """All that these bounds are made of, each after its own parts."""
    found: set[Atom] = set()
    pending = list(_atoms(bounds))
    while pending:
        atom = pending.pop()
        if atom not in found:
            found.add(atom)
            pending += _atoms(atom.args)
    return sorted(found, key=lambda atom: atom.index)


def _atoms(bounds: Iterable[Bound]) -> Iterator[Atom]:
    return (atom for bound in bounds if isinstance(bound, Form) for atom, _ in bound.terms)
