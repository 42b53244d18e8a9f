"""Decides what a loop keeps, in private buffers, so that any of its passes can be run again.

Its variables and the private arrays that it changes are kept at *checkpoints*. If there is no room for those of every
pass, they nest like the digits of a number: pass 345 has those of 0, 100, 200, 300, 310 ... 340, 341 ... 345. So memory
and time grow with the logarithm of the loop's length. Memory that other items see cannot be put back, so what is read
from it before it changes goes on a *tape*, which has a cell for every pass.
"""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lanewise.analysis.access import defined_in
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, I64, U8, Block, Buffer, Builder, Op, Space, Value, const
from lanewise.ir.algebra import operands
from lanewise.ir.bounds import Bound
from lanewise.ir.operations import READS, WRITES

from .levels import Level, Order, is_access, is_rule, is_shared, walk

MOST_PASSES = 1 << 32
"""Of a loop whose length only its data tell."""
_LEAST_BASE = 4
_LONGEST_TAPE, _OPEN_TAPE, _OPEN_TAPE_OF_GROUPS = 1 << 22, 1 << 14, 1 << 12
"""In cells: where the launch's sizes bound the loops, and where only the data tell."""


class Tape(NamedTuple):
    buffer: Buffer
    loops: tuple[tuple[Op, int], ...]
    """Those around its load, outermost first, with the passes that there is room for."""


@dataclass
class Kept:
    """For a loop, or for a custom rule, which has only `copies`."""

    copies: dict[Buffer, Buffer] = field(default_factory=dict)
    """Of the private arrays that it only reads, and that change afterwards."""
    twins: dict[Buffer, Buffer] = field(default_factory=dict)
    """What the private arrays that it writes are called when it runs again."""
    tapes: dict[Op, Tape] = field(default_factory=dict)
    steps: dict[Value, Value] = field(default_factory=dict)
    """Of the variables that only count, and so need no checkpoint."""
    variables: dict[Value, Buffer] = field(default_factory=dict)
    arrays: dict[Buffer, Buffer] = field(default_factory=dict)
    base: int = 0
    digits: int = 1
    is_bounded: bool = True
    passes: Value = field(default_factory=lambda: Value(I64, name="passes"))
    """It stands for the number of whole passes that the loop made."""

    @property
    def checkpoints(self) -> list[Buffer]:
        return [*self.variables.values(), *self.arrays.values()]

    def slot(self, b: Builder, place: Value) -> Value:
        """Where the checkpoint before this pass is."""
        if self.digits == 1:
            return place
        low = b.pure("and", place, const(I64, self.base - 1))
        with b.inside(Block()) as higher:
            shift = self.shift(b, place)
            digit = b.pure("and", b.pure("shr", place, shift), const(I64, self.base - 1))
            row = b.pure("floordiv", shift, const(I64, self.base.bit_length() - 1))
            higher.yields = [b.pure("add", b.pure("mul", row, const(I64, self.base)), digit)]
        return b.branch(b.pure("eq", low, const(I64, 0)), higher, Block(yields=[low]))[0]

    def shift(self, b: Builder, place: Value) -> Value:
        """The bits in the zero digits at the end of a pass's number."""
        bits = const(I64, self.base.bit_length() - 1)
        marked = b.pure("or", place, const(I64, self.base ** (self.digits - 1)))
        zeros = b.pure("popcount", b.pure("and", b.pure("not", marked), b.pure("add", marked, const(I64, -1))))
        return b.pure("mul", b.pure("floordiv", zeros, bits), bits)


