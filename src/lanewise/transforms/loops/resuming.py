"""Lets the lanes that have left an inner loop go on with the outer one, and come back to those that are still in it.

Otherwise a gang waits for its slowest lane in every pass of the outer loop, as rays do at each bounce. The inner loop
is *suspended* once its idle lanes have lost enough time. The others then *wait*: they keep their variables, skip what
follows it, and resume it in the outer loop's next pass. Each item does the same steps as before, in the same order.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lanewise.analysis.access import constant_buffers
from lanewise.ir import BOOL, I64, Block, Function, Op, Value, const, undefined
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter

_TRUE, _FALSE = const(BOOL, True), const(BOOL, False)
_REPEATABLE = ("check", "if", "break_if")
_COSTLIEST_HEAD = 12
_PATIENCE_BITS = 4
"""Of its fraction."""


class Nest(NamedTuple):
    inner: Op
    """A loop in the outer one's block, or in branches there."""
    patience: float
    """It is suspended when its idle lanes add up to more than this many passes of all that entered it."""


def resume_loops(function: Function, nests: Mapping[Op, Nest]) -> Function:
    """`nests` is by outer loop. One's inner loop may be the outer loop of another."""
    return remove_dead_code(_Resumer(function, nests).run())


@dataclass
class _Pass:
    """Of an outer loop, as far as it has been written."""

    nest: Nest
    waits: Value
    kept: dict[Value, Value] = field(default_factory=dict)
    """The variables that hold what a waiting lane needs, and their values in the next pass."""
    is_through: Value = _TRUE
    """The lane is not in the inner loop any more."""


def _undefined(values: Sequence[Value]) -> list[Value]:
    return [undefined(value.type) for value in values]


def _variables_like(values: Sequence[Value]) -> list[Value]:
    return [Value(value.type, name=value.name) for value in values]


