"""The code of a `fold`, in the order of `lw.reduce`, whether one item does it all or each lane takes a column.

The elements lie in rows of 32. Down each column, neighbouring rows are joined in pairs, then pairs of pairs; last, the
columns are folded in half. A value with no partner passes up as it is. Any power of two of rows is a whole branch of
that tree, so batches and strips change the speed and never the bits.
"""

import functools
from collections.abc import Callable, Sequence

from lanewise.ir import BOOL, I64, Block, Const, Op, Value, const, undefined
from lanewise.ir.operations import ARRAY_LOOPS
from lanewise.language.arrays.primitives import COLUMNS

from .control import Control, Shelf, Values

HALVES = (16, 8, 4, 2, 1)
_MOST_ELEMENTS = 1 << 44
_QUARTER = COLUMNS // 4
_LARGEST_UNROLLED, _LARGEST_BATCH = 1200, 140
"""In operations."""
_LONGEST_GUARDED, _LONGEST_UNROLLED = 8, 2 * COLUMNS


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
        most: float,
    ) -> None:
        self.count, *self.empty = args
        self.most = int(self.count.value if isinstance(self.count, Const) else min(most, _MOST_ELEMENTS))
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

    def alone(self, is_frugal: bool = False) -> Values:
        """The whole fold in one item. A frugal one takes a column at a time: it keeps less, but reads out of order."""
        control, pure = self.control, self.control.pure
        longest = _LONGEST_UNROLLED if isinstance(self.count, Const) else _LONGEST_GUARDED
        if self.most <= longest and self.most * self.size <= _LARGEST_UNROLLED:
            unrolled = functools.partial(self.in_halves, self._whole_column, min(self.most, COLUMNS))
            return control.when(self.has(0), unrolled, lambda: self.empty)
        eighths = Shelf(control.builder, self.types, _QUARTER)

        def fold_quarters(total_of: Callable[[Value], Values]) -> Values:
            def take(first: Value, carried: Values) -> Values:
                return eighths.put(first, self._from(first, _QUARTER, lambda k: total_of(pure("add", first, k))))

            return control.repeat(0, pure("min", self.count, _QUARTER), take)

        totals = self._column_by_column if is_frugal else functools.partial(self._totals, control.value(0), 1)
        self._short_or_long(lambda: fold_quarters(self.element), lambda: fold_quarters(totals().get))
        return control.when(
            self.has(0), lambda: self.in_halves(lambda k: eighths.get(control.value(k)), _QUARTER), lambda: self.empty
        )

    def _whole_column(self, column: int) -> Values:
        return self.rows(self.control.value(column), len(range(column, self.most, COLUMNS)))

    def share(self, lane: Value, lanes: int) -> Values:
        """The total of every `lanes`-th column from `lane` on, which means nothing if there is none."""
        control, pure = self.control, self.control.pure
        exists = control.value(True) if self.count is const(I64, lanes) else self.has(lane)

        def short() -> Values:
            elements = functools.partial(self._from, lane, lanes, lambda k: self.element(pure("add", lane, k)))
            return control.when(exists, elements, lambda: self.nothing)

        def long() -> Values:
            if lanes == COLUMNS:
                return self.column(lane, 0, self.count)
            totals = self._totals(lane, lanes)
            return self._from(lane, lanes, lambda k: totals.get(control.value(k // lanes)))

        return long() if lanes == COLUMNS < self.most else self._short_or_long(short, long)

    def _short_or_long(self, short: Callable[[], Values], long: Callable[[], Values]) -> Values:
        """`short` is for a single row, and has four copies of the element. `long` suits any count."""
        if self.most <= COLUMNS:
            return short()
        is_worthwhile = self.grain == 1 and 4 * self.size <= _LARGEST_UNROLLED
        return self.control.when(self.control.pure("le", self.count, COLUMNS), short, long) if is_worthwhile else long()

    def _from(self, first: Value, step: int, column: Callable[[int], Values]) -> Values:
        return self.in_halves(column, min(self.most, COLUMNS), 0, step, first)

    def in_halves(
        self, column: Callable[[int], Values], most: int, first: int = 0, step: int = 1, base: Value | int = 0
    ) -> Values:
        """The total of columns `first`, `first + step` and so on below `most`, of which the first exists.

        They are counted from `base`, which is below `step`.
        """
        if first + step >= most:
            return column(first)
        later = functools.partial(self.in_halves, column, most, first + step, 2 * step, base)
        is_sure = self.grain >= COLUMNS or (isinstance(self.count, Const) and self.most >= COLUMNS)
        exists = self.has(0 if is_sure else self.control.pure("add", base, first + step))
        return self.joined(self.in_halves(column, most, first, 2 * step, base), later, exists)

    def rows(self, first: Value, count: int) -> Values:
        """The total of a power of two of one column's elements."""
        values = [self.element(self.control.pure("add", first, row * COLUMNS)) for row in range(count)]
        while len(values) > 1:
            values = list(map(self.combined, values[::2], values[1::2]))
        return values[0]

    def column(self, column: Value, start: Value | int, count: Value) -> Values:
        """Its total among `count` elements from `start`, which means nothing if it has none. All control is uniform."""
        return _Walk(self, column, COLUMNS, start, count).total(self.control.value(0))

    def _totals(self, first: Value, step: int) -> Shelf:
        """Those of every `step`-th column from `first` on."""
        walk, totals = _Walk(self, first, step, 0, self.count), Shelf(self.control.builder, self.types, COLUMNS // step)
        walk.for_each_column(lambda place: totals.put(place, walk.total(place)))
        return totals

    def _column_by_column(self) -> Shelf:
        totals = Shelf(self.control.builder, self.types, COLUMNS)
        self.control.repeat(0, COLUMNS, lambda column, _: totals.put(column, self.column(column, 0, self.count)))
        return totals


class _Walk:
    """Goes down every `step`-th column from `first` on, a batch of rows at a time, so that it reads memory in order."""

    def __init__(self, fold: Fold, first: Value, step: int, start: Value | int, count: Value) -> None:
        self.fold, self.first, self.step, self.start, self.count = fold, first, step, start, count
        self.control, self.pure, self.width = fold.control, fold.control.pure, COLUMNS // step
        self.rows = self.pure("floordiv", count, COLUMNS)
        self.batches = self.pure("floordiv", self.rows, fold.batch)
        most = self.batches.value if isinstance(self.batches, Const) else fold.most // COLUMNS // fold.batch
        self.levels = max(int(most), 1).bit_length()
        self.waiting = Shelf(self.control.builder, fold.types, self.levels * self.width)
        """As in a binary counter, the total of 2**level batches waits here while that bit of their count is set."""
        self.control.repeat(0, self.batches if most else 0, self._take_batch)

    def for_each_column(self, run: Callable[[Value], Values]) -> Values:
        if self.width == 1:
            return run(self.control.value(0))
        return self.control.repeat(0, self.width, lambda place, _: run(place))

    def _column(self, place: Value) -> Value:
        return self.pure("add", self.first, self.pure("mul", place, self.step))

    def _element(self, place: Value, row: Value) -> Value:
        pure = self.pure
        return pure("add", pure("add", self._column(place), self.start), pure("mul", row, COLUMNS))

    def _cell(self, place: Value, level: Value) -> Value:
        return self.pure("add", self.pure("mul", level, self.width), place)

    def _take_batch(self, number: Value, carried: Values) -> Values:
        fold, pure = self.fold, self.pure
        changed = pure("popcount", pure("xor", number, pure("add", number, 1)))
        carries = pure("min", pure("sub", changed, 1), self.levels - 1)

        def take(place: Value) -> Values:
            def carry(level: Value, total: Values) -> Values:
                return fold.combined(self.waiting.get(self._cell(place, level)), total)

            total = fold.rows(self._element(place, pure("mul", number, fold.batch)), fold.batch)
            return self.waiting.put(self._cell(place, carries), self.control.repeat(0, carries, carry, total))

        return self.for_each_column(take)

    def total(self, place: Value) -> Values:
        """It joins what is left after the batches, from the last element back."""
        fold, control, pure, rows = self.fold, self.control, self.pure, self.rows
        rest = pure("mod", self.count, COLUMNS)
        is_even = fold.grain >= COLUMNS or rest is control.value(0)
        has_last = control.value(False) if is_even else pure("lt", self._column(place), rest)
        last = control.when(has_last, lambda: fold.element(self._element(place, rows)), lambda: fold.nothing)
        total = [has_last, *last]
        for part in (1 << bit for bit in range(fold.batch.bit_length() - 1) if fold.grain < fold.batch * COLUMNS):
            earlier = functools.partial(fold.rows, self._element(place, pure("and", rows, -2 * part)), part)
            total = self._preceded(total, pure("ne", pure("and", rows, part), 0), earlier)

        def take_level(level: Value, total: Values) -> Values:
            is_waiting = pure("ne", pure("and", pure("shr", self.batches, level), 1), 0)
            return self._preceded(total, is_waiting, lambda: self.waiting.get(self._cell(place, level)))

        levels = pure("min", pure("sub", 64, pure("clz", self.batches)), self.levels)
        return control.repeat(0, levels, take_level, total)[1:]

    def _preceded(self, total: Sequence[Value], is_there: Value, earlier: Callable[[], Values]) -> Values:
        """The first of `total` says whether the rest means anything."""

        def join() -> Values:
            return [const(BOOL, True), *self.fold.joined(earlier(), lambda: list(total[1:]), total[0])]

        return self.control.when(is_there, join, lambda: list(total))
