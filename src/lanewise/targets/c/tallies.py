"""Moves contended atomics into local memory.

Each block keeps a copy of a tally, works through a share of the items, and merges its copy into the argument once.
A few fixed cells, such as a sum's, are kept in each thread's registers, and the block adds those up at its end.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from lanewise.analysis.safety import extent
from lanewise.analysis.speculation import Assumptions
from lanewise.analysis.tallies import find_tallies, fixed_cells, identity
from lanewise.ir import I32, I64, Atomic, Block, Buffer, Const, Function, Op, Space, Value, const
from lanewise.ir.algebra import number
from lanewise.ir.swapping import has_same_bits
from lanewise.transforms.groups.converge import holding
from lanewise.transforms.scalar.folding import FoldingRewriter
from lanewise.transforms.scalar.layout import is_large

from .geometry import MOST_THREADS
from .limits import Limits

_BLOCKS_FOR_EACH_UNIT = 16
_MOST_BYTES = 16 * 1024
_MOST_ITEMS = 1 << 30
_COLUMNS = 16


@dataclasses.dataclass(frozen=True)
class _Tally:
    kind: str
    copy: Buffer
    cells: Sequence[int] = ()
    """If there are any, `own` has one cell for each, and `copy` a row with each thread's."""
    own: Buffer | None = None

    @property
    def identity(self) -> Const:
        return identity(self.kind, self.copy.type)


