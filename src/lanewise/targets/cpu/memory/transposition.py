"""Turns each lane's own run of cells into one vector for each cell, and back, by the cheapest shuffles."""

from collections.abc import Callable, Sequence

from lanewise.ir import Type
from lanewise.targets.cpu.writing.assembler import scalar_type
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.registers import join

BLOCK_BYTES = 16
"""Shuffles within blocks of this size are the quickest, and a block can be loaded into any place of a register."""
LINE_BYTES = 64


def transpose_squares(gang: Gang, type: Type, rows: Sequence[str]) -> list[str]:
    """There are as many `rows` as a block has cells. Their first blocks are one square, and so on."""
    side, width = len(rows), gang.width
    interleavings = [
        [first + half + cell // 2 + width * (cell % 2) for first in range(0, width, side) for cell in range(side)]
        for half in (0, side // 2)
    ]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
        rows = [gang.asm.shuffle(gang.vector_of(type), a, b, order) for a, b in pairs for order in interleavings]
    return list(rows)


def _block(gang: Gang, pointer: str, number: int) -> str:
    return gang.asm.let(f"getelementptr i8, ptr {pointer}, i64 {number * BLOCK_BYTES}")


def _look_ahead(gang: Gang, pointer_of: Callable[[int], str], blocks: int) -> None:
    """A whole line for each lane is of a row that the item walks, and the processor does not follow so many."""
    for lane in range(gang.width) if blocks * BLOCK_BYTES == LINE_BYTES else ():
        gang.asm.prefetch(pointer_of(lane), 4 * LINE_BYTES, nearness=2)


def load_blocks(gang: Gang, type: Type, pointer_of: Callable[[int], str], blocks: int) -> list[str]:
    """A vector for each cell of the first `blocks` at each lane's pointer."""
    asm, element, side = gang.asm, scalar_type(type), BLOCK_BYTES // type.size
    _look_ahead(gang, pointer_of, blocks)
    squares: list[list[str]] = [[] for _ in range(blocks)]
    # A few lanes at a time, since rows that are a power of two apart push each other out of the cache.
    for row in range(side):
        for number, square in enumerate(squares):
            places = (_block(gang, pointer_of(lane), number) for lane in range(row, gang.width, side))
            square.append(
                join(asm, element, side, [asm.let(f"load <{side} x {element}>, ptr {p}, align 1") for p in places])
            )
    return [vector for square in squares for vector in transpose_squares(gang, type, square)]


def store_blocks(gang: Gang, type: Type, pointer_of: Callable[[int], str], vectors: Sequence[str]) -> None:
    """The inverse."""
    side, element = BLOCK_BYTES // type.size, scalar_type(type)
    squares = [transpose_squares(gang, type, vectors[first : first + side]) for first in range(0, len(vectors), side)]
    _look_ahead(gang, pointer_of, len(squares))
    for lane in range(gang.width):
        for number, square in enumerate(squares):
            cells = range(lane - lane % side, lane - lane % side + side)
            block = gang.asm.shuffle(gang.vector_of(type), square[lane % side], "poison", cells)
            gang.asm.do(f"store <{side} x {element}> {block}, ptr {_block(gang, pointer_of(lane), number)}, align 1")
