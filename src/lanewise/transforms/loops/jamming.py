"""Runs several passes of a counted loop side by side, as far as they need nothing of each other.

Their inner loops become one, which loads what they have in common once: a point's features, say, for several centres.
Their branches for rare inputs can then share a test.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lanewise.analysis.access import constant_buffers
from lanewise.analysis.counted import counted
from lanewise.analysis.shapes import Neighbours, Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Buffer, Function, Op, Space, Value, const
from lanewise.ir.operations import STEERS, SYNCHRONISES
from lanewise.transforms.items.coarsen import Jam
from lanewise.transforms.scalar.layout import is_large
from lanewise.transforms.scalar.simplify import Simplifier

_PASSES, _SHARING_PASSES = 4, 8
_LARGEST_BODY = 300


@dataclass(frozen=True)
class _Split:
    """A loop that starts each pass by leaving if `counter`, which goes up by 1, has reached `stop`."""

    counter: Value
    stop: Value
    free: Function
    """Its body is what a pass can do ahead of the passes before it, given the counter."""
    rest: Block
    count: int = _PASSES


def jam_passes(
    lanes: Shapes, assumptions: Assumptions, forced: bool, is_rare: Callable[[Op], bool] = lambda op: False
) -> Function:
    """`is_rare` names the branches that the target would join."""
    function, constant = lanes.function, constant_buffers(lanes.function)
    if function.tile and not forced:  # It has its items side by side already.
        return function
    chosen: dict[Op, _Split] = {}
    covered: set[Op] = set()
    for op in function.body.walk():
        if op.code == "loop" and op not in covered and (split := _split(function, op, constant)):
            if count := _count(op, split, lanes, assumptions, is_rare) or _PASSES * forced:
                chosen[op] = dataclasses.replace(split, count=count)
                covered.update(op.walk())
    return _Jammer(function, chosen).run() if chosen else function


def _split(function: Function, loop: Op, constant: set[Buffer]) -> _Split | None:
    body, count = loop.blocks[0], counted(loop)
    inside = list(body.walk())
    if count is None or not count.is_plain or count.step != 1:
        return None
    if len(inside) > _LARGEST_BODY or any(op.has(SYNCHRONISES) for op in inside):
        return None
    # A load may owe its safety to a check, of its own pass or of one before it.
    if any(op.code == "check" for op in inside):
        return None

    def has_no_effect(op: Op) -> bool:
        if op.code == "load":
            return op.buffer in constant and op.buffer.space is not Space.PRIVATE
        return op.is_pure or (op.has(STEERS) and (op.code != "loop" or op.passes is not None))

    waiting = set(body.params) - {count.counter}
    free, rest = Block([count.counter]), Block(yields=body.yields)
    for op in (op for op in body.ops if op is not count.exit):
        inputs = (v for inner in op.walk() for v in (*inner.args, *(y for block in inner.blocks for y in block.yields)))
        if all(map(has_no_effect, op.walk())) and waiting.isdisjoint(inputs):
            free.ops.append(op)
        else:
            rest.ops.append(op)
            waiting.update(op.results)
    return _Split(count.counter, count.stop, dataclasses.replace(function, body=free), rest)


def _across_passes(split: _Split) -> Shapes:
    return Shapes(split.free, Neighbours(lambda op: 0))


def _count(loop: Op, split: _Split, lanes: Shapes, assumptions: Assumptions, is_rare: Callable[[Op], bool]) -> int:
    """The passes to run side by side, or 0."""
    passes, ops = _across_passes(split), split.free.body.ops
    loops = (op for op in ops if op.code == "loop" and op not in passes.divergent_loops)
    loads = (op for loop in loops for op in loop.blocks[0].ops if op.code == "load")
    shares = any(passes[op.args[0]] == 0 and lanes[op.args[0]] != 0 for op in loads)
    if loop.passes is None or not (shares or any(is_rare(op) and passes[op.args[0]] != 0 for op in ops)):
        return 0
    counts = (_SHARING_PASSES, _PASSES) if shares and not any(map(is_rare, loop.walk())) else (_PASSES,)
    large = is_large(split.free, assumptions)
    return next((count for count in counts if assumptions.worthwhile(loop.passes - count, large)), 0)


class _Jammer(Simplifier):
    def __init__(self, function: Function, loops: dict[Op, _Split]) -> None:
        super().__init__(function)
        self.loops = loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return super().rewrite(op)
        builder, source, split = self.builder, op.blocks[0], self.loops[op]
        # The maximum keeps the difference from wrapping.
        stop = builder.pure("max", self.new(split.stop), const(I64, I64.min + split.count))
        end = builder.pure("add", stop, const(I64, 1 - split.count))
        self._forget(source.walk())
        with builder.inside(Block([Value(param.type, name=param.name) for param in source.params])) as body:
            first = body.params[source.params.index(split.counter)]
            builder.emit("break_if", [builder.pure("le", end, first), *body.params])
            jam = Jam(split.free, axis=-1, factor=split.count, whole_axis=True)
            jam.builder, jam.versions, jam.shapes = builder, self.versions, _across_passes(split)
            places = (builder.pure("add", first, const(I64, step)) for step in range(split.count))
            jam.mappings = [{**self.mapping, split.counter: place} for place in places]
            jam.jam(split.free.body.ops)
            body.yields, outer = body.params, self.mapping
            for self.mapping in jam.mappings:
                self.bind(source.params, body.yields)
                body.yields = self.inline(split.rest)
        builder.site, self.mapping = op.site, outer
        types = [param.type for param in source.params]
        reached = builder.emit("loop", self.news(op.args), types, op.attr, [body]).results
        return super().rewrite(Op("loop", reached, [result.type for result in op.results], op.attr, op.site, op.blocks))
