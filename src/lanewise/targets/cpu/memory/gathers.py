"""Loads and stores whose lanes go anywhere: by the processor's instructions where those pay, else a lane at a time."""

import functools
from collections.abc import Callable

from lanewise.ir import BOOL, I32, I64, Type
from lanewise.targets.cpu.writing.assembler import scalar_type, suffix
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.outlining import call_outlined
from lanewise.targets.cpu.writing.registers import join

from .spans import moved
from .transposition import BLOCK_BYTES, load_blocks, store_blocks, transpose_squares

_AT_A_TIME = 4


def _cell(gang: Gang, type: Type, base: str, offset_type: Type, offset: str) -> str:
    return gang.asm.let(f"getelementptr {scalar_type(type)}, ptr {base}, {scalar_type(offset_type)} {offset}")


def _shared(
    gang: Gang,
    count: int,
    access: Callable[..., list[str] | None],
    type: Type,
    base: str,
    offset_type: Type,
    *vectors: str,
) -> list[str]:
    """`access` as a call of a function, which gives `count` vectors."""

    def write(inner: Gang, base: str, *vectors: str) -> list[str] | None:
        inner.frame.shares_gathers = False
        return access(inner, type, base, offset_type, *vectors)

    args = [("ptr", base), *zip(map(gang.vector_of, (offset_type, type)), vectors, strict=False)]
    return call_outlined(gang, "gather", args, [gang.vector_of(type)] * count, write)


def gather(gang: Gang, type: Type, base: str, offset_type: Type, offsets: str) -> str:
    if gang.frame.shares_gathers:
        return _shared(gang, 1, lambda *args: [gather(*args)], type, base, offset_type, offsets)[0]
    if _by_instruction(gang, "gather") and (type.size >= 4 or offset_type is I32):
        if type.size < 4:
            return _gather_narrow(gang, type, base, offsets)
        return _gather_instruction(gang, type, _cells(gang, type, base, offset_type, offsets))
    # Some lane is on, so the buffer is not empty, and the lanes that are off may read its first cell.
    staged = gang.stage(0, offset_type, gang.blend(offset_type, offsets, "zeroinitializer"))
    return _lane_by_lane(gang, type, lambda lane: _cell(gang, type, base, offset_type, staged.get(lane)))


def _by_instruction(gang: Gang, access: str) -> bool:
    return gang.width >= 8 and gang.frame.instructions.pay(access)


def _cells(gang: Gang, type: Type, base: str, offset_type: Type, offsets: str) -> str:
    places = gang.asm.let(f"getelementptr {scalar_type(type)}, ptr {base}, {gang.vector_of(offset_type)} {offsets}")
    return f"{gang.vector_of('ptr')} align 1 {places}"


def _gather_instruction(gang: Gang, type: Type, cells: str) -> str:
    vector = gang.vector_of(type)
    name = f"llvm.masked.gather.{suffix(vector)}.v{gang.width}p0"
    return gang.asm.call(vector, name, cells, f"{gang.vector_of(BOOL)} {gang.on}", f"{vector} zeroinitializer")


def _gather_narrow(gang: Gang, type: Type, base: str, offsets: str) -> str:
    """From the aligned word around each cell, which is on the same page."""
    asm, words, in_word = gang.asm, gang.vector_of(I32), 4 // type.size
    skew = asm.i64("and", asm.let(f"ptrtoint ptr {base} to i64"), 3)
    start = asm.let(f"getelementptr i8, ptr {base}, i64 {asm.i64('sub', 0, skew)}")
    shift = gang.ramp(I32, asm.let(f"trunc i64 {asm.i64('udiv', skew, type.size)} to i32"))
    # In two parts, since the sum could wrap.
    within = asm.let(f"add {words} {asm.let(f'and {words} {offsets}, splat (i32 {in_word - 1})')}, {shift}")
    whole, carry = (asm.let(f"ashr {words} {part}, splat (i32 {in_word // 2})") for part in (offsets, within))
    found = _gather_instruction(gang, I32, _cells(gang, I32, start, I32, asm.let(f"add {words} {whole}, {carry}")))
    bits = asm.let(f"and {words} {asm.let(f'mul {words} {within}, splat (i32 {type.bits})')}, splat (i32 31)")
    return asm.let(f"trunc {words} {asm.let(f'lshr {words} {found}, {bits}')} to {gang.vector_of(type)}")


