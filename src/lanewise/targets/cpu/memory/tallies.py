"""Spares the arrays that a kernel only tallies into (`analysis.tallies`) a lock for each update.

A few fixed cells are kept in vector registers, and merged after each run of tasks. Of any other tally, each thread has
a copy in its scratch memory, which it merges when it leaves the launch.
"""

import contextlib
from collections.abc import Iterator

from lanewise.analysis.tallies import find_tallies, fixed_cells, identity
from lanewise.ir import Buffer, Op, Space, Type
from lanewise.ir.algebra import number, split_constant
from lanewise.ir.bounds import Bound
from lanewise.targets.cpu.writing.assembler import Assembler, literal, scalar_type
from lanewise.targets.cpu.writing.frame import Frame
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.guard import Formulas
from lanewise.transforms.groups.converge import holding
from lanewise.transforms.scalar.layout import extent, is_large

from .atomics import combined, lanes_of, locked, terms, total, unlocked, update
from .spans import is_span

_CAPACITIES = (1 << 12, 1 << 16, 1 << 20)
"""In cells. A copy has room for the first that is enough."""
_UPDATES_FOR_A_CELL = 4
"""With fewer, merging takes about as many locks as it spares."""
_PASSES = 16
"""A guess at how often an item goes round a loop."""


def atomic(gang: Gang, op: Op, is_used: bool) -> str:
    if tally := gang.frame.tallies.get(op.buffer):
        tally(gang, op)
        return "zeroinitializer"
    # One thread runs a whole group, so local memory needs no lock.
    return update(gang, op, gang.frame.pointer(op.buffer), op.buffer.space is Space.ARGUMENT, is_used)


@contextlib.contextmanager
def tallies(frame: Frame) -> Iterator[None]:
    """Goes round a run of tasks, before anything else has taken scratch memory."""
    registers: list[_Registers] = []
    copies: list[_Copy] = []
    for buffer, kind in find_tallies(frame.function).items():
        if kind != "add_in_order" and fixed_cells(frame.function, buffer):
            registers.append(_Registers(frame, buffer, kind))
        elif room := _room(frame, buffer):
            copies.append((_OrderedCopy if kind == "add_in_order" else _Copy)(frame, buffer, kind, *room))
    kept: list[_Registers | _Copy] = [*registers, *copies]
    frame.tallies = {tally.buffer: tally.update for tally in kept}
    frame.copies = {copy.buffer: copy.update_together for copy in copies}
    if copies:
        _start_copies(frame, copies)
    yield
    for sums in registers:
        sums.merge()


def _room(frame: Frame, buffer: Buffer) -> tuple[Bound, int] | None:
    """The length and capacity of a copy, if the launch repays one."""
    function, assumptions = frame.function, frame.assumptions
    if (span := extent(function, assumptions, buffer)) is None:
        return None
    around = holding(function.body, {op for op in function.body.walk() if op.code == "atomic" and op.buffer is buffer})
    each = (function.team or 1) * (_PASSES if any(op.code == "loop" for op in around) else 1)
    updates = is_large(function, assumptions, 0) * each * sum(op.code == "atomic" for op in around)
    length = span[1] + 1
    capacity = next((cells for cells in _CAPACITIES if assumptions.holds(cells - length)), _CAPACITIES[-1])
    claims = span[0], capacity - length, updates - _UPDATES_FOR_A_CELL * length, is_large(function, assumptions)
    shapes = (assumptions.slot(function, buffer.slot + 1 + axis) or 0 for axis in range(buffer.ndim))
    return (length, capacity) if assumptions.suppose(*claims, *(shape - 1 for shape in shapes), wish=True) else None


def _start_copies(frame: Frame, copies: list["_Copy"]) -> None:
    """A thread's first run of tasks fills its copies, and leaves it `@merge` to finish with."""
    asm = frame.asm
    finish = asm.let("getelementptr ptr, ptr %worker, i64 3")
    with asm.when(asm.let(f"icmp eq ptr {asm.let(f'load ptr, ptr {finish}')}, null"), rare=True):
        asm.do(f"store ptr @merge, ptr {finish}")
        for copy in copies:
            copy.start()
    asm = Assembler(frame.declarations)
    scratch = asm.let(f"load ptr, ptr {asm.let('getelementptr ptr, ptr %worker, i64 2')}")
    for copy in copies:
        shared = asm.let(f"load ptr, ptr {_at(asm, 'i64', '%slots', copy.buffer.slot)}")
        own = _at(asm, "i8", scratch, copy.place_in_scratch)
        with asm.count(0, copy.cells(asm)) as place:
            copy.merge(asm, own, _at(asm, copy.element, shared, place), place)
    asm.do("ret void")
    frame.declarations["@merge"] = asm.define("internal void @merge(ptr %slots, ptr %worker) nounwind")


