"""Which loops the device's compiler is asked to unroll, or to leave alone."""

from lanewise.ir import Const, Op, Space
from lanewise.ir.operations import SYNCHRONISES

from .limits import Limits

_LARGEST_UNROLLED_LOOP = 5000
_FOLDING_SHARE = 0.05


def loop_hint(loop: Op, limits: Limits) -> str:
    if _is_worth_unrolling(loop):
        return '_Pragma("unroll") '
    stays_rolled = not limits.unrolls_barriers and any(op.has(SYNCHRONISES) for op in loop.walk())
    return '_Pragma("unroll 1") ' if stays_rolled else ""


def _is_worth_unrolling(loop: Op) -> bool:
    """For a loop that is too large for the passes to unroll: whether much of it would then fold into constants."""
    body = loop.blocks[0]
    passes = loop.passes
    if not isinstance(passes, int) or passes * sum(1 for _ in body.walk()) > _LARGEST_UNROLLED_LOOP:
        return False
    variables = {p: (first, then) for p, first, then in zip(body.params, loop.args, body.yields, strict=True)}
    constant = {param for param, (first, _) in variables.items() if isinstance(first, Const)}
    while True:
        known = set(constant)
        for op in body.ops:
            if op.is_pure and op.args and all(arg in known or isinstance(arg, Const) for arg in op.args):
                known.add(op.result)
        if not (lost := {param for param in constant if variables[param][1] not in known}):
            accesses = (op for op in body.walk() if op.code in ("load", "store") and op.buffer.space is Space.PRIVATE)
            # With constant indexes, a private array needs no memory.
            if (indexes := {op.args[0] for op in accesses if not isinstance(op.args[0], Const)}) and indexes <= known:
                return True
            return sum(value.type.is_float for value in known - constant) >= _FOLDING_SHARE * len(body.ops)
        constant -= lost
