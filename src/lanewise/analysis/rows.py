"""Tells whether several launches can be one, with their arrays joined along the first axis."""

from lanewise.ir import Buffer, Function, Op, Space, Value
from lanewise.ir.operations import READS, WRITES


def row_buffers(function: Function) -> set[Buffer]:
    """The arguments of a translation in which each item keeps to the row of its first id.

    There are none if that id, or the number of rows, matters in any other way, or if it writes another argument.
    """
    if function.group_size is not None or function.signature.axes is not None:
        return set()
    ops = list(function.body.walk())
    ids = {op.result for op in ops if op.code == "global_id" and op.axis == 0}
    rows = {op.buffer for op in ops if op.code == "element" and ids.intersection(op.args[:1])}
    rows &= set(function.arguments)
    arrays = (slot.name for slot in function.slots if slot.role == "address")
    names = {name for name, buffer in zip(arrays, function.arguments, strict=True) if buffer in rows}
    slots = {op.result: function.slots[op.slot] for op in ops if op.code == "slot"}
    firsts = {x: s.role for x, s in slots.items() if s.axis == 0 and (s.role == "size" or s.name in names)}
    lengths, changed = {x for x, role in firsts.items() if role in ("size", "shape")}, ids.union(firsts)
    for op in ops:
        used = op.args
        if op.code == "element" and op.buffer in rows:
            if op.args[0] not in ids:
                return set()
            used = op.args[1:]
        elif op.code == "within" and op.args[0] in ids and op.args[1] in lengths:
            continue
        elif op.code == "check":
            used = op.args[:1]  # The rest only go into its message.
        elif op.is_pure and not op.blocks:
            changed.update(op.results if changed.intersection(used) else ())
            continue
        if changed.intersection(used) or _leaves_its_row(op, rows):
            return set()
    return set() if changed.intersection(x for op in ops for block in op.blocks for x in block.yields) else rows


def _leaves_its_row(op: Op, rows: set[Buffer]) -> bool:
    if not op.has(READS | WRITES) or op.buffer.space is not Space.ARGUMENT:
        return False
    return not _starts_at_an_element(op.args[0]) if op.buffer in rows else op.has(WRITES)


def _starts_at_an_element(offset: Value) -> bool:
    op = offset.op
    return op is not None and (op.code == "element" or (op.code == "add" and any(map(_starts_at_an_element, op.args))))
