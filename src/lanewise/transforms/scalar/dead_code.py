"""Removes what cannot affect memory, a report or whether the kernel ends."""

from collections.abc import Sequence

from lanewise.ir import Block, Function, Op, Space, Value
from lanewise.ir.operations import MARKS, ORDERS, READS, REPORTS, SYNCHRONISES


def remove_dead_code(function: Function) -> Function:
    """Works in place, so it is only for a function that the caller has just built."""
    Liveness(function).sweep(function.body)
    return function


def _kept(values: Sequence[Value], flags: Sequence[bool]) -> list[Value]:
    return [value for value, flag in zip(values, flags, strict=True) if flag]


class Liveness:
    def __init__(self, function: Function) -> None:
        self.live: set[Value] = set()
        self.needed: set[Op] = set()
        self.sources: dict[Value, list[Value]] = {}
        self.owners: dict[Op, Op | None] = {}
        self.pending = list(function.body.yields)
        self.loaded = {op.buffer for op in function.body.walk() if op.has(READS)}
        self._scan(function.body, None)
        self.spread()

    def spread(self) -> None:
        while self.pending:
            value = self.pending.pop()
            if value not in self.live:
                self.live.add(value)
                self.pending += self.sources.get(value, ())
                self.need(value.op)

    def _scan(self, block: Block, owner: Op | None) -> None:
        for op in block.ops:
            self.owners[op] = owner
            if op.code == "if":
                for result, *sides in zip(op.results, *(inner.yields for inner in op.blocks), strict=True):
                    self.sources[result] = sides
            elif op.code == "loop":
                body = op.blocks[0]
                for param, *sources in zip(body.params, op.args, body.yields, strict=True):
                    self.sources[param] = sources
                exits = [inner for inner in body.ops if inner.code == "break_if"]
                for index, result in enumerate(op.results, 1):
                    self.sources[result] = [exit.args[index] for exit in exits]
            if self._has_effect(op):
                self.need(op)
            for inner in op.blocks:
                self._scan(inner, op)

    def _has_effect(self, op: Op) -> bool:
        if op.code in ("store", "update", "clear", "map"):
            return op.buffer.space is Space.ARGUMENT or op.buffer in self.loaded
        if op.code == "loop":
            return op.passes is None
        return op.has(MARKS | ORDERS | SYNCHRONISES | REPORTS)

    def need(self, op: Op | None) -> None:
        while op is not None and op not in self.needed:
            self.needed.add(op)
            if op.code == "loop":
                self.pending += [inner.args[0] for inner in op.blocks[0].ops if inner.code == "break_if"]
            else:
                yields = (value for block in op.blocks if op.code != "if" for value in block.yields)
                self.pending += [*op.args, *yields]
            op = self.owners[op]

    def sweep(self, block: Block) -> None:
        block.ops = [op for op in block.ops if op in self.needed or op.code == "break_if"]
        for op in block.ops:
            if not op.blocks:
                continue
            used = [result in self.live for result in op.results]
            op.results = _kept(op.results, used) if op.code in ("if", "loop") else op.results
            for inner in op.blocks:
                self.sweep(inner)
            if op.code == "if":
                for inner in op.blocks:
                    inner.yields = _kept(inner.yields, used)
            elif op.code == "loop":
                body = op.blocks[0]
                carried = [param in self.live for param in body.params]
                op.args, body.params, body.yields = (_kept(v, carried) for v in (op.args, body.params, body.yields))
                for exit in body.ops:
                    if exit.code == "break_if":
                        exit.args = _kept(exit.args, [True, *used])
