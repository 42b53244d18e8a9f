"""Finds *tallies*: arguments that a kernel only adds to (or takes minima in, and so on) without looking.

A histogram is one, and so is a counter. A back end may work in copies of it, and merge those into it afterwards.
"""

from lanewise.ir import Buffer, Const, Function, Space, Type, const
from lanewise.ir.operations import ACCESSES

from .access import used_values

MERGEABLE = ("add", "min", "max", "and", "or", "xor")
_SUMS = {"add", "add_in_order"}
_MOST_FIXED = 16


def find_tallies(function: Function) -> dict[Buffer, str]:
    """Each tally, with its one kind of atomic."""
    ops = list(function.body.walk())
    if any(op.code == "fence" for op in ops):
        return {}
    used = used_values(function)
    kinds: dict[Buffer, set[str]] = {}
    for op in ops:
        if op.has(ACCESSES) and op.buffer.space is Space.ARGUMENT and function.is_alone(op.buffer):
            is_blind = op.code == "atomic" and op.result not in used
            kinds.setdefault(op.buffer, set()).add(op.atomic.kind if is_blind else op.code)
    return {
        buffer: max(found)
        for buffer, found in kinds.items()
        if found <= _SUMS or (buffer.type.is_integer and len(found) == 1 and found <= {*MERGEABLE})
    }


def fixed_cells(function: Function, buffer: Buffer) -> list[int]:
    """The offsets of a tally's atomics, if they are a few constants, so that registers can hold its sums."""
    offsets = {op.args[0] for op in function.body.walk() if op.code == "atomic" and op.buffer is buffer}
    cells = {offset.value for offset in offsets if isinstance(offset, Const)}
    return sorted(cells) if all(isinstance(offset, Const) for offset in offsets) and len(cells) <= _MOST_FIXED else []


def identity(kind: str, type: Type) -> Const:
    """What a copy of a tally starts as."""
    return const(type, -0.0 if type.is_float else {"min": type.max, "max": type.min, "and": -1}.get(kind, 0))
