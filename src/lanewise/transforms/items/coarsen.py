"""Gives one body several neighbouring items, so that what they have in common is loaded and computed once.

Branches and loops on which the items agree are shared, and the rest of the body is repeated for each item.
"""

import dataclasses
import itertools
from collections.abc import Sequence

from lanewise.analysis.shapes import Neighbours, Shapes
from lanewise.ir import I64, Block, Buffer, Function, Op, Space, Value, const
from lanewise.ir.operations import ACCESSES
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.simplify import Simplifier


def coarsen(function: Function, axis: int, factor: int, whole_axis: bool = False) -> Function:
    """The body for `factor` items along `axis`, all of which exist. With `whole_axis`, there are no others."""
    return Jam(function, axis, factor, whole_axis).run()


class Jam(Simplifier):
    def __init__(self, function: Function, axis: int, factor: int, whole_axis: bool) -> None:
        super().__init__(function)
        self.axis = axis
        self.first = const(I64, 0) if whole_axis else self.builder.global_id(axis)
        self.shapes = Shapes(function, Neighbours(lambda op: int(op.attr == axis)))
        self.mappings: list[dict[Value, Value]] = [{} for _ in range(factor)]
        self.item = 0
        self.loop: Op | None = None
        self.privates = [{b: dataclasses.replace(b) for b in function.buffers(Space.PRIVATE)} for _ in range(factor)]
        self.originals = {own: original for owned in self.privates for original, own in owned.items()}

    def run(self) -> Function:
        tile = list(self.source.tile or (1,) * self.source.ndim)
        tile[self.axis] = len(self.mappings)
        self.jam(self.source.body.ops)
        result = remove_dead_code(dataclasses.replace(self.builder.function, tile=tuple(tile)))
        _follow_loads(result.body)
        return result

    def _turn_to(self, item: int) -> None:
        self.item, self.mapping = item, self.mappings[item]

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "global_id" and op.axis == self.axis:
            return [self.builder.pure("add", self.first, const(I64, self.item))]
        if op.has(ACCESSES) and op.buffer.space is Space.PRIVATE:
            own = self.privates[self.item][op.buffer]
            op = Op(op.code, op.args, [result.type for result in op.results], own, op.site)
        return super().rewrite(op)

    def _memory(self, buffer: Buffer) -> Buffer | int:
        # A loop forgets the loads of the original array, which must then cover each item's own.
        return super()._memory(self.originals.get(buffer, buffer))

    def is_shared(self, op: Op) -> bool:
        if op.code == "loop":
            return op not in self.shapes.divergent_loops
        return op.code in ("if", "break_if") and self.shapes[op.args[0]] == 0

    def jam(self, ops: list[Op]) -> None:
        for shared, stretch in itertools.groupby(ops, self.is_shared):
            block = Block(ops=list(stretch))
            for op in block.ops if shared else ():
                self.builder.site = op.site
                {"if": self._shared_branch, "loop": self._shared_loop, "break_if": self._shared_exit}[op.code](op)
            for item in () if shared else range(len(self.mappings)):
                self._turn_to(item)
                self.inline(block)

    def _copies(self, variable: Value) -> int:
        return 1 if self.shapes[variable] == 0 else len(self.mappings)

    def _spread(self, values: Sequence[Value], variables: Sequence[Value]) -> list[Value]:
        """The items' own `values`, but only one for each of the `variables` that they agree on."""
        return [
            mapping.get(value, value)
            for value, variable in zip(values, variables, strict=True)
            for mapping in self.mappings[: self._copies(variable)]
        ]

    def _gather(self, variables: Sequence[Value], spread: Sequence[Value]) -> None:
        remaining = iter(spread)
        for variable in variables:
            own = list(itertools.islice(remaining, self._copies(variable)))
            for mapping, value in zip(self.mappings, itertools.cycle(own), strict=False):
                mapping[variable], value.name = value, variable.name

    def _first(self, value: Value) -> Value:
        return self.mappings[0].get(value, value)

    def _shared_branch(self, op: Op) -> None:
        sides = []
        for block in op.blocks:
            with self.builder.inside(Block()) as side:
                self.jam(block.ops)
                side.yields = self._spread(block.yields, op.results)
            sides.append(side)
        self.builder.site = op.site
        self._gather(op.results, self.builder.branch(self._first(op.args[0]), *sides))

    def _shared_loop(self, op: Op) -> None:
        source, outer = op.blocks[0], self.loop
        self.loop = op
        self._forget(source.walk())
        initial = self._spread(op.args, source.params)
        with self.builder.inside(Block([Value(value.type) for value in initial])) as body:
            self._gather(source.params, body.params)
            self.jam(source.ops)
            body.yields = self._spread(source.yields, source.params)
        self.builder.site, self.loop = op.site, outer
        types = [result.type for result in op.results for _ in range(self._copies(result))]
        self._gather(op.results, self.builder.emit("loop", initial, types, op.attr, [body]).results)

    def _shared_exit(self, op: Op) -> None:
        assert self.loop is not None
        self.builder.emit("break_if", [self._first(op.args[0]), *self._spread(op.args[1:], self.loop.results)])


def _follow_loads(block: Block) -> None:
    """Moves arithmetic up to the load that it waits for, so that a shared load is used at once by all its items."""
    places: dict[Value, int] = {}
    fed: set[Value] = set()
    order = []
    for place, op in enumerate(block.ops):
        for inner in op.blocks:
            _follow_loads(inner)
        if op.is_pure and not fed.isdisjoint(op.args):
            place = max(places.get(arg, 0) for arg in op.args)
        if op.code == "load" or (op.is_pure and not fed.isdisjoint(op.args)):
            fed.update(op.results)
        places.update(dict.fromkeys(op.results, place))
        order.append((place, op))
    block.ops = [op for _, op in sorted(order, key=lambda entry: entry[0])]
