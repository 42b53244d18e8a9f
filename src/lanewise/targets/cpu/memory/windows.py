"""Gathers whose lanes probably lie close together, as when an image is resized: two plain loads and a permute."""

from collections.abc import Callable

from lanewise.analysis.shapes import Shapes
from lanewise.ir import I32, Op, Space, Value
from lanewise.ir.algebra import number
from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.writing.assembler import scalar_type
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.registers import join

from .spans import is_on_one_page, moved
from .tables import permute

_ROUNDINGS = ("cast", "floor", "ceil", "trunc", "rint")
_WITH_A_FIXED_VALUE = ("add", "sub", "min", "max", "shr", "quot", "floordiv")


def is_window(shapes: Shapes, isa: Isa, op: Op) -> bool:
    """Whether it is a gather at an offset that only scales and rounds a neighbour's place."""
    can_permute = isa.has("avx2") and not isa.serial
    if op.code != "load" or op.buffer.space is not Space.ARGUMENT or op.buffer.type.size > 4 or not can_permute:
        return False
    offset = op.args[0]
    return shapes[offset] is None and shapes.likely[offset] != 1 and _is_smooth(offset, shapes)


def _is_smooth(value: Value, shapes: Shapes, depth: int = 24) -> bool:
    op = value.op
    if shapes[value] is not None or op is None or not depth:
        return shapes[value] == 1
    moving = [arg for arg in op.args[op.code == "select" :] if shapes[arg] != 0]
    if op.code in ("mul", "div"):
        is_gentle = value.type.is_float or 0 < (number(op.args[1]) or 0) <= 4
    else:
        is_gentle = op.code in (*_ROUNDINGS, *_WITH_A_FIXED_VALUE, "select")
    is_falling = op.code in ("sub", "div", "quot", "floordiv", "shr") and moving != op.args[:1]
    return is_gentle and not is_falling and len(moving) == 1 and _is_smooth(moving[0], shapes, depth - 1)


def load_window(gang: Gang, op: Op, otherwise: Callable[[], list[str]]) -> list[str]:
    """For a whole number of registers, with all lanes on, and an offset of 32 bits."""
    asm, type, lanes = gang.asm, op.buffer.type, gang.isa.lanes
    words, offsets, starts = gang.vector_of(I32), gang.vector(op.args[0]), range(0, gang.width, lanes)
    firsts = asm.shuffle(words, offsets, "poison", [lane - lane % lanes for lane in range(gang.width)])
    places = asm.let(f"sub {words} {offsets}, {firsts}")
    is_near = gang.all(asm.let(f"icmp ult {words} {places}, {gang.splat(I32, 2 * lanes)}"))
    pointers = []
    for start in starts:
        first = gang.lane(op.args[0], str(start))
        pointers.append(asm.let(f"getelementptr {scalar_type(type)}, ptr {gang.frame.pointer(op.buffer)}, i32 {first}"))
        is_near = asm.let(f"and i1 {is_near}, {is_on_one_page(gang, type, pointers[-1], 2 * lanes - 1)}")

    def register(pointer: str) -> str:
        cells = asm.let(f"load <{lanes} x i{type.bits}>, ptr {pointer}, align {type.size}")
        return cells if type.size == 4 else asm.let(f"zext <{lanes} x i{type.bits}> {cells} to <{lanes} x i32>")

    def permuted() -> list[str]:
        width, gang.width, parts = gang.width, lanes, []
        for start, pointer in zip(starts, pointers, strict=True):
            window = [register(moved(gang, type, pointer, cells)) for cells in (0, lanes)]
            parts.append(permute(gang, I32, window, asm.shuffle(words, places, "poison", range(start, start + lanes))))
        gang.width, conversion = width, "bitcast" if type.size == 4 else "trunc"
        return [asm.let(f"{conversion} {words} {join(asm, 'i32', lanes, parts)} to {gang.vector_of(type)}")]

    def gathered() -> list[str]:
        with gang.scope(None):
            return otherwise()

    return asm.either(is_near, [gang.vector_of(type)], permuted, gathered)