def localise_tallies(function: Function, assumptions: Assumptions, limits: Limits) -> tuple[Function, int | None]:
    """A group kernel that does the whole launch's work in this many blocks; or the function as it was, and None."""
    if function.group_size or limits.max_group_size < MOST_THREADS or not _does_little_else(function):
        return function, None
    blocks = limits.compute_units * _BLOCKS_FOR_EACH_UNIT
    copies: dict[Buffer, _Tally] = {}
    room = min(_MOST_BYTES, limits.local_memory // 2)
    for buffer, kind in find_tallies(function).items():
        if kind == "add_in_order":
            continue
        cells = fixed_cells(function, buffer)
        length = len(cells) * MOST_THREADS
        if not 0 < length * buffer.type.size <= room or not assumptions.worthwhile(
            is_large(function, assumptions, blocks * MOST_THREADS)
        ):
            cells, length = [], _length(function, assumptions, buffer, room // buffer.type.size, blocks)
        if length:
            own = Buffer(f"own {buffer.name}", buffer.type, Space.PRIVATE, len(cells)) if cells else None
            copies[buffer] = _Tally(kind, Buffer(f"local {buffer.name}", buffer.type, Space.LOCAL, length), cells, own)
            room -= length * buffer.type.size
    if not copies or not assumptions.suppose(-is_large(function, assumptions, _MOST_ITEMS)):
        return function, None
    return _Localiser(function, copies, blocks).run(), blocks


def _does_little_else(function: Function) -> bool:
    """A fixed number of blocks would only unbalance a kernel that spends its time in other loops."""
    around_atomics = holding(function.body, {op for op in function.body.walk() if op.code == "atomic"})
    return all(op in around_atomics for op in function.body.walk() if op.code == "loop")


def _length(function: Function, assumptions: Assumptions, buffer: Buffer, most: int, blocks: int) -> int:
    """Cells for a copy of `buffer`, or 0 if it has more than `most`, or more than a block has items."""
    offsets = extent(function, assumptions, buffer)
    if offsets is None:
        return 0
    low, high = offsets
    length = max(1 << max(assumptions.values(high)).bit_length(), MOST_THREADS)
    if length > most or not assumptions.worthwhile(low, is_large(function, assumptions, blocks * length)):
        return 0
    return length if assumptions.suppose(low, length - 1 - high) else 0


class _Localiser(FoldingRewriter):
    def __init__(self, function: Function, copies: dict[Buffer, _Tally], blocks: int) -> None:
        super().__init__(function)
        self.tallies = copies
        self.blocks = blocks
        self.ids: dict[int, Value] = {}

    def run(self) -> Function:
        builder, ndim = self.builder, self.source.ndim
        thread = builder.pure("local_index", type=I32)
        registers = [(b, t, t.own, place) for b, t in self.tallies.items() if t.own for place in range(len(t.cells))]
        for tally in self.tallies.values():
            self._for_own_cells(tally, functools.partial(builder.store, tally.copy, value=tally.identity))
        for _, tally, own, place in registers:
            builder.store(own, const(I32, place), tally.identity)
        builder.emit("barrier")
        self._items()
        builder.site = self.source.site
        for _, tally, own, place in registers:
            cell = builder.pure("add", thread, const(I32, place * MOST_THREADS))
            builder.store(tally.copy, cell, builder.load(own, const(I32, place)))
        builder.emit("barrier")
        for buffer, tally in self.tallies.items():
            if tally.own:
                self._add_up(buffer, tally)
            else:
                self._for_own_cells(tally, functools.partial(self._flush_cell, buffer, tally))
        return dataclasses.replace(builder.function, group_size=(1,) * (ndim - 1) + (MOST_THREADS,), tile=())

    def _for_own_cells(self, tally: _Tally, emit: Callable[[Value], None]) -> None:
        self._loop(self.builder.pure("local_index", type=I32), const(I32, tally.copy.length), MOST_THREADS, emit)

    def _add_up(self, buffer: Buffer, tally: _Tally) -> None:
        """In two steps: a few threads each take a column of every row, and then the first takes their results."""
        builder, thread = self.builder, self.builder.pure("local_index", type=I32)
        for threads, count in ((_COLUMNS, MOST_THREADS // _COLUMNS), (1, _COLUMNS)):
            with builder.inside(Block()) as step:
                for place, cell in enumerate(tally.cells):
                    first = builder.pure("add", thread, const(I32, place * MOST_THREADS))
                    places = (builder.pure("add", first, const(I32, k * threads)) for k in range(count))
                    parts = [builder.load(tally.copy, own) for own in places]
                    total = functools.reduce(functools.partial(builder.pure, tally.kind), parts)
                    if threads > 1:
                        builder.store(tally.copy, first, total)
                    else:
                        self._flush(buffer, tally, const(I64, cell), total)
            builder.branch(builder.pure("lt", thread, const(I32, threads)), step, Block())
            if threads > 1:
                builder.emit("barrier")

    def _flush_cell(self, buffer: Buffer, tally: _Tally, cell: Value) -> None:
        self._flush(buffer, tally, cell, self.builder.load(tally.copy, cell))

    def _flush(self, buffer: Buffer, tally: _Tally, cell: Value, value: Value) -> None:
        """A cell that no item touched may lie outside the argument."""
        builder = self.builder
        with builder.inside(Block()) as flush:
            builder.emit("atomic", [cell, value], [buffer.type], Atomic(buffer, tally.kind))
        builder.branch(builder.pure("not", has_same_bits(builder, value, tally.identity)), flush, Block())

    def _items(self) -> None:
        source = self.source
        exact = functools.partial(self.builder.pure, exact=True)
        steps = [const(I32, step) for step in source.tile or (1,) * source.ndim]
        lasts = [exact("add", exact("slot", type=I32, attr=axis), const(I32, -1)) for axis in range(source.ndim)]
        counts = [
            exact("add", exact("quot", last, step) if step.value > 1 else last, const(I32, 1))
            for last, step in zip(lasts, steps, strict=True)
        ]

        def item(count: Value) -> None:
            for axis in range(source.ndim - 1, 0, -1):
                outer = exact("quot", count, counts[axis])
                self.ids[axis] = exact("mul", exact("sub", count, exact("mul", outer, counts[axis])), steps[axis])
                count = outer
            self.ids[0] = exact("mul", count, steps[0])
            self.inline(source.body)

        block = exact("group_id", type=I32, attr=source.ndim - 1)
        first = exact("add", exact("mul", block, const(I32, MOST_THREADS)), exact("local_index", type=I32))
        total = functools.reduce(functools.partial(exact, "mul"), counts)
        self._loop(first, total, self.blocks * MOST_THREADS, item)

    def _loop(self, start: Value, stop: Value, step: int, body: Callable[[Value], None]) -> None:
        builder, counter = self.builder, Value(I32, name="place")
        with builder.inside(Block([counter])) as block:
            builder.emit("break_if", [builder.pure("le", stop, counter)])
            body(counter)
            block.yields = [builder.pure("add", counter, const(I32, step), exact=True)]
        builder.loop([start], block, [])

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "global_id":
            return [self.builder.cast(self.ids[op.axis], op.result.type)]
        if op.code == "atomic" and (tally := self.tallies.get(op.buffer)):
            if tally.own:
                place = const(I32, tally.cells.index(number(op.args[0])))
                total = self.builder.pure(tally.kind, self.builder.load(tally.own, place), self.new(op.args[1]))
                self.builder.store(tally.own, place, total)
                return [total]
            return self.builder.emit(
                "atomic", self.news(op.args), [op.result.type], Atomic(tally.copy, tally.kind)
            ).results
        return self.copy(op)
