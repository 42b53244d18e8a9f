"""Recognises the loops that `range` makes: a counter moves by a constant step until it reaches a fixed stop."""

from typing import NamedTuple

from lanewise.ir import I64, Block, Op, Value
from lanewise.ir.algebra import operands, split_constant

from .access import defined_in


class Counted(NamedTuple):
    counter: Value
    place: int
    """The counter's, among the loop's variables."""
    stop: Value
    step: int
    exit: Op
    is_plain: bool
    """The loop has no other exit, and a pass does nothing before it."""


def is_inside(value: Value, body: Block) -> bool:
    return value in body.params or value.op in body.ops


def counted(loop: Op) -> Counted | None:
    body = loop.blocks[0]
    exits = [op for op in body.ops if op.code == "break_if"]
    test = operands(exits[0].args[0], "le") if exits else []
    falls = bool(test) and is_inside(test[0], body)
    stop, counter = test[::-1] if falls else test or (None, None)
    if stop is None or counter not in body.params or is_inside(stop, body) or stop.type is not I64:
        return None
    place = body.params.index(counter)
    base, step = split_constant(body.yields[place])
    if base is not counter or not step or falls != (step < 0):
        return None
    is_plain = len(exits) == 1 and all(op.is_pure for op in body.ops[: body.ops.index(exits[0])])
    return Counted(counter, place, stop, step, exits[0], is_plain)


def counted_upwards(loop: Op) -> Counted | None:
    """A plain one, by steps of 1, that can be cut anywhere: it gives nothing of a pass but its other variables."""
    count, body = counted(loop), loop.blocks[0]
    if count is None or not count.is_plain or count.step != 1:
        return None
    variables = set(body.params) - {count.counter}
    return count if (defined_in(body) - variables).isdisjoint(count.exit.args[1:]) else None
