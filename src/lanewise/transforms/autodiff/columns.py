"""Turns a loop in which every item adds to the same cell in each pass, as in a sum over all pairs, on its side.

Each item then takes one pass, works out the terms of all the items for it, and adds their total once.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lanewise.analysis.access import constant_buffers
from lanewise.analysis.ranges import Ranges
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Const, Function, Op, Undefined, Value, const, undefined
from lanewise.ir.algebra import operands, split_constant
from lanewise.transforms.arrays.control import Control, Shelf, Values
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter
from lanewise.transforms.scalar.layout import is_large
from lanewise.transforms.scalar.promote import promote

from . import shadows
from .levels import is_access

_MOST_ITEMS_FOR_A_PASS = 4
"""With more, too many would have nothing to do."""


class _Column(NamedTuple):
    loop: Op
    updates: list[Op]
    needed: set[Op]
    """All that their terms need, and whatever holds those."""


def sum_columns(function: Function, assumptions: Assumptions, is_forced: bool) -> Function:
    """Of a backward pass, whose loops count down."""
    columns = [] if function.group_size or function.ndim > 1 else list(_Finder(function).columns())
    if not columns or (size := assumptions.slot(function, 0)) is None:
        return function
    passes, large = Ranges(function, assumptions).passes, is_large(function, assumptions)
    bounded = (column for column in columns if column.loop in passes)
    chosen = [
        c for c in bounded if is_forced or assumptions.worthwhile(passes[c.loop] * _MOST_ITEMS_FOR_A_PASS - size, large)
    ]
    return promote(remove_dead_code(_Turner(function, chosen).run())) if chosen else function


def _counter(loop: Op) -> Value | None:
    """The variable that goes down to 0 in steps of 1, if nothing else ends the loop."""
    body = loop.blocks[0]
    tests = [operands(op.args[0], "le") for op in body.ops if op.code == "break_if"]
    pairs = zip(body.params, map(split_constant, body.yields), strict=True)
    return next((param for param, step in pairs if step == (param, -1) and tests == [[param, const(I64, 0)]]), None)


def _follows_from(value: Value, counter: Value | None = None) -> bool:
    """Whether it takes only the launch's slots and the counter."""
    op = value.op
    if op is None:
        return value is counter or isinstance(value, Const)
    return op.is_pure and op.code != "global_id" and all(_follows_from(arg, counter) for arg in op.args)


class _Finder:
    def __init__(self, function: Function) -> None:
        self.function, self.constant = function, constant_buffers(function)
        self.owners = {inner: op for op in function.body.walk() for block in op.blocks for inner in block.ops}
        others = (op for op in function.body.walk() if is_access(op) and op.code != "update")
        self.watched = {function.memory_of(op.buffer) for op in others}

    def columns(self) -> Iterator[_Column]:
        for loop in (op for op in self.function.body.walk() if op.code == "loop"):
            counter = _counter(loop)
            if counter is None or not _follows_from(loop.args[loop.blocks[0].params.index(counter)]):
                continue
            updates = (op for op in loop.walk() if op.code == "update" and _follows_from(op.args[0], counter))
            found = {op: ops for op in updates if self._is_blind(op) and (ops := self._needed(op, loop, counter))}
            if found:
                yield _Column(loop, list(found), set().union(*found.values()))

    def _is_blind(self, update: Op) -> bool:
        """Whether it adds, and nothing but other updates can see when it happens."""
        block = update.blocks[0]
        adds = update.buffer.type.is_float and block.params[0] in operands(block.yields[0], "add")
        return adds and self.function.memory_of(update.buffer) not in self.watched

    def _needed(self, update: Op, loop: Op, counter: Value) -> set[Op] | None:
        """None if the term takes more than arithmetic on memory that does not change."""
        block = update.blocks[0]
        seen: set[Op | Value] = {counter, *block.params}
        pending: list[Op | Value] = [update, *block.yields]
        while pending:
            if (need := pending.pop()) in seen or isinstance(need, Const | Undefined):
                continue
            seen.add(need)
            if isinstance(need, Value):
                if need.op is None or need.op.code == "loop":
                    return None
                pending += [need.op, *(side.yields[need.op.results.index(need)] for side in need.op.blocks)]
                continue
            is_fixed = need.code == "load" and need.buffer in self.constant
            if not (need.is_pure or is_fixed or need.code == "if" or need in (update, loop)):
                return None
            pending += [*need.args * (need is not loop), *filter(None, [self.owners.get(need)])]
        return {op for op in seen if isinstance(op, Op)}


class _Turner(FoldingRewriter):
    def __init__(self, function: Function, columns: Sequence[_Column]) -> None:
        super().__init__(function)
        self.columns, self.moved = columns, {update for column in columns for update in column.updates}

    def run(self) -> Function:
        function = super().run()
        for column in self.columns:
            _Summer(self, column).emit()
        return function

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [] if op in self.moved else self.copy(op)


class _Summer(FoldingRewriter):
    def __init__(self, outer: FoldingRewriter, column: _Column) -> None:
        self.source, self.builder, self.mapping = outer.source, outer.builder, {}
        self.column, self.control = column, Control(outer.builder)
        self.totals = {op: Shelf(self.builder, [op.buffer.type], 1) for op in column.updates}

    def emit(self) -> None:
        b, pure, loop = self.builder, self.control.pure, self.column.loop
        first, self.counter = Value(I64), next(param for param in loop.blocks[0].params if param is _counter(loop))
        b.site = loop.site
        passes = self._computed(loop.args[loop.blocks[0].params.index(self.counter)])
        with b.inside(Block([first])) as body:
            b.emit("break_if", [pure("le", passes, first)])
            place = pure("add", first, b.global_id(0))
            self.control.when(pure("lt", place, passes), lambda: self._sum_column(place))
            body.yields = [pure("add", first, b.slot(0))]
        b.site = loop.site
        b.loop([const(I64, 0)], body, [])

    def _sum_column(self, place: Value) -> Values:
        b, zero = self.builder, const(I64, 0)
        self.mapping = {self.counter: self.control.pure("add", place, 1)}
        offsets = [self._computed(update.args[0]) for update in self.totals]
        for total in self.totals.values():
            total.put(zero, [const(total.types[0], 0)])
        self.control.repeat(0, b.slot(0), self._add_terms)
        for (update, total), offset in zip(self.totals.items(), offsets, strict=True):
            b.site = update.site
            shadows.add_unless_zero(b, update.buffer, offset, total.get(zero)[0])
        return []

    def _computed(self, value: Value) -> Value:
        if value.op is None:
            return self.new(value)
        return self.builder.pure(
            value.op.code, *map(self._computed, value.op.args), type=value.type, attr=value.op.attr
        )

    def _add_terms(self, item: Value, carried: Values) -> Values:
        self.item = item
        return self.inline(self.source.body)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "global_id":
            return [self.item]
        if op is self.column.loop:
            self.inline(op.blocks[0])
        elif total := self.totals.get(op):
            self.bind(op.blocks[0].params, total.get(const(I64, 0)))
            total.put(const(I64, 0), self.inline(op.blocks[0]))
        elif op in self.column.needed:
            return self.copy(op)
        return [undefined(result.type) for result in op.results]

    def new(self, value: Value) -> Value:
        """The loop's other variables have no part in the terms."""
        is_known = value in self.mapping or isinstance(value, Const)
        return super().new(value) if is_known else undefined(value.type)
