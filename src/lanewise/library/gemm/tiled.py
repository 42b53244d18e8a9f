"""Our product for GPUs: a group stages slices of both sides in local memory, and an item keeps a tile in registers."""

from typing import NamedTuple

from lanewise import language as lw
from lanewise.library.arguments import Element, Elements
from lanewise.runtime.device import Device
from lanewise.runtime.job import Job, Operand
from lanewise.runtime.kernel.definition import kernel

from .arithmetic import Factor, finish, multiply_add


class Side(NamedTuple):
    """How a group covers its rows, or its columns: `items` items with `each` places, in runs of `run` neighbours."""

    items: int
    each: int
    run: int

    @property
    def width(self) -> int:
        return self.items * self.each

    def place(self, item: int, nth: int) -> int:
        return (nth // self.run * self.items + item) * self.run + nth % self.run


class Tile(NamedTuple):
    """A group's part of the result, and how many k it stages at a time."""

    rows: Side
    columns: Side
    depth: int

    @property
    def items(self) -> int:
        return self.rows.items * self.columns.items

    def group_counts(self, c: Operand) -> tuple[int, int]:
        return -(-c.shape[0] // self.rows.width), -(-c.shape[1] // self.columns.width)

    def fits(self, device: Device, itemsize: int) -> bool:
        staged = 2 * self.depth * sum(side.width + side.run for side in (self.rows, self.columns))
        return self.items <= device.max_group_size and staged * itemsize <= device.local_memory


TILES = {
    4: (Tile(Side(16, 8, 4), Side(16, 8, 4), 16), Tile(Side(16, 4, 4), Side(16, 4, 4), 16)),
    8: (Tile(Side(16, 4, 2), Side(16, 4, 2), 8),),
    16: (Tile(Side(16, 2, 1), Side(16, 2, 1), 8),),
}
"""By the size of an element, largest first."""


def choose_tile(device: Device, c: Operand) -> Tile | None:
    """The largest tile that keeps every compute unit busy, else the smallest; None if the device can hold none."""
    tile = None
    for candidate in TILES[c.dtype.itemsize]:
        if candidate.fits(device, c.dtype.itemsize):
            tile = candidate
            down, across = tile.group_counts(c)
            if down * across >= device.compute_units:
                break
    return tile


def multiply(job: Job, left: Factor, right: Factor, c: Operand, alpha: Element, beta: Element, tile: Tile) -> None:
    down, across = tile.group_counts(c)
    along_k = tuple(abs(side.matrix.strides[0]) < abs(side.matrix.strides[1]) for side in (left, right))
    size = (down, across * tile.items)
    job.launch(multiply_tiles, size, left, right, c, alpha, beta, tile, along_k, group_size=(1, tile.items))


@kernel(checked=False)
def multiply_tiles(
    left: Factor,
    right: Factor,
    c: Elements,
    alpha: Element,
    beta: Element,
    tile: lw.Const[Tile],
    along_k: lw.Const[tuple[bool, bool]],
) -> None:
    """`along_k` says, for each side, whether neighbours in memory differ in k."""
    rows, columns = tile.rows, tile.columns
    first_row = lw.group_id(0) * rows.width
    first_column = lw.group_id(1) * columns.width
    # Items go in pairs down a column. Then every four share both their reads, which local memory serves in one go.
    pair, second = divmod(lw.local_id(1), 2)
    down, across = pair // columns.items * 2 + second, pair % columns.items
    # With two stages, one barrier a slice is enough. The extra run spreads a column over the memory's banks.
    left_stages = lw.local_array((2, tile.depth, rows.width + rows.run), c.dtype)
    right_stages = lw.local_array((2, tile.depth, columns.width + columns.run), c.dtype)
    totals = lw.private_array((rows.each, columns.each), c.dtype)

    left_share = _fetch(left, 0, first_row, tile, rows, along_k[0])
    right_share = _fetch(right, 0, first_column, tile, columns, along_k[1])
    stage = 0
    for first_k in range(0, left.matrix.shape[0], tile.depth):
        _stage(left_stages[stage], left_share, tile, rows, along_k[0])
        _stage(right_stages[stage], right_share, tile, columns, along_k[1])
        lw.barrier()
        # The next slice is on its way while this one is multiplied.
        left_share = _fetch(left, first_k + tile.depth, first_row, tile, rows, along_k[0])
        right_share = _fetch(right, first_k + tile.depth, first_column, tile, columns, along_k[1])
        for k in range(tile.depth):
            a = tuple(left_stages[stage, k, rows.place(down, i)] for i in range(rows.each))
            b = tuple(right_stages[stage, k, columns.place(across, j)] for j in range(columns.each))
            for i in range(rows.each):
                for j in range(columns.each):
                    totals[i, j] = multiply_add(a[i], b[j], totals[i, j], c.dtype)
        stage ^= 1

    for i in range(rows.each):
        for j in range(columns.each):
            row = first_row + rows.place(down, i)
            column = first_column + columns.place(across, j)
            if row < c.shape[0] and column < c.shape[1]:
                finish(c, row, column, totals[i, j], alpha, beta)


def _share_position(nth: int, tile: Tile, side: Side, along_k: bool) -> tuple[int, int]:
    """The k and the place, in a slice, of this item's nth element. Neighbouring items read neighbouring memory."""
    item = lw.local_id(1)
    if along_k:
        return item % tile.depth, item // tile.depth + nth * (tile.items // tile.depth)
    return item // side.width + nth * (tile.items // side.width), item % side.width


def _fetch(
    factor: Factor, first_k: int, first_place: int, tile: Tile, side: Side, along_k: bool
) -> tuple[Element, ...]:
    """This item's share of a slice, with zeros beyond the matrix."""
    depth, extent = factor.matrix.shape

    def element(nth: int) -> Element:
        k, place = _share_position(nth, tile, side, along_k)
        if first_k + k < depth and first_place + place < extent:
            return factor.element(first_k + k, first_place + place)
        return factor.matrix.dtype.type(0)

    return tuple(element(nth) for nth in range(tile.depth * side.width // tile.items))


def _stage(stage: Elements, share: tuple[Element, ...], tile: Tile, side: Side, along_k: bool) -> None:
    for nth, value in enumerate(share):
        stage[_share_position(nth, tile, side, along_k)] = value
