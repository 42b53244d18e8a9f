"""The passes for a GPU, and how many items a thread takes: several, where they share loads or can make wide ones."""

from lanewise.analysis.shapes import along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Const, Function, Op, Space
from lanewise.transforms import pipeline
from lanewise.transforms.items.coarsen import coarsen
from lanewise.transforms.items.tiling import Tile, best_tile, with_fallback
from lanewise.transforms.loops.batching import batch_loops
from lanewise.transforms.scalar.layout import is_large

from .stacking import stack_items
from .tables import widen_tables
from .wide import wide_accesses

_TARGET = pipeline.Target(native=frozenset({"rsqrt"}))
_SHARING_FACTORS = (16, 8, 4)
_LEAST_SAVING = 0.075
_WIDE_FACTOR = 4
_BATCH = 8
"""Passes of a loop at a time. A tile has the registers for half as many."""
_LARGEST_WIDE_BODY = 300
_LARGEST_UNROLLED_LOOP = 3000
_FOLDING_SHARE = 0.05
THREADS_FOR_EACH_UNIT = 1024
"""A tile must leave this many threads for each compute unit, or the device idles."""


def optimise(function: Function, assumptions: Assumptions, compute_units: int) -> Function:
    function = pipeline.prepare(function, assumptions, _TARGET)
    threads = compute_units * THREADS_FOR_EACH_UNIT
    if function.group_size is None:
        function = _tiled(function, assumptions, threads)
    elif "coarsen" not in pipeline.DISABLED:
        function = stack_items(function, assumptions, threads)
    if "loops" not in pipeline.DISABLED:
        ragged = along_axis(function, function.ndim - 1).divergent_loops
        function = batch_loops(function, assumptions, most_passes=_BATCH // (2 if function.tile else 1), ragged=ragged)
    return widen_tables(pipeline.finish(function, assumptions, _TARGET))


def is_worth_unrolling(loop: Op) -> bool:
    """For a loop that is too large for the passes to unroll: whether much of it would then fold into constants."""
    body = loop.blocks[0]
    passes = loop.attr and loop.attr.most
    if not isinstance(passes, int) or passes * sum(1 for _ in body.walk()) > _LARGEST_UNROLLED_LOOP:
        return False
    variables = {p: (first, then) for p, first, then in zip(body.params, loop.args, body.yields, strict=True)}
    constant = {param for param, (first, _) in variables.items() if isinstance(first, Const)}
    while True:
        known = set(constant)
        for op in body.ops:
            if op.is_pure and op.args and all(arg in known or isinstance(arg, Const) for arg in op.args):
                known.add(op.result)
        if not (lost := {param for param in constant if variables[param][1] not in known}):
            return sum(value.type.is_float for value in known - constant) >= _FOLDING_SHARE * len(body.ops)
        constant -= lost


def _tiled(function: Function, assumptions: Assumptions, threads: int) -> Function:
    factors = [f for f in _SHARING_FACTORS if assumptions.worthwhile(is_large(function, assumptions, f * threads))]
    if not factors:
        return function
    last = function.ndim - 1
    bulk, insets, tile = pipeline.specialise_bulk(function, assumptions, last, list(range(last)), (factors[-1],))
    if tile is not None:
        tile = _grown(tile, bulk, assumptions, factors)
    elif "coarsen" not in pipeline.DISABLED:
        tile = _wide_tile(bulk, assumptions)
    return function if tile is None else with_fallback(tile, insets, function)


def _grown(tile: Tile, function: Function, assumptions: Assumptions, factors: list[int]) -> Tile:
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
    body = coarsen(function, last, _WIDE_FACTOR)
    wide = wide_accesses(body, assumptions)
    remaining = {wide.get(op, op) for op in _varying_accesses(body)}
    pays = 0 < 2 * len(remaining) <= _WIDE_FACTOR * len(_varying_accesses(function))
    return Tile(last, _WIDE_FACTOR, body) if pays else None


def _varying_accesses(function: Function) -> list[Op]:
    shapes = along_axis(function, function.ndim - 1)
    accesses = (op for op in function.body.walk() if op.code in ("load", "store"))
    return [op for op in accesses if op.buffer.space is Space.ARGUMENT and shapes[op.args[0]] != 0]
