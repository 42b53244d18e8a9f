"""Finds the loops that hold a ragged one, and how long lanes should wait in that before it is suspended."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from lanewise.analysis.cost import passes_of
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Block, Op

from .resuming import Nest

Price = Callable[[Op], float]

_PATIENCE = 1.5
"""Idle lanes may lose this many times what the rest of an outer pass takes."""
_FORCED_PATIENCE = 0.5
_SUSPENSION_COST = 4
_PASSES_BETWEEN_SUSPENSIONS = 4
_FEWEST_PASSES = 3


def ragged_inside(shapes: Shapes) -> dict[Op, list[Op]]:
    """By outer loop."""
    outers = (op for op in shapes.function.body.walk() if op.code == "loop" and not op.site.is_seldom)
    inners = {outer: [loop for loop in _loops(outer.blocks) if loop in shapes.ragged_loops] for outer in outers}
    return {outer: loops for outer, loops in inners.items() if loops}


def choose_nests(
    candidates: Mapping[Op, list[Op]],
    assumptions: Assumptions,
    price: Price,
    pays: Callable[[Op, Nest], bool],
    is_forced: bool,
) -> dict[Op, Nest]:
    nests = {}
    for outer, inners in candidates.items():
        inner = max(inners, key=lambda loop: pass_cost(loop.blocks[0], price))
        rest = pass_cost(outer.blocks[0], price, without=inner) + _SUSPENSION_COST
        nest = Nest(inner, _PATIENCE * rest / pass_cost(inner.blocks[0], price))
        if is_forced:
            nests[outer] = Nest(inner, min(nest.patience, _FORCED_PATIENCE))
        elif assumptions.values(passes_of(outer))[-1] >= _FEWEST_PASSES and pays(outer, nest):
            nests[outer] = nest
    return nests


def pass_cost(block: Block, price: Price, without: Op | None = None) -> float:
    return sum(
        price(op) + sum(pass_cost(inner, price, without) for inner in op.blocks) * _runs(op)
        for op in block.ops
        if op is not without
    )


def out_of_step(shapes: Shapes, nests: Mapping[Op, Nest]) -> Shapes:
    return shapes.apart({*nests, *(nest.inner for nest in nests.values())})


def _runs(op: Op) -> int:
    return _PASSES_BETWEEN_SUSPENSIONS if op.code == "loop" else 1


def _loops(blocks: Iterable[Block]) -> Iterator[Op]:
    """Those that are in no other loop of theirs."""
    for op in (op for block in blocks for op in block.ops):
        yield from [op] if op.code == "loop" else _loops(op.blocks)
