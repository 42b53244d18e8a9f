"""Which loops the device's compiler is asked to unroll, or to leave alone."""

import math

from lanewise.ir import Const, Function, Op, Space
from lanewise.ir.operations import SYNCHRONISES

from .limits import Limits

_LARGEST_UNROLLED_LOOP, _MOST_UNROLLED = 5000, 12_000
"""Operations, of one loop and of a kernel. NVIDIA's compile time grows much faster than their number."""
_FOLDING_SHARE = 0.05


def loop_hints(function: Function, limits: Limits) -> dict[Op, str]:
    loops = [op for op in function.body.walk() if op.code == "loop"]
    rolled = (loop for loop in loops if not limits.unrolls_barriers and any(op.has(SYNCHRONISES) for op in loop.walk()))
    hints, room = dict.fromkeys(rolled, '_Pragma("unroll 1") '), float(_MOST_UNROLLED)
    for loop in sorted(filter(_is_worth_unrolling, loops), key=_unrolled_size):
        if (room := room - _unrolled_size(loop)) >= 0:
            hints[loop] = '_Pragma("unroll") '
    return hints


def _unrolled_size(loop: Op) -> float:
    return loop.passes * sum(1 for _ in loop.blocks[0].walk()) if isinstance(loop.passes, int) else math.inf


def _is_worth_unrolling(loop: Op) -> bool:
    """For a loop that is too large for the passes to unroll: whether much of it would then fold into constants."""
    body = loop.blocks[0]
    if _unrolled_size(loop) > _LARGEST_UNROLLED_LOOP:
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
