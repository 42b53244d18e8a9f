"""Chooses how a kernel without groups runs: the lanes' axis, the gang's width, and the bodies that it gets."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from lanewise.analysis.cost import cost_of, sampled
from lanewise.analysis.ranges import Insets
from lanewise.analysis.shapes import Shapes, along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Op, Space
from lanewise.ir.bounds import Bound, most
from lanewise.transforms.items.coarsen import coarsen
from lanewise.transforms.items.interior import specialise_interior
from lanewise.transforms.items.tiling import best_tile
from lanewise.transforms.scalar.layout import is_large

from .draft import CpuDraft
from .pricing import Pricer, is_long
from .rows import Rows, gang_shapes

_HINTED_WIDTHS = (4, 8, 16, 32, 64)
_TILE_FACTORS = (4, 2)
_TRANSPOSING_FACTORS = (16, 4, 2)
"""Enough to use the whole of each cache line that a lane fetches."""
_SHORT_AXIS = 4
_TINY_BODY = 40
_SMALL_BODY = 250
_MEMORY_SHARE = 0.02
"""A larger body is compiled twice only if more than this share of it touches memory lane by lane."""


@dataclass
class RowDraft(CpuDraft):
    """`function` is the general body. A large launch may get a `bulk` body too, for whole gangs inside the insets."""

    axis: int = 0
    width: int = 1
    is_exact: bool = False
    is_finished: bool = False
    """`function` has been through the last steps already, as the bulk body."""
    bulk: Function | None = None
    is_specialised: bool = False
    """`bulk` differs from `function`."""
    insets: Insets = field(default_factory=dict)
    reach: Insets = field(default_factory=dict)
    """The insets of a tile's first item."""

    def functions(self) -> Iterable[Function]:
        return filter(None, (self.function, self.bulk))

    def shapes(self, body: Function) -> Shapes:
        return gang_shapes(body, self.axis, self.width)

    def gathers(self, body: Function) -> Callable[[Op], bool]:
        shapes = functools.cache(lambda: along_axis(body, self.axis))
        return lambda op: self.pricer.is_gather(op, shapes())

    def schedule(self) -> Rows:
        return Rows(self.axis, self.width, self.function, self.bulk, self.insets, self.is_exact)


def choose_lanes(draft: RowDraft) -> None:
    """Their axis, and whether the launch repays a bulk body."""
    function, pricer = draft.function, draft.pricer
    draft.axis, draft.width = function.ndim - 1, pricer.isa.lanes
    if hinted := _hinted_width(function, pricer):
        draft.width, draft.is_exact = hinted, True
    elif draft.assumptions.worthwhile(is_large(function, draft.assumptions)):
        draft.axis, draft.bulk = _lane_axis(function, pricer), None if is_long(function) else function


def absorb_short_axis(draft: RowDraft) -> None:
    """One item takes all of a last axis that is too short for lanes, such as a pixel's channels."""
    last = draft.function.ndim - 1
    short = draft.assumptions.slot(draft.function, last)
    if draft.axis != last and isinstance(short, int) and 1 < short <= _SHORT_AXIS:
        draft.function = coarsen(draft.function, last, short, whole_axis=True)
        draft.bulk = draft.bulk and draft.function


def leave_borders(draft: RowDraft, bulk: Function) -> Function:
    bulk, draft.insets = specialise_interior(bulk, draft.assumptions)
    draft.reach = draft.insets
    return bulk


def tile_rows(draft: RowDraft, bulk: Function) -> Function:
    factors = (
        _TRANSPOSING_FACTORS if _is_little_but_gathers(draft.function, draft.axis, draft.pricer) else _TILE_FACTORS
    )
    axes = [axis for axis, items in enumerate(bulk.tile or (1,) * bulk.ndim) if axis != draft.axis and items == 1]
    if (tile := best_tile(bulk, draft.assumptions, draft.axis, axes, factors)) is None:
        return bulk
    before, after = draft.insets.get(tile.axis, (0, 0))
    draft.reach = {**draft.insets, tile.axis: (before, after + tile.factor - 1)}
    return tile.body


def choose_width(draft: RowDraft, bulk: Function) -> Function | None:
    """Gives the finished bulk body back if it is to be kept."""
    assumptions, lanes, shapes = draft.assumptions, draft.width, along_axis(bulk, draft.axis)
    size = assumptions.slot(draft.function, draft.axis)
    length = size and size - sum(draft.insets.get(draft.axis, ()))
    draft.width = _fitted(draft.pricer.best_width(shapes), lanes, length, assumptions)
    if draft.width == 1 < lanes:
        return None
    if not draft.is_specialised:
        draft.function, draft.is_finished = bulk, True
        return None if draft.width == 1 or _is_compute_bound(bulk, shapes, assumptions) else bulk
    return bulk


def _hinted_width(function: Function, pricer: Pricer) -> int | None:
    """A hint of one whole, short row, such as `(1, 1, 16)` for a launch of `(m, n, 16)`, asks for that gang."""
    *outer, width = function.signature.group_size or (0,)
    size = pricer.assumptions.slot(function, function.ndim - 1)
    if set(outer) != {1} or width not in _HINTED_WIDTHS or size is None or pricer.isa.serial:
        return None
    return width if pricer.assumptions.suppose(size - width, width - size, wish=True) else None


def _is_little_but_gathers(function: Function, axis: int, pricer: Pricer) -> bool:
    ops = list(function.body.walk())
    if len(ops) > _TINY_BODY or any(op.blocks or op.code in ("min", "max", "mod") for op in ops):
        return False
    return any(map(pricer.gathers(along_axis(function, axis)), ops))


def _fitted(width: int, natural: int, length: Bound | None, assumptions: Assumptions) -> int:
    """No wider than leaves at most a quarter of each row's `length` to the masked body."""
    while width > natural and length is not None and not assumptions.worthwhile(length - 4 * width):
        sample = assumptions.values(length)[-1]
        if sample >= width and 4 * (sample % width) <= sample:
            break
        width //= 2
    return width


def _is_compute_bound(function: Function, shapes: Shapes, assumptions: Assumptions) -> bool:
    """Whether a mask costs it next to nothing, so that one body will do."""
    if sum(1 for _ in function.body.walk()) <= _SMALL_BODY:
        return False
    masked = cost_of(
        function.body,
        lambda op: op.code in ("load", "store") and op.buffer.space is not Space.TABLE and shapes[op.args[0]] != 0,
    )
    return sampled(masked, assumptions) < _MEMORY_SHARE * sampled(cost_of(function.body), assumptions)


def _lane_axis(function: Function, pricer: Pricer) -> int:
    """The last, unless it is too short to fill a gang or the arrays are contiguous along another."""
    assumptions, width, last = pricer.assumptions, pricer.isa.lanes, function.ndim - 1
    sizes = [assumptions.slot(function, axis) for axis in range(function.ndim)]
    if not last:
        return last

    def cost(axis: int) -> float:
        size = sizes[axis]
        length = width if size is None else assumptions.values(size)[-1]
        filled = length / (-(-length // width) * width)
        shapes, steps = along_axis(function, axis), 1.0 if axis == last else 1.3
        return pricer.gang_cost(shapes, width) * steps / filled

    best = min(reversed(range(function.ndim)), key=cost)
    # A choice that was made for a short axis must not serve a long one, or the reverse.
    for size in sizes:
        if size is not None and most(size) >= width and not assumptions.worthwhile(size - width) and best != last:
            assumptions.suppose(width - 1 - size)
    return best
