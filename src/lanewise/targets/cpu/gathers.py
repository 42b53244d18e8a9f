"""Loads and stores whose lanes go anywhere.

They take a scalar access for each lane. On Zen 5 that is as fast as the gather instructions, which not every processor
has, and which some run in slow microcode.
"""

from collections.abc import Callable

from lanewise.ir import I32, I64, Type

from .assembler import scalar_type
from .gang import Gang
from .outlining import call_outlined
from .registers import join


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
    # Some lane is on, so the buffer is not empty, and the lanes that are off may read its first cell.
    staged = gang.stage(0, offset_type, gang.blend(offset_type, offsets, "zeroinitializer"))
    return _lane_by_lane(gang, type, lambda lane: _cell(gang, type, base, offset_type, staged.get(lane)))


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
    """The cells at each lane's offset and just after it, one vector for each: a load a lane, and a transposition."""
    asm, element, size = gang.asm, scalar_type(type), 1 << (length - 1).bit_length()
    if gang.frame.shares_gathers:
        return _shared(gang, length, lambda *args: gather_runs(*args, length), type, base, offset_type, offsets)
    if gang.mask is not None:
        valid = asm.let(f"extractelement {gang.vector_of(offset_type)} {offsets}, i64 {gang.first_lane(gang.mask)}")
        offsets = gang.blend(offset_type, offsets, gang.ramp(offset_type, valid))
    staged = gang.stage(0, offset_type, offsets)
    cells = [_cell(gang, type, base, offset_type, staged.get(lane)) for lane in range(gang.width)]
    if size * type.size <= 4:
        words = [asm.let(f"load i{length * type.bits}, ptr {cell}, align {type.size}") for cell in cells]
        return _unpack(gang, type, words, length)
    runs = [asm.let(f"load <{length} x {element}>, ptr {cell}, align {type.size}") for cell in cells]
    if size != length:
        runs = [asm.shuffle(f"<{length} x {element}>", run, "poison", range(size)) for run in runs]
    if size == type.size == 4 and gang.width >= 4:
        return _transpose_squares(gang, type, [join(asm, element, 4, runs[k::4]) for k in range(4)])[:length]
    joined = join(asm, element, size, runs)
    orders = (range(field, size * gang.width, size) for field in range(length))
    return [asm.shuffle(f"<{size * gang.width} x {element}>", joined, "poison", order) for order in orders]


def _unpack(gang: Gang, type: Type, words: list[str], length: int) -> list[str]:
    """Each lane's word holds `length` narrow cells."""
    asm, vector, bits, packed = gang.asm, gang.vector_of(I32), length * type.bits, "poison"
    for lane, word in enumerate(words):
        whole = word if bits == 32 else asm.let(f"zext i{bits} {word} to i32")
        packed = asm.let(f"insertelement {vector} {packed}, i32 {whole}, i32 {lane}")
    fields = (asm.let(f"lshr {vector} {packed}, {gang.splat(I32, shift)}") for shift in range(0, bits, type.bits))
    return [asm.let(f"trunc {vector} {field} to {gang.vector_of(type)}") for field in fields]


def _transpose_squares(gang: Gang, type: Type, rows: list[str]) -> list[str]:
    """Every four lanes of the four vectors, by the shuffles that stay within 128 bits and are the cheapest."""
    width = gang.width

    def mixed(a: str, b: str, picks: tuple[int, ...]) -> str:
        order = [first + pick % 4 + width * (pick // 4) for first in range(0, width, 4) for pick in picks]
        return gang.asm.shuffle(gang.vector_of(type), a, b, order)

    halves = [[mixed(a, b, picks) for a, b in (rows[:2], rows[2:])] for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mixed(a, b, picks) for a, b in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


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
    places, contents = gang.stage(0, offset_type, offsets), gang.stage(1, type, values)
    with gang.each_lane() as lane:
        cell = _cell(gang, type, base, offset_type, places.get(lane))
        asm.do(f"store {scalar_type(type)} {contents.get(lane)}, ptr {cell}")
