"""Gives a launch along one axis the axes that its kernel takes from the id, as by `row, column = divmod(i, width)`.

A gang then stays in one row, and the kernel gets the borders and tiles of one that was launched over those axes.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from lanewise.analysis.ranges import Ranges
from lanewise.analysis.shapes import along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, I64, Function, Op, Value, const
from lanewise.ir.algebra import number, operands
from lanewise.ir.bounds import Bound, Form, atoms_of
from lanewise.ir.operations import ACCESSES
from lanewise.ir.signature import Slot
from lanewise.transforms.scalar.simplify import Simplifier

_CUTTING = ("floordiv", "mod", "shr", "and")


class _Digits(NamedTuple):
    """The value `id % high // low`."""

    low: Bound
    high: Bound


def unflatten(function: Function, assumptions: Assumptions, shortest_row: int) -> Function:
    size = assumptions.size(function, 0)
    if size is None or not any(op.code in _CUTTING for op in function.body.walk()):
        return function
    found = _Cuts(function, assumptions, size)
    if len(found.places) == 2 or _may_be_a_span(function, assumptions, found.places[1]):
        return function
    places = [1, *(cut for cut in found.places[1:-1] if assumptions.holds(cut - shortest_row)), size]
    sizes = [assumptions.quotient(high, low) for low, high in itertools.pairwise(places)][::-1]
    if len(places) > 2 and None not in sizes:
        cut = _Cutter(function, found.digits, places, [*filter(None, sizes)]).run()
        if _irregular(cut) < _irregular(function) and assumptions.suppose(*found.claims):
            return cut
    assumptions.wish(*found.claims, found.places[1] - shortest_row)
    return function


def _may_be_a_span(function: Function, assumptions: Assumptions, place: Bound) -> bool:
    """An FFT passes another power of two at each stage. Aligned runs serve those with fewer variants."""
    slots = (atom.args[0] for atom in atoms_of([place]) if atom.code == "slot")
    is_passed = any(isinstance(slot, int) and function.slots[slot].role == "scalar" for slot in slots)
    return is_passed and all(value.bit_count() == 1 for value in assumptions.values(place))


def _irregular(function: Function) -> int:
    """How many offsets and compared numbers have no fixed step from one item to the next."""
    shapes = along_axis(function, function.ndim - 1)
    ops = (op for op in function.body.walk() if op.has(ACCESSES) or (op.is_pure and op.result.type is BOOL))
    return sum(shapes[arg] is None for op in ops for arg in op.args[: 1 if op.has(ACCESSES) else 2])


class _Cuts:
    """The places at which a kernel cuts its id into digits. Each divides the next, if the `claims` hold."""

    def __init__(self, function: Function, assumptions: Assumptions, size: Bound) -> None:
        self.function, self.assumptions = function, assumptions
        self.places: list[Bound] = [1, size]
        self.claims: list[Bound] = []
        self.digits: dict[Value, _Digits] = {}
        for op in function.body.walk():
            if op.code == "global_id":
                self.digits[op.result] = _Digits(1, size)
            elif op.is_pure and op.args and op.args[0] in self.digits and (digits := self._result(op)):
                self.digits[op.result] = digits

    @functools.cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.function, self.assumptions)

    def _result(self, op: Op) -> _Digits | None:
        whole, other = self.digits[op.args[0]], op.args[-1]
        constant = number(other)
        match op.code:
            case "cast" if op in self.ranges.exact:
                return whole
            case "floordiv" | "mod":
                divisor = self._point(other)
            case "shr" if constant is not None and 0 <= constant < 31:
                divisor = 1 << constant
            case "and" if constant is not None and 0 < constant < 1 << 31 and constant & constant + 1 == 0:
                divisor = constant + 1
            case "sub":
                return self._remainder(whole, other)
            case _:
                return None
        place = None if divisor is None else self._cut(whole, divisor)
        if place is None:
            return None
        return _Digits(place, whole.high) if op.code in ("floordiv", "shr") else _Digits(whole.low, place)

    def _remainder(self, whole: _Digits, taken: Value) -> _Digits | None:
        """As in `i - i // width * width`. Several factors may follow the quotient."""
        divisor: Bound | None = 1
        while taken not in self.digits and divisor is not None and (factors := operands(taken, "mul")):
            taken, other = sorted(factors, key=lambda factor: self._point(factor) is not None)
            divisor = None if (point := self._point(other)) is None else self._product(divisor, point)
        if divisor is None or taken not in self.digits or self.digits[taken].high != whole.high:
            return None
        place = self._cut(whole, divisor)
        return _Digits(whole.low, place) if place is not None and place == self.digits[taken].low else None

    def _point(self, value: Value) -> Bound | None:
        low, high = self.ranges.here(value)
        return low if low == high else None

    def _cut(self, whole: _Digits, divisor: Bound) -> Bound | None:
        """Its place, if it fits among the others."""
        holds, place = self.assumptions.holds, self._product(whole.low, divisor)
        if place is None or not holds(divisor - 1, whole.high - place):
            return None
        index = next((index for index, other in enumerate(self.places) if holds(other - place)), 0)
        above = self.places[index]
        if holds(*(claims := [above - place, place - above])):
            self.claims += claims
            return above
        claims = [*self._divides(self.places[index - 1], place), *self._divides(place, above)]
        if not index or not holds(*claims):
            return None
        self.claims += claims
        self.places.insert(index, place)
        return place

    def _divides(self, low: Bound, high: Bound) -> list[Bound]:
        times, fewer = (self.assumptions.quotient(dividend, low) for dividend in (high, high - 1))
        return [-1] if times is None or fewer is None else [low - 1, high - low, times - fewer - 1]

    def _product(self, a: Bound, b: Bound) -> Bound | None:
        """Constant factors stay outside, where they cannot make it too large to reason about."""
        (a, first), (b, second) = _factored(a), _factored(b)
        product = self.assumptions.product(a, b)
        return None if product is None else product * (first * second)


def _factored(bound: Bound) -> tuple[Bound, int]:
    if isinstance(bound, int) or bound.constant or len(bound.terms) > 1:
        return bound, 1
    ((atom, factor),) = bound.terms
    return Form(0, ((atom, 1),)), factor


class _Cutter(Simplifier):
    def __init__(
        self, function: Function, digits: dict[Value, _Digits], places: list[Bound], sizes: list[Bound]
    ) -> None:
        slots = [*function.slots, *(Slot("size", I64, "size", axis) for axis in range(len(sizes)))]
        super().__init__(dataclasses.replace(function, slots=slots, sizes=tuple(sizes)))
        self.digits, self.places = digits, places[::-1]

    def rewrite(self, op: Op) -> Sequence[Value]:
        digits = self.digits.get(op.result) if op.is_pure else None
        if digits is None or not set(digits) <= set(self.places):
            return super().rewrite(op)
        builder = self.builder
        value: Value = const(I64, 0)
        for axis in range(self.places.index(digits.high), self.places.index(digits.low)):
            value = builder.pure("add", builder.pure("mul", value, builder.size(axis)), builder.global_id(axis))
        return [builder.cast(value, op.result.type)]
