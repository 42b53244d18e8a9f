"""Runs a loop that acts in few of its passes as two: one notes those passes as bits, and the other makes them.

Where lanes act in different passes, as when particles meet their neighbours, a gang would else take a branch that
cannot be predicted, and act for one or two lanes at a time. If some lane notes too many passes, or meets a check that
fails, the loop as it was takes over.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lanewise.analysis.access import constant_buffers
from lanewise.analysis.counted import Counted, counted_upwards
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, F32, I32, I64, U32, Block, Buffer, Function, Op, Value, const, undefined
from lanewise.ir.bounds import Passes
from lanewise.transforms.rewriter import mark_seldom
from lanewise.transforms.scalar.simplify import Simplifier

_BITS = 32
_FALSE = const(BOOL, False)


@dataclass(frozen=True)
class Sieve:
    count: Counted
    path: dict[Op, int]
    """The branches, one inside the other, and the side of each that leads to the action."""
    is_counter_shared: bool

    @property
    def action(self) -> Block:
        branch, side = [*self.path.items()][-1]
        return branch.blocks[side]


def sift_loops(shapes: Shapes, assumptions: Assumptions, share_of: Callable[[Op, Sieve], float]) -> Function:
    """`share_of` gives the largest share of its passes in which a lane may act, or 0 to leave a loop alone."""
    function, constants = shapes.function, constant_buffers(shapes.function)
    loops = (op for op in function.body.walk() if op.code == "loop" and not op.site.is_seldom)
    sieves = {op: sieve for op in loops if (sieve := _sieve(op, shapes, constants))}
    chosen = {op: (sieve, share) for op, sieve in sieves.items() if (share := share_of(op, sieve))}
    return _Sifter(function, assumptions, chosen).run() if chosen else function


def _sieve(loop: Op, shapes: Shapes, constants: set[Buffer]) -> Sieve | None:
    body, count = loop.blocks[0], counted_upwards(loop)
    if count is None:
        return None
    following = dict(zip(body.params, body.yields, strict=True))
    del following[count.counter]
    carried, ops, path = set(following), [op for op in body.ops if op is not count.exit], {}
    while (branch := next((op for op in reversed(ops) if not op.is_pure), None)) and branch.code == "if":
        side = int(not branch.blocks[0].ops)
        acting, idle = branch.blocks[side], branch.blocks[1 - side]
        is_free = all(_is_free(op, carried, constants) for op in ops[: ops.index(branch)])
        sources = dict(zip(branch.results, zip(acting.yields, idle.yields, strict=True), strict=True))
        sides = {param: sources.get(value, (value, value)) for param, value in following.items()}
        is_idle = not idle.ops and all(kept is param for param, (_, kept) in sides.items())
        if not is_free or not is_idle or branch.args[0] in carried:
            break
        path[branch], ops, following = side, acting.ops, {param: new for param, (new, _) in sides.items()}
    diverges = any(shapes[branch.args[0]] != 0 for branch in path)
    return Sieve(count, path, shapes[count.counter] == 0) if diverges else None


def _is_free(op: Op, carried: set[Value], constants: set[Buffer]) -> bool:
    """Whether it can run before the actions of earlier passes. Arithmetic on what those give joins `carried`."""
    inside = [*op.walk()]
    used = (value for each in inside for values in (each.args, *(b.yields for b in each.blocks)) for value in values)
    if not carried.isdisjoint(used):
        carried.update(op.results)
        return op.is_pure
    return op.code == "check" or all(
        each.buffer in constants if each.code == "load" else each.is_pure or each.code == "if" for each in inside
    )


class _Sifter(Simplifier):
    def __init__(self, function: Function, assumptions: Assumptions, loops: dict[Op, tuple[Sieve, float]]) -> None:
        super().__init__(function)
        self.assumptions, self.loops = assumptions, loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return super().rewrite(op)
        builder, pure, (sieve, share), initial = self.builder, self.builder.pure, self.loops[op], self.news(op.args)
        place, types = sieve.count.place, [value.type for value in initial]
        stop = self.new(sieve.count.stop)
        self._forget(op.walk())
        with builder.inside(Block([*map(Value, types)])) as body:
            first = body.params[place]
            # All lanes stay to the end, so that a uniform counter is uniform after it too.
            builder.emit("break_if", [pure("not", self._in_some_lane(pure("lt", first, stop))), *body.params])
            following = pure("add", pure("min", first, const(I64, I64.max - _BITS)), const(I64, _BITS))
            end = pure("max", pure("min", following, stop), first)
            count = builder.cast(pure("sub", end, first), U32)
            bits, gives_up = self._note(op, sieve, first, end)
            bits = pure("shr", bits, pure("and", pure("neg", count), const(U32, _BITS - 1)))
            if share < 1:
                most = pure("mul", count, const(U32, math.ceil(share * _BITS)))
                is_dense = pure("lt", most, pure("mul", pure("popcount", bits), const(U32, _BITS)))
                gives_up = pure("or", gives_up, is_dense)
            builder.emit("break_if", [self._in_some_lane(gives_up), *body.params])
            body.yields = self._act(op, sieve, bits, body.params)
            body.yields[place] = following if sieve.is_counter_shared else end  # Which keeps the range of the ends.
        runs = None if op.passes is None else self.assumptions.quotient(op.passes + _BITS, _BITS)
        state = builder.emit("loop", initial, types, None if runs is None else Passes(runs), [body]).results
        rest = Op("loop", state, [result.type for result in op.results], op.attr, op.site, op.blocks)
        written = len(builder.block.ops)
        results = super().rewrite(rest)
        if share >= 1:
            mark_seldom(Block(ops=builder.block.ops[written:]))
        return results

    def _in_some_lane(self, condition: Value) -> Value:
        return self.builder.pure("ne", self.builder.emit("lanes_with", [condition], [I64]).result, const(I64, 0))

    def _note(self, loop: Op, sieve: Sieve, first: Value, end: Value) -> list[Value]:
        """Gives a bit for each pass that acts, with the last pass's the highest; and whether a check fails."""
        builder, pure, source = self.builder, self.builder.pure, loop.blocks[0]
        with builder.inside(Block([Value(I64), Value(U32)])) as body:
            counter, bits = body.params
            builder.emit("break_if", [pure("le", end, counter), bits, _FALSE])
            self.mapping.update({param: undefined(param.type) for param in source.params})
            self.mapping[sieve.count.counter] = counter
            ops = [op for op in source.ops if op is not sieve.count.exit]
            noted, fails = self._test(ops, sieve, pure("shr", bits, const(U32, 1)))
            builder.site = loop.site
            if fails is not _FALSE:
                builder.emit("break_if", [fails, bits, const(BOOL, True)])
            body.yields = [pure("add", counter, const(I64, 1)), noted]
        return builder.emit("loop", [first, const(U32, 0)], [U32, BOOL], Passes(_BITS), [body]).results

    def _test(self, ops: list[Op], sieve: Sieve, bits: Value) -> tuple[Value, Value]:
        """The bits, with the highest set if the pass acts; and whether it fails a check before that."""
        builder, op = self.builder, next(op for op in ops if op in sieve.path or self._may_fault(op))
        self.inline(Block(ops=ops[: ops.index(op)]))
        builder.site, side = op.site, sieve.path.get(op)
        condition = builder.pure("not", self.new(op.args[0])) if side else self.new(op.args[0])
        if side is not None and op.blocks[side] is sieve.action:
            return builder.pure("select", condition, builder.pure("or", bits, const(U32, 1 << 31)), bits), _FALSE
        with builder.inside(Block()) as then:
            then.yields = [*self._test(ops[ops.index(op) + 1 :] if side is None else op.blocks[side].ops, sieve, bits)]
        noted, fails = builder.branch(condition, then, Block(yields=[bits, const(BOOL, side is None)]))
        if then.yields[1] is _FALSE:
            return noted, builder.pure("not", condition) if side is None else _FALSE
        return noted, fails

    def _may_fault(self, op: Op) -> bool:
        return op.code == "check" and (self.source.signature.checked or op.fault.explicit)

    def _act(self, loop: Op, sieve: Sieve, noted: Value, initial: list[Value]) -> list[Value]:
        """Gives the loop's variables after the noted passes, from those at the first."""
        builder, pure, source = self.builder, self.builder.pure, loop.blocks[0]
        place, types = sieve.count.place, [value.type for value in initial]
        with builder.inside(Block([Value(U32), *map(Value, types)])) as body:
            bits, *state = body.params
            builder.emit("break_if", [pure("eq", bits, const(U32, 0)), *state])
            lowest = pure("and", bits, pure("neg", bits))
            # Few processors count zeros in vectors, but the exponent of a power of two says the same.
            real = pure("bitcast", builder.cast(builder.cast(lowest, I32), F32), type=I32)
            step = pure("and", pure("add", pure("shr", real, const(I32, 23)), const(I32, 1)), const(I32, _BITS - 1))
            self.bind(source.params, state)
            self.mapping[sieve.count.counter] = pure("add", initial[place], builder.cast(step, I64))
            body.yields = [pure("xor", bits, lowest), *self._taken(source, sieve)]
            body.yields[1 + place] = state[place]
        builder.site = loop.site
        return [*builder.emit("loop", [noted, *initial], types, Passes(_BITS), [body]).results]

    def _taken(self, block: Block, sieve: Sieve) -> list[Value]:
        """A block on the way to the action, without the tests that the pass has met."""
        if block is sieve.action:
            return self.inline(block)
        for op in block.ops:
            if op in sieve.path:
                self.bind(op.results, self._taken(op.blocks[sieve.path[op]], sieve))
            elif op.code not in ("check", "break_if"):
                self.inline(Block(ops=[op]))
        return self.news(block.yields)