class _Resumer(FoldingRewriter):
    def __init__(self, function: Function, nests: Mapping[Op, Nest]) -> None:
        super().__init__(function)
        self.nests, self.constants = nests, constant_buffers(function)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.nests:
            return self.copy(op)
        self.builder.block.ops.append(loop := self._loop(op))
        return loop.results

    def _loop(self, loop: Op) -> Op:
        """A copy that is in no block yet."""
        source, initial, types = loop.blocks[0], self.news(loop.args), [result.type for result in loop.results]
        if loop not in self.nests:
            return Op("loop", initial, types, loop.attr, loop.site, [self.nested(source)])
        own, at = _variables_like(source.params), _Pass(self.nests[loop], Value(BOOL, name="waits"))
        self.bind(source.params, own)
        with self.builder.inside(Block()) as body:
            following = self._holder(source, at, own)
            body.yields = [*following, self.builder.pure("not", at.is_through), *at.kept.values()]
        body.params = [*own, at.waits, *at.kept]
        return Op("loop", [*initial, _FALSE, *_undefined([*at.kept])], types, None, loop.site, [body])

    def _holder(self, block: Block, at: _Pass, if_waiting: Sequence[Value]) -> list[Value]:
        """Rewrites a block that holds the inner loop, and gives what it yields."""
        place = next(place for place, op in enumerate(block.ops) if at.nest.inner in op.walk())
        for repeats, group in itertools.groupby(block.ops[:place], self._repeats):
            ops = [*group]
            self.inline(Block(ops=ops)) if repeats else self._once(ops, at)
        op = block.ops[place]
        self.bind(op.results, self._suspended(op, at) if op is at.nest.inner else self._branch(op, at))
        stretch: list[Op] = []
        for op in block.ops[place + 1 :]:
            if op.code != "break_if":
                stretch.append(op)
                continue
            results = [result for each in stretch for result in each.results]
            leaves, *outputs = self._when(
                at.is_through, stretch, [op.args[0], *results], [_FALSE, *_undefined(results)]
            )
            self.bind(results, outputs)
            self.builder.emit("break_if", [leaves, *self.news(op.args[1:])])
            stretch = []
        return self._when(at.is_through, stretch, block.yields, if_waiting)

    def _repeats(self, op: Op) -> bool:
        """Whether a waiting lane may do it again, with the same outcome."""
        return all(
            each.buffer in self.constants if each.code == "load" else each.is_pure or each.code in _REPEATABLE
            for each in op.walk()
        )

    def _when(self, condition: Value, ops: list[Op], outputs: Sequence[Value], others: Sequence[Value]) -> list[Value]:
        with self.builder.inside(Block()) as then:
            then.yields = self.inline(Block(ops=ops, yields=[*outputs]))
        return [*self.builder.branch(condition, then, Block(yields=[*others]))]

    def _once(self, ops: list[Op], at: _Pass) -> None:
        results = [result for op in ops for result in op.results]
        kept = _variables_like(results)
        self.bind(results, self._when(self.builder.pure("not", at.waits), ops, results, kept))
        at.kept.update(zip(kept, self.news(results), strict=True))

    def _branch(self, op: Op, at: _Pass) -> list[Value]:
        """A waiting lane takes the same side again."""
        side, known, count = (
            any(at.nest.inner in each.walk() for each in op.blocks[1].ops),
            len(at.kept),
            len(op.results),
        )
        with self.builder.inside(Block()) as holder:
            holder.yields = [*self._holder(op.blocks[side], at, _undefined(op.results)), at.is_through]
        other, kept = self.nested(op.blocks[not side]), [*at.kept][known:]
        holder.yields += [at.kept[variable] for variable in kept]
        other.yields += [_TRUE, *_undefined(kept)]
        self.builder.site = op.site
        results = self.builder.branch(self.new(op.args[0]), *((other, holder) if side else (holder, other)))
        at.is_through = results[count]
        at.kept.update(zip(kept, results[count + 1 :], strict=True))
        return results[:count]

    def _suspended(self, inner: Op, at: _Pass) -> list[Value]:
        """The inner loop, with one more exit. After its own results, it gives `is_through` and its variables."""
        builder, loop = self.builder, self._loop(inner)
        body, builder.site = loop.blocks[0], inner.site
        variables, exits = body.params, [op for op in body.ops if op.code == "break_if"]
        # A variable that every exit gives needs no second result.
        given = [
            first if first in variables and all(each is first for each in rest) else undefined(first.type)
            for first, *rest in zip(*(exit.args[1:] for exit in exits), strict=True)
        ]
        others = [variable for variable in variables if variable not in given]
        for exit in exits:
            exit.args += [_TRUE, *_undefined(others)]
        kept, outputs = _variables_like(variables), [*given, _FALSE, *others]
        initial = [builder.pure("select", at.waits, *pair) for pair in zip(kept, loop.args, strict=True)]
        initial += self._add_suspension(body, outputs, at.nest.patience)
        results = builder.emit("loop", initial, [value.type for value in outputs], loop.attr, [body]).results
        at.is_through = results[len(given)]
        at.kept.update(zip(kept, (results[outputs.index(variable)] for variable in variables), strict=True))
        return results[: len(given)]

    def _add_suspension(self, body: Block, outputs: list[Value], patience: float) -> list[Value]:
        """Gives the first values of two new variables: how many more idle lanes it will bear, and whether it has run.

        It always makes a pass first. A warp's threads may part at any branch, and would else suspend it for ever.
        """
        builder, credit, has_run = self.builder, Value(I64, name="credit"), Value(BOOL, name="has_run")
        entered = self._lanes_on()
        with builder.inside(Block()) as test:
            left = builder.pure("add", builder.pure("sub", credit, entered), self._lanes_on())
            builder.emit("break_if", [builder.pure("and", has_run, builder.pure("lt", left, const(I64, 0))), *outputs])
        place = self._head(body)
        body.ops[place:place] = test.ops
        body.params, body.yields = [*body.params, credit, has_run], [*body.yields, left, _TRUE]
        scaled = builder.pure("mul", entered, const(I64, math.ceil(patience * 2**_PATIENCE_BITS)))
        return [builder.pure("shr", scaled, const(I64, _PATIENCE_BITS)), _FALSE]

    def _lanes_on(self) -> Value:
        return self.builder.emit("lanes_with", [_TRUE], [I64]).result

    def _head(self, body: Block) -> int:
        """The operations that end with a loop's own test, if they are few. Lanes that fail it should not wait."""
        ops = [*itertools.takewhile(lambda op: self._repeats(op) and not op.blocks, body.ops)]
        costs = itertools.accumulate(op.cost for op in ops)
        ends = (
            place
            for place, cost in enumerate(costs, 1)
            if ops[place - 1].code == "break_if" and cost <= _COSTLIEST_HEAD
        )
        return max(ends, default=0)
