"""How a launch's items are laid out as blocks of threads, on the host and in the kernel.

The launch's last axis is the grid's x, and all but the last two share z. A group is a block of one dimension, whatever
its shape, or a cluster of blocks. A launch with more blocks along some axis than a grid may have is *flat*: its blocks
are numbered through, and the kernel divides.

The host's formulas have no branch, so that they give code when they are run on `parcel`'s symbols.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.analysis.shapes import along_axis
from lanewise.ir import Function, Space, Value

from .dialects import Dialect
from .limits import WARP, Limits

MOST_THREADS = 256
_TILED_THREADS = 128
"""A tile takes many registers, and smaller blocks pack those better."""
_LOOKUP_THREADS = 1024
_FEWEST_LOOKUPS, _OPS_FOR_A_LOOKUP = 16, 8
_FEWEST_THREADS = 16
"""Even half a warp pays while a compute unit has schedulers with no warp at all."""
_WIDEST_ROW = 64
_DIVERGENT_ROW = 8
LARGEST_GRID = (2**31 - 1, 65_535, 65_535)
_DEEPEST_BLOCK = 64

Count = Any
"""An `int`, or a symbol that has its operators `+ - * // <`."""
Counts = tuple[Count, Count, Count]
"""Along x, y and z."""


def _choose(condition: Count, a: Count, b: Count) -> Count:
    return b + (a - b) * condition


def _least(*counts: Count) -> Count:
    return functools.reduce(lambda a, b: _choose(b < a, b, a), counts)


def _ceil_div(a: Count, b: Count) -> Count:
    return (a + b - 1) // b


def _block_shape(extents: Counts, threads: Count, row: int) -> Counts:
    """A block of about `threads` for these counts: about `row` wide, with few idle threads."""
    x, y, z = extents
    if row < WARP:
        width = _least(x, row, threads)
    else:
        tidiest = _choose(_ceil_div(x, WARP) * WARP < _ceil_div(x, row) * row, WARP, row)
        width = _least(_choose(2 * row < x, tidiest, x), threads)
    height = _least(y, threads // width)
    depth = _least(z, threads // (width * height), _DEEPEST_BLOCK)
    # What the outer axes are too short to use goes to x.
    spare = _least(threads // (height * depth) // WARP * WARP, x)
    return _choose(y * z < 2, threads, _choose(width < spare, spare, width)), height, depth


def fits(grid: Counts) -> Count:
    return math.prod(count < most + 1 for count, most in zip(grid, LARGEST_GRID, strict=True))


@dataclass(frozen=True)
class Layout:
    function: Function
    limits: Limits
    flat: bool = False
    fixed_blocks: int | None = None
    """The kernel shares any launch out among this many blocks."""

    @property
    def cluster(self) -> int:
        return self.limits.blocks_of(self.function.group_size)

    @property
    def most_threads(self) -> int:
        function = self.function
        if function.group_size:
            return math.prod(function.group_size) // self.cluster
        if self.limits.items_in_lanes:  # A block is a task of its thread pool.
            return self.limits.max_group_size
        most = _TILED_THREADS if function.tile else _LOOKUP_THREADS if self._mostly_looks_up else MOST_THREADS
        return min(most, self.limits.max_group_size)

    @functools.cached_property
    def _mostly_looks_up(self) -> bool:
        """Whether it does little but load from places that its data choose, for which few registers are enough."""
        ops, data = list(self.function.body.walk()), set[Value]()
        shapes = along_axis(self.function, self.function.ndim - 1)
        if shapes.divergent_loops:  # A block would wait for its slowest warp.
            return False
        for op in ops:
            if (op.code == "load" and shapes[op.args[0]] != 0) or not data.isdisjoint(op.args):
                data.update(op.results)
        lookups = sum(op.code == "load" and op.buffer.space is Space.ARGUMENT and op.args[0] in data for op in ops)
        return lookups >= _FEWEST_LOOKUPS and len(ops) <= _OPS_FOR_A_LOOKUP * lookups

    @property
    def steps(self) -> tuple[int, ...]:
        """The items along each axis that a block takes in a group kernel, and a thread in any other."""
        ones = (1,) * self.function.ndim
        return tuple(map(int.__mul__, self.function.group_span, self.function.tile or ones))

    @functools.cached_property
    def _row(self) -> int:
        """Items that are close in an image mostly loop equally long, so such loops want a warp that is not one row."""
        shapes = along_axis(self.function, self.function.ndim - 1)
        inside = (op for loop in shapes.divergent_loops for op in loop.walk() if op.code in ("load", "store"))
        walks_rows = any(op.buffer.space is Space.ARGUMENT and shapes[op.args[0]] for op in inside)
        widest = self.most_threads if self.limits.items_in_lanes else _WIDEST_ROW
        return _DIVERGENT_ROW if shapes.divergent_loops and not walks_rows else widest

    def blocks(self, size: Sequence[Count]) -> tuple[Counts, Counts]:
        """The count of blocks and the size of a block, if grids had no limits."""
        if self.fixed_blocks:
            return (self.fixed_blocks, 1, 1), (self.most_threads, 1, 1)
        x, y, *outer = (*map(_ceil_div, size[::-1], self.steps[::-1]), 1)
        z = math.prod(outer)
        threads = larger = self.most_threads
        if self.function.group_size:
            return (x * self.cluster, y, z), (threads, 1, 1)
        while larger > _FEWEST_THREADS:  # A small launch takes small blocks, to reach more compute units.
            threads = _choose(x * y * z < 2 * larger * self.limits.compute_units, larger // 2, threads)
            larger //= 2
        width, height, depth = _block_shape((x, y, z), threads, self._row) if len(size) > 1 else (threads, 1, 1)
        return (_ceil_div(x, width), _ceil_div(y, height), _ceil_div(z, depth)), (width, height, depth)

    def geometry(self, size: Sequence[Count]) -> tuple[Counts, Counts]:
        grid, block = self.blocks(size)
        if not self.flat:
            return grid, block
        rows = _ceil_div(count := math.prod(grid), LARGEST_GRID[0])
        return (_ceil_div(count, rows), rows, 1), block

    @property
    def needs_sizes(self) -> bool:
        """Not where the groups' ids are just those of the blocks."""
        return not self.function.group_size or self.flat or self.function.ndim > 3

    def places(self, dialect: Dialect, sizes: list[str], index: str) -> list[str]:
        """Statements that define `lw_id0`... as the item's or the group's ids, of type `index`, or else return."""
        last = self.function.ndim - 3
        if last <= 0:
            return self._places(dialect, dict(enumerate(sizes)), dict(enumerate(self.steps)), index)
        # The axes that share z are one axis, which takes a number that no other has, and is then divided.
        sharing, steps, planes = range(last + 1), self.steps, self.function.ndim
        index = "u64" if self.flat else index
        lines = [f"{index} lw_count{axis} = (({index}){sizes[axis]} - 1) / {steps[axis]} + 1;" for axis in sharing]
        total = f"({' * '.join(f'lw_count{axis}' for axis in sharing)})"
        own = range(last + 1, planes)
        lines += self._places(
            dialect, {planes: total} | {a: sizes[a] for a in own}, {planes: 1} | {a: steps[a] for a in own}, index
        )
        for axis in reversed(sharing[1:]):
            lines.append(f"{index} lw_id{axis} = lw_id{planes} % lw_count{axis} * {steps[axis]};")
            lines.append(f"lw_id{planes} /= lw_count{axis};")
        return [*lines, f"{index} lw_id0 = lw_id{planes} * {steps[0]};"]

    def _places(self, dialect: Dialect, sizes: dict[int, str], steps: dict[int, int], index: str) -> list[str]:
        function = self.function
        axes = list(zip(reversed(steps), dialect.axes, strict=False))

        def spelled(name: str, axis: str) -> str:
            return dialect.ids[name].format(axis)

        lines = []
        blocks = {axis: spelled("block", name) for axis, name in axes}
        blocks[axes[0][0]] += f" / {self.cluster}" * (self.cluster > 1)
        if self.flat:
            x, y = dialect.axes[:2]
            lines.append(f"u64 lw_block = (u64){spelled('block', y)} * {spelled('blocks', x)} + {spelled('block', x)};")
            for axis, name in axes:
                span = f"{steps[axis]}" if function.group_size else f"({steps[axis]} * {spelled('threads', name)})"
                lines.append(f"u64 lw_blocks{axis} = ((u64){sizes[axis]} - 1) / {span} + 1;")
                lines.append(f"u64 lw_block{axis} = lw_block % lw_blocks{axis};")
                lines.append(f"lw_block /= lw_blocks{axis};")
                blocks[axis] = f"lw_block{axis}"
            lines.append("if (lw_block != 0) return;")
        first = {axis: f"({index}){block.removeprefix('(u32)')}" for axis, block in blocks.items()}
        if function.group_size:
            lines += [f"{index} lw_id{axis} = {first[axis]};" for axis, _ in axes]
            return lines
        for axis, name in axes:
            place = f"{first[axis]} * {spelled('threads', name)} + {spelled('thread', name)}"
            lines.append(f"{index} lw_id{axis} = {place if steps[axis] == 1 else f'({place}) * {steps[axis]}'};")
        outside = " || ".join(f"lw_id{axis} >= ({index}){sizes[axis]}" for axis, _ in axes)
        return [*lines, f"if ({outside}) return;"]
