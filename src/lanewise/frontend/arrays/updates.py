"""`a[index] += v` and its like, which on an argument's element are one indivisible step."""

import operator
from collections.abc import Callable

from lanewise.frontend.context import Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.values.classes import Array, Scalar, Term
from lanewise.frontend.values.conversions import convert, number
from lanewise.frontend.values.kinds import PART_TYPE, part_count
from lanewise.ir import I64, U8, Block, Buffer, Op, Space, Value, const
from lanewise.ir.operations import WRITES

from .access import cell_offsets, from_cell, in_buffer, load, store
from .indexes import ZERO
from .reinterpreting import from_stored, refuse_if_reinterpreted, to_stored

INDIVISIBLE = (operator.add, operator.sub, operator.or_, operator.and_, operator.xor)


def update(cx: Context, element: Array, right: Callable[[], Term], combine: Callable[[Term, Term], Term]) -> None:
    """Python reads the element, evaluates `right`, and stores what `combine` makes of the two."""
    early, start = load(cx, element), len(cx.block.ops)
    operand = right()
    was_written = _watch_writes(cx, element, start)

    def plainly() -> None:
        store(cx, element, combine(early, operand))

    def update_in(buffer: Buffer) -> None:
        if buffer.space is not Space.ARGUMENT or not _emit(cx, element, buffer, lambda old: combine(old, operand)):
            plainly()

    if any(buffer.space is Space.ARGUMENT for buffer in element.buffers):
        choose(cx, was_written, plainly, lambda: in_buffer(cx, element, update_in), "The element")
    else:
        plainly()


def _emit(cx: Context, element: Array, buffer: Buffer, change: Callable[[Term], Term]) -> bool:
    """An `update` for each cell, after all that does not depend on the cells. False if the change is no pure one."""
    if buffer.is_unaligned:
        mark = Value(buffer.type)
        cx.emit("update", [element.offset], attr=buffer, blocks=[Block([mark], yields=[mark])])
        return False
    refuse_if_reinterpreted(buffer, element.kind, "An indivisible update such as `+=`")
    blocks = [Block([Value(buffer.type)]) for _ in range(part_count(element.kind))]
    with cx.inside(Block()) as trial:
        cells = (from_stored(cx, buffer, block.params[0], element.kind) for block in blocks)
        parts = tuple(from_cell(cx, cell, PART_TYPE[element.kind]) for cell in cells)
        new = convert(cx, number(change(Scalar(element.kind, parts)), "An array's element"), element.kind)
        for block, part in zip(blocks, new.parts, strict=True):
            block.yields = [to_stored(cx, buffer, part, element.kind)]
    homes = {block.params[0]: block for block in blocks}
    before: list[Op] = []
    for op in trial.ops:
        uses = (
            value for inner in op.walk() for own in (inner.args, *(b.yields for b in inner.blocks)) for value in own
        )
        needed = {homes[value] for value in uses if value in homes}
        if not needed:
            before.append(op)
        elif op.is_pure and len(needed) == 1:
            homes[op.result] = needed.pop()
            homes[op.result].ops.append(op)
        else:
            return False
    if any(homes.get(block.yields[0]) is not block for block in blocks):
        return False
    cx.block.ops += before
    for offset, block in zip(cell_offsets(cx, element), blocks, strict=True):
        cx.emit("update", [offset], attr=buffer, blocks=[block])
    return True


def _watch_writes(cx: Context, element: Array, start: int) -> bool | Value:
    """Whether the operations from `start` on write the element. If they do, Python's store undoes that."""

    def may_hit(op: Op) -> bool:
        return op.has(WRITES) and op.buffer.space is Space.ARGUMENT and op.buffer in element.buffers

    if not any(may_hit(inner) for op in cx.block.ops[start:] for inner in op.walk()):
        return False
    flag = Buffer("written", U8, Space.PRIVATE, 1)

    def copy(ops: list[Op]) -> None:
        for op in ops:
            cx.block.ops.append(op)
            for block in op.blocks:
                inner, block.ops = block.ops, []
                with cx.inside(block):
                    copy(inner)
            if may_hit(op):
                is_here = cx.pure("within", cx.pure("sub", op.args[0], element.offset), const(I64, op.buffer.cells))
                hits = cx.pure("and", is_here, cx.pure("eq", element.selector, cx.selector_of(op.buffer)))
                cx.store(flag, ZERO, cx.pure("or", cx.load(flag, ZERO), cx.cast(hits, U8)))

    ops = cx.block.ops[start:]
    del cx.block.ops[start:]
    cx.emit("clear", attr=flag)
    copy(ops)
    return cx.pure("ne", cx.load(flag, ZERO), const(U8, 0))
