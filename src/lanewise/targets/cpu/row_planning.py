"""Chooses how a kernel without groups runs: the lanes' axis, the gang's width, and the bodies that it gets."""

from lanewise.analysis.bounds import Bound, most
from lanewise.analysis.cost import cost_of, sampled
from lanewise.analysis.ranges import Insets
from lanewise.analysis.shapes import Shapes, along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Space
from lanewise.transforms import pipeline
from lanewise.transforms.items.coarsen import coarsen
from lanewise.transforms.scalar.layout import is_large

from .pricing import Pricer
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


def arrange(function: Function, target: pipeline.Target, pricer: Pricer) -> Rows:
    assumptions = pricer.assumptions
    large = assumptions.worthwhile(is_large(function, assumptions))
    last = function.ndim - 1
    if hinted := _hinted_width(function, pricer):
        return Rows(
            last, hinted, pipeline.finish(function, assumptions, target, along_axis(function, last)), is_exact=True
        )
    axis = _lane_axis(function, pricer) if large else last
    outer = [other for other in range(function.ndim) if other != axis]
    if axis != last and isinstance(short := assumptions.slot(function, last), int) and 1 < short <= _SHORT_AXIS:
        if "coarsen" not in pipeline.DISABLED:
            function = coarsen(function, last, short, whole_axis=True)
            outer.remove(last)

    width = pricer.isa.lanes

    def finished(body: Function, insets: Insets | None = None) -> Function:
        return pipeline.finish(body, assumptions, target, gang_shapes(body, axis, width), insets)

    if not large:
        return Rows(axis, width, finished(function))
    factors = _TRANSPOSING_FACTORS if _is_little_but_gathers(function, axis, pricer) else _TILE_FACTORS
    bulk, insets, tile = pipeline.specialise_bulk(function, assumptions, axis, outer, factors)
    reach = dict(insets)
    if tile is not None:
        before, after = insets.get(tile.axis, (0, 0))
        bulk, reach[tile.axis] = tile.body, (before, after + tile.factor - 1)
    if any(op.code == "loop" for op in bulk.body.walk()):
        bulk = pipeline.tune_loops(bulk, assumptions, lambda body: pricer.gathers(along_axis(body, axis)))
    finished_bulk = finished(bulk, reach)
    shapes = along_axis(finished_bulk, axis)
    size = assumptions.slot(function, axis)
    width = _fitted(pricer.best_width(shapes), width, size and size - sum(insets.get(axis, ())), assumptions)
    if width == 1 and pricer.isa.lanes > 1:
        return Rows(axis, width, finished(function))
    if bulk is function and (width == 1 or _is_compute_bound(finished_bulk, shapes, assumptions)):
        return Rows(axis, width, finished_bulk)
    general = finished_bulk if bulk is function else finished(function)
    return Rows(axis, width, general, finished_bulk, insets)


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
