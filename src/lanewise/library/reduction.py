"""`lw.reduce`.

The order is the same on every device. The elements, in C order, are laid out in rows of `COLUMNS`. Down each column,
neighbouring rows are joined in pairs, then pairs of pairs, and so on; last, the columns are folded in half until one
is left. A value with no partner passes up as it is. That is a balanced tree, so it is as accurate as pairwise
summation, and reading it a row at a time is contiguous on a CPU and coalesced on a GPU.

Any power of two of rows is a whole branch of that tree, so the blocks below change the speed and never the bits.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import numpy.typing as npt

from lanewise import language as lw
from lanewise.errors import LaunchError
from lanewise.runtime.device import Device
from lanewise.runtime.interop.outlines import outline_of_vector
from lanewise.runtime.kernel.definition import Kernel, kernel
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import element_type
from lanewise.runtime.schedule.queue import Queue

from .arguments import Dtype, Element, Elements, Operand, check_output, scalar
from .folds import ALWAYS_ALIKE, Fold, Operator, combine, element, make_fold
from .job import Job, begin, job_on

COLUMNS = 32
_NAMES = ("x", "out")


class Block(NamedTuple):
    """What a group reduces in one pass: `strips` strips, each of up to `2**levels` batches of `rows` rows.

    An item takes one column of one strip, and loads a whole batch at once. `strips` and `rows` are powers of two.
    """

    strips: int
    levels: int
    rows: int

    def size(self, batches: int) -> int:
        return self.strips * batches * self.rows * COLUMNS

    def batches_to_cover(self, elements: int) -> int:
        """The least power of two that does, as far as `levels` allows."""
        return 1 << min(((elements - 1) // self.size(1)).bit_length(), self.levels)


BLOCKS = {"cpu": Block(strips=1, levels=8, rows=8), "gpu": Block(strips=16, levels=3, rows=32)}
"""By the kind of device."""
_BRIEF_LEVELS = 4


@dataclass(frozen=True, slots=True)
class Plan:
    """All that a call works out from its operator, its types and its device."""

    fold: Fold
    block: Block
    brief_block: Block
    """The compiler can tell that its launch is brief, so that one runs at once on the caller's thread."""
    brief_size: int
    group_size: tuple[int, int]
    first_pass: Kernel
    last_pass: Kernel


def reduce(
    x: object,
    op: Operator = operator.add,
    *,
    initial: complex | np.generic | None = None,
    dtype: npt.DTypeLike | None = None,
    out: object = None,
    queue: Queue | None = None,
) -> Any:
    """Combines all the elements of `x` with an associative and commutative `op`, in one order on every device.

    Gives a NumPy scalar, or `out`, an array of one element. With both `out` and `queue`, it does not wait.
    """
    if type(x) is not np.ndarray and type(x) is not Array and out is None and (outline := outline_of_vector(x)):
        home, source_type, size = outline
        job, source, target = job_on(queue, home), cast(Operand, x), None  # Importing it would cost more than the rest.
    else:
        job, arrays = begin(queue, _NAMES, (x,) if out is None else (x, out))
        source, target = arrays[0], None if out is None else arrays[1]
        source_type, size = source.dtype, source.size
    plan = (_kept_plan if type(op) in ALWAYS_ALIKE else _plan)(
        job.device,
        op,
        source_type,
        None if dtype is None else element_type(dtype),
        None if target is None else target.dtype,
    )
    fold, block, group = plan.fold, plan.block, plan.group_size
    # The identity counts, as in NumPy: the greatest common divisor of -5 alone is 5, and a sum of -0.0 is 0.0.
    start = fold.identity if initial is None else scalar(initial, fold.accumulator, "initial")
    if target is None:
        result, view = job.cell(fold.dtype, source)
    elif target.size != 1:
        raise LaunchError(f"out has shape {target.shape}, but must have exactly one element.")
    else:
        check_output(_NAMES, arrays)
        result = _flattened(job, target, fold)

    if not size:
        job.fill(result, fold.needed_identity("Reducing an empty array") if start is None else start)
    else:
        if source.ndim != 1:
            source = _flattened(job, source, fold)
        while size > plan.brief_size and (cut := _cut(block, size)) is not None:
            batches, groups, size = cut
            totals = job.small_scratch("totals", size, fold.accumulator)
            job.launch(plan.first_pass, groups, source, totals, fold.op, start, block, batches, group_size=group)
            source = totals
        block = plan.brief_block if size <= plan.brief_size else block
        job.launch(plan.last_pass, group, source, result, fold.op, fold.accumulator, start, block, group_size=group)
    job.finish(out is None)
    return view[0] if out is None else out


def _plan(device: Device, op: Operator, source: Dtype, dtype: Dtype | None, out: Dtype | None) -> Plan:
    fold = make_fold(op, source, dtype, out, commutes=True)
    strips, levels, rows = BLOCKS[device.kind]
    while strips * COLUMNS > device.max_group_size:
        strips //= 2
    block, brief = (_one_block(strips, most, fold.rows_at_once(rows)) for most in (levels, min(levels, _BRIEF_LEVELS)))
    passes = map(fold.with_checks, (reduce_blocks, reduce_last_block))
    return Plan(fold, block, brief, brief.size(1 << brief.levels), (strips, COLUMNS), *passes)


