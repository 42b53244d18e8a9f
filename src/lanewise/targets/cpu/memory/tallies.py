"""Spares the arrays that a kernel only tallies into (`analysis.tallies`) a lock for each update.

A few fixed cells are kept in vector registers, and merged after each run of tasks. Of any other tally, each thread has
a copy in its scratch memory, which it merges when it leaves the launch. A large copy is filled and merged only in the
*pages* that the thread reaches.
"""

import contextlib
from collections.abc import Callable, Iterator

from lanewise.analysis.safety import extent
from lanewise.analysis.tallies import find_tallies, fixed_cells, identity
from lanewise.ir import I32, Buffer, Op, Space, Type
from lanewise.ir.algebra import number, split_constant
from lanewise.ir.bounds import Bound
from lanewise.targets.cpu.writing.assembler import Assembler, literal, scalar_type
from lanewise.targets.cpu.writing.frame import Frame
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.guard import Formulas
from lanewise.transforms.groups.converge import holding
from lanewise.transforms.scalar.layout import is_large

from .atomics import combined, lanes_of, locked, swap_or_retry, terms, total, unlocked, update
from .spans import is_span

_CAPACITIES = (1 << 12, 1 << 16, 1 << 20)
"""In cells. A copy has room for the first that is enough."""
_PAGES = 32
"""In a copy of any capacity. A word after its cells has a bit for each that is filled."""
_WIDEST_SWAP = 16
"""In bytes."""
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
        with copy.pages(asm, own, asm.let(f"load i32, ptr {copy.note(asm, own, 0)}")) as (first, end):
            copy.merge_cells(asm, own, shared, first, end)
    asm.do("ret void")
    frame.declarations["@merge"] = asm.define("internal void @merge(ptr %slots, ptr %worker) nounwind")


def _at(asm: Assembler, element: str, base: str, place: object) -> str:
    return asm.let(f"getelementptr {element}, ptr {base}, i64 {place}")


@contextlib.contextmanager
def _between(asm: Assembler, first: str, end: str, step: int = 1) -> Iterator[str]:
    with asm.when(asm.i64("icmp slt", first, end)), asm.count(first, end, step) as place:
        yield place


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
        self.bytes, self.page = self.values_for_a_cell * capacity * self.type.size, capacity // _PAGES
        self.own = frame.allocate(self.bytes + 24, on_stack=False)
        self.is_lazy, self.filler = capacity == _CAPACITIES[-1], f"@fill{buffer.slot}"

    def note(self, asm: Assembler, own: str, which: int) -> str:
        """Where it keeps its filled pages (0), its length (1) and the argument's address (2)."""
        return _at(asm, "i8", own, self.bytes + 8 * which)

    @contextlib.contextmanager
    def pages(self, asm: Assembler, own: str, chosen: str) -> Iterator[tuple[str, str]]:
        """A loop over the ranges of cells of those that have a bit."""
        length, bits = asm.let(f"load i64, ptr {self.note(asm, own, 1)}"), asm.let(f"zext i32 {chosen} to i64")
        with asm.when(asm.i64("icmp ne", bits, 0)), asm.each_bit(bits) as page:
            first = asm.i64("mul", page, self.page)
            yield first, asm.i64("smin", asm.i64("add", first, self.page), length)

    def start(self) -> None:
        asm, length = self.frame.asm, Formulas(self.frame.asm, self.frame.function).value(self.length)
        for which, value in enumerate(("i32 0", f"i64 {length}", f"ptr {self.frame.pointer(self.buffer)}")):
            asm.do(f"store {value}, ptr {self.note(asm, self.own, which)}")
        if not self.is_lazy:
            asm.do(f"call void {self.filler}(ptr {self.own}, i32 -1)")
        asm = Assembler(self.frame.declarations)
        filled = asm.let(f"load i32, ptr {self.note(asm, '%own', 0)}")
        asm.do(f"store i32 {(every := asm.let(f'or i32 {filled}, %wanted'))}, ptr {self.note(asm, '%own', 0)}")
        with self.pages(asm, "%own", asm.let(f"xor i32 {every}, {filled}")) as (first, end):
            self._fill(asm, "%own", first, end)
        asm.do("ret void")
        header = f"internal void {self.filler}(ptr %own, i32 %wanted) noinline nounwind"
        self.frame.declarations[self.filler] = asm.define(header)

    def _fill(self, asm: Assembler, own: str, first: str, end: str) -> None:
        with _between(asm, first, end, 16) as place:
            cells = _at(asm, self.element, own, place)
            asm.do(f"store <16 x {self.element}> splat ({self.element} {self.identity}), ptr {cells}, align 16")

    def _reach(self, gang: Gang, ops: list[Op]) -> None:
        """Fills the pages of these atomics' cells."""
        if not self.is_lazy:
            return
        asm, words, wanted = gang.asm, gang.vector_of(I32), "zeroinitializer"
        for offset in (op.args[0] for op in ops):
            places = gang.vector(offset)
            if offset.type.bits != 32:
                places = asm.let(f"trunc {gang.vector_of(offset.type)} {places} to {words}")
            pages = asm.let(f"lshr {words} {places}, splat (i32 {self.page.bit_length() - 1})")
            wanted = asm.let(f"or {words} {wanted}, {asm.let(f'shl {words} splat (i32 1), {pages}')}")
        wanted = total(asm, "or", I32, gang.width, gang.blend(I32, wanted, "zeroinitializer"))
        filled = asm.let(f"load i32, ptr {self.note(asm, self.own, 0)}")
        with asm.when(asm.let(f"icmp ne i32 {asm.let(f'or i32 {filled}, {wanted}')}, {filled}"), rare=True):
            asm.do(f"call void {self.filler}(ptr {self.own}, i32 {wanted})")

    def update(self, gang: Gang, op: Op) -> None:
        self._reach(gang, [op])
        update(gang, op, self.own, locks=False, is_used=False)

    def update_together(self, gang: Gang, ops: list[Op]) -> None:
        """A set from `neighbouring_tallies`."""
        self._reach(gang, ops)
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

    def merge_cells(self, asm: Assembler, own: str, shared: str, first: str, end: str) -> None:
        """A float takes a swap in any case, so one swap takes several."""
        if not self.type.is_float:
            with _between(asm, first, end) as place:
                value = asm.let(f"load {self.element}, ptr {_at(asm, self.element, own, place)}")
                with self.if_touched(asm, value):
                    locked(asm, self.kind, self.type, _at(asm, self.element, shared, place), value)
            return
        lanes, past = _WIDEST_SWAP // self.type.size, asm.let(f"ptrtoint ptr {shared} to i64")
        skipped = asm.i64("and", asm.i64("sub", 0, asm.i64("udiv", past, self.type.size)), lanes - 1)
        low = asm.i64("smin", asm.i64("add", first, skipped), end)
        high = asm.i64("sub", end, asm.i64("and", asm.i64("sub", end, low), lanes - 1))
        for start, stop, step in ((low, high, lanes), (first, low, 1), (high, end, 1)):
            with _between(asm, start, stop, step) as place:
                self._swap(asm, own, _at(asm, self.element, shared, place), place, step)

    def _swap(self, asm: Assembler, own: str, cells: str, place: str, lanes: int) -> None:
        floats, whole = f"<{lanes} x {self.element}>", f"i{lanes * self.type.bits}"
        values, applied = self._changes(asm, own, place, lanes)
        touched = self._compare_bits(asm, "ne", lanes, values, f"splat ({self.element} {self.identity})")
        with asm.when(asm.let(f"icmp ne i{lanes} {asm.let(f'bitcast <{lanes} x i1> {touched} to i{lanes}')}, 0")):
            head, after = asm.fresh("retry"), asm.fresh("after")
            asm.jump(head)
            asm.start(head)
            # The swap catches a torn load.
            old = asm.let(f"load volatile {floats}, ptr {cells}, align {self.type.size}")
            new = asm.let(f"select <{lanes} x i1> {touched}, {floats} {applied(old)}, {floats} {old}")
            before, wanted = (asm.let(f"bitcast {floats} {vector} to {whole}") for vector in (old, new))
            swap_or_retry(asm, whole, cells, before, wanted, head, after)

    def _compare_bits(self, asm: Assembler, test: str, lanes: int, *vectors: str) -> str:
        words = f"<{lanes} x i{self.type.bits}>"
        a, b = (asm.let(f"bitcast <{lanes} x {self.element}> {vector} to {words}") for vector in vectors)
        return asm.let(f"icmp {test} {words} {a}, {b}")

    def _load(self, asm: Assembler, cells: str, lanes: int) -> str:
        return asm.let(f"load <{lanes} x {self.element}>, ptr {cells}, align {self.type.size}")

    def _changes(self, asm: Assembler, own: str, place: str, lanes: int) -> tuple[str, Callable[[str], str]]:
        """This thread's totals for some cells, and what makes their new contents from the old."""
        values = self._load(asm, _at(asm, self.element, own, place), lanes)
        return values, lambda old: combined(asm, self.kind, self.type, old, values, lanes=lanes)


