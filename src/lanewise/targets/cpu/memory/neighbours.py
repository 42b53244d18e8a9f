"""Finds the loads, stores or tallies of a block whose cells lie side by side, such as red, green and blue."""

from collections.abc import Container, Iterator, Sequence

from lanewise.analysis.shapes import Shapes
from lanewise.ir import Buffer, Const, Op, Space, Value
from lanewise.ir.algebra import split_constant
from lanewise.ir.operations import ACCESSES, FAULTS, ORDERS, WRITES

from .spans import is_span
from .transposition import BLOCK_BYTES, LINE_BYTES

_LONGEST_ODD_SET = 4
_MOST_TALLIES = 12

_Key = tuple[Buffer, Value]
_Fields = dict[int, Op]
"""Accesses that may all happen at once, in program order, by the constant part of their offsets."""


def neighbouring_stores(shapes: Shapes, ops: Sequence[Op]) -> dict[Op, list[Op]]:
    """Stores that each lane, or the whole gang, can do as one. The last of a set does them all, and the others none."""
    memory_of = shapes.function.memory_of
    closed: list[_Fields] = []
    pending: dict[_Key, _Fields] = {}
    for op in ops:
        if op.code not in ("load", "store"):
            if op.code == "break_if" or any(
                inner.has(ACCESSES | ORDERS) and not _reads_table(inner) for inner in op.walk()
            ):
                closed += pending.values()
                pending.clear()
            continue
        base, field = split_constant(op.args[0])
        key = op.buffer, base
        for other, fields in list(pending.items()):
            if field in fields if other == key else memory_of(other[0]) == memory_of(op.buffer):
                closed.append(pending.pop(other))
        if op.code == "store" and op.buffer.space is not Space.PRIVATE and shapes[base] not in (0, 1, -1):
            pending.setdefault(key, {})[field] = op
    sets: dict[Op, list[Op]] = {}
    for fields in (*closed, *pending.values()):
        first = next(iter(fields.values()))
        stride, size = _step(shapes, first), first.buffer.type.size
        for run in _runs(fields, stride or LINE_BYTES // size):
            is_wide = size >= 4 and (len(run) == 2 or len(run) * size % BLOCK_BYTES == 0)
            if len(run) == stride if stride else is_wide:
                sets.update(dict.fromkeys(run, []))
                sets[next(op for op in reversed(fields.values()) if op in run)] = run
    return sets


def neighbouring_tallies(shapes: Shapes, ops: Sequence[Op], copied: Container[Buffer]) -> dict[Op, list[Op]]:
    """Scattered atomics on a thread's own copy that one loop over the lanes can do. The last of a set does them all.

    Neighbouring lanes often update one cell, and wait for each other; a lane's own cells do not.
    """
    sets: list[_Fields] = []
    pending: dict[Buffer, tuple[Value, _Fields]] = {}
    for op in ops:
        if op.code == "atomic" and op.buffer in copied and shapes[op.args[0]] is None:
            base, field = split_constant(op.args[0])
            known, fields = pending.get(op.buffer, (None, {}))
            if known is not base or field in fields or len(fields) == _MOST_TALLIES:
                pending[op.buffer] = base, (fields := {})
                sets.append(fields)
            fields[field] = op
        elif op.code in ("atomic", "break_if") or op.blocks:
            pending.clear()
    runs = ([*fields.values()] for fields in sets if len(fields) > 1)
    return {op: run if op is run[-1] else [] for run in runs for op in run}


def _step(shapes: Shapes, op: Op) -> int:
    """The cells from one lane to the next, if those are few."""
    return abs(shapes[op.args[0]] or 0) if is_span(shapes, op) else 0


def _reads_table(op: Op) -> bool:
    return op.code == "load" and op.buffer.space is Space.TABLE


def neighbouring_loads(shapes: Shapes, ops: Sequence[Op]) -> dict[Op, list[Op]]:
    """Gathers that each lane can do with wider loads. The first of a set does them all, and the others none."""
    memory_of = shapes.function.memory_of
    closed: list[_Fields] = []
    pending: dict[_Key, tuple[_Fields, set[int]]] = {}
    for op in ops:
        if op.code == "load":
            base, field = split_constant(op.args[0])
            is_gather = shapes[base] != 0 and not is_span(shapes, op) and shapes.likely[base] not in (0, 1)
            if is_gather and op.buffer.space is not Space.PRIVATE and not isinstance(base, Const):
                if field in pending.get((op.buffer, base), ({}, ()))[1]:
                    closed.append(pending.pop((op.buffer, base))[0])
                pending.setdefault((op.buffer, base), ({}, set()))[0].setdefault(field, op)
        elif op.code == "store":
            base, field = split_constant(op.args[0])
            for key, (_, stored) in list(pending.items()):
                if key == (op.buffer, base):
                    stored.add(field)
                elif memory_of(key[0]) == memory_of(op.buffer):
                    closed.append(pending.pop(key)[0])
        elif op.code in ("break_if", "loop") or any(inner.has(WRITES | ORDERS | FAULTS) for inner in op.walk()):
            # A later load may depend on this check, or see this store.
            closed += (fields for fields, _ in pending.values())
            pending.clear()
    sets: dict[Op, list[Op]] = {}
    for fields in (*closed, *(fields for fields, _ in pending.values())):
        for run in _runs(fields, LINE_BYTES // next(iter(fields.values())).buffer.type.size):
            if len(run) > 1:
                sets.update(dict.fromkeys(run, []))
                sets[next(op for op in fields.values() if op in run)] = run
    return sets


def _runs(fields: _Fields, longest: int) -> Iterator[list[Op]]:
    """Neighbours in order: `longest` of them, or whole blocks, or else a few."""
    left = sorted(fields)
    while left:
        length = next((k for k in range(1, len(left)) if left[k] != left[0] + k or k == longest), len(left))
        block = BLOCK_BYTES // fields[left[0]].buffer.type.size
        length = length if length == longest else length // block * block or min(length, _LONGEST_ODD_SET)
        yield [fields[field] for field in left[:length]]
        del left[:length]
