"""A shadow holds the derivative of each cell of a buffer, at the same offset."""

import math
from collections.abc import Callable, Iterable

from lanewise.ir import F32, I64, U16, Atomic, Block, Buffer, Builder, Space, Value, const
from lanewise.ir.bfloat16 import from_bfloat16, to_bfloat16

from .levels import Level
from .partials import derivative_type


def make_shadows(level: Level, buffers: Iterable[Buffer]) -> dict[Buffer, Buffer]:
    def own(buffer: Buffer) -> Buffer:
        return Buffer(f"shadow of {buffer.name}", derivative_type(buffer.type), buffer.space, buffer.length, ndim=1)

    return {buffer: level.shadows.get(buffer) or own(buffer) for buffer in buffers}


def zero_own_shadows(b: Builder, shadows: dict[Buffer, Buffer]) -> None:
    """Those of private and local memory."""
    local = [shadow for shadow in shadows.values() if shadow.space is Space.LOCAL]
    for shadow in shadows.values():
        if shadow.space is Space.PRIVATE:
            b.emit("clear", attr=shadow)
    if local:
        b.emit("barrier")
        for shadow in local:
            _zero_together(b, shadow)
        b.emit("barrier")


def _zero_together(b: Builder, local: Buffer) -> None:
    first, items = b.pure("local_index", type=I64), math.prod(b.function.group_size or ())
    for_cells(b, first, local.length, items, lambda cell: b.store(local, cell, const(local.type, 0)))


def for_cells(b: Builder, start: Value, stop: int, step: int, body: Callable[[Value], None]) -> None:
    cell = Value(I64, name="cell")
    with b.inside(Block([cell])) as block:
        b.emit("break_if", [b.pure("le", const(I64, stop), cell)])
        body(cell)
        block.yields = [b.pure("add", cell, const(I64, step))]
    b.loop([start], block, [])


def read(b: Builder, shadow: Buffer, offset: Value) -> Value:
    return _from_cell(b, shadow, b.load(shadow, offset))


def write(b: Builder, shadow: Buffer, offset: Value, derivative: Value) -> None:
    b.store(shadow, offset, _to_cell(b, shadow, derivative))


def add(b: Builder, shadow: Buffer, offset: Value, derivative: Value) -> None:
    """Other items may be adding to the same cell."""
    term = b.cast(derivative, derivative_type(shadow.type))
    if shadow.space is Space.PRIVATE:
        write(b, shadow, offset, b.pure("add", read(b, shadow, offset), term))
    elif shadow.space is Space.LOCAL:
        b.emit("atomic", [offset, term], [shadow.type], Atomic(shadow, "add"))
    else:
        with b.inside(Block([Value(shadow.type)])) as block:
            block.yields = [_to_cell(b, shadow, b.pure("add", _from_cell(b, shadow, block.params[0]), term))]
        b.emit("update", [offset], attr=shadow, blocks=[block])


def add_unless_zero(b: Builder, shadow: Buffer, offset: Value, total: Value) -> None:
    """The cell of a load that never ran may be out of bounds, and then its total is zero."""
    with b.inside(Block()) as block:
        add(b, shadow, offset, total)
    b.branch(b.pure("ne", total, const(total.type, 0)), block, Block())


def _from_cell(b: Builder, shadow: Buffer, cell: Value) -> Value:
    if shadow.is_bfloat16:
        return from_bfloat16(b, cell)
    return b.pure("from_half", cell, type=F32) if cell.type is U16 else cell


def _to_cell(b: Builder, shadow: Buffer, derivative: Value) -> Value:
    wide = b.cast(derivative, derivative_type(shadow.type))
    if shadow.is_bfloat16:
        return to_bfloat16(b, wide)
    return b.pure("to_half", wide, type=U16) if shadow.type is U16 else wide
