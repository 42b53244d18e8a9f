"""Small tables and arrays, held in registers and read by permutes instead of gathers."""

from collections.abc import Sequence

from lanewise.ir import I32, U8, Buffer, Space, Type, Value, integer_type
from lanewise.targets.cpu.writing.assembler import scalar_type
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.registers import by_registers, join

_CHUNK = "<16 x i8>"


def look_up(gang: Gang, buffer: Buffer, offset: Value, shift: int = 0) -> str:
    """The cells at `offset + shift`, of a buffer to which `SmallTables` gives a size."""
    asm, isa, type = gang.asm, gang.isa, buffer.type
    size, index = gang.frame.tables.size(buffer), gang.vector(offset)
    pointer = gang.frame.table(buffer)
    if shift:
        index = asm.let(f"add {gang.vector_of(offset.type)} {index}, {gang.splat(offset.type, shift)}")
    if type.size == 1 and size <= 256 and (isa.has("avx512vbmi") or not isa.has("avx512f")):
        index = _resized(gang, offset.type, index, U8)
        if buffer.length > size:
            index = asm.let(f"and {gang.vector_of(U8)} {index}, {gang.splat(U8, size - 1)}")
        if isa.has("avx512vbmi"):
            return permute(gang, U8, _registers(gang, pointer, size, U8), index)
        shuffle = _look_up_on_arm if isa.has("neon") else _look_up_on_x86
        return by_registers(asm, "i8", gang.width, 16, lambda _, part: shuffle(gang, buffer, part), index)
    words, index = gang.vector_of(I32), _resized(gang, offset.type, index, I32)
    registers = _registers(gang, pointer, size, I32)
    if type.size == 4:
        return asm.let(f"bitcast {words} {permute(gang, I32, registers, index)} to {gang.vector_of(type)}")
    # Several cells share each word.
    per_word = 2 if type.size == 1 else 1
    found = permute(gang, I32, registers, asm.let(f"lshr {words} {index}, splat (i32 {per_word})"))
    bits = asm.let(f"and {words} {asm.let(f'shl {words} {index}, splat (i32 {5 - per_word})')}, splat (i32 31)")
    return _resized(gang, I32, asm.let(f"lshr {words} {found}, {bits}"), integer_type(type.bits, True))


def _resized(gang: Gang, source: Type, vector: str, target: Type) -> str:
    if source.bits == target.bits:
        return vector
    return gang.asm.let(f"trunc {gang.vector_of(source)} {vector} to {gang.vector_of(target)}")


def _registers(gang: Gang, pointer: str, size: int, element: Type, step: int = 0) -> list[str]:
    asm, step = gang.asm, step or gang.isa.vector_bits // 8
    places = (asm.let(f"getelementptr i8, ptr {pointer}, i64 {start}") for start in range(0, size, step))
    return [asm.let(f"load <{step // element.size} x {scalar_type(element)}>, ptr {place}") for place in places]


def permute(gang: Gang, element: Type, registers: Sequence[str], index: str) -> str:
    """Cell `index`, modulo their number, of a power of two of whole registers of bytes or of i32."""
    asm, lanes = gang.asm, gang.isa.vector_bits // element.bits
    wide = gang.isa.has("avx512f")

    def choose(type: str, places: str, sources: Sequence[str] = registers) -> str:
        typed = [f"{type} {source}" for source in sources]
        if len(sources) == 1:
            name = f"avx512.permvar.{'qi' if element.size == 1 else 'si'}.512" if wide else "avx2.permd"
            return asm.call(type, f"llvm.x86.{name}", typed[0], f"{type} {places}")
        if len(sources) == 2 and wide:
            name = f"llvm.x86.avx512.vpermi2var.{'qi' if element.size == 1 else 'd'}.512"
            return asm.call(type, name, typed[0], f"{type} {places}", typed[1])
        half = len(sources) // 2
        low, high = choose(type, places, sources[:half]), choose(type, places, sources[half:])
        bit = asm.let(f"and {type} {places}, {gang.splat(element, half * lanes)}")
        is_high = asm.let(f"icmp ne {type} {bit}, zeroinitializer")
        return asm.let(f"select <{lanes} x i1> {is_high}, {type} {high}, {type} {low}")

    return by_registers(asm, scalar_type(element), gang.width, lanes, choose, index)


def _chunks(gang: Gang, buffer: Buffer) -> list[str]:
    return _registers(gang, gang.frame.table(buffer), gang.frame.tables.size(buffer), U8, 16)


def _look_up_on_arm(gang: Gang, buffer: Buffer, index: str) -> str:
    """Sixteen lanes, by shuffles of 64 bytes that give 0 for a place out of range."""
    asm, chunks, parts = gang.asm, _chunks(gang, buffer), []
    for first in range(0, len(chunks), 4):
        own = [f"{_CHUNK} {chunk}" for chunk in chunks[first : first + 4]]
        places = asm.let(f"sub {_CHUNK} {index}, splat (i8 {16 * first})")
        parts.append(asm.call(_CHUNK, f"llvm.aarch64.neon.tbl{len(own)}.v16i8", *own, f"{_CHUNK} {places}"))
    return _exclusive_or(gang, _CHUNK, parts)


def _differences(gang: Gang, buffer: Buffer, paired: bool) -> list[str]:
    """x86 only gives 0 for a negative place. So every chunk up to a lane's own contributes, and each holds its
    difference from the one before. The second 128 bytes are a chain of their own, which may be `paired` with the first.
    """
    asm, key = gang.asm, ("differences", buffer)
    if key not in gang.cache or buffer.space is Space.LOCAL:
        chunks = _chunks(gang, buffer)
        steps = [c if k % 8 == 0 else asm.let(f"xor {_CHUNK} {c}, {chunks[k - 1]}") for k, c in enumerate(chunks)]
        if paired:
            steps = [join(asm, "i8", 16, pair) for pair in zip(steps[:8], steps[8:], strict=True)]
        gang.cache[key] = " ".join(steps)
    return gang.cache[key].split()


def _look_up_on_x86(gang: Gang, buffer: Buffer, index: str) -> str:
    """Sixteen lanes."""
    asm, name, type, parts = gang.asm, "llvm.x86.ssse3.pshuf.b.128", _CHUNK, []
    is_long = gang.frame.tables.size(buffer) > 128
    paired = is_long and gang.isa.has("avx2")
    starts = [index, asm.let(f"xor {type} {index}, splat (i8 -128)")] if is_long else [index]
    if paired:
        name, type, starts = "llvm.x86.avx2.pshuf.b", "<32 x i8>", [join(asm, "i8", 16, starts)]
    steps = _differences(gang, buffer, paired)
    for chain, places in enumerate(starts):
        for table in steps[8 * chain : 8 * chain + 8]:
            parts.append(asm.call(type, name, f"{type} {table}", f"{type} {places}"))
            places = asm.intrinsic("ssub.sat", type, places, "splat (i8 16)")
    result = _exclusive_or(gang, type, parts)
    if not paired:
        return result
    return _exclusive_or(gang, _CHUNK, [asm.shuffle(type, result, "poison", range(k, k + 16)) for k in (0, 16)])


def _exclusive_or(gang: Gang, type: str, parts: list[str]) -> str:
    while len(parts) > 1:
        parts = [gang.asm.let(f"xor {type} {a}, {b}") for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]
