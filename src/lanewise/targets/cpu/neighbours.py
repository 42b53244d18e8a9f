"""Finds the loads or stores of a block whose cells lie side by side, such as red, green and blue."""

from collections.abc import Sequence

from lanewise.analysis.shapes import Shapes
from lanewise.ir import Buffer, Const, Op, Space, Value
from lanewise.ir.algebra import split_constant
from lanewise.ir.operations import ACCESSES, ORDERS

from .gang import Gang
from .spans import is_span

_LONGEST_SET = 4


def interleaved_stores(gang: Gang, ops: Sequence[Op]) -> dict[Op, list[Op]]:
    """Strided stores that leave no gap between them. The last of a set does them all, and the others none."""
    sets: dict[Op, list[Op]] = {}
    pending: dict[tuple[Buffer, Value], dict[int, Op]] = {}
    memory_of = gang.frame.function.memory_of
    for op in ops:
        if op.code not in ("load", "store"):
            if any(inner.has(ACCESSES | ORDERS) or inner.code == "break_if" for inner in op.walk()):
                pending.clear()
            continue
        base, field = split_constant(op.args[0])
        key, stride = (op.buffer, base), abs(gang.shapes[op.args[0]] or 0)
        for other, fields in list(pending.items()):
            if field in fields if other == key else memory_of(other[0]) == memory_of(op.buffer):
                del pending[other]
        if op.code == "store" and stride > 1 and is_span(gang.shapes, op):
            fields = pending.setdefault(key, {})
            fields[field] = op
            if len(fields) == stride == max(fields) - min(fields) + 1:
                sets.update(dict.fromkeys(fields.values(), []))
                sets[op] = [fields[place] for place in sorted(fields)]
                del pending[key]
    return sets


def neighbouring_loads(shapes: Shapes, ops: Sequence[Op]) -> dict[Op, list[Op]]:
    """Gathers that each lane can do with one wider load. The first of a set does them all, and the others none."""
    sets: dict[Op, list[Op]] = {}
    stretches: list[dict[tuple[Buffer, Value], dict[int, Op]]] = [{}]
    for op in ops:
        if op.code == "load":
            base, field = split_constant(op.args[0])
            is_gather = shapes[base] != 0 and not is_span(shapes, op) and shapes.likely[base] not in (0, 1)
            if is_gather and op.buffer.space is not Space.PRIVATE and not isinstance(base, Const):
                stretches[-1].setdefault((op.buffer, base), {}).setdefault(field, op)
        elif not op.is_pure and not (op.code == "store" and _is_elsewhere(shapes, op, stretches[-1])):
            # A later load may depend on this check, or see this store.
            stretches.append({})
    for fields in (fields for stretch in stretches for fields in stretch.values()):
        left = set(fields)
        for field in sorted(fields):
            run: list[Op] = []
            while field + len(run) in left and len(run) < _LONGEST_SET:
                left.remove(field + len(run))
                run.append(fields[field + len(run)])
            if len(run) > 1:
                sets.update(dict.fromkeys(run, []))
                sets[next(op for op in fields.values() if op in run)] = run
    return sets


def _is_elsewhere(shapes: Shapes, store: Op, loads: dict[tuple[Buffer, Value], dict[int, Op]]) -> bool:
    return shapes.function.is_alone(store.buffer) and all(buffer is not store.buffer for buffer, _ in loads)
