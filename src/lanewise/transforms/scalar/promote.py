"""Turns the cells of a short new array into values, where every index is a constant."""

from collections.abc import Iterable, Sequence

from lanewise.ir import BOOL, Block, Buffer, Const, Function, Op, Space, Value, const, undefined
from lanewise.ir.algebra import number, operands
from lanewise.ir.operations import ACCESSES, WRITES

from .folding import FoldingRewriter
from .simplify import Simplifier

_LONGEST, _LONGEST_OWN = 512, 32
Cell = tuple[Buffer, int]


def promote(function: Function, everywhere: bool = False) -> Function:
    """`everywhere` takes the user's own long private arrays too, which the targets otherwise place."""
    private = function.buffers(Space.PRIVATE)
    buffers = {b for b in private if b.length <= (_LONGEST if b.ndim or everywhere else _LONGEST_OWN)}
    for op in function.body.walk():
        if (
            op.has(ACCESSES)
            and op.code != "clear"
            and not (op.code in ("load", "store") and isinstance(op.args[0], Const))
        ):
            buffers.discard(op.buffer)
        elif op.blocks and op.code not in ("if", "loop"):
            buffers -= {inner.buffer for inner in op.walk() if inner.has(ACCESSES)}
    return Simplifier(_Promoter(function, buffers).run()).run() if buffers else function


class _Promoter(FoldingRewriter):
    def __init__(self, function: Function, buffers: set[Buffer]) -> None:
        super().__init__(function)
        self.buffers = buffers
        self.cells: dict[Cell, Value] = {}
        self.carried: list[Cell] = []
        """Those that the innermost loop writes."""

    def _held(self, cells: Iterable[Cell]) -> list[Value]:
        return [self.cells.get(cell) or undefined(cell[0].type) for cell in cells]

    def _written(self, op: Op) -> list[Cell]:
        cells: list[Cell] = []
        for write in (inner for inner in op.walk() if inner.has(WRITES) and inner.buffer in self.buffers):
            offsets = range(write.buffer.length) if write.code == "clear" else [number(write.args[0])]
            cells += [(write.buffer, offset) for offset in offsets]
        return list(dict.fromkeys(cells))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.has(ACCESSES) and op.buffer in self.buffers:
            if op.code == "load":
                return self._held([(op.buffer, number(op.args[0]))])
            value = const(op.buffer.type, 0) if op.code == "clear" else self.new(op.args[1])
            self.cells.update(dict.fromkeys(self._written(op), value))
            return []
        if op.code == "break_if":
            return self._leave(op)
        return self._branch(op) if op.code == "if" else self._loop(op) if op.code == "loop" else self.copy(op)

    def _branch(self, op: Op) -> Sequence[Value]:
        written, before, blocks = self._written(op), self.cells, []
        for block in op.blocks:
            self.cells = dict(before)
            blocks.append(self.nested(block))
            blocks[-1].yields += self._held(written)
        condition, count = self.new(op.args[0]), len(op.results)
        if any(block.ops for block in blocks):
            results = self.builder.branch(condition, *blocks)
        else:
            sides = zip(blocks[0].yields, blocks[1].yields, strict=True)
            results = [self.builder.pure("select", condition, *pair) for pair in sides]
        self.cells = before | dict(zip(written, results[count:], strict=True))
        return results[:count]

    def _loop(self, op: Op) -> Sequence[Value]:
        written, source, before, outer = self._written(op), op.blocks[0], self.cells, self.carried
        initial = [*self.news(op.args), *self._held(written)]
        with self.builder.inside(Block([Value(value.type) for value in initial])) as body:
            self.bind(source.params, body.params[: len(op.args)])
            self.cells, self.carried = before | dict(zip(written, body.params[len(op.args) :], strict=True)), written
            body.yields = [*self.inline(source), *self._held(written)]
        self.builder.site, self.carried = op.site, outer
        types = [*(result.type for result in op.results), *(buffer.type for buffer, _ in written)]
        results = self.builder.emit("loop", initial, types, op.attr, [body]).results
        self.cells = before | dict(zip(written, results[len(op.results) :], strict=True))
        return results[: len(op.results)]

    def _leave(self, op: Op) -> Sequence[Value]:
        """What was stored only for the items that leave here is not carried by those that stay."""
        condition, leaving = self.new(op.args[0]), []
        for cell, value in zip(self.carried, self._held(self.carried), strict=True):
            choice = operands(value, "select")
            if condition in (either := operands(value, "or")):  # How a select of True is spelled.
                choice = [condition, const(BOOL, True), either[either[0] is condition]]
            value, self.cells[cell] = choice[1:] if choice and choice[0] is condition else (value, value)
            leaving.append(value)
        self.builder.emit("break_if", [*self.news(op.args), *leaving])
        return []
