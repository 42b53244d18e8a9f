"""Kernels without groups: gangs march along one axis, and a task is one gang or one tile of them."""

import contextlib
import dataclasses
import functools
from dataclasses import dataclass, field

from lanewise.analysis.access import defined_in, steps_to
from lanewise.analysis.cost import Cost, cost_of
from lanewise.analysis.ranges import Insets
from lanewise.analysis.shapes import Shapes
from lanewise.ir import I64, Block, Function, Op, Space
from lanewise.targets.cpu.planning.lanes import Lanes
from lanewise.targets.cpu.planning.pricing import Pricer
from lanewise.targets.cpu.writing.assembler import Assembler
from lanewise.targets.cpu.writing.frame import Frame
from lanewise.targets.cpu.writing.gang import Gang

from .control import Walker

_SHORTEST_ALIGNED_RUN = 16
"""In gangs. Aligning a run takes a masked gang at each end."""


@dataclass
class Rows:
    """`general` can run any gang, under a mask. `bulk` runs whole gangs, and whole tiles, inside the insets.

    A gang of `bulk` that comes to a retry starts again in `general`.
    """

    lanes: Lanes
    steps: list[int]
    """The items of one task, along each axis."""
    general: Function
    bulk: Function | None = None
    insets: Insets = field(default_factory=dict)
    is_exact: bool = False
    """A row is one gang, so `general` needs no mask."""
    block_items: int = 0
    """If set, rows are visited in slabs of about this many items of each plane, whose neighbours stay in the cache."""
    is_short: bool = False
    """A task is a whole row, and the guard allows no other length."""
    unmasked: set[Op] = field(default_factory=set)
    """The loads of `bulk` that even the lanes that are off may make."""
    regrouping: str = ""
    """The schedule, if any, by which the lanes of `general` come to be in different passes of a loop."""

    @property
    def axis(self) -> int:
        return self.lanes.axis

    @property
    def width(self) -> int:
        return self.lanes.width

    @property
    def function(self) -> Function:
        return self.bulk or self.general

    @functools.cached_property
    def shapes(self) -> Shapes:
        return self.lanes.shapes(self.function)

    @property
    def neighbours(self) -> Shapes:
        return self.lanes.neighbours(self.function)

    def __str__(self) -> str:
        return f"{self.lanes} at a time on each thread" + ", in slabs that fit the cache" * bool(self.block_items)

    def task_cost(self, pricer: Pricer) -> Cost:
        return cost_of(self.function.body, pricer.prices(self.shapes, self.width))

    def count_tasks(self, asm: Assembler, sizes: list[str]) -> str:
        tasks = "1"
        for size, step in zip(sizes, self.steps, strict=True):
            tasks = asm.i64("mul", tasks, _ceil_div(asm, size, step))
        return tasks

    def write(self, frame: Frame) -> None:
        asm, steps = frame.asm, self.steps
        frame.pitch = self.width
        sizes = [frame.slot(self.general.size_slot(axis), I64) for axis in range(len(steps))]
        length = steps[self.axis]
        per_row = _ceil_div(asm, sizes[self.axis], length)
        first_row = asm.i64("udiv", "%first", per_row)
        end_row = asm.i64("add", asm.i64("udiv", asm.i64("sub", "%last", 1), per_row), 1)
        if self.is_short:
            sizes[self.axis] = str(length)
        head, done, entry = asm.fresh("rows"), asm.fresh("after"), asm.block
        asm.jump(head)
        asm.start(head)
        reached = asm.phi("i64", (first_row, entry))
        places, left = self._places(asm, reached.name, sizes)
        following = asm.i64("smin", asm.i64("add", reached.name, left), end_row)
        with asm.count(reached.name, following) as row:
            for axis in list(places)[:1]:
                places[axis] = asm.i64("add", places[axis], asm.i64("sub", row, reached.name))
            ids = {axis: asm.i64("mul", place, steps[axis]) for axis, place in places.items()}
            row_start = asm.i64("mul", row, per_row)
            start = asm.i64("mul", asm.i64("smax", asm.i64("sub", "%first", row_start), 0), length)
            end = asm.i64("mul", asm.i64("smin", asm.i64("sub", "%last", row_start), per_row), length)
            self._write_row(frame, ids, sizes, *(("0", str(length)) if self.is_short else (start, end)))
        reached.sources.append((following, asm.block))
        asm.branch(asm.i64("icmp slt", following, end_row), head, done)
        asm.start(done)

    def _places(self, asm: Assembler, row: str, sizes: list[str]) -> tuple[dict[int, str], str]:
        """A row's place along each of the other axes, in tasks; and for how many rows only the first of them moves."""
        outer = [axis for axis in range(len(sizes)) if axis != self.axis]
        if len(outer) < 2:
            return dict.fromkeys(outer, row), "%last"
        *counts, rows = (_ceil_div(asm, sizes[axis], self.steps[axis]) for axis in outer)
        first = "0"
        if self.block_items:
            fitting = asm.i64("udiv", self.block_items // self.steps[outer[-1]], sizes[self.axis])
            slab = asm.i64("smin", asm.i64("smax", fitting, 2), rows)
            in_slab = functools.reduce(functools.partial(asm.i64, "mul"), counts, slab)
            first, row = asm.i64("mul", asm.i64("udiv", row, in_slab), slab), asm.i64("urem", row, in_slab)
            rows = asm.i64("smin", slab, asm.i64("sub", rows, first))
        within, plane = asm.i64("urem", row, rows), asm.i64("udiv", row, rows)
        places = {outer[-1]: asm.i64("add", first, within)}
        for axis, count in zip(outer[-2:0:-1], counts[:0:-1], strict=True):
            places[axis], plane = asm.i64("urem", plane, count), asm.i64("udiv", plane, count)
        return {**places, outer[0]: plane}, asm.i64("sub", rows, within)

    def _write_row(self, frame: Frame, ids: dict[int, str], sizes: list[str], start: str, end: str) -> None:
        asm, end = frame.asm, frame.asm.i64("smin", end, sizes[self.axis])
        if self.bulk is None:
            return self._write_general(frame, ids, sizes, start, end)
        # The bulk body takes the gangs that start at `first` or later, and below `limit`.
        first = self._first_in_bulk(frame, ids, start, end)
        inner_end = asm.i64("sub", sizes[self.axis], self.insets.get(self.axis, (0, 0))[1])
        limit = asm.i64("sub", asm.i64("smin", end, inner_end), self.lanes.length - 1)
        for axis, place in ids.items():
            before, after = self.insets.get(axis, (0, 0))
            fits = asm.i64("icmp sle", asm.i64("add", place, self.steps[axis] + after), sizes[axis])
            inside = asm.let(f"and i1 {fits}, {asm.i64('icmp sge', place, before)}")
            limit = asm.let(f"select i1 {inside}, i64 {limit}, i64 0")
        # A loop, so that one copy of the general body serves both ends of the row.
        head, done, entry = asm.fresh("row"), asm.fresh("after"), asm.block
        asm.jump(head)
        asm.start(head)
        reached, resumed = asm.phi("i64", (start, entry)), asm.phi("i64", (first, entry))
        is_early = asm.i64("icmp slt", reached.name, resumed.name)

        def retry(place: str) -> None:
            asm.jump(finished := asm.fresh("finished"))
            asm.start(frame.retry)
            reached.sources.append((place, frame.retry))
            resumed.sources.append((asm.i64("add", place, self.lanes.length), frame.retry))
            asm.jump(head)
            asm.start(finished)

        def bulk() -> list[str]:
            assert self.bulk is not None
            with asm.count(reached.name, limit, self.lanes.length) as place:
                self._write_body(frame, self.bulk, {**ids, self.axis: place}, self.lanes, {})
                retry(place)
            return [asm.i64("add", place, self.lanes.length)]

        def general() -> list[str]:
            stop = asm.let(f"select i1 {is_early}, i64 {asm.i64('smin', resumed.name, end)}, i64 {end}")
            self._write_general(frame, ids, sizes, reached.name, stop)
            return [stop]

        is_general = asm.let(f"or i1 {is_early}, {asm.i64('icmp sge', reached.name, limit)}")
        (following,) = asm.either(is_general, ["i64"], general, bulk)
        reached.sources.append((following, asm.block))
        resumed.sources.append((resumed.name, asm.block))
        asm.branch(asm.i64("icmp slt", following, end), head, done)
        asm.start(done)

    def _first_in_bulk(self, frame: Frame, ids: dict[int, str], start: str, end: str) -> str:
        """Past the inset, and where a long run's main store starts a register's worth of memory."""
        asm, before = frame.asm, self.insets.get(self.axis, (0, 0))[0]
        first = asm.i64("smax", start, -(-before // self.width) * self.width if self.lanes.run else before)
        anchor = _anchor(self.shapes)
        if anchor is None or self.width == 1 or self.lanes.run:
            return first
        access, steps = anchor
        gang = Gang(frame, self.shapes, self.width)
        gang.ids = {("global_id", axis): place for axis, place in {**ids, self.axis: first}.items()}
        Walker(gang, self.function).block(Block(ops=steps))
        size = access.buffer.type.size
        cell = asm.i64("udiv", asm.let(f"ptrtoint ptr {frame.pointer(access.buffer)} to i64"), size)
        cells = min(self.width, frame.isa.vector_bits // 8 // size)
        skipped = asm.i64("and", asm.i64("sub", 0, asm.i64("add", cell, gang.scalar(access.args[0]))), cells - 1)
        is_long = asm.i64("icmp sge", asm.i64("sub", end, start), _SHORTEST_ALIGNED_RUN * self.width)
        pays = asm.let(f"or i1 {is_long}, {asm.i64('icmp ne', first, start)}")
        return asm.i64("add", first, asm.let(f"select i1 {pays}, i64 {skipped}, i64 0"))

    def _write_general(self, frame: Frame, ids: dict[int, str], sizes: list[str], start: str, end: str) -> None:
        """These places of each row of a tile."""
        asm, ids = frame.asm, dict(ids)
        lanes = dataclasses.replace(self.lanes, width=min(self.width, frame.isa.lanes)) if self.bulk else self.lanes
        with contextlib.ExitStack() as loops:
            for axis, first in ids.items():
                step = lanes.height if axis == lanes.across else self.general.tile[axis] if self.general.tile else 1
                if self.steps[axis] != step:
                    last = asm.i64("smin", asm.i64("add", first, self.steps[axis]), sizes[axis])
                    ids[axis] = loops.enter_context(asm.count(first, last, step))
            ids[self.axis] = loops.enter_context(asm.count(start, end, lanes.length))
            ends = {} if self.is_exact or lanes.width == 1 else {self.axis: end}
            ends |= {} if lanes.across is None else {lanes.across: sizes[lanes.across]}
            self._write_body(frame, self.general, ids, lanes, ends)

    def _write_body(
        self, frame: Frame, body: Function, ids: dict[int, str], lanes: Lanes, ends: dict[int, str]
    ) -> None:
        """Lanes are off from `ends` on, along those axes that have one."""
        gang = Gang(frame, lanes.shapes(body), lanes.width)
        gang.ids, gang.offsets = {("global_id", axis): place for axis, place in ids.items()}, lanes.offsets()
        for axis, end in ends.items():
            gang.mask = gang.among_on(gang.first_lanes(frame.asm.i64("sub", end, ids[axis]), gang.offsets.get(axis)))
        gang.occupied = gang.mask
        Walker(gang, body, () if ends else self.unmasked).block(body.body)


def _anchor(shapes: Shapes) -> tuple[Op, list[Op]] | None:
    """A contiguous store, or else load, whose offset follows from the ids alone, and the operations that give it."""
    ops = shapes.function.body.ops
    if any(op.code == "loop" for op in ops):  # Beside it, one access is nothing, and two more masked gangs are much.
        return None
    inside = defined_in(shapes.function.body)
    accesses = [op for op in ops if op.code in ("load", "store") and op.buffer.space is Space.ARGUMENT]
    for access in sorted(accesses, key=lambda op: op.code != "store"):
        offset = access.args[0]
        if shapes[offset] == 1 and offset.type is I64 and (steps := steps_to(offset, inside)) is not None:
            return access, steps
    return None


def _ceil_div(asm: Assembler, size: str, step: int) -> str:
    return asm.i64("add", asm.i64("udiv", asm.i64("sub", size, 1), step), 1)
