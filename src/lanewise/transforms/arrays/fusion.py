"""Computes a new array's elements where they are read, so that it needs no memory.

That takes an array that nothing changes, whose sources do not change before its last use, and whose elements are cheap,
are each read once, or would need too much memory.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lanewise.analysis.access import written_buffers
from lanewise.ir import I64, Block, Buffer, Function, Op, Space, Value, undefined
from lanewise.ir.operations import ARRAY_LOOPS, FAULTS, ORDERS, PRINTS, READS, WRITES
from lanewise.transforms.scalar.simplify import Simplifier

from .offsets import Element, Offsets

_CHEAP = 6
"""Computing an element of this cost again is no dearer than storing and loading it."""
_MOST_RECOMPUTED, _DEAREST_RECOMPUTED = 3, 200
_COST_OF_A_LOOP = 1000
Memory = Buffer | int


def fuse(function: Function, is_large: Callable[[Op], bool]) -> Function:
    """`is_large` says whether the array of a `map` is too large for fast memory."""
    plan = _Plan(function, is_large)
    return _Fuser(function, plan).run() if plan.fused else function


@dataclass
class _Producer:
    cost: float = 0
    reads: set[Memory] = field(default_factory=set)
    may_fault: bool = False


class _Plan:
    def __init__(self, function: Function, is_large: Callable[[Op], bool]) -> None:
        self.function, self.is_large = function, is_large
        self.ops = list(function.body.walk())
        self.places = {op: place for place, op in enumerate(self.ops)}
        self.around: dict[Op, tuple[Op, ...]] = {}
        self.ends: dict[Op, int] = {}
        self._nest(function.body, ())
        shared = {function.memory_of(b) for b in written_buffers(function) if b.space is not Space.PRIVATE}
        self.writes: dict[Memory, list[int]] = defaultdict(list)
        for place, op in enumerate(self.ops):
            for memory in {function.memory_of(op.buffer)} if op.has(WRITES) and not op.has(ORDERS) else ():
                self.writes[memory].append(place)
            for memory in shared if op.has(ORDERS) else ():
                self.writes[memory].append(place)
        offsets = Offsets()
        loads = (op for op in self.ops if op.code == "load" and op.buffer.is_new_array)
        found = {load: offsets.element(load.args[0]) for load in loads}
        self.elements = {load: element for load, element in found.items() if element is not None}
        in_memory = {load.buffer for load in found if load not in self.elements}
        in_memory |= {op.buffer for op in self.ops if op.has(WRITES) and op.code != "map"}
        self.loads: dict[Op, list[Op]] = defaultdict(list)
        for load, element in self.elements.items():
            self.loads[element.source].append(load)
        self.fused: dict[Op, _Producer] = {}
        self.checked_apart: set[Op] = set()
        """Those whose readers might miss a fault."""
        for op in sorted((op for op in self.ops if op.code == "map"), key=self.ends.__getitem__):
            if op.blocks[0].yields and op.buffer.space is Space.PRIVATE and op.buffer not in in_memory:
                self._consider(op)

    def _nest(self, block: Block, around: tuple[Op, ...]) -> None:
        for op in block.ops:
            self.around[op] = around
            for inner in op.blocks:
                self._nest(inner, (*around, op))
            last = next((inner.ops[-1] for inner in reversed(op.blocks) if inner.ops), None)
            self.ends[op] = self.places[op] if last is None else self.ends[last]

    def _consider(self, source: Op) -> None:
        producer, loads = self._producer(source), self.loads[source]
        uses = len({(self.around[load], self.elements[load].axes) for load in loads})
        is_once = not any(self._repeats(source, load) for load in loads)
        is_affordable = uses <= _MOST_RECOMPUTED and producer.cost <= _DEAREST_RECOMPUTED
        pays = producer.cost <= _CHEAP or (is_once and (uses <= 1 or (is_affordable and self.is_large(source))))
        if pays and all(self._is_unchanged(source, load, memory) for load in loads for memory in producer.reads):
            self.fused[source] = producer
            if producer.may_fault and not any(self._reads_all(source, load) for load in loads):
                self.checked_apart.add(source)
                producer.may_fault = False

    def _producer(self, source: Op) -> _Producer:
        producer = _Producer()
        own = {op.buffer for op in source.blocks[0].walk() if op.has(WRITES)}
        for op in source.blocks[0].walk():
            if inner := op in self.elements and self.fused.get(self.elements[op].source):
                producer.cost += inner.cost
                producer.reads |= inner.reads
                producer.may_fault |= inner.may_fault
                continue
            is_index = op.is_pure and op.result.type is I64
            producer.cost += _COST_OF_A_LOOP if op.code in ("loop", *ARRAY_LOOPS) else op.cost / (4 if is_index else 1)
            producer.may_fault |= op.has(FAULTS)
            producer.cost += math.inf if op.has(PRINTS | ORDERS) else 0
            if op.has(READS) and op.buffer not in own:
                producer.reads.add(self.function.memory_of(op.buffer))
        return producer

    def _loops_between(self, source: Op, load: Op) -> list[Op]:
        return [op for op in self.around[load] if op.code != "if" and op not in self.around[source]]

    def _repeats(self, source: Op, load: Op) -> bool:
        """Whether some loop reads the same element in each pass."""
        used, pending = set(), [load.args[0]]
        while pending:
            if (value := pending.pop()) not in used:
                used.add(value)
                pending += value.op.args if value.op is not None and value.op.is_pure else ()
        variables = (([*op.blocks[0].params], op.code) for op in self._loops_between(source, load))
        return any(used.isdisjoint(own[:1]) if code == "loop" else not used.issuperset(own) for own, code in variables)

    def _is_unchanged(self, source: Op, load: Op, memory: Memory) -> bool:
        loops, writes = self._loops_between(source, load), self.writes[memory]
        end = self.ends[loops[0]] if loops else self.places[load]
        between = [self.ops[k] for k in writes[bisect.bisect(writes, self.ends[source]) : bisect.bisect(writes, end)]]
        return not between or (len(loops) == 1 and self._is_in_place(source, load, loops[0], between, memory))

    def _is_in_place(self, source: Op, load: Op, loop: Op, writes: list[Op], memory: Memory) -> bool:
        """As in `x[i] = 2 * x[i]`, each pass reads only the element that it then writes."""
        index = loop.blocks[0].params
        if loop.code != "each" or not self.elements[load].is_at(index):
            return False
        if any(op.code not in ("store", "update") or self.places[op] < self.places[load] for op in writes):
            return False
        renamed = dict(zip(source.blocks[0].params, index, strict=True))

        def is_same(a: Value, b: Value) -> bool:
            if renamed.get(a, a) is b or a.op is None or b.op is None:
                return renamed.get(a, a) is b
            is_alike = a.op.is_pure and (a.op.code, a.op.attr) == (b.op.code, b.op.attr)
            return is_alike and all(map(is_same, a.op.args, b.op.args))

        for op in source.blocks[0].walk():
            if inner := op in self.elements and self.fused.get(self.elements[op].source):
                if memory in inner.reads:
                    return False
            elif op.has(READS) and self.function.memory_of(op.buffer) == memory:
                if not any(op.buffer is write.buffer and is_same(op.args[0], write.args[0]) for write in writes):
                    return False
        return True

    def _reads_all(self, source: Op, load: Op) -> bool:
        """Whether a loop next to the source reads each element, before anything else can be seen to happen."""
        loop = self.around[load][-1] if self.around[load] else None
        if loop is None or loop.code not in ARRAY_LOOPS or loop.shape != source.shape:
            return False
        between = self.ops[self.ends[source] + 1 : self.places[loop]]
        is_quiet = not any(op.code == "break_if" or op.has(PRINTS | ORDERS) for op in between)
        is_next = self.around[loop] == self.around[source] and loop.code != "each"
        return is_next and is_quiet and self.elements[load].is_at(loop.blocks[0].params)


class _Fuser(Simplifier):
    def __init__(self, function: Function, plan: _Plan) -> None:
        super().__init__(function)
        self.plan = plan
        self.drops_checks = False

    def rewrite(self, op: Op) -> Sequence[Value]:
        plan = self.plan
        if op in plan.fused:
            self.remark(op, "array fused into its uses")
            if op in plan.checked_apart and not self.drops_checks:
                block = self.nested(op.blocks[0])
                self.builder.emit("each", self.news(op.shape), blocks=[Block(block.params, block.ops)])
            return [undefined(I64)] * len(op.results)
        if op in plan.elements and plan.elements[op].source in plan.fused:
            return [self._element(plan.elements[op])]
        return [] if op.code == "check" and self.drops_checks else super().rewrite(op)

    def _element(self, element: Element) -> Value:
        builder, source = self.builder, element.source
        index = element.spelled(builder, self.new)
        if (source, element.cell, *index) not in builder.known:
            site, outer = builder.site, self.drops_checks
            self.drops_checks |= source in self.plan.checked_apart
            self.bind(source.blocks[0].params, index)
            for cell, value in enumerate(self.inline(source.blocks[0])):
                builder.known[source, cell, *index] = value
            builder.site, self.drops_checks = site, outer
        return builder.known[source, element.cell, *index]
