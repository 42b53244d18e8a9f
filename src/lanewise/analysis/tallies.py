"""Finds *tallies*: arguments that a kernel only adds to (or takes minima in, and so on) without looking.

A histogram is one, and so is a counter. A back end may work in copies of it, and merge those into it afterwards.
"""

from lanewise.ir import Buffer, Const, Function, Space, Type, const
from lanewise.ir.operations import ACCESSES

from .access import used_values

_MERGEABLE = frozenset({"add", "min", "max", "and", "or", "xor"})


def find_tallies(function: Function, float_sums: bool = False) -> dict[Buffer, str]:
    """Each tally, with its one kind of atomic. Sums of floats count under `fast_math`, or if asked for."""
    ops = list(function.body.walk())
    if any(op.code == "fence" for op in ops):
        return {}
    used = used_values(function)
    kinds: dict[Buffer, set[str]] = {}
    for op in ops:
        if op.has(ACCESSES) and op.buffer.space is Space.ARGUMENT and function.is_alone(op.buffer):
            is_blind = op.code == "atomic" and op.result not in used
            kinds.setdefault(op.buffer, set()).add(op.atomic.kind if is_blind else op.code)
    # Partial sums of floats round differently from any order of single additions.
    for_floats = {"add"} if function.signature.fast_math or float_sums else set()
    return {
        buffer: min(found)
        for buffer, found in kinds.items()
        if len(found) == 1 and found <= (for_floats if buffer.type.is_float else _MERGEABLE)
    }


def identity(kind: str, type: Type) -> Const:
    """What a copy of a tally starts as."""
    return const(type, -0.0 if type.is_float else {"min": type.max, "max": type.min, "and": -1}.get(kind, 0))
