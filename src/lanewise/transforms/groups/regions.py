"""Cuts a group kernel at its barriers into regions, each of which a CPU runs for all the group's items in turn.

Outside the `items` operations, only what the whole group shares is left: uniform arithmetic, and the branches and
loops around barriers. An item's value that crosses a cut is computed again if that is cheap and reads no memory, and
is otherwise *spilled* to a private cell. Control flow around barriers must already be uniform (`converge`).
"""

import math
from collections.abc import Sequence

from lanewise.analysis.shapes import ID_CODES
from lanewise.analysis.uniformity import varying_values
from lanewise.ir import (
    BOOL,
    I64,
    U8,
    U64,
    Block,
    Buffer,
    Builder,
    Const,
    Function,
    Op,
    Space,
    Undefined,
    Value,
    const,
)
from lanewise.ir.algebra import number
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter

from .converge import holding

_COSTLIEST_RECIPE = 10
_FIRST = const(I64, 0)
_CONDITION = Value(BOOL)
"""Stands for a variable that the items agree on."""


def cut_into_regions(function: Function, width: int) -> tuple[Function, frozenset[Buffer]]:
    """Gives the spills too. A group that fits one gang of `width` lanes runs in step, and needs no cuts."""
    cutter = _Cutter(function, width)
    cutter.walk(function.body.ops)
    cutter.close()
    return remove_dead_code(cutter.builder.function), frozenset(cutter.cells.values())


