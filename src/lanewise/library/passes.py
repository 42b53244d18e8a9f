"""Cuts a reduction into passes, and launches them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from lanewise.language.arrays.primitives import COLUMNS
from lanewise.runtime.device import Device
from lanewise.runtime.job import Job, Operand
from lanewise.runtime.kernel.definition import Kernel, kernel

from .combiners import Reduction
from .folds import rows_at_once
from .kernels import tree
from .kernels.readers import read_totals
from .kernels.tree import Block, Pass
from .kernels.values import Numbers

BLOCKS = {"cpu": Block(strips=1, levels=8, rows=8), "gpu": Block(strips=16, levels=3, rows=32)}
"""By the kind of device, for values that cost little more than a load."""
_BRIEF_LEVELS, _DEEP_LEVELS = 4, 10
_MOST_OF_A_LIGHT_ITEM = 40
"""In cycles."""
_STRIPS_OF_HEAVY_ITEMS, _ROWS_OF_HEAVY_ITEMS = 4, 4
_FEWEST_HEAVY_GROUPS = 4096
_BLOCKS_IN_A_PORTION = 4

REDUCE_BLOCKS, REDUCE_LAST_BLOCK = kernel(tree.reduce_blocks), kernel(tree.reduce_last_block)
_REDUCE_NOTHING = kernel(tree.reduce_nothing)


@dataclass(frozen=True, slots=True)
class Passes:
    """How the values of one reader are reduced on one device."""

    reduction: Reduction
    whole: Pass
    brief: Pass
    """The compiler can tell that its launch is brief, so that one runs at once on the caller's thread."""
    brief_size: int
    group_size: tuple[int, int]
    fewest_groups: int
    """Among which a first pass is shared, if there are values enough."""
    later: "Passes | None"
    """For its totals, unless it reads totals itself."""

    @property
    def portion(self) -> int:
        """How many values to store at a time: whole blocks, enough for a CPU's cores and few enough for its caches."""
        return self.whole.block.size(_BLOCKS_IN_A_PORTION << self.whole.block.levels)


def plan_passes(device: Device, reduction: Reduction, read: Callable[..., Numbers], cost: float | None = 0) -> Passes:
    """`cost` is that of one value, or None if it is not known."""
    strips, levels, rows = BLOCKS[device.kind]
    combiner = reduction.combiner
    row_bytes = COLUMNS * sum(part.dtype.itemsize for part in combiner.parts)
    while strips > 1 and (strips * COLUMNS > device.max_group_size or 2 * strips * row_bytes > device.local_memory):
        strips //= 2
    rows = max(rows_at_once(combiner.op, rows) >> (len(combiner.parts) - 1).bit_length(), 1)
    fewest_groups, brief_levels = Block(strips, levels, rows).size(1 << levels) // COLUMNS, min(levels, _BRIEF_LEVELS)
    if cost is None or cost > _MOST_OF_A_LIGHT_ITEM:
        strips, rows = min(strips, _STRIPS_OF_HEAVY_ITEMS), 1 if cost is None else min(rows, _ROWS_OF_HEAVY_ITEMS)
        levels, brief_levels, fewest_groups = _DEEP_LEVELS, int(cost is not None), _FEWEST_HEAVY_GROUPS
    whole, brief = (Pass(combiner, Block(strips, most, rows), read) for most in (levels, brief_levels))
    later = None if read is read_totals else plan_passes(device, reduction, read_totals)
    return Passes(reduction, whole, brief, brief.block.size(1 << brief_levels), (strips, COLUMNS), fewest_groups, later)


def run_passes(
    job: Job,
    passes: Passes,
    results: tuple[Operand, ...],
    start: Numbers | None,
    count: int,
    source: tuple[object, ...],
    kernel_for: Callable[[Kernel], Kernel] | None = None,
) -> object:
    """`source` is what the reader takes, and `kernel_for` gives a pass that can take it. Gives the last launch's."""
    group = passes.group_size
    if count <= passes.brief_size:
        if not count:
            return job.launch(_REDUCE_NOTHING, 1, passes.whole.combiner, results, passes.reduction.needed(start))
        step = passes.brief
    elif cut := _cut(passes.whole.block, count, passes.fewest_groups, passes.later is None or kernel_for is None):
        batches, size, fewer = cut
        leaves = enumerate(passes.reduction.carried)
        totals = tuple(job.small_scratch(("totals", fewer, k), (*shape, fewer), dtype) for k, (dtype, shape) in leaves)
        first = REDUCE_BLOCKS if kernel_for is None else kernel_for(REDUCE_BLOCKS)
        job.launch(first, size, passes.whole, totals, start, count, batches, *source, group_size=group)
        return run_passes(job, passes.later or passes, results, start, fewer, (totals,))
    else:
        step = passes.whole
    last = REDUCE_LAST_BLOCK if kernel_for is None else kernel_for(REDUCE_LAST_BLOCK)
    return job.launch(last, group, step, results, start, count, *source, group_size=group)


def run_portions(
    job: Job,
    passes: Passes,
    results: tuple[Operand, ...],
    start: Numbers | None,
    count: int,
    keep: Kernel,
    source: tuple[object, ...],
) -> object:
    """`keep` stores the values of each portion in turn, and a first pass turns each of its blocks into one row."""
    step, leaves, batches = passes.whole, passes.reduction.carried, 1 << passes.whole.block.levels
    block_size = step.block.size(batches)
    fewer = blocks_and_totals(count, block_size)[1]
    values, totals = (
        tuple(job.scratch((role, k), (*shape, length), dtype) for k, (dtype, shape) in enumerate(leaves))
        for role, length in (("portion", passes.portion), ("totals of portions", fewer))
    )
    for first in range(0, count, passes.portion):
        length, row = min(passes.portion, count - first), first // block_size * COLUMNS
        blocks, written = blocks_and_totals(length, block_size)
        own = tuple(each[..., row : row + written] for each in totals)
        before = True if first else start  # The pass asks only whether anything comes before its values.
        job.launch(keep, length, step.combiner, values, first, *source)
        size = blocks * step.block.strips, COLUMNS
        job.launch(REDUCE_BLOCKS, size, step, own, before, length, batches, values, group_size=passes.group_size)
    return run_passes(job, passes, results, start, fewer, (totals,))


@functools.lru_cache
def _cut(block: Block, count: int, groups: int, may_finish: bool) -> tuple[int, tuple[int, int], int] | None:
    """A pass's batches in a block, its size and its count of totals; None if one block is to cover the values."""
    if may_finish and count <= block.size(1 << block.levels):
        return None
    batches = block.batches_to_cover(-(-count // groups))
    batches += block.size(batches) == COLUMNS and may_finish  # A block of one row would leave as many values.
    blocks, totals = blocks_and_totals(count, block.size(batches))
    return batches, (blocks * block.strips, COLUMNS), totals


def blocks_and_totals(count: int, block_size: int) -> tuple[int, int]:
    """How many blocks cover these values, and how many values are left once each has become one row."""
    whole, rest = divmod(count, block_size)
    return whole + (rest > 0), whole * COLUMNS + min(rest, COLUMNS)
