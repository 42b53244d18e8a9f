"""Our product for CPUs: both sides are packed into panels, and a gang keeps a tile of the result in registers.

A band of column panels stays in the L2 cache while the row panels stream past it. To keep a panel small enough for
that, a long k is cut into slices, between which the totals wait in memory: that leaves their bits alone.
"""

from typing import NamedTuple

from lanewise import language as lw
from lanewise.library.arguments import Element, Elements
from lanewise.runtime.job import Job, Operand
from lanewise.runtime.kernel.definition import kernel

from .arithmetic import Factor, finish, multiply_add


class Tile(NamedTuple):
    """A gang's part of the result: `rows` rows of `vectors` SIMD vectors of `lanes` elements."""

    rows: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


class Slice(NamedTuple):
    depth: int
    is_first: bool
    is_last: bool


TILES = {(32, "f"): (8, 3), (32, "c"): (6, 2), (16, "f"): (6, 2), (16, "c"): (4, 1)}
"""Rows and vectors, by the number of vector registers and the kind of element."""
SLICE_DEPTH = 1024
BAND_BYTES = 400 * 1024
_FEWEST_LANES = 4


def multiply(job: Job, left: Factor, right: Factor, c: Operand, alpha: Element, beta: Element) -> None:
    isa = job.isa
    lanes = max(isa.vector_bits // (8 * alpha.real.itemsize), _FEWEST_LANES)
    tile = Tile(*TILES[isa.registers, c.dtype.kind], lanes)
    down, across = -(-c.shape[0] // tile.rows), -(-c.shape[1] // tile.columns)
    k = left.matrix.shape[0]
    slices = -(-k // SLICE_DEPTH)
    depth = -(-k // slices)
    band = min(max(BAND_BYTES // (depth * tile.columns * c.dtype.itemsize), 1), across)
    bands = -(-across // band)

    row_panels = job.empty((down, depth, tile.rows), c.dtype)
    column_panels = job.empty((across, depth, tile.columns), c.dtype)
    # Flat, a panel's step from one k to the next is a constant.
    flat_panels = row_panels.reshape(down, -1), column_panels.reshape(across, -1)
    waiting = job.empty((bands, down, band if slices > 1 else 0, tile.rows, tile.columns), c.dtype)
    for first in range(0, k, depth):
        count = min(depth, k - first)
        for factor, panels in ((left, row_panels), (right, column_panels)):
            job.launch(pack, (panels.shape[0], count, panels.shape[2]), factor, first, panels)
        part = Slice(count, first == 0, first + count == k)
        arguments = (*flat_panels, waiting, c, alpha, beta, tile, band, part)
        job.launch(multiply_panels, (bands, down * band, lanes), *arguments, group_size=(1, 1, lanes))


@kernel(checked=False)
def pack(factor: Factor, first_k: int, panels: Elements) -> None:
    panel, k, offset = lw.global_id()
    place = panel * panels.shape[2] + offset
    panels[panel, k, offset] = factor.element(first_k + k, place) if place < factor.matrix.shape[1] else 0


@kernel(checked=False)
def multiply_panels(
    row_panels: Elements,
    column_panels: Elements,
    waiting: Elements,
    c: Elements,
    alpha: Element,
    beta: Element,
    tile: lw.Const[Tile],
    band_width: int,
    part: Slice,
) -> None:
    band, nth, lane = lw.global_id()
    down, within = divmod(nth, band_width)
    across = band * band_width + within
    if across >= column_panels.shape[0]:
        return
    totals = lw.private_array((tile.rows, tile.vectors), c.dtype)
    if not part.is_first:
        for i in range(tile.rows):
            for j in range(tile.vectors):
                totals[i, j] = waiting[band, down, within, i, j * tile.lanes + lane]

    for k in range(part.depth):
        right = tuple(column_panels[across, k * tile.columns + j * tile.lanes + lane] for j in range(tile.vectors))
        for i in range(tile.rows):
            left = row_panels[down, k * tile.rows + i]
            for j in range(tile.vectors):
                totals[i, j] = multiply_add(left, right[j], totals[i, j], c.dtype)

    # Any index may read this copy, so one short loop can write it out while `totals` stays in registers.
    results = lw.private_array((tile.rows, tile.vectors), c.dtype)
    for i in range(tile.rows):
        for j in range(tile.vectors):
            results[i, j] = totals[i, j]
    for i in range(min(tile.rows, c.shape[0] - down * tile.rows)):
        for j in range(tile.vectors):
            column = across * tile.columns + j * tile.lanes + lane
            if not part.is_last:
                waiting[band, down, within, i, j * tile.lanes + lane] = results[i, j]
            elif column < c.shape[1]:
                finish(c, down * tile.rows + i, column, results[i, j], alpha, beta)