class _OrderedCopy(_Copy):
    """Adds each term to a pair: to zero, and to the cell as the thread found it.

    The second replaces a cell that no other thread has changed, so an element with one updater keeps its roundings.
    """

    values_for_a_cell = 3

    def _first_found(self, asm: Assembler, own: str, place: str) -> str:
        return _at(asm, self.element, own, asm.i64("add", place, 2 * self.capacity))

    def _fill(self, asm: Assembler, own: str, first: str, end: str) -> None:
        element, shared = self.element, asm.let(f"load ptr, ptr {self.note(asm, own, 2)}")
        with _between(asm, first, end) as place:
            found = locked(asm, "load", self.type, _at(asm, element, shared, place))
            pair = asm.let(f"insertelement <2 x {element}> splat ({element} {self.identity}), {element} {found}, i32 1")
            asm.do(f"store <2 x {element}> {pair}, ptr {_at(asm, f'<2 x {element}>', own, place)}")
            asm.do(f"store {element} {found}, ptr {self._first_found(asm, own, place)}")

    def update(self, gang: Gang, op: Op) -> None:
        self._reach(gang, [op])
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

    def _changes(self, asm: Assembler, own: str, place: str, lanes: int) -> tuple[str, Callable[[str], str]]:
        floats, both = f"<{lanes} x {self.element}>", f"<{2 * lanes} x {self.element}>"
        pairs = self._load(asm, _at(asm, f"<2 x {self.element}>", own, place), 2 * lanes)
        added, reached = (asm.shuffle(both, pairs, "poison", range(half, 2 * lanes, 2)) for half in range(2))
        found = self._load(asm, self._first_found(asm, own, place), lanes)

        def applied(old: str) -> str:
            is_as_found = self._compare_bits(asm, "eq", lanes, old, found)
            sums = combined(asm, "add", self.type, old, added, lanes=lanes)
            return asm.let(f"select <{lanes} x i1> {is_as_found}, {floats} {reached}, {floats} {sums}")

        return added, applied
