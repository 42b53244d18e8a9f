"""Turns a kernel into a group kernel in which a team of lanes runs each item.

All of a team's lanes run the item's scalar code alike, and the first makes its stores. They share out the passes of the
loops that are spread, and the arrays that those write move to local memory.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I32, I64, Buffer, Const, Function, Op, Space, Value, const, undefined
from lanewise.ir.operations import ACCESSES, PRINTS, READS, WRITES
from lanewise.language.arrays.primitives import COLUMNS
from lanewise.transforms.groups.converge import converge
from lanewise.transforms.rewriter import with_buffers
from lanewise.transforms.scalar.dead_code import remove_dead_code

from .control import Shelf, Values
from .folds import HALVES, Fold, size_of
from .loops import Expander
from .meetings import Meetings
from .teams import Team

_LONGEST_COPIED = 64
"""Each lane keeps its own copy of an array up to this length, if no spread loop writes it."""
_SHORT_BODY = 80


def spread(function: Function, assumptions: Assumptions, team: Team) -> Function | None:
    """None for teams across items that do not all take the same path."""
    shared = {
        b: dataclasses.replace(b, space=Space.LOCAL, length=b.length * team.items) for b in _shared(function, team)
    }
    moved = with_buffers(function, shared)
    copies = dict(zip(function.body.walk(), moved.body.walk(), strict=True))
    team = dataclasses.replace(team, axes={copies[op]: axis for op, axis in team.axes.items()})
    group_size = (1,) * (function.ndim - 1) + (team.lanes * team.items,)
    result = _Spreader(dataclasses.replace(moved, group_size=group_size, team=team.lanes), assumptions, team).run()
    return None if team.is_across and converge(result) is not result else result


def _shared(function: Function, team: Team) -> list[Buffer]:
    loops = {op: loop for loop in team.axes for op in loop.walk()}
    users: dict[Buffer, set[Op | None]] = defaultdict(set)
    written = set()
    for op in function.body.walk():
        if op.has(ACCESSES) and op.buffer.space is Space.PRIVATE:
            users[op.buffer].add(loops.get(op))
            written |= {op.buffer} if op in loops and op.has(WRITES) else set()
    outside = (buffer for buffer, own in users.items() if len(own) > 1 or None in own)
    return [buffer for buffer in outside if buffer in written or buffer.length > _LONGEST_COPIED]


class _Spreader(Expander):
    def __init__(self, function: Function, assumptions: Assumptions, team: Team) -> None:
        super().__init__(function, assumptions)
        self.team, self.meetings = team, Meetings(function, team.axes).before
        self.is_apart = False
        """Whether the lanes are in different passes of a loop."""
        pure = self.control.pure
        thread = self.builder.pure("local_index", type=I64)
        inner = team.items if team.is_across else team.lanes
        low, high = (pure("mod", thread, inner), pure("floordiv", thread, inner)) if team.items > 1 else (thread, 0)
        self.lane, self.member = map(self.control.value, (high, low) if team.is_across else (low, high))
        last, self.is_real = function.ndim - 1, self.control.value(True)
        """False for the teams past the launch's end."""
        if team.items > 1 and not self.is_multiple(size := self.builder.slot(last), team.items):
            self.is_real = pure("lt", self._id(last), size)
            if team.is_across:  # They must come to each meeting, so they follow the last item and do none of its work.
                self.member = pure(
                    "min", self.member, pure("add", self.member, pure("sub", pure("sub", size, 1), self._id(last)))
                )

    def run(self) -> Function:
        takes_part = self.control.value(True) if self.team.is_across else self.is_real
        self.control.when(takes_part, lambda: self.inline(self.source.body))
        return remove_dead_code(self.builder.function)

    def _id(self, axis: int) -> Value:
        group = self.builder.pure("group_id", type=I64, attr=axis)
        if axis < self.source.ndim - 1:
            return group
        return self.control.pure("add", self.control.pure("mul", group, self.team.items), self.member)

    def _meet(self) -> None:
        team = self.team
        barrier = self.builder.emit("barrier", attr=None if team.is_across or team.lanes > COLUMNS else team.lanes)
        self._forget([barrier])

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "global_id":
            return [self._id(op.axis)]
        if op in self.meetings:
            self._meet()
        if op in self.team.axes:
            self.remark(
                op, f"spread over {self.team.lanes} lanes" + ", each beside the next item's" * self.team.is_across
            )
            self._forget(op.walk())
            results = self._fold(self.fold(op)) if op.code == "fold" else self._each(op)
            self._forget(op.walk())
            return results
        is_shared = op.has(ACCESSES) and op.buffer.space is not Space.PRIVATE
        if is_shared and op.code == "clear":
            return self._clear(op)
        if is_shared and op.buffer.space is Space.LOCAL:
            offset = self._own(self.new(op.args[0]), op.buffer.length // self.team.items)
            op = Op(op.code, [offset, *op.args[1:]], [result.type for result in op.results], op.attr, op.site)
        if self.is_apart or not (op.has(PRINTS) or (is_shared and op.has(WRITES))):
            return super().rewrite(op)
        self._first_lane(lambda: list(Expander.rewrite(self, op))[:0])
        return [undefined(result.type) for result in op.results]

    def _first_lane(self, run: Callable[[], Values]) -> None:
        self._working(self.control.pure("eq", self.lane, 0), run)

    def _working(self, condition: Value | bool, run: Callable[[], Values]) -> Values:
        is_real = self.is_real if self.team.is_across else True
        return self.control.when(self.control.pure("and", condition, is_real), run)

    def _own(self, offset: Value | int, length: int) -> Value:
        """The place in local memory of this team's cell, where each team has `length`."""
        pure = self.control.pure
        if self.team.is_across:
            return pure("add", pure("mul", offset, self.team.items), self.member)
        return pure("add", pure("mul", self.member, length), offset)

    def _share_out(self, count: Value, run: Callable[[Value], Values], loop: Op | None = None) -> Values:
        """A short `loop` gets passes that need no mask, where masks are dear."""
        control, pure, lanes = self.control, self.control.pure, self.team.lanes
        is_even = self.is_multiple(count, lanes)

        def whole(first: Value) -> Values:
            return run(pure("add", first, self.lane))

        def take(first: Value) -> Values:
            return self._working(is_even or pure("lt", pure("add", first, self.lane), count), lambda: whole(first))

        def overlapping() -> Values:
            last = pure("sub", count, lanes)
            return control.repeat(0, count, lambda first, _: whole(pure("min", first, last)), step=lanes)

        if isinstance(count, Const) and count.value <= lanes:
            return take(control.value(0)) if count.value > 0 else []
        if is_even or not self.team.is_vector or loop is None or size_of(loop.blocks[0]) > _SHORT_BODY:
            return control.repeat(0, count, lambda first, _: take(first), step=lanes)
        if self._may_repeat(loop):
            return control.when(pure("le", lanes, count), overlapping, lambda: take(control.value(0)))
        rest = pure("and", pure("max", count, 0), -lanes)
        control.repeat(0, rest, lambda first, _: whole(first), step=lanes)
        return take(rest)

    def _may_repeat(self, loop: Op) -> bool:
        """Whether a pass changes nothing by running twice."""
        read, written = (
            {self.source.memory_of(op.buffer) for op in loop.walk() if op.has(trait)} for trait in (READS, WRITES)
        )
        return read.isdisjoint(written) and not any(op.has(PRINTS) for op in loop.walk())

    def _clear(self, op: Op) -> Values:
        length = op.buffer.length // self.team.items

        def zero(place: Value) -> Values:
            self.builder.store(op.buffer, self._own(place, length), const(op.buffer.type, 0))
            return []

        self._forget([op])
        return self._share_out(self.control.value(length), zero)

    def _each(self, op: Op) -> Values:
        """The other axes are loops inside each lane."""
        axis, others = self.team.axes[op], len(op.shape) - self.team.axes[op] - 1
        count = self.new(op.shape[axis])
        self.is_apart = True

        def along(index: list[Value]) -> Values:
            if len(index) < axis:
                return self.control.repeat(0, self.new(op.shape[len(index)]), lambda place, _: along([*index, place]))
            return self._share_out(count, lambda k: self.each(op, [*index, k, *[None] * others]), op)

        along([])
        self.is_apart = False
        return []

    def _fold(self, fold: Fold) -> Values:
        team = self.team
        self.is_apart = True
        if team.lanes > COLUMNS or team.is_across:
            total = self._in_strips(fold)
        else:
            total = self._by_shuffles(fold, fold.share(self.lane, team.lanes), self.lane)
        self.is_apart = False
        return fold.or_empty(total)

    def _by_shuffles(self, fold: Fold, total: Values, column: Value) -> Values:
        """Folds the columns in half, and gives every lane the result."""
        pure, width = self.control.pure, min(self.team.lanes, COLUMNS)

        def taken(values: Values, source: Value) -> Values:
            place = self.builder.cast(source, I32)
            return [self.builder.emit("shuffle", [value, place], [value.type], width).result for value in values]

        for half in (half for half in HALVES if half < width):
            partner = taken(total, pure("xor", column, half))
            exists = fold.has(pure("add", column, half)) if fold.grain < width else self.control.value(True)
            exists = pure("and", exists, pure("lt", column, half)) if fold.may_fault else exists
            total = fold.joined(total, partner.copy, exists)
        return taken(total, const(I64, 0))

    def _in_strips(self, fold: Fold) -> Values:
        """Each run of 32 lanes takes a power of two of rows. Totals meet in local memory: a block's first, then all."""
        team, pure, strips = self.team, self.control.pure, self.team.lanes // COLUMNS
        column, strip = pure("mod", self.lane, COLUMNS), pure("floordiv", self.lane, COLUMNS)
        rows = pure("floordiv", pure("sub", pure("max", fold.count, 1), 1), team.lanes)
        size = pure("shl", COLUMNS, pure("sub", 64, pure("clz", rows)))
        is_full = pure("eq", pure("mul", size, strips), fold.count) is self.control.value(True)
        totals, result = (Shelf(self.builder, fold.types, n * team.items, Space.LOCAL) for n in (team.lanes, 1))

        def tree(first: int, span: int, gap: int) -> Values:
            """Of every `gap`-th among `span` strips, counted from this lane's."""
            if span == gap:
                return totals.get(self._own(pure("add", self.lane, first * COLUMNS), team.lanes))
            later = first + span // 2
            exists = fold.has(0 if is_full else pure("add", column, pure("mul", size, pure("add", strip, later))))
            return fold.joined(tree(first, span // 2, gap), lambda: tree(later, span // 2, gap), exists)

        def put(total: Values) -> Values:
            return totals.put(self._own(self.lane, team.lanes), total)

        def finish(total: Values) -> Values:
            self._first_lane(functools.partial(result.put, self._own(0, 1), total))
            return []

        def by_leaders(span: int, run: Callable[[], Values]) -> None:
            self._working(pure("eq", pure("mod", strip, span), 0), run)
            self._meet()

        if strips == 1:
            total = fold.share(self.lane, COLUMNS)
        else:
            start = pure("mul", strip, size)
            count = size if is_full else pure("min", pure("max", pure("sub", fold.count, start), 0), size)
            fold.grain = min(fold.grain, size.value if isinstance(size, Const) else COLUMNS)
            total = fold.column(column, start, count)
        by_leaders(1, lambda: put(total))
        gap = strips // team.blocks if team.blocks > 1 else 1
        if gap > 1:
            by_leaders(gap, lambda: put(tree(0, gap, 1)))
        if not team.is_across:
            by_leaders(strips, lambda: finish(self._by_shuffles(fold, tree(0, strips, gap), column)))
            return result.get(self._own(0, 1))
        if strips > 1:
            by_leaders(strips, lambda: put(tree(0, strips, gap)))
        self._first_lane(lambda: finish(fold.in_halves(lambda k: totals.get(self._own(k, team.lanes)), COLUMNS)))
        self._meet()
        return result.get(self._own(0, 1))
