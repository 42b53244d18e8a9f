"""How many items a thread of a GPU takes: several, where they share loads or can make wide ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lanewise.analysis.ranges import Insets
from lanewise.analysis.shapes import along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Op, Space
from lanewise.transforms.items.borders import expose_borders
from lanewise.transforms.items.coarsen import coarsen
from lanewise.transforms.items.interior import specialise_interior
from lanewise.transforms.items.tiling import Tile, best_tile, with_fallback
from lanewise.transforms.loops.batching import batch_loops
from lanewise.transforms.pipeline import Draft
from lanewise.transforms.scalar.layout import is_large

from .dialects import Dialect
from .limits import WARP, Limits
from .scratch import Berths
from .spreading import SPREAD, can_spread, is_short, spread_items
from .stacking import stack_items
from .wide import VECTOR_BYTES, wide_accesses

_SHARING_FACTORS = (16, 8, 4)
_LEAST_SAVING = 0.075
_WIDE_FACTOR = 4
_BATCH = 8
"""Passes of a loop at a time. Half as many in a tile, for its registers, and where items' loops differ in length."""
_LONG_LOOP = 256
_FEW_THREADS = 4
"""With this many times too few threads to keep memory busy, each must have a deep batch of loads in flight."""
_LARGEST_WIDE_BODY = 300
THREADS_FOR_EACH_UNIT = 1024
"""A tile must leave this many threads for each compute unit, or the device idles."""


@dataclass
class GpuDraft(Draft):
    dialect: Dialect
    limits: Limits
    bulk: Function | None = None
    """The body away from the insets, in a launch that has the threads for a tile of one of `factors`."""
    factors: Sequence[int] = ()
    insets: Insets = field(default_factory=dict)
    derive: Function | None = None
    width: int | None = None
    """The size of a warp or native sub-group. None where shuffles, if any, go through local memory."""
    fixed_blocks: int | None = None
    berths: Berths | None = None
    is_deep: bool = False
    """Some loop has deep batches."""

    @property
    def threads(self) -> int:
        return self.limits.compute_units * THREADS_FOR_EACH_UNIT


def choose_factors(draft: GpuDraft) -> None:
    function, assumptions = draft.function, draft.assumptions
    if function.group_size is None and not draft.limits.items_in_lanes:
        fills = (
            f for f in _SHARING_FACTORS if assumptions.worthwhile(is_large(function, assumptions, f * draft.threads))
        )
        draft.factors = list(fills)
        draft.bulk = function if draft.factors else None


def leave_borders(draft: GpuDraft) -> None:
    if draft.bulk is not None:
        draft.bulk, draft.insets = specialise_interior(expose_borders(draft.bulk, draft.assumptions), draft.assumptions)


def tile_items(draft: GpuDraft) -> Function | None:
    bulk, assumptions, last = draft.bulk, draft.assumptions, draft.function.ndim - 1
    if bulk is None:
        is_stackable = draft.function.group_size and not draft.function.team
        return stack_items(draft.function, assumptions, draft.threads) if is_stackable else None
    tile = best_tile(bulk, assumptions, last, list(range(last)), (draft.factors[-1],))
    tile = _wide_tile(bulk, assumptions) if tile is None else _grown(tile, bulk, assumptions, draft.factors)
    return None if tile is None else with_fallback(tile, draft.insets, draft.function)


def batch_passes(draft: GpuDraft) -> Function:
    function = draft.function
    ragged = along_axis(function, function.ndim - 1).divergent_loops
    assumptions, has_few = draft.assumptions, -is_large(function, draft.assumptions, draft.threads // _FEW_THREADS)

    def is_deep(loop: Op) -> bool:
        if function.group_size or draft.limits.items_in_lanes or loop in ragged or loop.passes is None:
            return False
        return "deep" in draft.options.forced or assumptions.worthwhile(has_few, loop.passes - _LONG_LOOP)

    deep = {op for op in function.body.walk() if op.code == "loop" and is_deep(op)}
    draft.is_deep = bool(deep)
    most_passes = _BATCH // (2 if function.tile or ragged else 1)
    return batch_loops(function, assumptions, most_passes=most_passes, ragged=ragged, deep=deep)


def spread_short_items(draft: GpuDraft) -> Function | None:
    function = draft.function
    if not (draft.assumptions.small_size and can_spread(function)):
        return None
    length = draft.assumptions.slot(function, function.ndim - 1) or 0
    pays = draft.factors and is_short(function) and draft.assumptions.worthwhile(length - 4 * SPREAD * WARP)
    return spread_items(function) if pays or "spread" in draft.options.forced else None


def _grown(tile: Tile, function: Function, assumptions: Assumptions, factors: Sequence[int]) -> Tile:
    """A tile doubles while that saves a fair share of its accesses: `own + shared / factor` for each item."""
    alone = len(_varying_accesses(function))
    shared = (alone * tile.factor - len(_varying_accesses(tile.body))) / (tile.factor - 1)
    paying = tuple(f for f in factors if shared / f >= _LEAST_SAVING * (alone - shared + 2 * shared / f))
    if max(paying, default=0) <= tile.factor:
        return tile
    return best_tile(function, assumptions, function.ndim - 1, [tile.axis], paying) or tile


def _wide_tile(function: Function, assumptions: Assumptions) -> Tile | None:
    """Neighbours along the last axis, if that halves the accesses. One cell a thread cannot keep memory busy."""
    ops, last = list(function.body.walk()), function.ndim - 1
    length = assumptions.slot(function, last)
    if len(ops) > _LARGEST_WIDE_BODY or any(op.code in ("loop", "atomic", "print") for op in ops):
        return None
    if length is None or not assumptions.worthwhile(length - 16 * _WIDE_FACTOR):
        return None
    alone = _widths(function, assumptions)
    # A thread whose cells take two accesses leaves gaps in each.
    factor = min(_WIDE_FACTOR, VECTOR_BYTES // max(alone, default=VECTOR_BYTES))
    if factor < 2:
        return None
    body = coarsen(function, last, factor)
    return Tile(last, factor, body) if 2 * len(_widths(body, assumptions)) <= factor * len(alone) else None


def _widths(function: Function, assumptions: Assumptions) -> list[int]:
    """The bytes of each access that differs from thread to thread, once neighbouring cells are joined."""
    wide = wide_accesses(function, assumptions)
    sizes = {
        wide.get(op, op): op.buffer.type.size * (wide[op].width if op in wide else 1)
        for op in _varying_accesses(function)
    }
    return list(sizes.values())


def _varying_accesses(function: Function) -> list[Op]:
    shapes = along_axis(function, function.ndim - 1)
    accesses = (op for op in function.body.walk() if op.code in ("load", "store"))
    return [op for op in accesses if op.buffer.space is Space.ARGUMENT and shapes[op.args[0]] != 0]
