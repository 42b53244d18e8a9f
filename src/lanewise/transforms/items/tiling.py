"""Chooses how many neighbouring items one body takes, by how many of their loads they turn out to share."""

from dataclasses import dataclass

from lanewise.analysis.cost import cost_of, sampled
from lanewise.analysis.ranges import Insets
from lanewise.analysis.shapes import along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, I64, Block, Buffer, Builder, Function, Op, Space, Value, const
from lanewise.ir.algebra import split_constant
from lanewise.ir.bounds import Passes
from lanewise.transforms.rewriter import Rewriter
from lanewise.transforms.scalar.folding import FoldingRewriter

from .coarsen import coarsen

_LARGEST_BODY = 700
"""Operations in a body that may be coarsened."""
_LARGEST_TILED_BODY = 3000
_MOST_PRIVATE_CELLS = 32
_WORTHWHILE_SHARE = 0.8


@dataclass(frozen=True)
class Tile:
    axis: int
    factor: int
    body: Function


def best_tile(
    function: Function, assumptions: Assumptions, lane_axis: int, axes: list[int], factors: tuple[int, ...]
) -> Tile | None:
    """The first of `axes` along which items share enough, with the largest of `factors` that the launch can fill."""
    size = sum(1 for _ in function.body.walk())
    alone = _traffic(function, assumptions, lane_axis)
    private_cells = sum(buffer.length for buffer in function.buffers(Space.PRIVATE))
    if size > _LARGEST_BODY or not alone or private_cells > _MOST_PRIVATE_CELLS:
        return None
    for axis in axes:
        length = assumptions.size(function, axis)
        if length is None or not assumptions.worthwhile(length - 4 * factors[-1]):
            continue
        pair = coarsen(function, axis, 2)
        if _traffic(pair, assumptions, lane_axis) > 2 * _WORTHWHILE_SHARE * alone:
            continue
        fitting = (factor for factor in factors[:-1] if factor * size <= _LARGEST_TILED_BODY)
        factor = next((factor for factor in fitting if assumptions.worthwhile(length - 4 * factor)), factors[-1])
        return Tile(axis, factor, pair if factor == 2 else coarsen(function, axis, factor))
    return None


def _traffic(function: Function, assumptions: Assumptions, lane_axis: int) -> float:
    """The loads that differ from lane to lane, since the others are cheap broadcasts."""
    shapes = along_axis(function, lane_axis)
    gathered: set[tuple[Buffer, Value, int]] = set()

    def price(op: Op) -> float:
        if op.code != "load" or op.buffer.space is not Space.ARGUMENT or shapes[op.args[0]] == 0:
            return 0
        base, field = split_constant(op.args[0])
        # A lane that gathers one cell gets the next almost free.
        is_beside = (op.buffer, base, field - 1) in gathered
        if shapes[base] is None:
            gathered.add((op.buffer, base, field))
        return not is_beside

    return sampled(cost_of(function.body, price), assumptions)


def with_fallback(tile: Tile, insets: Insets, general: Function) -> Function:
    """One function that runs the tile where it is whole and inside the insets, and otherwise its items one by one."""
    whole = FoldingRewriter(tile.body)
    builder = whole.builder
    first, size = builder.global_id(tile.axis), builder.size(tile.axis)
    fits: Value = const(BOOL, True)
    for axis in sorted({tile.axis, *insets}):
        before, after = insets.get(axis, (0, 0))
        place = builder.global_id(axis)
        end = builder.pure("add", place, const(I64, after + (tile.factor if axis == tile.axis else 1)))
        fits = builder.pure("and", fits, builder.pure("le", const(I64, before), place))
        fits = builder.pure("and", fits, builder.pure("le", end, builder.size(axis)))
    then = whole.nested(tile.body.body)
    place = Value(I64, name="item")
    with builder.inside(Block()) as otherwise:
        end = builder.pure("min", builder.pure("add", first, const(I64, tile.factor)), size)
        with builder.inside(Block([place])) as body:
            builder.emit("break_if", [builder.pure("le", end, place)])
            _OneItem(general, builder, tile.axis, place).inline(general.body)
            body.yields = [builder.pure("add", place, const(I64, 1))]
        builder.emit("loop", [first], attr=Passes(tile.factor), blocks=[body])
    builder.branch(fits, then, otherwise)
    return builder.function


class _OneItem(Rewriter):
    def __init__(self, function: Function, builder: Builder, axis: int, place: Value) -> None:
        super().__init__(function)
        self.builder, self.axis, self.place = builder, axis, place

    def rewrite(self, op: Op) -> list[Value]:
        return [self.place] if op.code == "global_id" and op.axis == self.axis else list(self.copy(op))
