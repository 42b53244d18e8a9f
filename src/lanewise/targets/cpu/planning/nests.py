"""Chooses the nested loops in which lanes need not wait for each other, for a body that races the plain one."""

from lanewise.ir import Function, Op
from lanewise.transforms.loops.nests import choose_nests, out_of_step, ragged_inside
from lanewise.transforms.loops.resuming import Nest, resume_loops
from lanewise.transforms.lower.lowering import lower
from lanewise.transforms.lower.narrow import narrow

from .row_planning import RowDraft

_SMALLEST_SHARE = 0.3
_PREMIUM = 1.5
"""Lanes in different passes share no counter, and gather what it indexes. The body may cost this much more for that."""


def add_resuming_body(draft: RowDraft) -> None:
    if draft.bulk is None or not draft.may_regroup:
        return
    needs_step = any(op.code == "few_runs" for op in draft.bulk.body.walk()) and "resume" not in draft.options.forced
    if not needs_step and (nests := _nests(draft, draft.function)):
        shapes = out_of_step(draft.lanes.shapes(draft.function), nests)
        body = lower(narrow(draft.function, draft.assumptions, shapes), draft.abilities.emulated)
        # The ranges of counters would be lost in it, so it comes last.
        if nests := _nests(draft, body):
            draft.regrouped["resume"] = resume_loops(body, nests)


def _nests(draft: RowDraft, function: Function) -> dict[Op, Nest]:
    pricer, shapes, width = draft.pricer, draft.lanes.shapes(function), draft.lanes.width
    candidates = ragged_inside(shapes)
    if not candidates:
        return {}
    price, total = pricer.prices(shapes, width), pricer.gang_cost(shapes, width)

    def pays(outer: Op, nest: Nest) -> bool:
        inside = set(nest.inner.walk())
        return (
            pricer.total(shapes, lambda op: price(op) * (op in inside)) >= _SMALLEST_SHARE * total
            and pricer.gang_cost(out_of_step(shapes, {outer: nest}), width) <= _PREMIUM * total
        )

    return choose_nests(candidates, draft.assumptions, price, pays, "resume" in draft.options.forced)