def _at(asm: Assembler, element: str, base: str, place: object) -> str:
    return asm.let(f"getelementptr {element}, ptr {base}, i64 {place}")


def _bits(asm: Assembler, type: Type, value: str) -> str:
    return asm.let(f"bitcast {scalar_type(type)} {value} to i{type.bits}")


class _Tally:
    def __init__(self, frame: Frame, buffer: Buffer, kind: str) -> None:
        self.frame, self.buffer, self.kind = frame, buffer, kind.removesuffix("_in_order")
        self.type, self.element = buffer.type, scalar_type(buffer.type)
        self.identity = literal(self.type, identity(kind, self.type).value)

    def if_touched(self, asm: Assembler, value: str) -> contextlib.AbstractContextManager[None]:
        """A cell that no item touched may lie outside the argument."""
        bits, idle = (_bits(asm, self.type, own) for own in (value, self.identity))
        return asm.when(asm.let(f"icmp ne i{self.type.bits} {bits}, {idle}"))


class _Registers(_Tally):
    def __init__(self, frame: Frame, buffer: Buffer, kind: str) -> None:
        super().__init__(frame, buffer, kind)
        self.vectors: dict[tuple[int, int], str] = {}
        """By cell and count of lanes. LLVM moves them from the stack to registers."""

    def update(self, gang: Gang, op: Op) -> None:
        asm, vector, key = gang.asm, gang.vector_of(self.type), (number(op.args[0]), gang.width)
        if key not in self.vectors:
            with asm.in_prologue():
                self.vectors[key] = asm.let(f"alloca {vector}")
                asm.do(f"store {vector} splat ({self.element} {self.identity}), ptr {self.vectors[key]}")
        old = asm.let(f"load {vector}, ptr {self.vectors[key]}")
        new = combined(asm, self.kind, self.type, old, terms(gang, op, self.kind), lanes=gang.width)
        asm.do(f"store {vector} {new}, ptr {self.vectors[key]}")

    def merge(self) -> None:
        asm = self.frame.asm
        for (cell, lanes), place in self.vectors.items():
            value = total(asm, self.kind, self.type, lanes, asm.let(f"load <{lanes} x {self.element}>, ptr {place}"))
            with self.if_touched(asm, value):
                locked(asm, self.kind, self.type, _at(asm, self.element, self.frame.pointer(self.buffer), cell), value)


class _Copy(_Tally):
    values_for_a_cell = 1

    def __init__(self, frame: Frame, buffer: Buffer, kind: str, length: Bound, capacity: int) -> None:
        super().__init__(frame, buffer, kind)
        self.length, self.capacity, self.place_in_scratch = length, capacity, frame.scratch_bytes
        self.own = frame.allocate(self.values_for_a_cell * capacity * self.type.size, on_stack=False)

    def cells(self, asm: Assembler) -> str:
        return asm.i64("smax", Formulas(asm, self.frame.function).value(self.length), 1)

    def start(self) -> None:
        asm = self.frame.asm
        with asm.count(0, self.cells(asm), 16) as place:
            cells = _at(asm, self.element, self.own, place)
            asm.do(f"store <16 x {self.element}> splat ({self.element} {self.identity}), ptr {cells}, align 16")

    def update(self, gang: Gang, op: Op) -> None:
        update(gang, op, self.own, locks=False, is_used=False)

    def update_together(self, gang: Gang, ops: list[Op]) -> None:
        """A set from `neighbouring_tallies`."""
        offset, word = ops[0].args[0], scalar_type(ops[0].args[0].type)
        places = gang.stage(0, offset.type, gang.vector(offset))
        values = [gang.stage(k, self.type, gang.vector(op.args[1])) for k, op in enumerate(ops, 1)]
        with gang.each_lane() as lane:
            first = places.get(lane)
            for op, staged in zip(ops, values, strict=True):
                shift = split_constant(op.args[0])[1] - split_constant(offset)[1]
                place = gang.asm.let(f"add nsw {word} {first}, {shift}")
                self._update_cell(gang.asm, f"{word} {place}", staged.get(lane))

    def _update_cell(self, asm: Assembler, place: str, value: str) -> None:
        unlocked(asm, self.kind, self.type, asm.let(f"getelementptr {self.element}, ptr {self.own}, {place}"), value)

    def merge(self, asm: Assembler, own: str, cell: str, place: str) -> None:
        value = asm.let(f"load {self.element}, ptr {_at(asm, self.element, own, place)}")
        with self.if_touched(asm, value):
            locked(asm, self.kind, self.type, cell, value)


