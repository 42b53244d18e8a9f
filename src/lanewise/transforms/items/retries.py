"""Takes each float that becomes a Python `int` to be small, which gives the ranges something to work with.

A check stands before the conversion. Where it fails, nothing is reported: the items start again in the general body.
"""

from collections.abc import Sequence

from lanewise.analysis.access import constant_buffers, read_buffers
from lanewise.analysis.dependence import Dependence
from lanewise.ir import I32, I64, Block, Const, Function, Op, Space, Value, const
from lanewise.ir.messages import RETRY
from lanewise.ir.nodes import NEAR_ZERO
from lanewise.ir.operations import ORDERS, PRINTS, WRITES
from lanewise.transforms.scalar.simplify import Simplifier


def is_retry(op: Op) -> bool:
    return op.code == "check" and op.fault is RETRY


def has_retries(function: Function) -> bool:
    return any(map(is_retry, function.body.walk()))


def lasting_effects(function: Function) -> set[Op]:
    """The operations that an item must not make twice."""
    read = set(map(function.memory_of, read_buffers(function)))
    return {
        op
        for op in function.body.walk()
        if op.has(ORDERS | PRINTS)
        or (op.has(WRITES) and op.buffer.space is Space.ARGUMENT and function.memory_of(op.buffer) in read)
    }


def expect_small_integers(function: Function) -> Function:
    ops = list(function.body.walk())
    widened = {op.args[0] for op in ops if op.code == "cast" and op.result.type is I64}
    ranged = {arg for op in ops if not _needs_no_range(op) for arg in op.args}
    ranged.update(value for op in ops for block in op.blocks for value in block.yields)
    casts = {
        op
        for op in ops
        if op.code == "cast" and op.args[0].type.is_float and not op.exact and not op.site.routine
        if (op.result.type is I64 and op.result in ranged) or (op.result.type is I32 and op.result in widened)
    }
    if not casts:
        return function
    varying = Dependence(function, constant_buffers(function)).values
    casts &= {op for op in _before(function.body, lasting_effects(function)) if op.is_pure and varying.get(op.result)}
    return _Expecter(function, casts).run() if casts else function


def _needs_no_range(op: Op) -> bool:
    """A mask of the low bits and the way back to a float are as cheap without one."""
    if op.code == "and":
        return isinstance(op.args[1], Const) and 0 <= op.args[1].value <= I32.max
    return op.code == "cast" and op.result.type.is_float


def _before(block: Block, effects: set[Op]) -> list[Op]:
    """The operations that none of these can precede."""
    ops: list[Op] = []
    for op in block.ops:
        if not effects.isdisjoint(op.walk()):
            return ops + [inner for side in op.blocks if op.code == "if" for inner in _before(side, effects)]
        ops += op.walk()
    return ops


class _Expecter(Simplifier):
    def __init__(self, function: Function, casts: set[Op]) -> None:
        super().__init__(function)
        self.casts = casts

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.casts:
            return super().rewrite(op)
        builder, x = self.builder, self.new(op.args[0])
        builder.emit("check", [builder.pure("lt", builder.pure("abs", x), const(x.type, NEAR_ZERO))], attr=RETRY)
        return [builder.cast(builder.pure("cast", x, type=I32, attr=True, exact=True), op.result.type)]
