"""What a body costs on a gang, and how many lanes that gang should have."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from lanewise.analysis.cost import cost_of, passes_of, sampled
from lanewise.analysis.shapes import Shapes
from lanewise.ir import BOOL, Block, Function, Op, Space, Value
from lanewise.ir.algebra import split_constant
from lanewise.targets.cpu.memory.neighbours import neighbouring_loads, neighbouring_stores
from lanewise.targets.cpu.memory.private import is_chained
from lanewise.targets.cpu.memory.spans import is_span
from lanewise.targets.cpu.memory.windows import is_window

from .instructions import Instructions
from .small_tables import SmallTables

Sets = Mapping[Op, Sequence[Op]]
_SCALAR_COST = 0.3
_GATHER_COST = 1.2
"""For each lane."""
_FIELD_SHARE = 0.2
_SELDOM = 0.1
_LIGHT_BODY = 40
"""Below this cost, the processor overlaps one gang with the next by itself."""
_CHAIN, _LONG_BLOCK = 38, 80
"""Operations. From the first on, one vector mostly waits for its own results."""
_SHORT_SEARCH = 60
_COHERENT_LANES = 16
_LONG_KERNEL = 3000
_MOST_JOINTS = 200
_MOST_GATHERED_LANES = 640
_ACCESSES = ("load", "store")
_PRIVATE_BYTES = 16 * 1024
"""A wider gang must leave its private arrays room in the first cache."""


def is_long(function: Function) -> bool:
    """Whether LLVM would take so long over the usual code that the kernel gets one plain body."""
    return sum(1 for _ in function.body.walk()) > _LONG_KERNEL


def joints(op: Op, shapes: Shapes) -> int:
    """Roughly the branches and calls in its own code."""
    if op.code in _ACCESSES:
        return shapes[op.args[0]] is None
    return {"check": 1, "call": 1, "print": 1, "if": 2, "loop": 3}.get(op.code, 0)


def stretch_length(shapes: Shapes) -> int:
    """The joints of one function, in a kernel that has too many; else 0."""
    return _MOST_JOINTS // 4 if sum(joints(op, shapes) for op in shapes.function.body.walk()) > _MOST_JOINTS else 0


class Pricer:
    def __init__(self, tables: SmallTables, instructions: Instructions) -> None:
        self.instructions = instructions
        self.tables, self.isa, self.assumptions = tables, tables.isa, tables.assumptions

    def total(self, shapes: Shapes, price: Callable[[Op], float]) -> float:
        return sampled(cost_of(shapes.function.body, price), self.assumptions)

    def gang_cost(self, shapes: Shapes, width: int) -> float:
        return self.total(shapes, self.prices(shapes, width))

    def is_gather(self, op: Op, shapes: Shapes) -> bool:
        """Whether it is a load or store that takes time for each lane."""
        if op.code not in _ACCESSES or shapes[op.args[0]] == 0 or is_span(shapes, op):
            return False
        if op.site.routine:  # The math library's tables are for rare inputs.
            return False
        if op.buffer.space is Space.PRIVATE:
            return not is_chained(shapes, self.isa, op.buffer)
        if shapes.likely[op.args[0]] in (0, 1) or is_window(shapes, self.isa, op):
            return False
        return op.code == "store" or not self.tables.size(op.buffer)

    def gathers(self, shapes: Shapes) -> Callable[[Op], bool]:
        return lambda op: self.is_gather(op, shapes)

    def mostly_updates_fields(self, shapes: Shapes, width: int) -> bool:
        """Stores that leave gaps go a lane at a time, or under a mask, and a later load of a vector waits for them."""
        whole = {
            op
            for found in _sets(shapes, neighbouring_stores)
            for run in found.values()
            for op in run
            if len(run) == abs(shapes[op.args[0]] or 0)
        }
        price = self.prices(shapes, width)

        def is_gapped(op: Op) -> bool:
            return op.code == "store" and op not in whole and is_span(shapes, op) and abs(shapes[op.args[0]] or 0) > 1

        return self.total(shapes, lambda op: width * is_gapped(op)) > _FIELD_SHARE * self.total(shapes, price)

    def loads_beside_stores(self, shapes: Shapes) -> bool:
        """A vector that overlaps part of what the gang before has stored must wait until that is in the cache."""
        spans = [op for op in shapes.function.body.walk() if op.code in _ACCESSES and is_span(shapes, op)]
        loads, stores = (
            [(op.buffer, *split_constant(op.args[0])) for op in spans if op.code == code] for code in _ACCESSES
        )
        behind = {(buffer, base, cell - gap) for buffer, base, cell in stores for gap in range(1, 4)}
        return any(load in behind and load not in stores for load in loads if abs(shapes[load[1]] or 0) <= 2)

    def has_many_gathers(self, shapes: Shapes, width: int) -> bool:
        """Whether LLVM would take too long over their code, which grows with the lanes."""
        followers = _followers(shapes)
        ops = (op for op in shapes.function.body.walk() if op not in followers)
        count = sum(self.is_gather(op, shapes) for op in ops)
        return width * count > _MOST_GATHERED_LANES and not self.instructions.pay("gather")

    def prices(self, shapes: Shapes, width: int) -> Callable[[Op], float]:
        """Rough cycles for each operation."""
        shared = _followers(shapes)

        def price(op: Op) -> float:
            cost = op.cost
            if op.code in ("atomic", "print"):
                return cost * width
            if self.is_gather(op, shapes) and op not in shared:
                return _GATHER_COST * width * (2 if op.code == "store" else 1)
            if op.code in _ACCESSES and shapes[op.args[0]] not in (0, 1):
                cost = 4
            types = [value.type for value in (*op.args[:2], *op.results[:1]) if shapes[value] is None]
            if op.blocks or not types:
                return cost * _SCALAR_COST
            bits = max(type.bits if type.is_float else min(type.bits, 32) for type in types)
            return cost * 0.5 * max(width * bits / self.isa.vector_bits, 1)

        return lambda op: price(op) * (_SELDOM if op.site.is_seldom else 1)

    def best_width(self, shapes: Shapes) -> int:
        """More vectors to a gang hide latency and share its scalar work, as long as little has to be spilled."""
        lanes, function = self.isa.lanes, shapes.function
        if lanes == 1:
            return 1
        price = self.prices(shapes, lanes)
        total = self.total(shapes, price)

        def share(counts: Callable[[Op], bool]) -> float:
            return self.total(shapes, lambda op: price(op) * counts(op)) / max(total, 1)

        gathers_most = share(self.gathers(shapes)) > 0.4
        hottest = self._hottest(function.body, 1)[1]
        pressure, length = _pressure(hottest, shapes), len(_flat(hottest))
        moves = share(lambda op: op.code in _ACCESSES)
        if gathers_most:
            # In a search, each gather waits for the one before, and a short loop has nothing else to do meanwhile.
            search = max((sum(1 for _ in loop.walk()) for loop in shapes.ragged_loops), default=math.inf)
            vectors = 4 if search <= _SHORT_SEARCH else 2 if search <= _LONG_KERNEL else 1
        elif total < _LIGHT_BODY:
            computes = length >= _CHAIN and moves < 0.23 and pressure <= 6
            # A branch that picks values is hard to predict, so short vectors share it in pairs.
            diverges = any(op.code == "if" and op.results and shapes[op.args[0]] != 0 for op in hottest.ops)
            vectors = 4 if computes else max(4 // min(_widest_span(shapes), 4), 1 + (diverges and lanes <= 8))
        elif hottest is function.body and _widest_span(shapes) == 1:
            vectors = 4 if 2 * pressure <= self.isa.registers else 2  # So that a load of bytes fills a vector.
        elif hottest is function.body and (function.tile or moves > 0.3):
            vectors = 2 if pressure <= 8 else 1
        elif length >= _LONG_BLOCK and not shapes.ragged_loops:
            # The processor cannot look past it to the next gang or pass, and spills are off the critical path.
            vectors = 4 if pressure <= 20 else 2
        elif length >= _CHAIN and hottest is not function.body:
            vectors = 4 if pressure <= 12 else 2
        else:
            room = self.isa.registers / max(pressure, 1)
            if share(lambda op: op.code in ("div", "sqrt")) > 0.35:  # The divider is busy with two.
                room = min(room, 2)
            # A wider gang also waits longer for its slowest lane.
            vectors = 4 if room >= 4 and (pressure <= 5 or not shapes.ragged_loops) else 2 if room >= 1.3 else 1
        private = sum(
            buffer.length * buffer.type.size for buffer in function.buffers(Space.PRIVATE) if not buffer.is_stack
        )
        # Going down columns, a gang needs whole cache lines more than it needs room.
        looped = (inner for op in function.body.walk() if op.code == "loop" for inner in op.blocks[0].ops)
        walks = any(op.code == "load" and is_span(shapes, op) and shapes[op.args[0]] == 1 for op in looped)
        while vectors > 1 and not walks and private * vectors * lanes > _PRIVATE_BYTES:
            vectors //= 2
        if any(op.code == "few_runs" for op in function.body.walk()):  # It takes a turn for each list in the gang.
            return min(vectors * lanes, _COHERENT_LANES)
        return vectors * lanes

    def _hottest(self, block: Block, passes: float) -> tuple[float, Block]:
        ops = _flat(block)
        candidates = [(passes * len(ops), block)]
        for op in ops:
            if op.code == "loop":
                candidates.append(
                    self._hottest(op.blocks[0], passes * sampled({(passes_of(op),): 1}, self.assumptions))
                )
        return max(candidates, key=lambda candidate: candidate[0])


def _widest_span(shapes: Shapes) -> int:
    """The size of the largest cells that are loaded or stored as plain vectors."""
    spans = (op for op in shapes.function.body.walk() if op.code in _ACCESSES and is_span(shapes, op))
    return max((op.buffer.type.size for op in spans), default=4)


@functools.lru_cache(2)
def _followers(shapes: Shapes) -> set[Op]:
    """The loads and stores that come nearly free with another."""
    sets = (*_sets(shapes, neighbouring_loads), *_sets(shapes, neighbouring_stores))
    return {op for found in sets for op, run in found.items() if not run}


def _sets(shapes: Shapes, find: Callable[[Shapes, list[Op]], Sets]) -> Iterator[Sets]:
    body = shapes.function.body
    return (find(shapes, block.ops) for block in (body, *(block for op in body.walk() for block in op.blocks)))


def _flat(block: Block) -> list[Op]:
    """A block's operations with those of its branches, but not of its loops."""
    ops = []
    for op in block.ops:
        for inner in op.blocks if op.code != "loop" else ():
            ops += _flat(inner)
        ops.append(op)
    return [op for op in ops if not op.site.is_seldom]


def _pressure(block: Block, shapes: Shapes) -> float:
    """The most vectors of 32-bit lanes that are live at once. What comes from outside can stay in memory."""
    ops = _flat(block)
    inside = {*block.params, *(result for op in ops for result in op.results)}

    def weight(value: Value) -> float:
        if shapes[value] is not None or value not in inside or value.type is BOOL:
            return 0
        return max(value.type.bits, 16) / 32

    live = set(block.yields)
    now = peak = sum(map(weight, live))
    for op in reversed(ops):
        now -= sum(weight(result) for result in op.results if result in live)
        needed = {*op.args, *(value for inner in op.blocks if op.code == "if" for value in inner.yields)} - live
        live |= needed
        now += sum(map(weight, needed))
        peak = max(peak, now)
    return peak
