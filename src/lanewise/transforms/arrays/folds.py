"""The code of a `fold`, in the order of `lw.reduce`, whether one item does it all or each lane takes a column.

The elements lie in rows of 32. Down each column, neighbouring rows are joined in pairs, then pairs of pairs; last, the
columns are folded in half. A value with no partner passes up as it is. Any power of two of rows is a whole branch of
that tree, so batches and strips change the speed and never the bits.
"""

import functools
from collections.abc import Callable, Sequence

from lanewise.ir import BOOL, Block, Const, Op, Value, const, undefined
from lanewise.ir.operations import ARRAY_LOOPS
from lanewise.language.arrays.primitives import COLUMNS

from .control import Control, Shelf, Values

HALVES = (16, 8, 4, 2, 1)
_LEVELS = 36
_LARGEST_UNROLLED, _LARGEST_BATCH = 1200, 140
"""In operations."""
_LONGEST_GUARDED = 8


def size_of(block: Block) -> float:
    sizes = {"loop": 100, **dict.fromkeys(ARRAY_LOOPS, 30)}
    return 1 + sum(op.callee.routine.size / 2 if op.code == "call" else sizes.get(op.code, 1) for op in block.walk())


class Fold:
    def __init__(
        self,
        op: Op,
        args: Values,
        element: Callable[[Values], Values],
        combine: Callable[[Values], Values],
        control: Control,
        is_multiple: Callable[[Value, int], bool],
    ) -> None:
        self.count, *self.empty = args
        self._element, self._combine, self.control = element, combine, control
        self.types = [result.type for result in op.results]
        self.nothing: Values = list(map(undefined, self.types))
        self.may_fault = not all(inner.is_pure for inner in op.blocks[1].ops)
        """Whether combining is safe only for values that mean something."""
        self.size = size_of(op.blocks[0]) + size_of(op.blocks[1])
        self.batch = next((rows for rows in (8, 4, 2) if rows * self.size <= _LARGEST_BATCH), 1)
        """The rows that are loaded at once."""
        self.grain = next((grain for grain in (self.batch * COLUMNS, COLUMNS) if is_multiple(self.count, grain)), 1)
        """What the count is known to be a multiple of."""

    def has(self, place: Value | int) -> Value:
        return self.control.pure("lt", place, self.count)

    def element(self, place: Value | int) -> Values:
        return self._element([self.control.value(place)])

    def combined(self, left: Values, right: Values) -> Values:
        return self._combine([*left, *right])

    def joined(self, left: Values, right: Callable[[], Values], exists: Value) -> Values:
        return self.control.when(exists, lambda: self.combined(left, right()), lambda: left)

    def or_empty(self, total: Values) -> Values:
        is_empty = self.control.pure("le", self.count, 0)
        return [self.control.pure("select", is_empty, *pair) for pair in zip(self.empty, total, strict=True)]

    def alone(self, most: float) -> Values:
        """The whole fold in one item. The count is at most `most`."""
        control, count = self.control, self.count
        most = count.value if isinstance(count, Const) else most
        if (
            most <= (COLUMNS if isinstance(count, Const) else _LONGEST_GUARDED)
            and most * self.size <= _LARGEST_UNROLLED
        ):
            return control.when(self.has(0), lambda: self.in_halves(self.element, int(most)), lambda: self.empty)
        totals = Shelf(control.builder, self.types, COLUMNS)

        def take_column(column: Value, carried: Values) -> Values:
            return totals.put(column, self.element(column) if most <= COLUMNS else self.column(column, 0, count))

        def fold_in_half(level: Value, carried: Values) -> Values:
            half = control.pure("shr", HALVES[0], level)

            def join(column: Value, carried: Values) -> Values:
                return totals.put(
                    column, self.combined(totals.get(column), totals.get(control.pure("add", column, half)))
                )

            return control.repeat(0, control.pure("min", half, control.pure("sub", count, half)), join)

        control.repeat(0, control.pure("min", count, COLUMNS), take_column)
        control.repeat(0, len(HALVES), fold_in_half)
        return control.when(self.has(0), lambda: totals.get(control.value(0)), lambda: self.empty)

    def in_halves(self, column: Callable[[int], Values], most: int, first: int = 0, step: int = 1) -> Values:
        """The total of columns `first`, `first + step` and so on below `most`, of which the first exists."""
        if first + step >= most:
            return column(first)
        later = functools.partial(self.in_halves, column, most, first + step, 2 * step)
        return self.joined(self.in_halves(column, most, first, 2 * step), later, self.has(first + step))

    def _rows(self, first: Value, count: int) -> Values:
        """The total of a power of two of one column's elements."""
        values = [self.element(self.control.pure("add", first, row * COLUMNS)) for row in range(count)]
        while len(values) > 1:
            values = list(map(self.combined, values[::2], values[1::2]))
        return values[0]

    def column(self, column: Value, start: Value | int, count: Value) -> Values:
        """Its total among `count` elements from `start`, which means nothing if it has none. All control is uniform."""
        control, pure, batch = self.control, self.control.pure, self.batch
        first, rows = pure("add", column, start), pure("floordiv", count, COLUMNS)
        batches = pure("floordiv", rows, batch)
        # As in a binary counter, the total of 2**level batches waits here while that bit of their count is set.
        waiting = Shelf(
            control.builder, self.types, batches.value.bit_length() + 1 if isinstance(batches, Const) else _LEVELS
        )

        def take_batch(number: Value, carried: Values) -> Values:
            total = self._rows(pure("add", first, pure("mul", number, batch * COLUMNS)), batch)
            carries = pure(
                "min", pure("sub", pure("popcount", pure("xor", number, pure("add", number, 1))), 1), _LEVELS - 1
            )
            total = control.repeat(0, carries, lambda level, total: self.combined(waiting.get(level), total), total)
            return waiting.put(carries, total)

        def preceded(total: Sequence[Value], is_there: Value, earlier: Callable[[], Values]) -> Values:
            """The first of `total` says whether the rest means anything."""

            def join() -> Values:
                return [const(BOOL, True), *self.joined(earlier(), lambda: list(total[1:]), total[0])]

            return control.when(is_there, join, lambda: list(total))

        def take_level(level: Value, total: Values) -> Values:
            return preceded(
                total, pure("ne", pure("and", pure("shr", batches, level), 1), 0), lambda: waiting.get(level)
            )

        control.repeat(0, batches, take_batch)
        last = pure("add", first, pure("mul", rows, COLUMNS))
        has_last = pure("lt", column, pure("mod", count, COLUMNS)) if self.grain < COLUMNS else const(BOOL, False)
        has_last = const(BOOL, False) if pure("mod", count, COLUMNS) is control.value(0) else has_last
        total = [has_last, *control.when(has_last, lambda: self.element(last), lambda: self.nothing)]
        for part in (1 << bit for bit in range(batch.bit_length() - 1) if self.grain < batch * COLUMNS):
            top = pure("add", first, pure("mul", pure("and", rows, -2 * part), COLUMNS))
            total = preceded(total, pure("ne", pure("and", rows, part), 0), functools.partial(self._rows, top, part))
        levels = pure("min", pure("sub", 64, pure("clz", batches)), _LEVELS)
        return control.repeat(0, levels, take_level, total)[1:]