def gather_evenly(gang: Gang, type: Type, pointer: str, stride: int) -> str:
    """For all lanes, from lane 0's `pointer`."""
    return _lane_by_lane(gang, type, lambda lane: _cell(gang, type, pointer, I64, str(lane * stride)))


def _lane_by_lane(gang: Gang, type: Type, cell: Callable[[int], str]) -> str:
    element, result = scalar_type(type), "poison"
    for lane in range(gang.width):
        value = gang.asm.let(f"load {element}, ptr {cell(lane)}")
        result = gang.asm.let(f"insertelement {gang.vector_of(type)} {result}, {element} {value}, i32 {lane}")
    return result


def gather_runs(gang: Gang, type: Type, base: str, offset_type: Type, offsets: str, length: int) -> list[str]:
    """The cells at each lane's offset and just after it, a vector for each. Lanes that are off need valid ones too."""
    asm, element, size = gang.asm, scalar_type(type), 1 << (length - 1).bit_length()
    if gang.frame.shares_gathers:
        return _shared(gang, length, functools.partial(gather_runs, length=length), type, base, offset_type, offsets)
    run_bytes = length * type.size
    if run_bytes in (4, 8) and type.size <= 4 and _by_instruction(gang, "gather"):
        word = I32 if run_bytes == 4 else I64
        runs = _gather_instruction(gang, word, _cells(gang, type, base, offset_type, offsets))
        joined = asm.let(f"bitcast {gang.vector_of(word)} {runs} to <{length * gang.width} x {element}>")
        return _unpack(gang, type, [runs], length) if word is I32 else _fields(gang, type, joined, length, length)
    pointer_of = _pointers(gang, type, base, offset_type, offsets)
    cells = map(pointer_of, range(gang.width))
    if run_bytes % BLOCK_BYTES == 0 and gang.width >= 4:
        if type.size >= 4:
            return load_blocks(gang, type, pointer_of, run_bytes // BLOCK_BYTES)
        return _unpack(gang, type, load_blocks(gang, I32, pointer_of, run_bytes // BLOCK_BYTES), length)
    if size * type.size <= 4:
        packed, bits = "poison", length * type.bits
        for lane, cell in enumerate(cells):
            part = asm.let(f"load i{bits}, ptr {cell}, align {type.size}")
            whole = part if bits == 32 else asm.let(f"zext i{bits} {part} to i32")
            packed = asm.let(f"insertelement {gang.vector_of(I32)} {packed}, i32 {whole}, i32 {lane}")
        return _unpack(gang, type, [packed], length)
    loads = [asm.let(f"load <{length} x {element}>, ptr {cell}, align {type.size}") for cell in cells]
    if size != length:
        loads = [
            asm.shuffle(f"<{length} x {element}>", run, "poison", [min(k, length) for k in range(size)])
            for run in loads
        ]
    if size == type.size == 4 and gang.width >= 4:
        return transpose_squares(gang, type, [join(asm, element, 4, loads[k::4]) for k in range(4)])[:length]
    return _fields(gang, type, join(asm, element, size, loads), size, length)


def _pointers(gang: Gang, type: Type, base: str, offset_type: Type, offsets: str) -> Callable[[int], str]:
    """Each lane's is worked out at its first use, or there would be more of them at once than registers."""
    staged = gang.stage(0, offset_type, offsets)
    return functools.cache(lambda lane: _cell(gang, type, base, offset_type, staged.get(lane)))


def _fields(gang: Gang, type: Type, joined: str, size: int, length: int) -> list[str]:
    """`joined` has `size` cells for each lane."""
    orders = (range(field, size * gang.width, size) for field in range(length))
    return [
        gang.asm.shuffle(f"<{size * gang.width} x {scalar_type(type)}>", joined, "poison", order) for order in orders
    ]


def _unpack(gang: Gang, type: Type, words: list[str], length: int) -> list[str]:
    """The first `length` narrow cells in vectors of words."""
    asm, vector = gang.asm, gang.vector_of(I32)
    places = [(word, shift) for word in words for shift in range(0, 32, type.bits)][:length]
    fields = (asm.let(f"lshr {vector} {word}, {gang.splat(I32, shift)}") for word, shift in places)
    return [asm.let(f"trunc {vector} {field} to {gang.vector_of(type)}") for field in fields]


def gather_slowly(gang: Gang, type: Type, pointer: str, stride: int) -> str:
    """In little code, for the odd gang at the end of a row."""
    results = gang.stage(0, type)
    with gang.each_lane() as lane:
        cell = _cell(gang, type, pointer, I64, gang.asm.i64("mul", lane, stride))
        results.set(lane, gang.asm.let(f"load {scalar_type(type)}, ptr {cell}"))
    return results.vector()


def scatter(gang: Gang, type: Type, base: str, offset_type: Type, offsets: str, values: str) -> None:
    asm = gang.asm
    if gang.frame.shares_gathers:
        _shared(gang, 0, scatter, type, base, offset_type, offsets, values)
        return
    if type.size >= 4 and _by_instruction(gang, "scatter"):
        vector, cells = gang.vector_of(type), _cells(gang, type, base, offset_type, offsets)
        name = f"llvm.masked.scatter.{suffix(vector)}.v{gang.width}p0"
        asm.call("void", name, f"{vector} {values}", cells, f"{gang.vector_of(BOOL)} {gang.on}")
        return
    places, contents = gang.stage(0, offset_type, offsets), gang.stage(1, type, values)

    def store(lane: object) -> None:
        cell = _cell(gang, type, base, offset_type, places.get(lane))
        asm.do(f"store {scalar_type(type)} {contents.get(lane)}, ptr {cell}")

    if gang.mask is None:
        with gang.each_lane() as lane:
            store(lane)
        return
    # The count of lanes that are on is hard to predict, so several go at a time, and the spare ones repeat the last.
    with gang.several_lanes(min(gang.width, _AT_A_TIME)) as lanes:
        for lane in lanes:
            store(lane)


def scatter_evenly(gang: Gang, type: Type, pointer: str, stride: int, values: str) -> None:
    """For all lanes, from lane 0's `pointer`."""
    contents = gang.stage(1, type, values)
    for lane in range(gang.width):
        gang.asm.do(f"store {scalar_type(type)} {contents.get(lane)}, ptr {moved(gang, type, pointer, lane * stride)}")


def scatter_runs(gang: Gang, type: Type, base: str, offset_type: Type, offsets: str, vectors: list[str]) -> None:
    """The inverse of `gather_runs`, for all lanes, and for a pair of cells or whole blocks."""
    asm, pointer_of, size = gang.asm, _pointers(gang, type, base, offset_type, offsets), len(vectors) * type.size
    if size % BLOCK_BYTES == 0:
        return store_blocks(gang, type, pointer_of, vectors)
    order = [lane + gang.width * part for lane in range(gang.width) for part in (0, 1)]
    pairs = (
        f"<{2 * gang.width} x {scalar_type(type)}> {asm.shuffle(gang.vector_of(type), vectors[0], vectors[1], order)}"
    )
    staged = gang.stage(1, I64, asm.let(f"bitcast {pairs} to {gang.vector_of(I64)}"))
    for lane, cell in enumerate([*map(pointer_of, range(gang.width))]):
        asm.do(f"store i64 {staged.get(lane)}, ptr {cell}, align 1")
