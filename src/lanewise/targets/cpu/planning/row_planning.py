"""Chooses how a kernel without groups runs: the lanes' axis, the gang's width, and the bodies that it gets."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from lanewise.analysis.cost import cost_of, sampled
from lanewise.analysis.ranges import Insets, Ranges
from lanewise.analysis.safety import needing_no_mask
from lanewise.analysis.shapes import Shapes, along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Op, Space
from lanewise.ir.bounds import Bound, most
from lanewise.targets.cpu.bodies.rows import Rows
from lanewise.targets.cpu.memory.windows import is_window
from lanewise.transforms.items.coarsen import coarsen
from lanewise.transforms.items.retries import expect_small_integers, has_retries, lasting_effects
from lanewise.transforms.items.runs import Allow, may_split, split_runs
from lanewise.transforms.items.tiling import best_tile
from lanewise.transforms.loops.batching import has_long_loop, is_heavy
from lanewise.transforms.loops.counting import count_from_zero
from lanewise.transforms.lower.shorten import shorten
from lanewise.transforms.scalar.checks import remove_checks
from lanewise.transforms.scalar.layout import is_large

from .draft import CpuDraft
from .lanes import Lanes
from .pricing import Pricer, is_long

_HINTED_WIDTHS = (4, 8, 16, 32, 64)
_TILE_FACTORS = (4, 2)
_TRANSPOSING_FACTORS = (16, 4, 2)
"""Enough to use the whole of each cache line that a lane fetches."""
_SHORT_AXIS, _SHORT_ROW = 4, 64
_TINY_BODY = 40
_SMALL_BODY = 250
_MEMORY_SHARE = 0.02
"""A larger body is compiled twice only if more than this share of it touches memory lane by lane."""
_WORTHWHILE_SHARE = 0.9
_PATCH_PREMIUM = 1.15
"""A patch may cost this much more than a row where all its lanes are busy, since more of them are."""
_BLOCK_ITEMS = 8192
_LARGEST_IN_A_GANG = 1 << 22
"""Bytes of one item's arrays."""
_CLOSE_RACE = 3
"""One lane races a gang unless it is expected to take this many times as long."""


@dataclass
class RowDraft(CpuDraft):
    """`function` is the general body. A large launch may get a `bulk` body too, for whole gangs inside the insets."""

    lanes: Lanes = Lanes(0, 1)
    is_exact: bool = False
    is_finished: bool = False
    """`function` has been through the last steps already, as the bulk body."""
    bulk: Function | None = None
    is_specialised: bool = False
    """`bulk` differs from `function`."""
    rival: Function | None = None
    """The body for one lane, if it is to race the gang."""
    regrouped: dict[str, Function] = field(default_factory=dict)
    """The same for gangs whose lanes may be in different passes of a loop, by the names of their schedules."""
    insets: Insets = field(default_factory=dict)
    reach: Insets = field(default_factory=dict)
    """The insets of a tile's first item."""
    unmasked: set[Op] = field(default_factory=set)
    """The loads of `bulk` that even the lanes that are off may make."""

    def functions(self) -> Iterable[Function]:
        return filter(None, (self.function, self.bulk, self.rival, *self.regrouped.values()))

    def gathers(self, body: Function) -> Callable[[Op], bool]:
        shapes = functools.cache(lambda: self.lanes.neighbours(body))
        return lambda op: self.pricer.is_gather(op, shapes())

    def cost(self, body: Function, lanes: Lanes) -> float:
        """For each item."""
        return self.pricer.gang_cost(lanes.shapes(body), lanes.width) / lanes.width

    def schedules(self) -> list[Rows]:
        lanes, tile = self.lanes, (self.bulk or self.function).tile or (1,) * self.function.ndim
        steps = [{lanes.axis: lanes.length, lanes.across: lanes.height}.get(*pair) for pair in enumerate(tile)]
        loaded = [op.buffer for op in self.function.body.walk() if op.code == "load" and op.buffer.ndim > 1]
        is_stencil = self.bulk is not None and len(steps) == 3 and len(set(loaded)) + 2 <= len(loaded)
        block = 64 if "blocks" in self.options.forced else _BLOCK_ITEMS * is_stencil
        if short := self._short_row():
            steps[lanes.axis] = short
        gangs = Rows(
            lanes, steps, self.function, self.bulk, self.insets, self.is_exact, block, bool(short), self.unmasked
        )
        rival = functools.partial(Rows, steps=steps, block_items=block, is_short=bool(short))
        regrouped = [rival(lanes, general=body, regrouping=name) for name, body in self.regrouped.items()]
        alone = [rival(Lanes(lanes.axis, 1), general=self.rival)] if self.rival else []
        return [rows for rows in regrouped if rows.regrouping in self.options.forced] or [gangs, *regrouped, *alone]

    @property
    def may_regroup(self) -> bool:
        return self.bulk is not None and not self.is_exact and self.lanes.width > 1

    def _short_row(self) -> int:
        """The length of rows that are so short and light that setting out on each would show; or 0."""
        function, assumptions = self.function, self.assumptions
        size = assumptions.size(function, self.lanes.axis)
        if (
            size is None
            or function.signature.ndim == 1
            or self.bulk is None
            or any(op.code == "loop" for op in self.bulk.body.walk())
        ):
            return 0
        length = assumptions.values(size)[-1]
        is_short = assumptions.worthwhile(_SHORT_ROW - size)
        return length if is_short and assumptions.suppose(size - length, length - size) else 0


