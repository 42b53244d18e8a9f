"""Keeps an argument's cell in a variable while branches or loops assign it, and stores it once after them.

The sides of `if c: out[i] = a` and `else: out[i] = b` then need no masks, and `out[i] += x` in a loop no memory.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lanewise.analysis.access import constant_buffers, defined_within, steps_to
from lanewise.analysis.numbering import Numbering
from lanewise.analysis.polynomials import polynomial
from lanewise.analysis.safety import Safety
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, I64, Block, Buffer, Function, Op, Space, Value, const
from lanewise.ir.algebra import split_constant
from lanewise.ir.bounds import Bound, is_moderate
from lanewise.ir.operations import ACCESSES, ORDERS, SYNCHRONISES

from .folding import FoldingRewriter
from .promote import promote

_MOST_CELLS = 16
_DEEPEST = 5
_ONLY = const(I64, 0)

_Record = tuple[Buffer, frozenset[tuple[tuple[int, ...], int]]]
"""Cells whose offsets differ alike for all items: their buffer, and the numbers and factors of the terms they share."""


class _Access(NamedTuple):
    op: Op
    holder: Op
    """The operation of the run's own block that it is, or is in."""
    is_looped: bool


@dataclass(eq=False)
class _Run:
    """All the accesses to one memory in a stretch of a block, by the launch's own part of their offsets."""

    record: _Record
    cells: dict[Bound, list[_Access]] = field(default_factory=dict)
    last: Op | None = None


@dataclass(eq=False)
class _Cell:
    first: _Access
    last_store: Op | None
    needs_contents: bool
    """Whether a load may come before any store."""
    value: Buffer
    is_stored: Buffer
    offset: Value = _ONLY
    is_surely_stored: bool = False


def defer_stores(function: Function, assumptions: Assumptions) -> Function:
    nested = (inner for op in function.body.ops if op.blocks for inner in op.walk())
    if not any(op.code == "store" and op.buffer.space is Space.ARGUMENT for op in nested):
        return function
    plan = _Plan(function, assumptions)
    return promote(_Deferrer(function, plan).run()) if plan.cells else function


class _Plan:
    def __init__(self, function: Function, assumptions: Assumptions) -> None:
        self.function, self.assumptions, self.constant = function, assumptions, constant_buffers(function)
        self.numbers = Numbering(function, self.constant)
        self.safety = Safety(function, assumptions)
        self.cells: dict[Op, _Cell] = {}
        """For each access that is taken over."""
        self.starting: dict[Op, list[_Cell]] = {}
        self.ending: dict[Op | None, list[_Cell]] = {}
        self._block(function.body)

    def _block(self, block: Block) -> None:
        runs: list[_Run] = []
        current: dict[Buffer | int, _Run] = {}
        for op in block.ops:
            if op.code == "break_if" or any(map(_shows_memory, op.walk())):
                current.clear()
                continue
            for memory, accesses in self._accesses(op).items():
                run, record = current.pop(memory, None), self._record(accesses, op)
                if record is None:
                    continue
                if run is None or run.record != record:
                    runs.append(run := _Run(record))
                current[memory], run.last = run, op
                looped = {inner for loop in op.walk() if loop.code == "loop" for inner in loop.walk()}
                for access in accesses:
                    run.cells.setdefault(self._parts(access)[1], []).append(_Access(access, op, access in looped))
        for run in filter(_pays, runs):
            self._take(run)
        for op in block.ops:
            for inner in op.blocks:
                self._block(inner)

    def _accesses(self, holder: Op) -> dict[Buffer | int, list[Op]]:
        found: dict[Buffer | int, list[Op]] = {}
        for op in holder.walk():
            if op.has(ACCESSES) and op.buffer.space is Space.ARGUMENT:
                if op.buffer not in self.constant and op not in self.cells:
                    found.setdefault(self.function.memory_of(op.buffer), []).append(op)
        return found

    def _record(self, accesses: list[Op], holder: Op) -> _Record | None:
        """The one that they all touch, if their offsets can be worked out before `holder`."""
        inside = defined_within(holder)
        if any(op.code not in ("load", "store") or steps_to(op.args[0], inside) is None for op in accesses):
            return None
        records = {self._parts(op)[0] for op in accesses}
        return records.pop() if len(records) == 1 else None

    def _parts(self, access: Op) -> tuple[_Record, Bound]:
        """Such as the pixel and the plane of `out[2, y, x]`."""
        base, field = split_constant(access.args[0])
        own: Bound = field
        shared = Counter[tuple[int, ...]]()
        for values, factor in polynomial(base, _DEEPEST).items():
            if (stride := self._stride(*values) if values else 1) is not None:
                own += stride * factor
            else:
                shared[tuple(sorted(self.numbers[value] for value in values))] += factor
        return (access.buffer, frozenset(shared.items())), own

    def _stride(self, value: Value, *others: Value) -> Bound | None:
        op = value.op
        if others or op is None or op.code != "slot" or self.function.slots[op.slot].role != "stride":
            return None
        return self.assumptions.slot(self.function, op.slot)

    def _are_apart(self, fields: Iterable[Bound]) -> bool:
        gaps = (a - b for a, b in itertools.combinations(fields, 2))
        suppose = self.assumptions.suppose
        return all(is_moderate(gap) and (suppose(gap - 1) or suppose(-gap - 1)) for gap in gaps)

    def _take(self, run: _Run) -> None:
        cells = [(_new_cell(accesses), accesses) for accesses in run.cells.values()]
        can_start = all(self._can_be_loaded(cell.first) for cell, _ in cells if cell.needs_contents)
        if can_start and self._are_apart(run.cells):
            for cell, accesses in cells:
                self.cells.update(dict.fromkeys((access.op for access in accesses), cell))
                self.starting.setdefault(cell.first.holder, []).append(cell)
                self.ending.setdefault(run.last, []).append(cell)

    def _can_be_loaded(self, access: _Access) -> bool:
        return access.op is access.holder or self.safety.allows(access.op, defined_within(access.holder))