class Keeper:
    def __init__(self, level: Level, passes: Mapping[Op, Bound], assumptions: Assumptions, room: int) -> None:
        """`room` is the bytes that an item can spare for the checkpoints of a loop."""
        self.level, self.passes, self.assumptions, self.room = level, passes, assumptions, room
        self.of_rules = dict.fromkeys(
            inner.buffer for op in walk(level.ops) if is_rule(op) for inner in op.walk() if inner.has(WRITES)
        )
        """These serve one use of a custom rule, so they are never kept."""

    def plan(self, op: Op, order: Order, taped: Container[Op], is_first_run: bool) -> Kept:
        """`order` is that of the run that `op` is part of, and `taped` are the loads that an outer loop keeps."""
        accesses = [inner for inner in op.walk() if is_access(inner) and inner not in taped]
        private = [a for a in accesses if a.buffer.space is Space.PRIVATE and a.buffer not in self.of_rules]
        written = dict.fromkeys(access.buffer for access in private if access.has(WRITES))
        read = dict.fromkeys(access.buffer for access in private if access.has(READS))
        copied = (buffer for buffer in read if buffer not in written and order.is_overwritten(buffer, op))
        kept = Kept({buffer: like(buffer, "copy of") for buffer in copied})
        if op.code != "loop":
            return kept
        kept.twins = {buffer: like(buffer, "twin of") for buffer in written}
        loads = dict(self._loads(op, (op,), taped))
        state = [buffer for buffer in read if buffer in written and not _starts_afresh(op.blocks[0], buffer)]
        if any(buffer.is_workspace for buffer in state):
            outside = {other.buffer for other in set(walk(self.level.ops)) - set(op.walk()) if is_access(other)}
            state = [buffer for buffer in state if buffer in outside or not buffer.is_workspace]
        for buffer in list(state):
            own = {load: loops for load, loops in loads.items() if load.buffer is buffer}
            if self._is_cheaper_on_tape(op, buffer, own):
                state.remove(buffer)
                kept.tapes |= {load: self._tape(load, loops) for load, loops in own.items()}
        for load, loops in loads.items():
            if is_first_run and is_shared(load) and order.is_overwritten(load.buffer, load):
                kept.tapes[load] = self._tape(load, loops)
        self._plan_checkpoints(op, kept, state)
        return kept

    def _loads(self, op: Op, loops: tuple[Op, ...], taped: Container[Op]) -> Iterator[tuple[Op, tuple[Op, ...]]]:
        for inner in (inner for block in op.blocks for inner in block.ops):
            if inner.code == "load" and inner not in taped:
                yield inner, loops
            elif not is_rule(inner):
                yield from self._loads(inner, (*loops, inner) if inner.code == "loop" else loops, taped)

    def _length(self, loop: Op) -> int | None:
        """The passes that it starts, at most, in the launches at hand."""
        return max(1, 1 + max(self.assumptions.values(self.passes[loop]))) if loop in self.passes else None

    def _has_room(self, loop: Op, passes: int) -> bool:
        return loop in self.passes and self.assumptions.suppose(passes - 1 - self.passes[loop])

    def _is_cheaper_on_tape(self, loop: Op, buffer: Buffer, loads: Mapping[Op, Sequence[Op]]) -> bool:
        """A loop that changes a few cells in each pass should not copy the whole array in each."""
        if any(op.has(READS) and op.buffer is buffer and op not in loads for op in loop.walk()):
            return False
        cells = sum(math.prod(self._length(own) or math.inf for own in loops) for loops in loads.values())
        return cells <= buffer.length * min(self._length(loop) or 0, 2 * _LEAST_BASE)

    def _tape(self, load: Op, loops: Sequence[Op]) -> Tape:
        lengths = {}
        for loop in loops:
            if (length := self._length(loop)) is not None:
                # In steps, so that few launches need a variant of their own.
                lengths[loop] = length if isinstance(self.passes[loop], int) else 1 + (1 << (length - 2).bit_length())
        lengths = {loop: length for loop, length in lengths.items() if self._has_room(loop, length)}
        if math.prod(lengths.values()) > _LONGEST_TAPE:  # Such bounds are seldom tight.
            lengths = {}
        room = _OPEN_TAPE_OF_GROUPS if self.level.function.group_size else _OPEN_TAPE
        share = (room / math.prod(lengths.values())) ** (1 / max(len(loops) - len(lengths), 1))
        sized = tuple((loop, lengths.get(loop) or max(round(share), 64)) for loop in loops)
        cells = math.prod(length for _, length in sized)
        return Tape(Buffer(f"tape of {load.buffer.name}", load.buffer.type, Space.PRIVATE, cells, ndim=1), sized)

    def _plan_checkpoints(self, loop: Op, kept: Kept, state: Sequence[Buffer]) -> None:
        body = loop.blocks[0]
        inner = defined_in(body)
        for param, following in zip(body.params, body.yields, strict=True):
            addends = operands(following, "add")
            if param.type.is_integer and addends[:1] == [param] and addends[1] not in inner:
                kept.steps[param] = addends[1]
        cells = {param: U8 if param.type is BOOL else param.type for param in body.params if param not in kept.steps}
        size = sum(type.size for type in cells.values()) + sum(buffer.length * buffer.type.size for buffer in state)
        length = self._length(loop) or MOST_PASSES
        kept.base, kept.digits = _nesting(length, self.room // size) if size else (_LEAST_BASE, 1)
        kept.is_bounded = not size or self._has_room(loop, kept.base**kept.digits)
        is_exact = kept.digits == 1 and isinstance(self.passes.get(loop), int)
        slots = length if is_exact else kept.base * kept.digits
        kept.variables = {
            p: Buffer(f"kept {p.name}", type, Space.PRIVATE, slots, ndim=1, is_stack=True) for p, type in cells.items()
        }
        kept.arrays = {buffer: like(buffer, "kept", slots) for buffer in state}


def _nesting(passes: int, slots: int) -> tuple[int, int]:
    """The base, and the fewest digits, that count this many passes with about this many checkpoints."""
    digits = 1
    while (base := max(1 << max(slots // digits, 1).bit_length() - 1, _LEAST_BASE)) ** digits < passes:
        digits += 1
    return base, digits


def like(buffer: Buffer, role: str, times: int = 1) -> Buffer:
    return Buffer(f"{role} {buffer.name}", buffer.type, Space.PRIVATE, buffer.length * times, ndim=1)


def _starts_afresh(block: Block, buffer: Buffer) -> bool:
    """Whether the block clears the array before any use of it."""
    users = [op for op in block.ops if any(is_access(inner) and inner.buffer is buffer for inner in op.walk())]
    if users and users[0].code == "clear":
        return True
    return all(op.blocks and all(_starts_afresh(inner, buffer) for inner in op.blocks) for op in users)
