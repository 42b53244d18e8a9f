"""Private arrays and spills. Cell k of all the lanes is one vector, so LLVM keeps small ones in registers.

An array that all lanes fill alike is kept once, as scalars.
"""

from lanewise.analysis.shapes import OneLane, Shapes
from lanewise.ir import I32, I64, Buffer, Const, Op, Type, Value
from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.writing.assembler import scalar_type
from lanewise.targets.cpu.writing.gang import Gang

from .gathers import gather, scatter

_LONGEST_CHAIN, _LONGEST_BLENDED = 24, 12


def is_chained(shapes: Shapes, isa: Isa, buffer: Buffer) -> bool:
    """Whether a varying index is compared with each place in turn. Without masks, a store must blend every cell."""
    is_blended = not isa.has("avx512f") and buffer in shapes.scattered_buffers
    return buffer.length <= (_LONGEST_BLENDED if is_blended else _LONGEST_CHAIN)


def _row(gang: Gang, buffer: Buffer, index: str = "i64 0") -> str:
    frame = gang.frame
    row, pointer = f"[{frame.pitch} x {scalar_type(buffer.type)}]", frame.pointer(buffer)
    which = gang.ids["gang", None] if buffer in frame.lasting else 0
    return gang.asm.let(f"getelementptr [{buffer.length} x {row}], ptr {pointer}, i64 {which}, {index}")


def _is_scalar(gang: Gang, buffer: Buffer) -> bool:
    return buffer in gang.shapes.uniform_arrays or isinstance(gang.shapes, OneLane)


def _read(gang: Gang, buffer: Buffer, row: str) -> str:
    return gang.asm.let(f"load {gang.vector_of(buffer.type)}, ptr {row}, align {buffer.type.size}")


def _write(gang: Gang, buffer: Buffer, row: str, value: str, mask: str | None) -> None:
    if mask not in (None, gang.occupied):
        old = _read(gang, buffer, row)
        # LLVM would make it one of AVX2's masked stores, which are slow on AMD's. A short array stays in registers.
        if not is_chained(gang.shapes, gang.isa, buffer) and not gang.isa.has("avx512f"):
            old = gang.asm.let(f"freeze {gang.vector_of(buffer.type)} {old}")
        value = gang.select(mask, buffer.type, value, old)
    gang.asm.do(f"store {gang.vector_of(buffer.type)} {value}, ptr {row}, align {buffer.type.size}")


def _uniform_row(gang: Gang, buffer: Buffer, offset: Value) -> str:
    if isinstance(offset, Const):
        # Out of range, it is behind a check that fails, but may be run for no lane.
        index = f"i64 {offset.value if 0 <= offset.value < buffer.length else 0}"
    else:
        index = f"{scalar_type(offset.type)} {gang.scalar(offset)}"
    if buffer in gang.shapes.uniform_arrays:
        return gang.asm.let(f"getelementptr {scalar_type(buffer.type)}, ptr {_row(gang, buffer)}, {index}")
    return _row(gang, buffer, index)


def _is_at(gang: Gang, offset: Value, place: int) -> str:
    return gang.asm.let(
        f"icmp eq {gang.vector_of(offset.type)} {gang.vector(offset)}, {gang.splat(offset.type, place)}"
    )


def _cells(gang: Gang, buffer: Buffer, offset: Value) -> tuple[Type, str]:
    type = I32 if buffer.length * gang.frame.pitch <= I32.max else I64
    asm, words, index = gang.asm, gang.vector_of(type), gang.vector(offset)
    if offset.type is not type:
        index = asm.let(f"{'trunc' if type is I32 else 'sext'} {gang.vector_of(offset.type)} {index} to {words}")
    rows = asm.let(f"mul {words} {index}, {gang.splat(type, gang.frame.pitch)}")
    return type, asm.let(f"add {words} {rows}, {gang.constants(type, range(gang.width))}")


def load(gang: Gang, op: Op) -> str:
    buffer, offset = op.buffer, op.args[0]
    if not gang.varies(op.result):
        return gang.asm.let(f"load {scalar_type(buffer.type)}, ptr {_uniform_row(gang, buffer, offset)}")
    if buffer in gang.shapes.uniform_arrays:
        return gather(gang, buffer.type, _row(gang, buffer), offset.type, gang.vector(offset))
    if gang.shapes[offset] == 0:
        return _read(gang, buffer, _uniform_row(gang, buffer, offset))
    if not is_chained(gang.shapes, gang.isa, buffer):
        return gather(gang, buffer.type, _row(gang, buffer), *_cells(gang, buffer, offset))
    result = _read(gang, buffer, _row(gang, buffer))
    for place in range(1, buffer.length):
        cell = _read(gang, buffer, _row(gang, buffer, f"i64 {place}"))
        result = gang.select(_is_at(gang, offset, place), buffer.type, cell, result)
    return result


def store(gang: Gang, op: Op) -> None:
    buffer, (offset, value) = op.buffer, op.args
    is_spill = buffer in gang.frame.spills
    if gang.shapes.spill_strides.get(buffer, 0) is not None if is_spill else _is_scalar(gang, buffer):
        gang.asm.do(f"store {scalar_type(buffer.type)} {gang.scalar(value)}, ptr {_uniform_row(gang, buffer, offset)}")
    elif is_spill:
        _write(gang, buffer, _row(gang, buffer), gang.vector(value), None)
    elif gang.shapes[offset] == 0:
        _write(gang, buffer, _uniform_row(gang, buffer, offset), gang.vector(value), gang.mask)
    elif not is_chained(gang.shapes, gang.isa, buffer):
        scatter(gang, buffer.type, _row(gang, buffer), *_cells(gang, buffer, offset), gang.vector(value))
    else:
        for place in range(buffer.length):
            chosen = gang.among_on(_is_at(gang, offset, place))
            _write(gang, buffer, _row(gang, buffer, f"i64 {place}"), gang.vector(value), chosen)


def clear(gang: Gang, op: Op, in_loop: bool) -> None:
    """In a loop, lanes that are off may have left it with the array of an earlier pass."""
    buffer = op.buffer
    is_uniform = buffer in gang.shapes.uniform_arrays
    if is_uniform or not in_loop or (gang.mask is None and gang.width == gang.frame.pitch):
        size = buffer.length * (1 if is_uniform else gang.frame.pitch) * buffer.type.size
        gang.asm.call("void", "llvm.memset.p0.i64", f"ptr {_row(gang, buffer)}", "i8 0", f"i64 {size}", "i1 false")
    elif is_chained(gang.shapes, gang.isa, buffer):
        for place in range(buffer.length):
            _write(gang, buffer, _row(gang, buffer, f"i64 {place}"), "zeroinitializer", gang.mask)
    else:
        with gang.asm.count(0, buffer.length) as row:
            _write(gang, buffer, _row(gang, buffer, f"i64 {row}"), "zeroinitializer", gang.mask)
