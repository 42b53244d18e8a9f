"""Reverse mode: sweeps back over operations that have been run, and adds up the cotangents of their arguments."""

import math
from collections.abc import Iterable, Sequence

from lanewise.analysis.access import defined_in
from lanewise.ir import BOOL, I32, I64, Block, Buffer, Op, Space, Value, const
from lanewise.ir.algebra import number
from lanewise.ir.operations import ORDERS

from . import shadows
from .levels import ELEMENT, is_access, is_rule, is_write, running, written_value
from .partials import derivative_type, partials, zero_for
from .runs import ONE, ZERO, Runs, whole_pass


class Sweep:
    def __init__(self, runs: Runs) -> None:
        self.runs, self.builder, self.level, self.activity = runs, runs.builder, runs.level, runs.activity
        self.shadows = shadows.make_shadows(runs.level, runs.activity.buffers)
        self.cotangents: dict[Value, Value] = {}
        """By the old value. One that is absent is zero."""
        self.sums: dict[Op, Value] = {}
        """For a load of one cell in every pass of a loop, what stands for its total over them."""
        self.stored: dict[Op, Buffer] = {}
        """For the stores swept so far whose shadows are spared: a cell with the offset, if the store ran."""

    def pull(self) -> None:
        self.cotangents = {}
        shadows.zero_own_shadows(self.builder, self.shadows)
        for carrier in self.runs.carriers.values():
            self.builder.emit("clear", attr=carrier)
        start = len(self.builder.block.ops)
        self._back(self.level.ops, is_stale=self.level.is_pulled_again)
        nowhere = (Op("store", [ZERO, const(I64, I64.min)], [], cell, op.site) for op, cell in self.stored.items())
        self.builder.block.ops[start:start] = nowhere

    def _give(self, value: Value, cotangent: Value | None) -> None:
        if cotangent is not None and number(cotangent) != 0 and value in self.activity.values:
            b, known = self.builder, self.cotangents.get(value)
            cotangent = b.cast(cotangent, derivative_type(value.type))
            self.cotangents[value] = (
                cotangent if known is None or number(known) == 0 else b.pure("add", known, cotangent)
            )

    def _take(self, values: Iterable[Value]) -> list[Value]:
        return [self.cotangents.pop(value, zero_for(value)) for value in values]

    def _back(self, ops: Sequence[Op], is_stale: bool = False) -> None:
        """With `is_stale`, an earlier sweep may have used up their checkpoints."""
        for op in reversed(ops):
            self.builder.site = op.site
            if not self.activity.touches(op):
                continue
            if is_rule(op):
                self.runs.apply_rule(op)
            elif op.code == "if":
                self._branch(op, is_stale)
            elif op.code == "loop":
                self._loop(op, is_stale)
            elif op.code == "barrier":
                self.builder.emit("barrier", attr=op.attr)
            elif op.code in ("source", "sink"):
                self._edge(op)
            elif is_access(op):
                self._access(op, self.shadows[op.buffer])
            elif (cotangent := self.cotangents.pop(op.result, None)) is not None:
                self._operation(op, cotangent)

    def _operation(self, op: Op, cotangent: Value) -> None:
        args = self.runs.news(op.args)
        if op.code == "shuffle":
            self._give(op.args[0], self._unshuffled(op, cotangent, args[1]))
            return
        for arg, partial in zip(op.args, partials(self.builder, op, args, self.runs.new(op.result)), strict=True):
            if partial is not None and arg in self.activity.values:
                self._give(arg, partial(cotangent))

    def _unshuffled(self, op: Op, cotangent: Value, source: Value) -> Value:
        """Each item adds up, in the order of the lanes, the cotangents of those that took its value."""
        b, type, width = self.builder, cotangent.type, op.scope or 1
        count = math.prod(b.function.group_size or ())
        items = b.cast(b.pure("local_index", type=I64), I32)
        own = b.pure("and", items, const(I32, width - 1))
        present = b.pure("sub", const(I32, count), b.pure("sub", items, own))
        lane, total = Value(I32, name="lane"), Value(type)
        with b.inside(Block([lane, total])) as body:
            b.emit("break_if", [b.pure("le", const(I32, min(width, count)), lane), total])
            term, wanted = (
                b.emit("shuffle", [value, lane], [value.type], op.attr).result for value in (cotangent, source)
            )
            counts = b.pure("and", b.pure("eq", wanted, own), b.pure("lt", lane, present))
            body.yields = [
                b.pure("add", lane, const(I32, 1)),
                b.pure("select", counts, b.pure("add", total, term), total),
            ]
        return b.loop([const(I32, 0), const(type, 0)], body, [type])[0]

    def _edge(self, op: Op) -> None:
        b, offset, buffer = self.builder, self.runs.new(op.args[1]), self.runs.carriers.get(op.buffer, op.buffer)
        cotangent = shadows.read(b, buffer, offset) if op.code == "sink" else self.cotangents.pop(op.result, None)
        if op.code == "source" and cotangent is not None and self.activity.takes(op):
            shadows.add(b, buffer, offset, cotangent)
        self._give(op.args[2], cotangent)

    def _access(self, op: Op, shadow: Buffer) -> None:
        b = self.builder
        if op.code == "clear":
            b.emit("clear", attr=shadow)
        elif op in self.sums:
            self._give(self.sums[op], self.cotangents.pop(op.result, None))
        elif op.code == "load":
            if (cotangent := self.cotangents.pop(op.result, None)) is not None:
                shadows.add(b, shadow, self.runs.new(op.args[0]), cotangent)
        else:
            offset = self.runs.new(op.args[0])
            self._give(written_value(op)[-1], self._of_cell(op.buffer, offset))
            if op.code == "store":
                self._forget_cell(op, offset)
            for block in op.blocks:  # An update adds to its cell what it makes of zero.
                self.runs.bind(block.params, [const(op.buffer.type, 0)])
                self.runs.inline(block)
                self._back(block.ops)

    def _of_cell(self, buffer: Buffer, offset: Value) -> Value:
        b = self.builder
        cotangent = shadows.read(b, self.shadows[buffer], offset)
        for cell in (cell for store, cell in self.stored.items() if store.buffer is buffer):
            is_overwritten = b.pure("eq", b.pure("sub", b.load(cell, ZERO), offset), ZERO)
            cotangent = b.pure("select", is_overwritten, zero_for(cotangent), cotangent)
        return cotangent

    def _forget_cell(self, store: Op, offset: Value) -> None:
        """What the cell held before a store has no part in what follows."""
        if store.buffer not in self.level.spared:
            shadows.write(self.builder, self.shadows[store.buffer], offset, zero_for(store.args[1]))
        elif not self.runs.is_in_loop:  # In a loop, it is known to overwrite nothing that the launch wrote.
            self.stored[store] = Buffer("stored", I64, Space.PRIVATE, 1, ndim=1)
            self.builder.store(self.stored[store], ZERO, offset)

    def _outer(self, *blocks: Block) -> list[Value]:
        """The values outside these blocks to which a sweep over them adds."""
        sums = [self.sums[op] for block in blocks for op in block.walk() if op in self.sums]
        return list(dict.fromkeys([*(value for block in blocks for value in self.activity.outer_values(block)), *sums]))

    def _seed(self, values: Iterable[Value], cotangents: Iterable[Value | None]) -> None:
        for value, cotangent in zip(values, cotangents, strict=True):
            self._give(value, cotangent)

    def _branch(self, op: Op, is_stale: bool) -> None:
        b, outer = self.builder, self._outer(*op.blocks)
        seeds = [self.cotangents.pop(result, None) for result in op.results]
        before, sides = self.cotangents, []
        for source in op.blocks:
            self.cotangents = {value: before[value] for value in outer if value in before}
            with b.inside(Block()) as block:
                self.runs.recall(source)
                self._seed(source.yields, seeds)
                self._back(source.ops, is_stale)
            sides.append((block, self.cotangents))
        changed = [value for value in outer if any(own.get(value) is not before.get(value) for _, own in sides)]
        for block, own in sides:
            block.yields = [own.get(value) or zero_for(value) for value in changed]
        b.site = op.site
        results = b.branch(self.runs.new(op.args[0]), sides[0][0], sides[1][0])
        self.cotangents = before | dict(zip(changed, results, strict=True))

    def _loop(self, op: Op, is_stale: bool) -> None:
        """Its last pass ends at a `break_if`, and all the others are whole."""
        runs, body, kept = self.runs, op.blocks[0], self.runs.kept[op]
        passes, fixed = runs.new(kept.passes), self._fixed_loads(op)
        self.sums |= {load: Value(load.result.type) for load in fixed}
        self.activity.values.update(self.sums.values())
        with runs.again(op):
            if is_stale and kept.digits > 1:
                runs.refill(op, ZERO, passes)
            seeds = [self.cotangents.pop(result, None) for result in op.results]
            self._pass(op, self._last_pass(body.ops, op.results), passes, seeds)
            self._whole_passes(op, passes)
            self.builder.site = op.site
            self._seed(op.args, [self.cotangents.pop(param, None) for param in body.params])
            for load, ops in fixed.items():
                self._add_sum(load, ops, self._take([self.sums.pop(load)])[0])

    def _pass(self, loop: Op, block: Block, place: Value, seeds: Sequence[Value | None]) -> None:
        self.runs.restore(loop, place)
        self.runs.prepare(block.ops, loop.blocks[0].ops)
        self._seed(block.yields, seeds)
        self._back(block.ops)

    def _last_pass(self, ops: Sequence[Op], results: Sequence[Value]) -> Block:
        """A block that yields the loop's results."""
        exits = [place for place, op in enumerate(ops) if op.code == "break_if"]
        if not exits:
            return Block(yields=[zero_for(result) for result in results])
        exit, before = ops[exits[0]], list(ops[: exits[0]])
        if len(exits) == 1:
            return Block(ops=before, yields=exit.args[1:])
        sides = Block(yields=exit.args[1:]), self._last_pass(ops[exits[0] + 1 :], results)
        branch = Op("if", exit.args[:1], [result.type for result in results], None, exit.site, sides)
        active = self.activity.values
        active.update(new for new, old in zip(branch.results, results, strict=True) if old in active)
        return Block(ops=[*before, branch], yields=branch.results)

    def _whole_passes(self, loop: Op, passes: Value) -> None:
        b, source, kept = self.builder, loop.blocks[0], self.runs.kept[loop]
        params = [param for param in source.params if param in self.activity.values]
        carried = [*params, *self._outer(source)]
        initial, outside = self._take(carried), self.cotangents
        name = ELEMENT if any(param.name == ELEMENT for param in source.params) else "left"
        left, *cotangents = Value(I64, name=name), *(Value(value.type) for value in initial)
        self.cotangents = dict(zip(carried, cotangents, strict=True))
        with b.inside(Block([left, *cotangents])) as body:
            b.site = loop.site
            b.emit("break_if", [b.pure("le", left, ZERO), *cotangents])
            place = b.pure("sub", left, ONE)
            if kept.digits > 1:
                with b.inside(Block()) as refill:
                    self.runs.refill(loop, b.pure("sub", left, b.pure("shl", ONE, kept.shift(b, left))), place)
                b.branch(b.pure("eq", b.pure("and", left, const(I64, kept.base - 1)), ZERO), refill, Block())
            self._pass(loop, whole_pass(loop), place, [self.cotangents.pop(param, None) for param in source.params])
            body.yields = [place, *self._take(carried)]
        b.site = loop.site
        results = b.loop([passes, *initial], body, [value.type for value in initial])
        self.cotangents = outside | dict(zip(carried, results, strict=True))

    def _fixed_loads(self, loop: Op) -> dict[Op, list[Op]]:
        """Those that read the same cell of an argument in every pass, each with the operations that find it."""
        ops, memory_of = list(running([loop])), self.level.function.memory_of
        if any(op.has(ORDERS) and op.code != "atomic" for op in ops):
            return {}
        written = {memory_of(op.buffer) for op in ops if is_write(op)}
        inside = defined_in(loop.blocks[0])
        finders: dict[Value, list[Op]] = {}
        loads = {}
        for op in ops:
            if all(arg in finders or arg not in inside for arg in op.args):
                before = list(dict.fromkeys(finder for arg in op.args for finder in finders.get(arg, ())))
                if op.is_pure and (op.result.type.is_integer or op.result.type is BOOL):
                    finders[op.result] = [*before, op]
                elif op.code == "load" and op.buffer in self.shadows and op not in self.sums:
                    if op.buffer.space is Space.ARGUMENT and memory_of(op.buffer) not in written:
                        loads[op] = before
        return loads

    def _add_sum(self, load: Op, finders: list[Op], total: Value) -> None:
        self.runs.inline(Block(ops=finders))
        self.builder.site = load.site
        shadows.add_unless_zero(self.builder, self.shadows[load.buffer], self.runs.new(load.args[0]), total)
