"""Folds what is constant, reuses values, loads and checks, and turns cheap branches into selects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lanewise.analysis.access import written_buffers
from lanewise.ir import BOOL, Block, Buffer, Const, Function, Op, Space, Undefined, Value, const
from lanewise.ir.algebra import number, split_constant
from lanewise.ir.operations import ORDERS, WRITES

from .dead_code import remove_dead_code
from .folding import FoldingRewriter

_SELECT_COST = 8
"""Up to this cost, running both sides of a branch is cheaper than asking whether any lane takes each."""
_RARE_SELECT_COST = 3
"""The same for the math library's branches of one side, which are for rare inputs."""
_OPPOSITE_FLAGS: dict[Value, Value] = {const(BOOL, truth): const(BOOL, not truth) for truth in (False, True)}


@dataclass
class _Record:
    """The latest stores to one memory, while they differ only by a constant. None outdates another field."""

    place: tuple[Buffer, Value | None]
    first: int
    """The memory's version before them."""
    last: int
    versions: dict[int, int] = field(default_factory=dict)


class Simplifier(FoldingRewriter):
    """Passes that leave much to fold derive from this, and so need no separate round of it."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.written = written_buffers(function)
        self.versions: dict[Buffer | int, int] = {}
        self._records: dict[Buffer | int, _Record] = {}

    def run(self) -> Function:
        return remove_dead_code(super().run())

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.is_pure:
            return self.copy(op)
        match op.code:
            case "if":
                return self._branch(op)
            case "loop":
                return self._loop(op)
            case "load":
                return [self._load(op)]
            case "break_if" if number(self.new(op.args[0])) is False:
                return []
            case "check":
                passed = ("checked", self.new(op.args[0]))
                if number(passed[1]) is True or passed in self.builder.known:
                    return []
                self.builder.known[passed] = const(BOOL, True)
            case "store":
                return self._store(op)
        self._forget(op.walk())
        return self.copy(op)

    def _memory(self, buffer: Buffer) -> Buffer | int:
        return self.source.memory_of(buffer)

    def _field(self, op: Op) -> tuple[_Record, int]:
        offset, memory = self.new(op.args[0]), self._memory(op.buffer)
        base, constant = (None, offset.value) if isinstance(offset, Const) else split_constant(offset)
        version, record = self.versions.get(memory, 0), self._records.get(memory)
        if record is None or (record.place, record.last) != ((op.buffer, base), version):
            record = _Record((op.buffer, base), version, version)
        return record, constant

    def _cell(self, op: Op) -> tuple[object, ...]:
        record, constant = self._field(op)
        return op.buffer, self.new(op.args[0]), record.versions.get(constant, record.first)

    def _store(self, op: Op) -> Sequence[Value]:
        (record, constant), memory = self._field(op), self._memory(op.buffer)
        self._forget([op])
        record.last = record.versions[constant] = self.versions.get(memory, 0)
        self._records[memory] = record
        self.builder.known[self._cell(op)] = self.new(op.args[1])
        return self.copy(op)

    def _forget(self, ops: Iterable[Op]) -> None:
        """Stops reusing the loads that these operations may outdate."""
        for op in ops:
            changed = [op.buffer] if op.has(WRITES) else []
            if op.has(ORDERS):
                changed = [buffer for buffer in self.written if buffer.space is not Space.PRIVATE]
            for memory in map(self._memory, changed):
                self.versions[memory] = self.versions.get(memory, 0) + 1

    def _load(self, op: Op) -> Value:
        buffer, offset = op.buffer, self.new(op.args[0])
        if buffer.data is not None and isinstance(offset, Const):
            # Out of range, it is behind a check that fails.
            return const(buffer.type, buffer.data.flat[offset.value] if 0 <= offset.value < buffer.length else 0)
        cell = self._cell(op)
        if cell not in self.builder.known:
            self.builder.known[cell] = self.builder.load(buffer, offset)
        return self.builder.known[cell]

    def _branch(self, op: Op) -> Sequence[Value]:
        builder, condition = self.builder, self.new(op.args[0])
        if isinstance(condition, Const):
            return self.inline(op.blocks[not condition.value])
        then, otherwise = blocks = [self.nested(block) for block in op.blocks]
        ops = then.ops + otherwise.ops
        limit = _RARE_SELECT_COST if op.site.routine and not otherwise.ops else _SELECT_COST
        if all(inner.is_pure for inner in ops) and sum(inner.cost for inner in ops) <= limit:
            sides = [self.inline(block) for block in blocks]
            builder.site = op.site
            return [builder.pure("select", condition, *pair) for pair in zip(*sides, strict=True)]
        results = list(builder.branch(condition, then, otherwise))
        inner_values = {result for inner in ops for result in inner.results}
        for index, pair in enumerate(zip(then.yields, otherwise.yields, strict=True)):
            if inner_values.isdisjoint(pair):
                results[index] = builder.pure("select", condition, *pair)
        return results

    def _loop(self, op: Op) -> Sequence[Value]:
        source = op.blocks[0]
        self._forget(source.walk())
        body, initial, carried = Block(), [], []
        for param, first, following in zip(source.params, op.args, source.yields, strict=True):
            if following is param or following is first or isinstance(following, Undefined):
                self.mapping[param] = self.new(first)
            else:
                body.params.append(Value(param.type, name=param.name))
                self.mapping[param] = body.params[-1]
                initial.append(self.new(first))
                carried.append(following)
        with self.builder.inside(body):
            self.inline(source)
            body.yields = self.news(carried)
        self.builder.site = op.site
        results = list(
            self.builder.emit("loop", initial, [value.type for value in op.results], op.attr, [body]).results
        )
        inner_values = {*body.params, *(result for inner in body.ops for result in inner.results)}
        exits = [inner.args[1:] for inner in body.ops if inner.code == "break_if"]
        alike: dict[tuple[Value | None, ...], Value] = {}
        for index, sources in enumerate(zip(*exits, strict=True)):
            defined = {value for value in sources if not isinstance(value, Undefined)}
            if len(defined) == 1 and inner_values.isdisjoint(defined):
                results[index] = defined.pop()
            elif (opposite := tuple(map(_OPPOSITE_FLAGS.get, sources))) in alike:
                results[index] = self.builder.pure("not", alike[opposite])
            else:
                results[index] = alike.setdefault(sources, results[index])
        return results
