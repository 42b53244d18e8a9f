"""The most that an array's length can be in a launch, which is what its memory must hold."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from lanewise.ir import Const, Function, Op, Undefined, Value
from lanewise.ir.operations import ARRAY_LOOPS

SlotSum = Callable[[Mapping[int, int]], float]
"""Gives the most that a sum of multiples of slots can be, or infinity."""
_MOST_SUMS = 8
_ROUNDS = 4
"""A loop's variable that still grows after this many is taken to have no limit."""


class _Sum(NamedTuple):
    constant: int
    terms: Mapping[Value, int]

    def plus(self, other: "_Sum") -> "_Sum":
        terms = Counter(self.terms)
        terms.update(other.terms)
        return _Sum(self.constant + other.constant, {value: factor for value, factor in terms.items() if factor})

    def times(self, factor: int) -> "_Sum":
        return _Sum(self.constant * factor, {value: own * factor for value, own in self.terms.items()})


def flows(function: Function) -> dict[Value, list[Value]]:
    """What each result of a branch, and each variable and result of a loop, may be."""
    found: dict[Value, list[Value]] = {}
    for op in function.body.walk():
        if op.code == "if":
            found |= {result: [block.yields[k] for block in op.blocks] for k, result in enumerate(op.results)}
        elif op.code == "loop":
            body = op.blocks[0]
            exits = [inner for inner in body.ops if inner.code == "break_if"]
            found |= {param: [op.args[k], body.yields[k]] for k, param in enumerate(body.params)}
            found |= {result: [exit.args[k] for exit in exits] for k, result in enumerate(op.results, 1)}
    return found


def behind_lengths(function: Function) -> set[Op]:
    """The operations that the lengths of array loops are computed by."""
    sources = flows(function)
    pending = [length for op in function.body.walk() if op.code in ARRAY_LOOPS for length in op.shape]
    seen = set(pending)
    while pending:
        op = (value := pending.pop()).op
        operands = op.args[op.code == "select" :] if op is not None and op.is_pure else sources.get(value, [])
        pending += set(operands) - seen
        seen.update(operands)
    return {value.op for value in seen if value.op is not None}


class Lengths:
    """It takes no integer to wrap, so what is sized by it is checked too."""

    def __init__(self, function: Function, slot_sum: SlotSum = lambda slots: math.inf) -> None:
        self._slot_sum = slot_sum
        self._flows = flows(function)
        self._counts = {
            index: length
            for op in function.body.walk()
            if op.code in ARRAY_LOOPS
            for index, length in zip(op.blocks[0].params, op.shape, strict=True)
        }
        self._guesses: dict[tuple[Value, int], float] = {}
        self._limits: dict[tuple[Value, int], float] = {}
        self._sums: dict[tuple[Value, int], list[_Sum]] = {}
        self._round, self._is_settled = 0, True

    def most(self, length: Value) -> float:
        """An integer, or infinity."""
        self._round = 0
        while True:
            self._is_settled = True
            limit = self._most(length, 1)
            if self._is_settled:
                return max(limit, 0)
            self._limits.clear()
            self._round += 1

    def _most(self, value: Value, sign: int) -> float:
        """Of `sign * value`. So too below."""
        return min(map(self._evaluate, self._sums_above(value, sign)))

    def _sums_above(self, value: Value, sign: int) -> list[_Sum]:
        """Sums let the `i` of `i + w - (i - w)` cancel."""
        if (value, sign) not in self._sums:
            self._sums[value, sign] = list(self._spelled_out(value, sign))[:_MOST_SUMS] or [_Sum(0, {value: sign})]
        return self._sums[value, sign]

    def _spelled_out(self, value: Value, sign: int) -> Iterator[_Sum]:
        code, args = (value.op.code, value.op.args) if value.op else ("", [])
        if isinstance(value, Const):
            yield _Sum(sign * value.value, {})
        elif code in ("add", "sub"):
            others = self._sums_above(args[1], sign if code == "add" else -sign)
            yield from (first.plus(second) for first in self._sums_above(args[0], sign) for second in others)
        elif code == "neg" or (code == "cast" and args[0].type.is_integer):
            yield from self._sums_above(args[0], -sign if code == "neg" else sign)
        elif code == ("min" if sign > 0 else "max"):
            yield from (*self._sums_above(args[0], sign), *self._sums_above(args[1], sign))
        elif code == "mul" and (factor := next((arg for arg in args if isinstance(arg, Const)), None)):
            sums = self._sums_above(args[args[0] is factor], -sign if factor.value < 0 else sign)
            yield from (part.times(abs(factor.value)) for part in sums)

    def _evaluate(self, total: _Sum) -> float:
        slots: Counter[int] = Counter()
        parts: list[float] = [total.constant]
        for value, factor in total.terms.items():
            if value.op is not None and value.op.code == "slot":
                slots[value.op.slot] += factor
            elif factor:
                parts.append(abs(factor) * self._limit(value, 1 if factor > 0 else -1))
        parts += [self._slot_sum(slots)] if any(slots.values()) else []
        return -math.inf if -math.inf in parts else sum(parts)

    def _limit(self, value: Value, sign: int) -> float:
        key = value, sign
        if key not in self._limits:
            is_variable = value.op is None and value in self._flows
            guess = self._guesses.get(key, -math.inf)
            if is_variable:
                self._limits[key] = guess
            limit = self._limits[key] = self._worked_out(value, sign)
            if is_variable and limit > guess:
                self._guesses[key], self._is_settled = limit if self._round < _ROUNDS else math.inf, False
        return self._limits[key]

    def _worked_out(self, value: Value, sign: int) -> float:
        code, args = (value.op.code, value.op.args) if value.op else ("", [])
        if isinstance(value, Undefined):
            return -math.inf
        if value in self._counts:
            return self._most(self._counts[value], 1) - 1 if sign > 0 else 0
        if code in ("min", "max", "select") or value in self._flows:
            choices = self._flows[value] if value in self._flows else args[-2:]
            return max((self._most(choice, sign) for choice in choices), default=-math.inf)
        if value.op is not None and code in ("global_id", "group_id", "local_id"):
            return self._slot_sum({value.op.axis: 1}) if sign > 0 else 0
        if code == "cast" and args[0].type.bits == 1:
            return max(sign, 0)
        if code in ("mul", "floordiv", "mod", "shl", "shr"):
            return self._of_arithmetic(code, args[0], args[1], sign)
        return math.inf

    def _of_arithmetic(self, code: str, a: Value, b: Value, sign: int) -> float:
        def size(value: Value) -> float:
            return max(self._most(value, 1), self._most(value, -1), 0)

        if code == "mod":
            return max(self._most(b, sign) - 1, 0)
        if code == "shr" or (code == "floordiv" and isinstance(b, Const)):
            divisor = 1 if not isinstance(b, Const) else b.value if code == "floordiv" else 1 << min(abs(b.value), 63)
            limit = max(self._most(a, sign if divisor > 0 else -sign), 0)
            return limit if limit == math.inf else -(-limit // max(abs(divisor), 1))
        if code == "floordiv":
            return max(self._most(a, sign), 0) if not b.type.is_signed else size(a)
        if code == "shl":
            return size(a) * 2 ** min(size(b), 64) if size(a) and size(b) < math.inf else size(a) and math.inf
        if max(self._most(a, -1), self._most(b, -1)) <= 0 and sign < 0:
            return 0
        return size(a) * size(b) if size(a) and size(b) else 0
