"""Does arithmetic on bytes in 16 bits wherever the ranges allow, so that a vector holds twice the lanes.

It makes twins as `narrow` does, but only from what is short already: packing a wide vector costs more than it saves.
"""

from collections.abc import Sequence

from lanewise.analysis.intervals import Interval
from lanewise.analysis.ranges import Insets, Ranges
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I16, OPERATIONS, U16, Function, Op, Type, Value
from lanewise.ir.bounds import least, most
from lanewise.transforms.scalar.dead_code import remove_dead_code

from .division import divide
from .narrow import BY_VALUE, RING, Narrower


def shorten(shapes: Shapes, assumptions: Assumptions, insets: Insets) -> Function:
    function = shapes.function
    loaded = (op.result for op in function.body.walk() if op.code == "load" and shapes[op.args[0]])  # Not gathers.
    if not any(value.type.is_integer and value.type.bits == 8 for value in loaded):
        return function
    return remove_dead_code(_Shortener(function, Ranges(function, assumptions, insets), shapes).run())


def _is_long(value: Value) -> bool:
    return value.type.is_integer and value.type.bits > 16


def _lies_in(interval: Interval, low: int, high: int) -> bool:
    """At every launch: a guard on sizes this small would soon fail."""
    return low <= least(interval[0]) and most(interval[1]) <= high


class _Shortener(Narrower):
    def __init__(self, function: Function, ranges: Ranges, shapes: Shapes) -> None:
        super().__init__(function, ranges, shapes)
        self.sums: dict[Value, tuple[Value, Value, Interval]] = {}
        """A long sum as what it started from, its latest terms added up in 16 bits, and their range."""

    def _fitting(self, *intervals: Interval) -> Type | None:
        return next((type for type in (I16, U16) if all(_lies_in(i, type.min, type.max) for i in intervals)), None)

    def _narrow_type(self, value: Value) -> Type | None:
        return self._fitting(self.ranges.here(value)) if _is_long(value) and self._varies(value) else None

    def _low(self, value: Value, type: Type = I16) -> Value:
        return super()._low(value, type)

    def _is_short(self, value: Value) -> bool:
        return not value.type.is_float and (value in self.lows or not _is_long(value) or not self._varies(value))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code in ("if", "loop", "break_if"):
            return super().rewrite(op)
        is_sum = op.code == "add" and op.args[1] in self.lows
        if is_sum and not (self._is_short(op.args[0]) and self._narrow_type(op.result)):
            return self._accumulate(op)
        if not op.is_pure or not op.args or not self._varies(op.result) or not all(map(self._is_short, op.args)):
            return self.copy(op)
        twin = self._twin(op)
        if twin is None:
            return self.copy(op)
        if not _is_long(op.result):
            return [self.builder.cast(twin, op.result.type)]
        self.lows[op.result], short = twin, self._narrow_type(op.result)
        return [self._widened(op.result, self._low(op.result, short))] if short else self.copy(op)

    def _accumulate(self, op: Op) -> Sequence[Value]:
        total, term = op.args
        start, terms, (low, high) = self.new(total), self._low(term), self.ranges.operands[op][1]
        if total in self.sums:
            first, earlier, (least_so_far, most_so_far) = self.sums[total]
            if self._fitting((low + least_so_far, high + most_so_far)):
                start, terms = first, self.builder.pure("add", earlier, terms)
                low, high = low + least_so_far, high + most_so_far
        if (short := self._fitting((low, high))) is None:
            return self.copy(op)
        self.sums[op.result] = start, terms, (low, high)
        return [self.builder.pure("add", start, self.builder.cast(self.builder.cast(terms, short), total.type))]

    def _twin(self, op: Op) -> Value | None:
        """The low 16 bits of its result."""
        builder, code = self.builder, op.code
        if code == "cast":
            return self._low(op.args[0]) if op.result.type.is_integer else None
        if not _is_long(op.args[-1]):
            return None
        if code == "select":
            return builder.pure(code, self.new(op.args[0]), *map(self._low, op.args[1:]))
        operands = self.ranges.operands[op]
        if code in ("shl", "shr") and not _lies_in(operands[1], 0, 15):
            return None
        if code in RING or code == "shl":
            return builder.pure(code, *map(self._low, op.args))
        if code not in BY_VALUE or code == "within":
            return None
        short = self._fitting(*operands, *([] if OPERATIONS[code].compares else [self.ranges.here(op.result)]))
        if short is None:
            return None
        a, b = (self._low(arg, short) for arg in op.args)
        if code in ("floordiv", "mod"):
            return divide(builder, code, a, b, least(operands[0][0]) >= 0, least(operands[1][0]) >= 1)
        return builder.pure(code, a, b)
