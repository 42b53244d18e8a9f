"""The passes of a reduction, over whatever a reader gives: an array's elements, or what a kernel's items return.

The order is the same on every device. The values, in C order, are laid out in rows of `COLUMNS`. Down each column,
neighbouring rows are joined in pairs, then pairs of pairs, and so on; last, the columns are folded in half until one
is left. A value with no partner passes up as it is. That is a balanced tree, so it is as accurate as pairwise
summation, and reading it a row at a time is contiguous on a CPU and coalesced on a GPU.

Any power of two of rows is a whole branch of that tree, so the blocks below change the speed and never the bits.
"""

from collections.abc import Callable
from typing import NamedTuple

from lanewise import language as lw
from lanewise.language.arrays.primitives import COLUMNS
from lanewise.library.arguments import Elements

from .values import Combiner, Numbers, combined, get, local_arrays, private_arrays, put, store, zeros

Row = Callable[[int], Numbers]
"""Takes the place of a row's first value, and gives this item's column of it."""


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


class Pass(NamedTuple):
    combiner: Combiner
    block: Block
    read: Callable[..., Numbers]
    """Takes the combiner, the place of a row's first value, a column, the source, and further arguments."""


def reduce_blocks(
    step: lw.Const[Pass],
    totals: tuple[Elements, ...],
    start: object,
    count: int,
    batches: int,
    x: object,
    *args: object,
) -> None:
    """Turns each block into one row."""
    strip, column = lw.global_id()
    total = _block_total(step, _rows(step, start, x, args), count, batches)
    place = strip // step.block.strips * COLUMNS + column
    if strip % step.block.strips == 0 and place < totals[0].shape[totals[0].ndim - 1]:
        store(totals, (place,), step.combiner, total)


def reduce_last_block(
    step: lw.Const[Pass],
    results: tuple[Elements, ...],
    start: Numbers | None,
    count: int,
    x: object,
    *args: object,
) -> None:
    strip, column = lw.local_id()
    batches = 1 << ((count - 1) // step.block.size(1)).bit_length()
    total = _block_total(step, _rows(step, start, x, args), count, batches)
    for half in (16, 8, 4, 2, 1):
        partner = lw.sub_group.shuffle_down(total, half)
        if strip == 0 and column < half and column + half < count:
            total = combined(step.combiner, total, partner)
    if strip == 0 and column == 0:
        store(results, (), step.combiner, total if start is None else combined(step.combiner, start, total))


def reduce_nothing(combiner: lw.Const[Combiner], results: tuple[Elements, ...], start: Numbers) -> None:
    store(results, (), combiner, start)


def _rows(step: Pass, start: object, x: object, args: tuple[object, ...]) -> Row:
    combiner, column = step.combiner, lw.global_id(1)
    return lambda top: passed_over(combiner, step.read(combiner, top, column, x, *args), start, top + column > 0)


def passed_over(combiner: Combiner, numbers: Numbers, start: object, follows_others: bool) -> Numbers:
    """Python's `min` and `max` keep a NaN only if it comes first."""
    if combiner.worst is not None and numbers[0] != numbers[0] and (start is not None or follows_others):
        return combiner.worst
    return numbers


def _block_total(step: Pass, row: Row, count: int, batches: int) -> Numbers:
    """Gives each item of a block's first strip its column's total, which means nothing if the column is empty."""
    (strip, column), block = lw.global_id(), step.block
    strip_size = batches * block.rows * COLUMNS
    first = strip * strip_size
    total = _strip_total(step, row, first, min(first + strip_size, count))
    if block.strips > 1:
        totals = local_arrays(tuple(part.dtype for part in step.combiner.parts), (block.strips, COLUMNS))
        put(totals, (lw.local_id(0), column), total)
        lw.barrier()
        if lw.local_id(0) == 0:
            return join(
                step.combiner,
                block.strips,
                lambda i: get(totals, (i, column)),
                lambda i: first + i * strip_size + column < count,
            )
    return total


def _strip_total(step: Pass, row: Row, first: int, end: int) -> Numbers:
    combiner, block, column = step.combiner, step.block, lw.global_id(1)
    batch_size = block.rows * COLUMNS

    def batch_total(top: int, is_whole: bool) -> Numbers:
        return join(
            combiner,
            block.rows,
            lambda i: row(top + i * COLUMNS),
            lambda i: is_whole or top + i * COLUMNS + column < end,
        )

    # As in a binary counter, the total of 2**level batches waits here while that bit of their count is set.
    waiting = private_arrays(combiner, block.levels + 1)
    whole = min(max(end - first, 0) // batch_size, 1 << block.levels)  # The compiler can then bound the work.
    for batch in range(whole):
        total = batch_total(first + batch * batch_size, True)
        carries = min((batch ^ (batch + 1)).bit_length() - 1, block.levels)
        for level in range(carries):
            total = combined(combiner, get(waiting, level), total)
        put(waiting, carries, total)

    rest = first + whole * batch_size
    has_total = rest + column < end
    total = batch_total(rest, False) if has_total else zeros(combiner)
    for level in range(block.levels + 1):
        if whole >> level & 1:
            total = combined(combiner, get(waiting, level), total) if has_total else get(waiting, level)
            has_total = True
    return total


def join(combiner: Combiner, count: int, value: Callable[[int], Numbers], exists: Callable[[int], bool]) -> Numbers:
    """The tree over `value(0)` to `value(count - 1)`, without those at the end for which `exists` is false."""
    values = private_arrays(combiner, count)
    for i in range(count):
        if exists(i):
            put(values, i, value(i))
    for step in (1, 2, 4, 8, 16, 32):
        if step < count:
            for i in range(0, count - step, 2 * step):
                if exists(i + step):
                    put(values, i, combined(combiner, get(values, i), get(values, i + step)))
    return get(values, 0)