class _OrderedCopy(_Copy):
    """Adds each term to a pair: to zero, and to the cell as the thread found it.

    The second replaces a cell that no other thread has changed, so an element with one updater keeps its roundings.
    """

    values_for_a_cell = 3

    def _first_found(self, asm: Assembler, own: str, place: str) -> str:
        return _at(asm, self.element, own, asm.i64("add", place, 2 * self.capacity))

    def start(self) -> None:
        asm, element = self.frame.asm, self.element
        length = Formulas(asm, self.frame.function).value(self.length)
        with asm.when(asm.i64("icmp sgt", length, 0)), asm.count(0, length) as place:
            found = locked(asm, "load", self.type, _at(asm, element, self.frame.pointer(self.buffer), place))
            pair = asm.let(f"insertelement <2 x {element}> splat ({element} {self.identity}), {element} {found}, i32 1")
            asm.do(f"store <2 x {element}> {pair}, ptr {_at(asm, f'<2 x {element}>', self.own, place)}")
            asm.do(f"store {element} {found}, ptr {self._first_found(asm, self.own, place)}")

    def update(self, gang: Gang, op: Op) -> None:
        if gang.shapes[op.args[0]] == 1 and is_span(gang.shapes, op) and gang.mask is None:
            return self._update_span(gang, op)
        for _, (place, value) in lanes_of(gang, op, unrolls=True):
            self._update_cell(gang.asm, f"{scalar_type(op.args[0].type)} {place}", value)

    def _update_cell(self, asm: Assembler, place: str, value: str) -> None:
        pair = f"<2 x {self.element}>"
        cell = asm.let(f"getelementptr {pair}, ptr {self.own}, {place}")
        twice = asm.shuffle(
            pair, asm.let(f"insertelement {pair} poison, {self.element} {value}, i32 0"), "poison", [0, 0]
        )
        sums = combined(asm, "add", self.type, asm.let(f"load {pair}, ptr {cell}"), twice, lanes=2)
        asm.do(f"store {pair} {sums}, ptr {cell}")

    def _update_span(self, gang: Gang, op: Op) -> None:
        asm, offset, lanes = gang.asm, op.args[0], 2 * gang.width
        pairs, place = f"<{lanes} x {self.element}>", f"{scalar_type(offset.type)} {gang.scalar(offset)}"
        cells = f"ptr {asm.let(f'getelementptr <2 x {self.element}>, ptr {self.own}, {place}')}, align {self.type.size}"
        twice = asm.shuffle(
            gang.vector_of(self.type), gang.vector(op.args[1]), "poison", [k // 2 for k in range(lanes)]
        )
        sums = combined(asm, "add", self.type, asm.let(f"load {pairs}, {cells}"), twice, lanes=lanes)
        asm.do(f"store {pairs} {sums}, {cells}")

    def merge(self, asm: Assembler, own: str, cell: str, place: str) -> None:
        element, word = self.element, f"i{self.type.bits}"
        pair = asm.let(f"load <2 x {element}>, ptr {_at(asm, f'<2 x {element}>', own, place)}")
        added, reached = (asm.let(f"extractelement <2 x {element}> {pair}, i32 {half}") for half in range(2))
        with self.if_touched(asm, added):
            found = asm.let(f"load {word}, ptr {self._first_found(asm, own, place)}")
            wanted = _bits(asm, self.type, reached)
            outcome = asm.let(f"cmpxchg ptr {cell}, {word} {found}, {word} {wanted} monotonic monotonic")
            is_swapped = asm.let(f"extractvalue {{{word}, i1}} {outcome}, 1")
            with asm.when(asm.let(f"xor i1 {is_swapped}, true")):
                locked(asm, "add", self.type, cell, added)