class _Cutter(FoldingRewriter):
    """`self.builder` writes the open region, and `self.group` what comes before it."""

    def __init__(self, function: Function, width: int) -> None:
        super().__init__(function)
        self.group = Builder(self.builder.function)
        self.extents = function.group_size or ()
        self.gangs = -(-math.prod(self.extents) // width)
        cuts = {op for op in function.body.walk() if op.code in ("barrier", "any") and op.scope is None}
        self.holding = holding(function.body, cuts if self.gangs > 1 else set())
        self.varying = varying_values(function)
        self.region: Block | None = None
        self.sealed = False
        """The open region has met a barrier, so only private cells may still be written in it."""
        self.shared: dict[Value, Value] = {}
        self.recipes: dict[Value, float] = {}
        """The values that are computed wherever they are needed, with the cost of that."""
        self.homes: dict[Value, Block] = {}
        self.cells: dict[Value, Buffer] = {}
        self.loops: list[Op] = []

    def walk(self, ops: list[Op]) -> None:
        for op in ops:
            self.builder.site = self.group.site = op.site
            if op.code == "break_if":
                self._exit(op)
            elif op in self.holding:
                {"barrier": self._barrier, "any": self._vote, "if": self._branch, "loop": self._loop}[op.code](op)
            elif not (op.is_pure and self._defer(op)) and not self._first_items(op):
                region = self._open(for_effects=True)
                self.bind(op.results, self.copy(op))
                self.homes.update(dict.fromkeys(op.results, region))

    def _is_shared(self, value: Value) -> bool:
        return isinstance(value, Const | Undefined) or value in self.shared

    def _defer(self, op: Op) -> bool:
        """Keeps a pure operation out of the open region, if it is the group's or has a recipe."""
        if op.code not in ID_CODES and all(map(self._is_shared, op.args)):
            args = self.news(op.args)
            self.shared[op.result] = self.group.pure(op.code, *args, type=op.result.type, attr=op.attr, exact=op.exact)
            return True
        parts = (self.recipes.get(arg, _COSTLIEST_RECIPE + 1) for arg in op.args if not self._is_shared(arg))
        cost = op.cost + sum(parts)
        if cost <= _COSTLIEST_RECIPE:
            self.recipes[op.result] = cost
        return op.result in self.recipes

    # Regions.

    def _open(self, for_effects: bool = False) -> Block:
        if self.sealed and for_effects:
            self.close()
        if self.region is None:
            self.region = self.builder.block = Block()
            self.builder.known.clear()
        return self.region

    def close(self, *count: Value) -> None:
        if self.region is not None:
            self.group.emit("items", count, blocks=[self.region])
        self.region, self.sealed = None, False

    def _barrier(self, op: Op) -> None:
        self.sealed = self.region is not None

    def _first_items(self, op: Op) -> bool:
        """Gives `if local_id < k` a region of its own, which runs only the gangs that it leaves."""
        if op.code != "if" or op.results or op.blocks[1].ops or self.gangs == 1 or not (test := op.args[0].op):
            return False
        if (self.region is not None and not self.sealed and self.gangs < 4) or test.code not in ("lt", "le", "eq"):
            return False
        place, limit = test.args
        items = self._items_per_place(place)
        if not items or not self._is_shared(limit) or limit.type is U64:
            return False
        if test.code == "eq" and limit is not const(limit.type, 0):
            return False
        self.close()
        total, inclusive = math.prod(self.extents), int(test.code != "lt")
        if isinstance(limit, Const):
            count: Value = const(I64, min(max(limit.value + inclusive, 0) * items, total))
        else:
            count = self.group.cast(self.new(limit), I64)
            for code, operand in (("min", total), ("max", -1), ("add", inclusive), ("mul", items), ("min", total)):
                count = self.group.pure(code, count, const(I64, operand))
        self._open()
        self.inline(op.blocks[0])
        self.close(count)
        return True

    def _items_per_place(self, value: Value) -> int:
        """If `value` counts up through the group, how many consecutive items share each count; else 0."""
        op = value.op
        if op is None or op.code not in ("cast", "shr", "local_id", "local_index") or not value.type.is_integer:
            return 0
        if op.code == "shr":
            return self._items_per_place(op.args[0]) << bits if (bits := number(op.args[1])) in range(11) else 0
        if op.code == "cast":
            return self._items_per_place(op.args[0]) if value.type.bits > 8 else 0
        if op.code == "local_index":
            return 1
        return math.prod(self.extents[op.axis + 1 :]) if math.prod(self.extents[: op.axis]) == 1 else 0

    # Values.

    def new(self, value: Value) -> Value:
        if value in self.shared:
            return self.shared[value]
        if value in self.recipes and value.op is not None:
            return self.copy(value.op)[0]
        home = self.homes.get(value)
        if value not in self.cells if home is None else home is self.region:
            return super().new(value)
        if home is not None and value not in self.cells:
            with self.group.inside(home):
                _write(self.group, self._new_cell(value), self.mapping[value])
        key = ("spilled", value)
        if key not in self.builder.known:
            self.builder.known[key] = _read(self.builder, self.cells[value], value)
        return self.builder.known[key]

    def _new_cell(self, value: Value) -> Buffer:
        self.cells[value] = _cell(value, Space.PRIVATE)
        return self.cells[value]

    def _vote(self, op: Op) -> None:
        cell = _cell(op.result, Space.LOCAL)
        _write(self.group, cell, const(BOOL, False))
        self._open()
        with self.builder.inside(Block()) as then:
            _write(self.builder, cell, const(BOOL, True))
        self.builder.branch(self.new(op.args[0]), then, Block())
        self.close()
        self.shared[op.result] = _read(self.group, cell, op.result)

    def _declare(self, variables: Sequence[Value]) -> list[Value]:
        """Gives cells to the parameters or results that differ between items, and returns the others."""
        for variable in variables:
            if variable in self.varying:
                self._new_cell(variable)
        return [variable for variable in variables if variable not in self.varying]

    def _assign(self, variables: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        """Writes the variables that have cells, closes the region, and gives the group's values for the others."""
        pairs = list(zip(variables, values, strict=True))
        # All are read before any is written, since a loop's variables may swap.
        cells = {value: _cell(value, Space.LOCAL) for variable, value in pairs if variable not in self.varying}
        cells = {value: cell for value, cell in cells.items() if not self._is_shared(value)}
        writes = [(self.cells[variable], value) for variable, value in pairs if variable in self.varying]
        writes = [(cell, value) for cell, value in writes if not isinstance(value, Undefined)]
        writes += [(cell, value) for value, cell in cells.items()]
        if writes:
            self._open()
        for cell, value in [(cell, self.new(value)) for cell, value in writes]:
            _write(self.builder, cell, value)
        self.close()
        agreed = (value for variable, value in pairs if variable not in self.varying)
        return [_read(self.group, cells[value], value) if value in cells else self.new(value) for value in agreed]

    # Control flow around barriers.

    def _branch(self, op: Op) -> None:
        (condition,) = self._assign([_CONDITION], op.args)
        agreed, sides = self._declare(op.results), []
        for block in op.blocks:
            with self.group.inside(Block()) as side:
                self.walk(block.ops)
                side.yields = self._assign(op.results, block.yields)
            sides.append(side)
        self.shared.update(zip(agreed, self.group.branch(condition, *sides), strict=True))

    def _loop(self, op: Op) -> None:
        source = op.blocks[0]
        params, results = self._declare(source.params), self._declare(op.results)
        initial = self._assign(source.params, op.args)
        self.loops.append(op)
        with self.group.inside(Block([Value(param.type, name=param.name) for param in params])) as body:
            self.shared.update(zip(params, body.params, strict=True))
            self.walk(source.ops)
            body.yields = self._assign(source.params, source.yields)
        self.loops.pop()
        loop = self.group.emit("loop", initial, [result.type for result in results], op.attr, [body])
        self.shared.update(zip(results, loop.results, strict=True))

    def _exit(self, op: Op) -> None:
        (condition,) = self._assign([_CONDITION], op.args[:1])
        with self.group.inside(Block()) as leaving:
            leaving.yields = self._assign(self.loops[-1].results, op.args[1:])
        staying = Block(yields=[const(value.type, 0) for value in leaving.yields])
        self.group.emit("break_if", [condition, *self.group.branch(condition, leaving, staying)])


def _cell(value: Value, space: Space) -> Buffer:
    return Buffer(value.name or "spill", U8 if value.type is BOOL else value.type, space, length=1)


def _write(builder: Builder, cell: Buffer, value: Value) -> None:
    builder.store(cell, _FIRST, builder.cast(value, cell.type))


def _read(builder: Builder, cell: Buffer, like: Value) -> Value:
    value = builder.load(cell, _FIRST)
    return builder.pure("ne", value, const(U8, 0)) if like.type is BOOL else value