_kept_plan = functools.lru_cache(_plan)
_one_block = functools.cache(Block)  # A launch knows a constant soonest if it is the very same object.


def _flattened(job: Job, x: Operand, fold: Fold) -> Operand:
    """The elements in C order: a view if one stride can step through them, else a copy."""
    if x.ndim == 1:
        return x
    if _has_one_stride(x):
        return x.reshape(x.size)
    if fold.is_exact and _has_one_stride(x.T):
        return x.T.reshape(x.size)
    copy = job.empty(x.shape, x.dtype)
    job.copy(copy, x)
    return copy.reshape(x.size)


def _has_one_stride(x: Operand) -> bool:
    axes = [(extent, stride) for extent, stride in zip(x.shape, x.strides, strict=True) if extent != 1]
    return all(outer == extent * inner for (_, outer), (extent, inner) in itertools.pairwise(axes))


@functools.lru_cache
def _cut(block: Block, count: int) -> tuple[int, tuple[int, int], int] | None:
    """A pass's batches in a block, its size and its count of totals; None if one block covers the elements."""
    if count <= (largest := block.size(1 << block.levels)):
        return None
    # As many groups as the last pass can take a row from, so that they spread well over the device.
    batches = block.batches_to_cover(-(-count * COLUMNS // largest))
    whole, rest = divmod(count, block.size(batches))
    return batches, ((whole + (rest > 0)) * block.strips, COLUMNS), whole * COLUMNS + min(rest, COLUMNS)


@kernel
def reduce_blocks(
    x: Elements, totals: Elements, op: lw.Const[Operator], start: Element, block: lw.Const[Block], batches: int
) -> None:
    """Turns each block into one row."""
    strip, column = lw.global_id()
    total = _block_total(x, op, totals.dtype, start, block, batches)
    place = strip // block.strips * COLUMNS + column
    if strip % block.strips == 0 and place < totals.size:
        totals[place] = total


@kernel(sub_group_size=COLUMNS)
def reduce_last_block(
    x: Elements, result: Elements, op: lw.Const[Operator], dtype: Dtype, start: Element, block: lw.Const[Block]
) -> None:
    strip, column = lw.local_id()
    batches = 1 << ((x.size - 1) // block.size(1)).bit_length()
    total = _block_total(x, op, dtype, start, block, batches)
    for half in (16, 8, 4, 2, 1):
        partner = lw.sub_group.shuffle_down(total, half)
        if strip == 0 and column < half and column + half < x.size:
            total = combine(op, total, partner, dtype)
    if strip == 0 and column == 0:
        result[0] = total if start is None else combine(op, start, total, dtype)


def _block_total(x: Elements, op: Operator, dtype: Dtype, start: Element, block: Block, batches: int) -> Element:
    """Gives each item of a block's first strip its column's total, which means nothing if the column is empty."""
    strip, column = lw.global_id()
    strip_size = batches * block.rows * COLUMNS
    first = strip * strip_size
    total = _strip_total(x, first, min(first + strip_size, x.size), op, dtype, start, block)
    if block.strips > 1:
        totals = lw.local_array((block.strips, COLUMNS), dtype)
        totals[lw.local_id(0), column] = total
        lw.barrier()
        if lw.local_id(0) == 0:
            return _join(
                block.strips, lambda i: totals[i, column], lambda i: first + i * strip_size + column < x.size, op, dtype
            )
    return total


def _strip_total(
    x: Elements, first: int, end: int, op: Operator, dtype: Dtype, start: Element, block: Block
) -> Element:
    column = lw.global_id(1)
    batch_size = block.rows * COLUMNS

    def batch_total(top: int, is_whole: bool) -> Element:
        return _join(
            block.rows,
            lambda row: element(x, top + row * COLUMNS, op, dtype, start),
            lambda row: is_whole or top + row * COLUMNS < end,
            op,
            dtype,
        )

    # As in a binary counter, the total of 2**level batches waits here while that bit of their count is set.
    waiting = lw.private_array(block.levels + 1, dtype)
    whole = min(max(end - first, 0) // batch_size, 1 << block.levels)  # The compiler can then bound the work.
    for batch in range(whole):
        total = batch_total(first + batch * batch_size + column, True)
        carries = min((batch ^ (batch + 1)).bit_length() - 1, block.levels)
        for level in range(carries):
            total = combine(op, waiting[level], total, dtype)
        waiting[carries] = total

    rest = first + whole * batch_size + column
    has_total = rest < end
    total = batch_total(rest, False) if has_total else dtype.type(0)
    for level in range(block.levels + 1):
        if whole >> level & 1:
            total = combine(op, waiting[level], total, dtype) if has_total else waiting[level]
            has_total = True
    return total


def _join(
    count: int, value: Callable[[int], Element], exists: Callable[[int], bool], op: Operator, dtype: Dtype
) -> Element:
    """The tree over `value(0)` to `value(count - 1)`, without those at the end for which `exists` is false."""
    values = lw.private_array(count, dtype)
    for i in range(count):
        if exists(i):
            values[i] = value(i)
    for step in (1, 2, 4, 8, 16, 32):
        for i in range(0, count - step, 2 * step):
            if exists(i + step):
                values[i] = combine(op, values[i], values[i + step], dtype)
    return values[0]
