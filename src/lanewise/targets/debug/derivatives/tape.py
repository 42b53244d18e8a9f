"""Numbers that remember what they were computed from, and the two walks over that record.

Each derivative in progress has a tape. A `Traced` number of an inner one holds a number that may be traced by an outer
one, and so may its partial derivatives: that is how derivatives nest. They are worked out in 64 bits.

A step adds `partial * tangent` for each operand, or its real part if the result is real. That covers complex numbers,
and its transpose is the same rule.
"""

import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lanewise.errors import GradientError
from lanewise.ir.elements import is_float_scalar
from lanewise.language.hints import Number
from lanewise.targets.debug.numbers import convert
from lanewise.targets.debug.operands import Operand

Partials = Callable[..., Sequence[Number]]
"""From a function's arguments to its partial derivative for each. None says that it does not depend on that one."""

_COMPLEX = (complex, np.complexfloating)
_levels = itertools.count()


class Traced(Operand):
    """It has no `__float__`, so its derivative cannot be dropped in silence."""

    __slots__ = ("value", "tape", "place")

    def __init__(self, value: Number, tape: "Tape", place: int) -> None:
        self.value, self.tape, self.place = value, tape, place

    def __bool__(self) -> bool:
        return bool(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return repr(self.value)

    def __str__(self) -> str:
        return str(self.value)


class _Step(NamedTuple):
    is_real: bool
    terms: Sequence[tuple[int, Number]]
    """The place of each operand, and the partial derivative for it."""


class _CustomStep(NamedTuple):
    operands: Sequence[int | None]
    results: Sequence[int]
    pullback: Callable[[list[Number]], Sequence[Number]]


class Tape:
    alive: "weakref.WeakSet[Tape]" = weakref.WeakSet()

    def __init__(self, is_forward: bool = False) -> None:
        self.alive.add(self)
        self.level, self.is_forward = next(_levels), is_forward
        self._steps: list[_Step | _CustomStep] = []

    def holds(self, number: object) -> bool:
        return type(number) is Traced and number.tape is self

    def peeled(self, number: Number) -> Number:
        return number.value if self.holds(number) else number

    def record(self, value: Number, terms: Iterable[tuple[Number, Number]] = ()) -> Traced:
        """`terms` pair each operand with its partial derivative."""
        own = [(operand.place, partial) for operand, partial in terms if self.holds(operand) and partial is not None]
        self._steps.append(_Step(not isinstance(plain(value), _COMPLEX), own))
        return Traced(value, self, len(self._steps) - 1)

    def record_custom(
        self, operands: Sequence[Number], values: Sequence[Number], pullback: Callable[[list[Number]], Sequence[Number]]
    ) -> list[Traced]:
        """`pullback` takes a cotangent for each of `values`, and gives one for each of `operands`."""
        places = [operand.place if self.holds(operand) else None for operand in operands]
        first = len(self._steps) + 1
        self._steps.append(_CustomStep(places, range(first, first + len(values)), pullback))
        return [self.record(value) for value in values]

    def forward(self, seeds: Iterable[tuple[Number, Number]], wanted: Iterable[Number]) -> list[Number]:
        """The tangent of each of `wanted`, from pairs of an input and its tangent."""
        tangents = self._seeded(seeds)
        for place, step in enumerate(self._steps):
            if isinstance(step, _CustomStep):
                raise GradientError("a lw.custom_vjp has no forward derivative: use lw.vjp or lw.grad")
            for operand, partial in step.terms:
                self._add(tangents, place, _times(tangents[operand], partial))
        return [tangents[number.place] if self.holds(number) else 0.0 for number in wanted]

    def backward(self, seeds: Iterable[tuple[Number, Number]], wanted: Iterable[Number]) -> list[Number]:
        """The cotangent of each of `wanted`, from pairs of a result and its cotangent."""
        cotangents = self._seeded(seeds)
        for place in reversed(range(len(cotangents))):
            step = self._steps[place]
            if isinstance(step, _Step):
                for operand, partial in step.terms:
                    self._add(cotangents, operand, _times(cotangents[place], partial))
                continue
            terms = step.pullback([cotangents[result] for result in step.results])
            for source, term in zip(step.operands, terms, strict=True):
                if source is not None:
                    self._add(cotangents, source, widened(term))
        return [cotangents[number.place] if self.holds(number) else 0.0 for number in wanted]

    def _seeded(self, seeds: Iterable[tuple[Number, Number]]) -> list[Number]:
        sums: list[Number] = [0.0] * len(self._steps)
        for number, seed in seeds:
            if self.holds(number):
                self._add(sums, number.place, widened(seed))
        return sums

    def _add(self, sums: list[Number], place: int, term: Number) -> None:
        step = self._steps[place]
        if isinstance(plain(term), _COMPLEX) and isinstance(step, _Step) and step.is_real:
            term = real_part(term)
        sums[place] = differentiated(operator.add, lambda a, b: (1.0, 1.0), sums[place], term)


def plain(number: Number) -> Number:
    while type(number) is Traced:
        number = number.value
    return number


def is_inexact(number: object) -> bool:
    value = plain(number)
    return isinstance(value, _COMPLEX) or is_float_scalar(value)


def innermost(numbers: Iterable[object]) -> Tape | None:
    tapes = [number.tape for number in numbers if type(number) is Traced]
    return max(tapes, key=operator.attrgetter("level")) if tapes else None


def differentiated(function: Callable[..., Number], partials: Partials, *arguments: Number) -> Number:
    """Calls a function of plain numbers on any. If it gives a tuple, `partials` gives a row for each of its items."""
    if Traced not in map(type, arguments) or (tape := innermost(arguments)) is None:
        return function(*arguments)
    inner = list(map(tape.peeled, arguments))
    result = differentiated(function, partials, *inner)
    if not (isinstance(result, tuple) or is_inexact(result)):
        return result

    def recorded(value: Number, row: Sequence[Number]) -> Number:
        depends = any(partial is not None for partial in row)
        return tape.record(value, zip(arguments, row, strict=False)) if depends else value

    rows = partials(*map(widened, inner))
    return tuple(map(recorded, result, rows)) if isinstance(result, tuple) else recorded(result, rows)


def cast(kind: type[Number], value: Number = 0) -> Number:
    """`convert`, which keeps a float's derivative."""
    if type(value) is not Traced:
        return convert(kind, value)
    return value if type(plain(value)) is kind else differentiated(functools.partial(convert, kind), _same, value)


def widened(number: Number) -> Number:
    return cast(np.complex128 if isinstance(plain(number), _COMPLEX) else np.float64, number)


def real_part(number: Number) -> Number:
    return differentiated(operator.attrgetter("real"), _same, number)


def imaginary_part(number: Number) -> Number:
    return differentiated(operator.attrgetter("imag"), lambda z: (-1j,), number)


def joined(kind: type[Number], real: Number, imaginary: Number) -> Number:
    return differentiated(lambda x, y: kind(complex(x, y)), lambda x, y: (1.0, 1j), real, imaginary)


def _same(_: Number) -> tuple[float]:
    return (1.0,)


def _times(derivative: Number, partial: Number) -> Number:
    """Zero times any partial derivative is zero."""
    if type(derivative) is not Traced and not derivative:
        return 0.0
    return differentiated(lambda a, b: a * b if a else np.float64(0), lambda a, b: (b, a), derivative, partial)
