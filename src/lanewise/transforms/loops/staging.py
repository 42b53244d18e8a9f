"""Copies an item's own short row into a private array, where each pass of an outer loop would gather it again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lanewise.analysis.access import constant_buffers
from lanewise.analysis.counted import Counted, counted
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, I64, Block, Buffer, Const, Function, Op, Space, Value, const
from lanewise.transforms.rewriter import mark_seldom
from lanewise.transforms.scalar.simplify import Simplifier

_LENGTHS = (32, 128, 512)
_FEWEST_READINGS = 4


@dataclass(frozen=True)
class _Row:
    """What an inner loop gathers alike in each pass of the loop around it."""

    loop: Counted
    copies: dict[Op, Buffer]
    steps: list[Op]
    """The inner loop's pure operations that are alike in each outer pass, which give those loads' offsets."""


def stage_rows(function: Function, assumptions: Assumptions, is_gather: Callable[[Op], bool]) -> Function:
    rows, constant = dict[Op, _Row](), constant_buffers(function)
    outers = set()
    for outer in (op for op in function.body.walk() if op.code == "loop"):
        for inner in (op for op in outer.blocks[0].ops if op.code == "loop"):
            if row := _row(outer, inner, assumptions, lambda op: op.buffer in constant and is_gather(op)):
                rows[inner] = row
                outers.add(outer)
    return _Stager(function, rows, outers).run() if rows else function


def _row(outer: Op, inner: Op, assumptions: Assumptions, is_wanted: Callable[[Op], bool]) -> _Row | None:
    loop, body = counted(inner), inner.blocks[0]
    if (
        loop is None
        or not loop.is_plain
        or loop.step != 1
        or inner.passes is None
        or not isinstance(inner.args[loop.place], Const)
    ):
        return None
    changing = {*outer.blocks[0].params, *body.params} - {loop.counter}
    for op in (*outer.blocks[0].ops, *body.ops):
        if not op.is_pure or not changing.isdisjoint(op.args):
            changing.update(op.results)
    # A load may owe its safety to a check.
    if loop.stop in changing or any(op.code == "check" for op in inner.walk()):
        return None
    loads = [op for op in body.ops if op.code == "load" and op.args[0] not in changing and is_wanted(op)]
    if not loads or (outer.passes is not None and not assumptions.worthwhile(outer.passes - _FEWEST_READINGS)):
        return None
    length = next((length for length in _LENGTHS if assumptions.suppose(length - inner.passes)), None)
    if length is None:
        return None
    copies = {op: Buffer("row", op.buffer.type, Space.PRIVATE, length) for op in loads}
    return _Row(loop, copies, [op for op in body.ops if op.is_pure and op.result not in changing])


class _Stager(Simplifier):
    def __init__(self, function: Function, rows: dict[Op, _Row], outers: set[Op]) -> None:
        super().__init__(function)
        self.rows, self.outers = rows, outers
        self.is_first: dict[Op, Value] = {}
        """For each inner loop, whether its outer one is in its first pass."""
        self.staged: dict[Op, tuple[Buffer, Value, Value]] = {}
        """For each load: its copy, its loop's counter, and where that starts."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.staged:
            copy, counter, start = self.staged[op]
            return [self.builder.load(copy, self.builder.pure("sub", self.new(counter), self.new(start)))]
        if op in self.rows:
            self._copy_rows(op, self.rows[op])
        if op not in self.outers:
            return super().rewrite(op)
        body, is_first = op.blocks[0], Value(BOOL)
        self.is_first.update(dict.fromkeys(body.ops, is_first))
        flagged = Block([*body.params, is_first], body.ops, [*body.yields, const(BOOL, False)])
        types = [result.type for result in op.results]
        return super().rewrite(Op("loop", [*op.args, const(BOOL, True)], types, op.attr, op.site, [flagged]))

    def _copy_rows(self, inner: Op, row: _Row) -> None:
        builder, start = self.builder, inner.args[row.loop.place]
        with builder.inside(Block()) as first_pass:
            with builder.inside(Block([Value(I64)])) as body:
                self.mapping[row.loop.counter] = counter = body.params[0]
                builder.emit("break_if", [builder.pure("le", self.new(row.loop.stop), counter)])
                self.inline(Block(ops=row.steps))
                for load, copy in row.copies.items():
                    cell = builder.load(load.buffer, self.new(load.args[0]))
                    builder.store(copy, builder.pure("sub", counter, self.new(start)), cell)
                body.yields = [builder.pure("add", counter, const(I64, 1))]
            builder.emit("loop", [self.new(start)], attr=inner.attr, blocks=[body])
        mark_seldom(first_pass)
        builder.branch(self.new(self.is_first[inner]), first_pass, Block())
        self.staged.update((load, (copy, row.loop.counter, start)) for load, copy in row.copies.items())
