"""Loads and stores whose lanes are a small, constant step apart: plain vectors, and shuffles."""

from lanewise.analysis.shapes import Shapes
from lanewise.ir import BOOL, I32, Op, Space, Type, integer_type
from lanewise.targets.cpu.writing.assembler import is_literal, scalar_type, suffix
from lanewise.targets.cpu.writing.frame import PAGE_BYTES
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.registers import join

_WIDEST_STRIDE = 8
"""Up to this, loading everything between the lanes beats a gather."""


def is_span(shapes: Shapes, op: Op) -> bool:
    offset = op.args[0]
    # A narrow offset may have wrapped in a lane 0 that is off.
    linear = 0 < abs(shapes[offset] or 0) <= _WIDEST_STRIDE and offset.type is not I32
    return linear and op.buffer.space is not Space.PRIVATE


def can_mask(gang: Gang, type: Type) -> bool:
    return gang.isa.has("avx512bw") or (gang.isa.has("avx2") and type.size >= 4)


def moved(gang: Gang, type: Type, pointer: str, cells: int) -> str:
    return gang.asm.let(f"getelementptr {scalar_type(type)}, ptr {pointer}, i64 {cells}") if cells else pointer


def is_on_one_page(gang: Gang, type: Type, pointer: str, cells: int) -> str:
    """With the cell this much further on. If so, and one cell between them can be read, then all of them can."""
    asm = gang.asm
    ends = (asm.let(f"ptrtoint ptr {end} to i64") for end in (pointer, moved(gang, type, pointer, cells)))
    return asm.i64("icmp ult", asm.i64("xor", *ends), PAGE_BYTES)


