"""Chooses the nested loops in which lanes need not wait for each other, for a body that races the plain one."""

from collections.abc import Iterable, Iterator, Mapping

from lanewise.analysis.cost import passes_of
from lanewise.analysis.shapes import Shapes
from lanewise.ir import Block, Function, Op
from lanewise.transforms.loops.resuming import Nest, resume_loops
from lanewise.transforms.lower.lowering import lower
from lanewise.transforms.lower.narrow import narrow

from .row_planning import RowDraft

_PATIENCE = 1.5
"""Idle lanes may lose this many times what the rest of an outer pass takes."""
_SUSPENSION_CYCLES = 4
_PASSES_BETWEEN_SUSPENSIONS = 4
_FEWEST_PASSES = 3
_SMALLEST_SHARE = 0.3
_PREMIUM = 1.5
"""Lanes in different passes share no counter, and gather what it indexes. The body may cost this much more for that."""


def add_resuming_body(draft: RowDraft) -> None:
    if draft.bulk is None or not draft.may_regroup:
        return
    needs_step = any(op.code == "few_runs" for op in draft.bulk.body.walk()) and "resume" not in draft.options.forced
    if not needs_step and (nests := _nests(draft, draft.function)):
        shapes = _apart(draft.lanes.shapes(draft.function), nests)
        body = lower(narrow(draft.function, draft.assumptions, shapes), draft.abilities.emulated)
        # The ranges of counters would be lost in it, so it comes last.
        if nests := _nests(draft, body):
            draft.regrouped["resume"] = resume_loops(body, nests)


def _nests(draft: RowDraft, function: Function) -> dict[Op, Nest]:
    pricer, shapes, width = draft.pricer, draft.lanes.shapes(function), draft.lanes.width
    pairs = {outer: inners for outer in function.body.walk() if (inners := _ragged_inside(outer, shapes))}
    if not pairs:
        return {}
    price, total = pricer.prices(shapes, width), pricer.gang_cost(shapes, width)

    def cost(block: Block, without: Op | None = None) -> float:
        return sum(
            price(op) + sum(cost(inner, without) for inner in op.blocks) * _runs(op)
            for op in block.ops
            if op is not without
        )

    def pays(outer: Op, nest: Nest) -> bool:
        inside = set(nest.inner.walk())
        return (
            draft.assumptions.values(passes_of(outer))[-1] >= _FEWEST_PASSES
            and pricer.total(shapes, lambda op: price(op) * (op in inside)) >= _SMALLEST_SHARE * total
            and pricer.gang_cost(_apart(shapes, {outer: nest}), width) <= _PREMIUM * total
        )

    nests, is_forced = {}, "resume" in draft.options.forced
    for outer, inners in pairs.items():
        inner = max(inners, key=lambda loop: cost(loop.blocks[0]))
        patience = _PATIENCE * (cost(outer.blocks[0], inner) + _SUSPENSION_CYCLES) / cost(inner.blocks[0])
        nests[outer] = Nest(inner, min(patience, 0.5) if is_forced else patience)
    return {outer: nest for outer, nest in nests.items() if is_forced or pays(outer, nest)}


def _runs(op: Op) -> int:
    return _PASSES_BETWEEN_SUSPENSIONS if op.code == "loop" else 1


def _ragged_inside(outer: Op, shapes: Shapes) -> list[Op]:
    is_hot_loop = outer.code == "loop" and not outer.site.is_seldom
    return [loop for loop in _loops(outer.blocks) if loop in shapes.ragged_loops] if is_hot_loop else []


def _loops(blocks: Iterable[Block]) -> Iterator[Op]:
    """Those that are in no other loop of theirs."""
    for op in (op for block in blocks for op in block.ops):
        yield from [op] if op.code == "loop" else _loops(op.blocks)


def _apart(shapes: Shapes, nests: Mapping[Op, Nest]) -> Shapes:
    return shapes.apart({*nests, *(nest.inner for nest in nests.values())})
