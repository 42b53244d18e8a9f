"""Spares small arrays that a kernel only tallies into (`analysis.tallies`) a lock for each update.

A run of tasks tallies in its own copy, and merges that at its end. Exact sums of floats cannot be split in that way,
so their terms wait in a list for each cell, and are added one by one under a single lock when the list is full.
"""

import contextlib
from collections.abc import Callable, Iterator

from lanewise.analysis.tallies import find_tallies
from lanewise.ir import Buffer, Op, Space
from lanewise.transforms.scalar.layout import extent

from .assembler import Assembler, scalar_type
from .atomics import identity_text, in_a_copy, locked, unlocked, update
from .frame import Frame
from .gang import Gang
from .guard import Formulas

_LIST_LENGTH = 64


def atomic(gang: Gang, op: Op, is_used: bool) -> str:
    frame, buffer = gang.frame, op.buffer

    def directly() -> str:
        # One thread runs a whole group, so local memory needs no lock.
        return update(gang, op, frame.pointer(buffer), buffer.space is Space.ARGUMENT, is_used)

    if buffer not in frame.tallies:
        return directly()
    pays, tally = frame.tallies[buffer]

    def side(write: Callable[[], object]) -> None:
        with gang.scope(gang.mask):
            write()

    gang.asm.either(pays, [], lambda: side(lambda: tally(gang, op)), lambda: side(directly))
    return "zeroinitializer"


@contextlib.contextmanager
def tallies(frame: Frame, items_per_task: int) -> Iterator[None]:
    """Goes round a run of tasks."""
    asm, function, assumptions = frame.asm, frame.function, frame.assumptions
    mergeable, started = find_tallies(function), []
    for buffer, kind in find_tallies(function, float_sums=True).items():
        form = _Copy if buffer in mergeable else _Lists
        span = extent(function, assumptions, buffer)
        if span is not None and assumptions.suppose(span[0], form.most_cells - 1 - span[1], wish=True):
            length = asm.i64("smax", Formulas(asm, function).value(span[1] + 1), 1)
            items = asm.i64("mul", asm.i64("sub", "%last", "%first"), items_per_task)
            pays, tally = asm.i64("icmp sgt", asm.i64("mul", items, 4), length), form(frame, buffer, kind)
            with asm.when(pays), asm.count(0, length) as place:
                tally.start(place)
            frame.tallies[buffer] = pays, tally.update
            started.append((pays, length, tally))
    yield
    for pays, length, tally in started:
        with asm.when(pays), asm.count(0, length) as place:
            tally.merge(place)


def _at(asm: Assembler, element: str, base: str, place: str) -> str:
    return asm.let(f"getelementptr {element}, ptr {base}, i64 {place}")


class _Tally:
    def __init__(self, frame: Frame, buffer: Buffer, kind: str) -> None:
        self.frame, self.asm, self.kind = frame, frame.asm, kind
        self.type, self.element, self.shared = buffer.type, scalar_type(buffer.type), frame.pointer(buffer)


class _Copy(_Tally):
    most_cells = 1 << 16

    def __init__(self, frame: Frame, buffer: Buffer, kind: str) -> None:
        super().__init__(frame, buffer, kind)
        self.own = frame.allocate(self.most_cells * self.type.size, on_stack=False)

    def start(self, place: str) -> None:
        cell = _at(self.asm, self.element, self.own, place)
        self.asm.do(f"store {self.element} {identity_text(self.kind, self.type)}, ptr {cell}")

    def update(self, gang: Gang, op: Op) -> None:
        update(gang, op, self.own, locks=False, is_used=False)

    def merge(self, place: str) -> None:
        asm, element, word = self.asm, self.element, f"i{self.type.bits}"
        value = asm.let(f"load {element}, ptr {_at(asm, element, self.own, place)}")
        bits, idle = (asm.let(f"bitcast {element} {v} to {word}") for v in (value, identity_text(self.kind, self.type)))
        with asm.when(asm.let(f"icmp ne {word} {bits}, {idle}")):
            locked(asm, self.kind, self.type, _at(asm, element, self.shared, place), value)


class _Lists(_Tally):
    most_cells = 1 << 12

    def __init__(self, frame: Frame, buffer: Buffer, kind: str) -> None:
        super().__init__(frame, buffer, kind)
        self.counts = frame.allocate(self.most_cells * 8, on_stack=False)
        self.terms = frame.allocate(self.most_cells * _LIST_LENGTH * self.type.size, on_stack=False)

    def _term(self, place: str, position: str) -> str:
        return _at(
            self.asm, self.element, _at(self.asm, f"[{_LIST_LENGTH} x {self.element}]", self.terms, place), position
        )

    def start(self, place: str) -> None:
        self.asm.do(f"store i64 0, ptr {_at(self.asm, 'i64', self.counts, place)}")

    def update(self, gang: Gang, op: Op) -> None:
        asm, (offset, value) = self.asm, op.args
        if gang.shapes[offset] == 0 and gang.mask is None:
            update(gang, op, self.shared, locks=True, is_used=False)
            return
        places, values = gang.stage(0, offset.type, gang.vector(offset)), gang.stage(1, self.type, gang.vector(value))
        with gang.each_lane() as lane:
            place = places.get(lane)
            place = place if offset.type.bits == 64 else asm.let(f"sext i32 {place} to i64")
            counter = _at(asm, "i64", self.counts, place)
            count = asm.let(f"load i64, ptr {counter}")
            asm.do(f"store {self.element} {values.get(lane)}, ptr {self._term(place, count)}")
            asm.do(f"store i64 {asm.i64('add', count, 1)}, ptr {counter}")
            with asm.when(asm.i64("icmp eq", count, _LIST_LENGTH - 1), rare=True):
                self.merge(place)
                self.start(place)

    def merge(self, place: str) -> None:
        asm = self.asm
        count = asm.let(f"load i64, ptr {_at(asm, 'i64', self.counts, place)}")
        with (
            asm.when(asm.i64("icmp sgt", count, 0)),
            in_a_copy(self.frame, self.type, _at(asm, self.element, self.shared, place)) as copy,
            asm.count(0, count) as position,
        ):
            term = asm.let(f"load {self.element}, ptr {self._term(place, position)}")
            unlocked(asm, self.kind, self.type, copy, term)
