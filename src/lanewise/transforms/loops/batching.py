"""Runs the passes of a counted loop several at a time, with their loads first, where they overlap and can be wide.

A check on such a load does not fault in a batch. It ends the batches, and the loop that takes the last few passes
comes to the same check in its proper order.

A *ragged* batch may reach past the loop's end, and leaves no last passes. Its surplus passes repeat the loads of the
last real one, and skip the rest.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from lanewise.analysis.access import constant_buffers
from lanewise.analysis.cost import nested_passes
from lanewise.analysis.counted import counted, is_inside
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Buffer, Function, Op, Space, Value, const
from lanewise.ir.algebra import number
from lanewise.ir.bounds import Bound, Passes
from lanewise.ir.operations import ACCESSES, ORDERS, SYNCHRONISES
from lanewise.transforms.scalar.layout import is_large
from lanewise.transforms.scalar.simplify import Simplifier

_BATCH = 4
_LARGEST_BODY = 120
_LARGEST_LINE = 1200
_DEEP_BATCH, _LARGEST_DEEP_BATCH = 64, 2600
_LONG_LOOP, _MUCH_WORK = 1024, 1 << 16
"""In passes: of one item, and of a launch."""
_LONGEST_STEP = 8
"""In cells. Beyond it, a batch's loads have no more in common than any others."""


@dataclass(frozen=True)
class _Walk:
    """A loop whose `counter` changes by `direction`, 1 or -1, and whose passes start by testing it against `stop`."""

    counter: Value
    stop: Value
    direction: int
    line_passes: int
    """The passes in which its slowest walk goes through a cache line."""
    early: list[Op]
    """The operations of a pass that need nothing of the passes before it."""
    late: list[Op]