def load_span(gang: Gang, type: Type, pointer: str, stride: int) -> str:
    """Reads nothing before the first lane that is on or after the last. `pointer` is lane 0's."""
    asm, element = gang.asm, scalar_type(type)
    if stride == 1:
        return _load(gang, type, gang.width, pointer, gang.mask)
    bits = stride * type.bits
    if bits in (16, 32) and bits <= gang.widest_bits and gang.mask is None and gang.width * bits > gang.isa.vector_bits:
        return _load_in_words(gang, type, pointer, stride)
    # A register's worth of lanes at a time, from two vectors that overlap.
    lanes = min(gang.width, max(gang.isa.vector_bits // type.bits, 4))
    span = abs(stride) * (lanes - 1) + 1
    size, lowest = 1 << span.bit_length() - 1, min(stride, 0) * (lanes - 1)
    places = [lane * stride - lowest for lane in range(lanes)]
    order = [place if place < size else place + 2 * size - span for place in places]
    ends, parts = _ends(gang, stride), []
    for first in range(0, gang.width, lanes):
        loads = []
        for start in dict.fromkeys(first * stride + lowest + shift for shift in (0, span - size)):
            mask = ends and _between(gang, range(start, start + size), *ends)
            loads.append(_load(gang, type, size, moved(gang, type, pointer, start), mask or None))
        parts.append(_pick(gang, type, size, loads[0], loads[-1], order))
    return join(asm, element, lanes, parts)


def _load_in_words(gang: Gang, type: Type, pointer: str, stride: int) -> str:
    """Each lane's step is one word, such as a pixel's four channels, so a lane that is widened takes no shuffle."""
    asm, word = gang.asm, integer_type(stride * type.bits, False)
    lanes = gang.isa.vector_bits // word.bits
    words, starts = f"<{lanes} x {scalar_type(word)}>", [first * stride for first in range(0, gang.width, lanes)]
    starts[-1] -= stride - 1  # So that it ends with the last lane's cell.
    parts = [asm.let(f"load {words}, ptr {moved(gang, type, pointer, start)}, align {type.size}") for start in starts]
    parts[-1] = asm.let(f"lshr {words} {parts[-1]}, {gang.splat(word, word.bits - type.bits)}")
    return asm.let(
        f"trunc {gang.vector_of(word)} {join(asm, scalar_type(word), lanes, parts)} to {gang.vector_of(type)}"
    )


def _pick(gang: Gang, type: Type, size: int, low: str, high: str, order: list[int]) -> str:
    asm, vector = gang.asm, f"<{size} x {scalar_type(type)}>"
    if not (gang.isa.has("neon") and type.size == 1 and len(order) == 4 and size == 8):
        return asm.shuffle(vector, low, high, order)
    # NEON has no vector of four bytes, so LLVM would move each by itself. A table look-up spreads them into words.
    places = ", ".join(f"i8 {byte}" for place in order for byte in (place, -1, -1, -1))
    table = f"<16 x i8> {asm.shuffle(vector, low, high, range(16))}"
    spread = asm.call("<16 x i8>", "llvm.aarch64.neon.tbl1.v16i8", table, f"<16 x i8> <{places}>")
    return asm.let(f"trunc <4 x i32> {asm.let(f'bitcast <16 x i8> {spread} to <4 x i32>')} to <4 x i8>")


def _load(gang: Gang, type: Type, size: int, pointer: str, mask: str | None) -> str:
    vector = f"<{size} x {scalar_type(type)}>"
    if mask is None:
        return gang.asm.let(f"load {vector}, ptr {pointer}, align {type.size}")
    if pieces := _pieces(gang, type, size, pointer, mask):
        lanes = size // len(pieces)
        return join(gang.asm, scalar_type(type), lanes, [_load(gang, type, lanes, *piece[1:]) for piece in pieces])
    arguments = (f"ptr align {type.size} {pointer}", f"<{size} x i1> {mask}", f"{vector} zeroinitializer")
    loaded = gang.asm.call(vector, f"llvm.masked.load.{suffix(vector)}.p0", *arguments)
    # LLVM 22 would merge it with a select on the same mask, at the select's place, past any store in between.
    return gang.asm.let(f"freeze {vector} {loaded}")


def _pieces(gang: Gang, type: Type, size: int, pointer: str, mask: str) -> list[tuple[range, str, str]]:
    """The lanes, pointer and mask of each register, under a literal mask. LLVM drops only those of a whole access."""
    lanes = gang.isa.vector_bits // type.bits
    if not is_literal(mask) or size <= lanes or size % lanes:
        return []
    runs = (range(first, first + lanes) for first in range(0, size, lanes))
    return [
        (run, moved(gang, type, pointer, run[0]), gang.asm.shuffle(f"<{size} x i1>", mask, "poison", run))
        for run in runs
    ]


def _store_masked(gang: Gang, type: Type, size: int, data: str, pointer: str, mask: str) -> None:
    cells, pieces = f"<{size} x {scalar_type(type)}>", _pieces(gang, type, size, pointer, mask)
    for run, *piece in pieces:
        _store_masked(gang, type, len(run), gang.asm.shuffle(cells, data, "poison", run), *piece)
    if not pieces:
        arguments = (f"{cells} {data}", f"ptr align {type.size} {pointer}", f"<{size} x i1> {mask}")
        gang.asm.call("void", f"llvm.masked.store.{suffix(cells)}.p0", *arguments)


def _ends(gang: Gang, stride: int) -> tuple[str, str] | None:
    """Under a mask: the lowest cell that a lane reads, from lane 0's, and how much higher the highest is."""
    if gang.mask is None:
        return None
    asm, bits = gang.asm, gang.bits(gang.mask)
    first, spare = (asm.call("i64", f"llvm.{name}.i64", f"i64 {bits}", "i1 false") for name in ("cttz", "ctlz"))
    last = asm.i64("sub", 63, spare)
    return asm.i64("mul", first if stride > 0 else last, stride), asm.i64(
        "mul", asm.i64("sub", last, first), abs(stride)
    )


def _between(gang: Gang, cells: range, lowest: str, reach: str) -> str:
    asm, word = gang.asm, "i16"
    vector = f"<{len(cells)} x {word}>"

    def splat(number: str) -> str:
        single = asm.let(f"insertelement {vector} poison, {word} {asm.let(f'trunc i64 {number} to {word}')}, i32 0")
        return asm.shuffle(vector, single, "poison", [0] * len(cells))

    places = asm.let(f"sub {vector} <{', '.join(f'{word} {cell}' for cell in cells)}>, {splat(lowest)}")
    return asm.let(f"icmp ule {vector} {places}, {splat(reach)}")


def store_span(gang: Gang, type: Type, pointer: str, stride: int, vectors: list[str], streams: bool = False) -> None:
    """`vectors` fill the first cells of each step. `pointer` is that of lane 0's first."""
    asm, element, width, step = gang.asm, scalar_type(type), gang.width, abs(stride)
    cells, data, mask = f"<{step * width} x {element}>", vectors[0], gang.mask
    if stride != 1:
        count = 1 << (len(vectors) - 1).bit_length()
        vectors = [_sealed(gang, type, vector) for vector in vectors]
        source = join(asm, element, width, vectors + vectors[:1] * (count - len(vectors)))
        places = [(lane, field) for lane in range(width)[:: 1 if stride > 0 else -1] for field in range(step)]
        order = [min(field, len(vectors) - 1) * width + lane for lane, field in places]
        data = asm.shuffle(f"<{count * width} x {element}>", source, "poison", order)
        pointer = moved(gang, type, pointer, min(stride, 0) * (width - 1))
        if mask is not None or len(vectors) < step:
            order = [lane if field < len(vectors) else width for lane, field in places]
            mask = asm.shuffle(gang.vector_of(BOOL), gang.on, "zeroinitializer", order)
    if mask is not None:
        _store_masked(gang, type, step * width, data, pointer, mask)
    elif streams and step * width * type.size % 64 == 0:
        _stream(gang, cells, data, pointer, type.size)
    else:
        asm.do(f"store {cells} {data}, ptr {pointer}, align {type.size}")


def _sealed(gang: Gang, type: Type, vector: str) -> str:
    """LLVM moves a shuffle that spreads bytes above the arithmetic that made them, and then may never finish."""
    if type.size > 1 or gang.width not in (16, 32) or not gang.isa.has("avx512bw"):
        return vector
    cells = f"<{gang.width} x i8>"
    return gang.asm.let(f'call {cells} asm "", "=v,0"({cells} {vector}) nounwind willreturn memory(none)')


def _stream(gang: Gang, cells: str, data: str, pointer: str, size: int) -> None:
    """Past the caches, so that a line that is about to be filled is not read first. It takes an aligned address."""
    asm = gang.asm
    low_bits = asm.i64("and", asm.let(f"ptrtoint ptr {pointer} to i64"), 15)
    asm.either(
        asm.i64("icmp eq", low_bits, 0),
        [],
        lambda: asm.do(f"store {cells} {data}, ptr {pointer}, align 16, !nontemporal !{{i32 1}}"),
        lambda: asm.do(f"store volatile {cells} {data}, ptr {pointer}, align {size}"),
    )