def choose_lanes(draft: RowDraft) -> None:
    """Their axis, and whether the launch repays a bulk body."""
    function, pricer = draft.function, draft.pricer
    draft.lanes = Lanes(function.ndim - 1, pricer.isa.lanes)
    private = sum(buffer.length * buffer.type.size for buffer in function.buffers(Space.PRIVATE))
    if width := 1 if private > _LARGEST_IN_A_GANG else _hinted_width(function, pricer):
        draft.lanes, draft.is_exact = Lanes(function.ndim - 1, width), True
    if width != 1 and (is_heavy(function, draft.assumptions) or draft.options.forced):
        draft.lanes = draft.lanes if width else Lanes(_lane_axis(function, pricer), pricer.isa.lanes)
        draft.bulk = None if is_long(function) else function


def absorb_short_axis(draft: RowDraft) -> None:
    """One item takes all of a last axis that is too short for lanes, such as a pixel's channels."""
    last = draft.function.ndim - 1
    short = draft.assumptions.size(draft.function, last)
    if draft.lanes.axis != last and isinstance(short, int) and 1 < short <= _SHORT_AXIS:
        draft.function = coarsen(draft.function, last, short, whole_axis=True)
        draft.bulk = draft.bulk and draft.function


def spread_few_items(draft: RowDraft) -> None:
    """A few long items may do better on a core each than in gangs that leave lanes and cores idle."""
    function, assumptions, lanes, cores = draft.function, draft.assumptions, draft.lanes, os.cpu_count() or 1
    alone = Lanes(lanes.axis, 1)
    if "one lane" not in draft.options.forced:
        is_endless = any(op.code == "loop" and op.passes is None for op in function.body.walk())
        long_loop = 0 if is_endless else has_long_loop(function, assumptions)
        if draft.is_exact or most(long_loop) < 0:
            return
        few = -is_large(function, assumptions, lanes.width * cores)
        if not assumptions.worthwhile(few, long_loop):
            return
        counts = [assumptions.values(assumptions.size(function, axis) or 1)[-1] for axis in range(function.ndim)]
        gangs = math.prod(counts) // counts[lanes.axis] * -(-counts[lanes.axis] // lanes.width)
        together = -(-gangs // cores) * lanes.width * draft.cost(function, lanes)
        if -(-math.prod(counts) // cores) * draft.cost(function, alone) >= together or not assumptions.suppose(few):
            return
    draft.lanes, draft.bulk = alone, None


def align_gangs(draft: RowDraft, function: Function) -> Function:
    """Keeps each gang within an aligned run of ids, where that turns gathers into plain loads."""
    natural, assumptions, shapes = draft.lanes, draft.assumptions, draft.lanes.shapes(function)
    if not may_split(shapes):
        return function
    ranges = Ranges(function, assumptions)

    def split(run: int, allow: Allow) -> tuple[float, Lanes, Function]:
        lanes = dataclasses.replace(natural, width=min(run, natural.width), run=run)
        body = split_runs(shapes, ranges, lanes.axis, run, allow)
        return draft.cost(body, lanes), lanes, body

    limit = math.inf if "runs" in draft.options.forced else _WORTHWHILE_SHARE * draft.cost(function, natural)
    runs = [natural.width * 4, natural.width * 2, natural.width, max(natural.width // 2, 4)]
    if split(runs[-1], lambda *claims: True)[0] * runs[-1] / natural.width > limit:
        return function
    cost, lanes, _ = min((split(run, assumptions.holds) for run in runs), key=lambda option: option[0])
    if cost > limit:
        split(natural.width, assumptions.worthwhile)  # Another launch may do better.
        return function
    _, draft.lanes, draft.function = split(lanes.run or 1, functools.partial(assumptions.suppose, wish=True))
    return draft.function


def expect_integers(draft: RowDraft, bulk: Function) -> Function:
    """With the common steps that their ranges can serve."""
    expecting = expect_small_integers(bulk)
    if expecting is bulk:
        return bulk
    return count_from_zero(remove_checks(expecting, draft.assumptions), draft.assumptions)


def square_gangs(draft: RowDraft, function: Function) -> Function:
    """Items that are near each other in an image mostly take the same paths, and a row of them does not."""
    row, tile = draft.lanes, function.tile or (1,) * function.ndim
    across = max((axis for axis, items in enumerate(tile) if axis != row.axis and items == 1), default=None)
    if across is None or row.run or row.width == 1 or draft.insets:
        return function
    patch, rows = dataclasses.replace(row, across=across), draft.assumptions.size(function, across)
    if "patches" not in draft.options.forced:
        if not row.shapes(function).ragged_loops or not along_axis(function, across).ragged_loops:
            return function
        if draft.cost(function, patch) > _PATCH_PREMIUM * draft.cost(function, row):
            return function
        if rows is None or not draft.assumptions.worthwhile(rows - 32) or not draft.assumptions.suppose(rows - 32):
            return function
    draft.lanes = patch
    return function


def tile_rows(draft: RowDraft, bulk: Function) -> Function:
    lanes = draft.lanes
    if has_retries(bulk) and lasting_effects(bulk):  # One item's would come before the next one's retry.
        return bulk
    axes = [axis for axis, items in enumerate(bulk.tile or (1,) * bulk.ndim) if axis != lanes.axis and items == 1]
    factors: tuple[int, ...] = _TILE_FACTORS
    if _is_little_but_gathers(draft.function, lanes.axis, draft.pricer):
        factors = _TRANSPOSING_FACTORS
    elif any(any(map(draft.gathers(bulk), op.walk())) for op in bulk.body.ops if op.code == "loop"):
        factors = (8, *factors)
    if lanes.across is not None or (tile := best_tile(bulk, draft.assumptions, lanes.axis, axes, factors)) is None:
        return bulk
    before, after = draft.insets.get(tile.axis, (0, 0))
    draft.reach = {**draft.insets, tile.axis: (before, after + tile.factor - 1)}
    return tile.body


def shorten_bytes(draft: RowDraft, bulk: Function) -> Function:
    short = shorten(draft.lanes.shapes(bulk), draft.assumptions, draft.reach)
    if short is bulk or "short lanes" in draft.options.forced:
        return short
    before, after = (draft.pricer.gang_cost(draft.lanes.shapes(body), 2 * draft.lanes.width) for body in (bulk, short))
    return short if after < _WORTHWHILE_SHARE * before else bulk


def choose_width(draft: RowDraft, bulk: Function) -> Function | None:
    """Gives the finished bulk body back if it is to be kept."""
    if draft.is_exact:
        draft.function, draft.is_finished = bulk, True
        return None
    assumptions, lanes, shapes, forced = (
        draft.assumptions,
        draft.lanes,
        draft.lanes.neighbours(bulk),
        draft.options.forced,
    )
    size = assumptions.size(draft.function, lanes.axis)
    width = 4 * lanes.width if "wide" in forced else draft.pricer.best_width(shapes)
    if lanes.across is None:
        width = _fitted(width, lanes.width, size and size - sum(draft.insets.get(lanes.axis, ())), assumptions)
    draft.lanes = dataclasses.replace(lanes, width=min(width, lanes.run or width))
    if lanes.width > 1:
        gang = draft.pricer.gang_cost(shapes, lanes.width) / lanes.width / math.prod(bulk.tile or ())
        alone = draft.cost(draft.function, Lanes(lanes.axis, 1)) / math.prod(draft.function.tile or ())
        is_unsure = bool(shapes.ragged_loops) or any(map(draft.pricer.gathers(shapes), bulk.body.walk()))
        is_close = alone < _CLOSE_RACE * gang * (1 + bool(shapes.ragged_loops))
        may_stall = draft.pricer.mostly_updates_fields(shapes, lanes.width) or draft.pricer.loads_beside_stores(shapes)
        if "race" in forced or (is_unsure and is_close) or may_stall:
            draft.rival = draft.function
    if (lanes.across is not None or not draft.is_specialised) and not has_retries(bulk):
        draft.function, draft.is_finished = bulk, True
        has_one_body = lanes.across is not None or lanes.width == 1 or _is_compute_bound(bulk, shapes, assumptions)
        return None if has_one_body else bulk
    return bulk


def spare_masks(draft: RowDraft) -> None:
    if draft.bulk is not None:
        shapes = draft.lanes.shapes(draft.bulk)

        def is_near(load: Op) -> bool:
            """Other lanes would fetch lines of their own."""
            return bool(shapes.likely[load.args[0]]) or is_window(shapes, draft.isa, load)

        draft.unmasked = needing_no_mask(shapes, draft.assumptions, draft.reach, is_near)


def _hinted_width(function: Function, pricer: Pricer) -> int | None:
    """A hint of one whole, short row, such as `(1, 1, 16)` for a launch of `(m, n, 16)`, asks for that gang."""
    *outer, width = function.signature.group_size or (0,)
    size = pricer.assumptions.size(function, function.ndim - 1)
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
    sizes = [assumptions.size(function, axis) for axis in range(function.ndim)]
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
