"""Reduce, scan and broadcast, in the kernel language, so that every device combines values in one order.

The order depends on the number of items alone. Step s, for s = 1, 2, 4..., joins neighbouring blocks of s items:

    reduce   item i, a multiple of 2s, takes op(its value, that of item i + s), if there is such an item
    scan     item i with bit s set takes op(the value of the last item of the block before its own, its value)

Steps within a run of 32 items are shuffles. Later steps go through local memory, which is read and written between
two barriers in such a way that the next call cannot disturb this one.

`width` is None for the group, or the size of the sub-group. The front end has checked and converted the arguments.
"""

from collections.abc import Callable

from .constants import Const
from .hints import Elements, Shared
from .ids import group_size, local_linear_id
from .intrinsics import local_like, shuffle
from .memory import barrier

RUN = 32
STEPS = (1, 2, 4, 8, 16)


def reduce(v: Shared, op: Callable[[Shared, Shared], Shared], width: Const[int | None]) -> Shared:
    item = local_linear_id()
    if width is not None:
        return shuffle(_join_blocks(v, op, item & (width - 1), width, width), 0, width)
    count = _group_items()
    total = _join_blocks(v, op, item, count, RUN)
    if count <= RUN:
        return shuffle(total, 0, RUN)
    runs = (count + RUN - 1) // RUN
    return _join_runs(total, op, runs, item & (RUN - 1) == 0)[0]


def scan(
    v: Shared,
    op: Callable[[Shared, Shared], Shared],
    initial: Shared | None,
    exclusive: Const[bool],
    width: Const[int | None],
) -> Shared:
    item = local_linear_id()
    place = item if width is None else item & (width - 1)
    run_width = RUN if width is None else width
    count = _group_items() if width is None else width
    prefix = _scan_run(v, op, place, count, run_width)
    if count > RUN:
        prefix = _add_earlier_runs(prefix, op, exclusive, count)
    elif exclusive:
        prefix = shuffle(prefix, (place - 1) & (run_width - 1), run_width)
    if initial is None:
        return prefix
    if exclusive and place == 0:
        return initial
    return op(initial, prefix)


def broadcast(v: Shared, source: int, width: Const[int | None]) -> Shared:
    if width is not None:
        return shuffle(v, source, width)
    if _group_items() <= RUN:
        return shuffle(v, source, RUN)
    cell = local_like(v, 1)
    if local_linear_id() == source:
        cell[0] = v
    barrier()
    chosen = cell[0]
    barrier()
    return chosen


def _group_items() -> int:
    size = group_size()
    if not isinstance(size, tuple):
        return size
    return size[0] * size[1] * (size[2] if len(size) == 3 else 1)


def _join_blocks(
    v: Shared, op: Callable[[Shared, Shared], Shared], place: int, count: int, width: Const[int]
) -> Shared:
    """Gives each item the total of the largest aligned block that starts at it, among the first `count` places."""
    for step in STEPS:
        if step < width and step < count:
            right = shuffle(v, (place ^ step) & (width - 1), width)
            if (place & (2 * step - 1) == 0) & (place + step < count):
                v = op(v, right)
    return v


def _join_runs(total: Shared, op: Callable[[Shared, Shared], Shared], runs: Const[int], has_total: bool) -> Elements:
    """`_join_blocks` over the totals of the first `runs` runs, as a local array."""
    item = local_linear_id()
    totals = local_like(total, runs)
    blocks = local_like(total, runs)
    if has_total:
        totals[item // RUN] = total
    barrier()
    if item // RUN == 0:
        block = _join_blocks(totals[min(item, runs - 1)], op, item, runs, RUN)
        if item < runs:
            blocks[item] = block
    barrier()
    return blocks


def _scan_run(v: Shared, op: Callable[[Shared, Shared], Shared], place: int, count: int, width: Const[int]) -> Shared:
    for step in STEPS:
        if step < width and step < count:
            left = shuffle(v, (place & (width - 2 * step)) | (step - 1), width)
            if place & step != 0:
                v = op(left, v)
    return v


def _add_earlier_runs(
    prefix: Shared, op: Callable[[Shared, Shared], Shared], exclusive: Const[bool], count: Const[int]
) -> Shared:
    """Extends a scan of each run to the group. An exclusive scan gives item 0 no meaningful value."""
    item = local_linear_id()
    lane = item & (RUN - 1)
    run = item // RUN
    earlier = (count - 1) // RUN
    totals = local_like(prefix, earlier)
    blocks = local_like(prefix, earlier)
    if lane == RUN - 1 and run < earlier:
        totals[run] = prefix
    barrier()
    if run == 0:
        # Run k keeps the total of the largest aligned block of runs that ends with it.
        block = totals[min(item, earlier - 1)]
        for step in STEPS:
            if step < earlier:
                left = shuffle(block, lane ^ step, RUN)
                if (lane & (2 * step - 1) == 2 * step - 1) & (lane < earlier):
                    block = op(left, block)
        if item < earlier:
            blocks[item] = block
    barrier()
    missing = run
    if exclusive:
        prefix = shuffle(prefix, (lane - 1) & (RUN - 1), RUN)
        if lane == 0 and run > 0:
            prefix = blocks[run - 1]
            missing = run & (run - 1)
    for step in STEPS:
        if step <= earlier and missing & step != 0:
            prefix = op(blocks[max((run & -step) - 1, 0)], prefix)
    return prefix