def _shows_memory(op: Op) -> bool:
    """A loop with no bound may run until another thread has seen its stores."""
    return op.has(ORDERS | SYNCHRONISES) or (op.code == "loop" and op.passes is None)


def _pays(run: _Run) -> bool:
    stores = [[access for access in accesses if access.op.code == "store"] for accesses in run.cells.values()]
    return len(stores) <= _MOST_CELLS and any(
        access.is_looped or (access.op is not access.holder and len(own) > 1) for own in stores for access in own
    )


def _new_cell(accesses: list[_Access]) -> _Cell:
    first, buffer = accesses[0], accesses[0].op.buffer
    stores = [access.op for access in accesses if access.op.code == "store"]
    starts_stored = first.op is first.holder and first.op.code == "store"
    value, is_stored = (Buffer(buffer.name, type, Space.PRIVATE, 1) for type in (buffer.type, BOOL))
    return _Cell(
        first, stores[-1] if stores else None, len(stores) < len(accesses) and not starts_stored, value, is_stored
    )


class _Deferrer(FoldingRewriter):
    """It gives each cell private arrays of one element, which `promote` then turns into values."""

    def __init__(self, function: Function, plan: _Plan) -> None:
        super().__init__(function)
        self.plan = plan

    def rewrite(self, op: Op) -> Sequence[Value]:
        for cell in self.plan.starting.get(op, ()):
            self._start(cell)
        self.builder.site = op.site
        results = self._access(op, self.plan.cells[op]) if op in self.plan.cells else self.copy(op)
        for cell in self.plan.ending.get(op, ()):
            self._end(cell)
        return results

    def _start(self, cell: _Cell) -> None:
        builder, (op, holder, _) = self.builder, cell.first
        self.inline(Block(ops=steps_to(op.args[0], defined_within(holder)) or []))
        builder.site, cell.offset = op.site, self.new(op.args[0])
        cell.is_surely_stored = op is holder and op.code == "store"
        builder.store(cell.is_stored, _ONLY, const(BOOL, cell.is_surely_stored))
        if cell.needs_contents:
            builder.store(cell.value, _ONLY, builder.load(op.buffer, cell.offset))

    def _access(self, op: Op, cell: _Cell) -> Sequence[Value]:
        if op.code == "load":
            return [self.builder.load(cell.value, _ONLY)]
        self.builder.store(cell.value, _ONLY, self.new(op.args[1]))
        if not cell.is_surely_stored:
            self.builder.store(cell.is_stored, _ONLY, const(BOOL, True))
        return []

    def _end(self, cell: _Cell) -> None:
        builder, store = self.builder, cell.last_store
        if store is not None:
            builder.site = store.site
            is_stored = builder.load(cell.is_stored, _ONLY)
            with builder.inside(Block()) as then:
                builder.store(store.buffer, cell.offset, builder.load(cell.value, _ONLY))
            builder.branch(is_stored, then, Block())