def batch_loops(
    function: Function,
    assumptions: Assumptions,
    wanted: Callable[[Op], bool] = lambda load: True,
    most_passes: int = _BATCH,
    ragged: Collection[Op] = (),
    whole_lines: bool = False,
    deep: Collection[Op] = (),
) -> Function:
    """Batches the innermost loops that have a `wanted` access which walks through an argument.

    With `whole_lines`, a batch of a long loop takes a whole cache line of each walk, and stores count too.
    Without, a loop that follows a list of indexes is batched whatever its steps.
    The `deep` loops get long batches, whatever their loads' steps.
    """
    loops = (op for op in function.body.walk() if op.code == "loop")
    found = {op: loop for op in loops if (loop := _walk(function, op, wanted, whole_lines, op in deep))}
    long = {op for op in found if op.passes is None or assumptions.worthwhile(op.passes - 2 * _BATCH)}
    innermost = {op: found[op] for op in long if long.isdisjoint(op.blocks[0].walk())}
    if not (innermost and is_heavy(function, assumptions)):
        return function
    counts = {}
    for op, loop in innermost.items():
        size, count = sum(1 for _ in op.blocks[0].walk()), most_passes
        if whole_lines and op.passes is not None and assumptions.worthwhile(op.passes - 2 * loop.line_passes):
            count = loop.line_passes
        while count > _BATCH and count * size > (_LARGEST_LINE if whole_lines else _BATCH * _LARGEST_BODY):
            count //= 2
        counts[op] = min(_DEEP_BATCH, 1 << (_LARGEST_DEEP_BATCH // size).bit_length() - 1) if op in deep else count
    return _Batcher(function, assumptions, innermost, counts, ragged).run()


def is_heavy(function: Function, assumptions: Assumptions) -> bool:
    """Whether the launch repays tuning: it has many items, or a few with long loops."""
    if assumptions.worthwhile(is_large(function, assumptions)):
        return True
    long_loop = has_long_loop(function, assumptions)
    work = assumptions.product(is_large(function, assumptions, 0), long_loop + _LONG_LOOP)
    return assumptions.worthwhile(long_loop) or (work is not None and assumptions.worthwhile(work - _MUCH_WORK))


def has_long_loop(function: Function, assumptions: Assumptions) -> Bound:
    """The claim that an item makes many passes of some loop whose length is known."""
    passes = nested_passes(function.body, assumptions).values()
    return max(passes, key=lambda bound: assumptions.values(bound)[-1], default=0) - _LONG_LOOP


def _walk(function: Function, loop: Op, wanted: Callable[[Op], bool], whole_lines: bool, is_deep: bool) -> _Walk | None:
    body, count = loop.blocks[0], counted(loop)
    inside = list(body.walk())
    if count is None or not count.is_plain or count.step not in ((1, -1) if whole_lines else (1,)):
        return None
    if len(inside) > _LARGEST_BODY or any(op.has(SYNCHRONISES) for op in inside):
        return None
    counter = count.counter
    constant, waiting = constant_buffers(function), set(body.params) - {counter}
    updates = _updates(function, body, counter)
    early: list[Op] = []
    late: list[Op] = []
    for op in body.ops:
        is_free = op.is_pure or op.code == "check" or op in updates or (op.code == "load" and op.buffer in constant)
        if is_free and waiting.isdisjoint(op.args):
            early.append(op)
        elif op is not count.exit:
            late.append(op)
            waiting.update(op.results)
    # A load may owe its safety to a check before it, if that is not in a branch or is the user's own.
    if any(op.code == "check" and (op is outer or op.fault.explicit) for outer in late for op in outer.walk()):
        return None
    accesses = [op for op in (body.ops if whole_lines else early) if op.code in ("load", "store")]
    steps = {op: abs(_step(op.args[0], counter, body) or 0) for op in accesses if op.buffer.space is Space.ARGUMENT}
    walks = [step * op.buffer.type.size for op, step in steps.items() if 0 < step <= _LONGEST_STEP and wanted(op)]
    line_passes = 1 << (min(max(64 // min(walks, default=1), _BATCH), 16).bit_length() - 1)
    pays = walks or (is_deep and steps) or (not whole_lines and _follows_indexes(early, counter))
    return _Walk(counter, count.stop, count.step, line_passes, early, late) if pays else None


def _follows_indexes(ops: list[Op], counter: Value) -> bool:
    """Whether a pass loads the place of another load, and so waits for memory twice."""
    depths = {counter: 0}
    for op in ops:
        if known := [depths[arg] for arg in op.args if arg in depths]:
            depths |= dict.fromkeys(op.results, max(known) + (op.code == "load" and op.buffer.space is Space.ARGUMENT))
    return max(depths.values()) > 1


def _updates(function: Function, body: Block, counter: Value) -> set[Op]:
    """The loads that come first to their memory in a pass, where each pass touches only a cell of its own there."""
    inside = list(body.walk())
    by_memory: dict[Buffer | int, list[Op]] = {}
    for op in inside if not any(op.has(ORDERS) for op in inside) else ():
        if op.has(ACCESSES) and op.buffer.space is Space.ARGUMENT:
            by_memory.setdefault(function.memory_of(op.buffer), []).append(op)
    return {
        first
        for first, *others in by_memory.values()
        if first.code == "load"
        and 0 < abs(_step(first.args[0], counter, body) or 0) <= _LONGEST_STEP
        and all(op.buffer is first.buffer and op.args[0] is first.args[0] for op in others)
    }


def _step(value: Value, counter: Value, body: Block) -> int | None:
    """How much `value` grows from one pass to the next, if that is a constant."""
    if value is counter or not is_inside(value, body):
        return int(value is counter)
    if value.op is None or value.op.code not in ("add", "mul"):
        return None
    first, second = (_step(arg, counter, body) for arg in value.op.args)
    if first is None or second is None:
        return None
    if value.op.code == "add" or first == second == 0:
        return first + second
    factor = number(value.op.args[1])
    return None if factor is None else first * factor


class _Batcher(Simplifier):
    def __init__(
        self,
        function: Function,
        assumptions: Assumptions,
        loops: dict[Op, _Walk],
        counts: dict[Op, int],
        ragged: Collection[Op],
    ) -> None:
        super().__init__(function)
        self.assumptions, self.loops, self.counts, self.ragged = assumptions, loops, counts, ragged

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return super().rewrite(op)
        builder, source, loop = self.builder, op.blocks[0], self.loops[op]
        count, stop, is_ragged, direction = self.counts[op], self.new(loop.stop), op in self.ragged, loop.direction
        # The clamp keeps the difference from wrapping.
        clamp, limit = ("max", I64.min + count) if direction > 0 else ("min", I64.max - count)
        end = self._plus(builder.pure(clamp, stop, const(I64, limit)), direction * (1 - count))
        position = source.params.index(loop.counter)
        self._forget(source.walk())
        with builder.inside(Block([Value(param.type, name=param.name) for param in source.params])) as body:
            places = [body.params[position]]
            builder.emit(
                "break_if", [builder.pure("le", *(stop if is_ragged else end, places[0])[::direction]), *body.params]
            )
            while len(places) < count:
                place = self._plus(places[-1], direction)
                places.append(builder.pure("min", place, self._plus(stop, -1)) if is_ragged else place)
            body.yields, late = body.params, Block(ops=loop.late, yields=source.yields)
            for step, own in enumerate(self._early(loop, places, body.params)):
                self.bind(source.params, body.yields)
                self.mapping.update(own)
                if is_ragged and step:
                    is_real = builder.pure("lt", places[step - 1], places[step])
                    body.yields = list(builder.branch(is_real, self.nested(late), Block(yields=body.yields)))
                else:
                    body.yields = self.inline(late)
                body.yields[position] = self._plus(places[step], direction)
        builder.site = op.site
        types = [param.type for param in source.params]
        batches = None if op.passes is None else self.assumptions.quotient(op.passes + count, count)
        reached = builder.emit("loop", self.news(op.args), types, None if batches is None else Passes(batches), [body])
        rest = Op("loop", reached.results, [result.type for result in op.results], Passes(count), op.site, op.blocks)
        return super().rewrite(rest)

    def _plus(self, value: Value, constant: int) -> Value:
        return self.builder.pure("add", value, const(I64, constant))

    def _early(self, loop: _Walk, places: list[Value], state: list[Value]) -> list[dict[Value, Value]]:
        """Emits each early operation for all the passes in turn, and gives each pass's values."""
        builder = self.builder
        passes = [{loop.counter: place} for place in places]
        for op in loop.early:
            builder.site = op.site
            if op.code == "check" and (self.source.signature.checked or op.fault.explicit):
                conditions = [own.get(op.args[0], self.new(op.args[0])) for own in passes]
                passed = functools.reduce(functools.partial(builder.pure, "and"), conditions)
                builder.emit("break_if", [builder.pure("not", passed), *state])
                continue
            for own in passes:
                self.mapping.update({arg: own[arg] for arg in op.args if arg in own})
                self.bind(op.results, super().rewrite(op))
                own.update(zip(op.results, self.news(op.results), strict=True))
        return passes
