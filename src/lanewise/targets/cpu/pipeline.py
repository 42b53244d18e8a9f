"""Every step from the front end's IR to what the CPU's code generator takes, in order."""

import os
from collections.abc import Callable

from lanewise.analysis.shapes import OneLane
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function
from lanewise.transforms.arrays.teams import Crew
from lanewise.transforms.groups.converge import converge
from lanewise.transforms.items.pairs import pair_gathers
from lanewise.transforms.items.shifts import reduce_shifts
from lanewise.transforms.loops.batching import batch_loops
from lanewise.transforms.loops.coherence import share_lists
from lanewise.transforms.loops.common_passes import split_common_passes
from lanewise.transforms.loops.hoisting import hoist_loads
from lanewise.transforms.loops.insertion import insert_by_selects
from lanewise.transforms.loops.jamming import jam_passes
from lanewise.transforms.loops.lifting import lift_loads
from lanewise.transforms.loops.reciprocals import multiply_by_reciprocals
from lanewise.transforms.loops.staging import stage_rows
from lanewise.transforms.loops.straightening import straighten
from lanewise.transforms.lower.lowering import lower
from lanewise.transforms.lower.narrow import narrow
from lanewise.transforms.options import Options
from lanewise.transforms.pipeline import COMMON, Abilities, Draft, Step, run
from lanewise.transforms.scalar.continues import sink_selects
from lanewise.transforms.scalar.divisors import raise_divisors
from lanewise.transforms.scalar.extremes import defer_nan_tests

from .bodies.groups import Groups, group_shapes
from .isa import Isa
from .planning.interiors import find_rows, leave_borders, leave_hidden_borders
from .planning.nests import add_resuming_body
from .planning.row_planning import (
    RowDraft,
    absorb_short_axis,
    align_gangs,
    choose_lanes,
    choose_width,
    expect_integers,
    shorten_bytes,
    spare_masks,
    spread_few_items,
    square_gangs,
    tile_rows,
)
from .planning.sieves import add_sifted_body


def _bulk(step: Callable[[RowDraft, Function], Function | None]) -> Callable[[RowDraft], None]:
    def apply(draft: RowDraft) -> None:
        draft.bulk = draft.bulk and step(draft, draft.bulk)

    return apply


def _unless_hinted(step: Callable[[RowDraft, Function], Function]) -> Callable[[RowDraft], None]:
    """For a step that needs other gangs, or a general body beside the bulk one."""
    return _bulk(lambda draft, bulk: bulk if draft.is_exact else step(draft, bulk))


def _sifted(step: Callable[[RowDraft, Function], Function]) -> Callable[[RowDraft], None]:
    def apply(draft: RowDraft) -> None:
        if "sift" in draft.regrouped:
            draft.regrouped["sift"] = step(draft, draft.regrouped["sift"])

    return apply


def _rival(step: Callable[[RowDraft, Function], Function]) -> Callable[[RowDraft], None]:
    def apply(draft: RowDraft) -> None:
        draft.rival = draft.rival and step(draft, draft.rival)

    return apply


def _hoist_vectors(draft: RowDraft, bulk: Function) -> Function:
    """LLVM would leave their gathers and prefetches in the loop."""
    shapes = draft.lanes.shapes(bulk)
    return hoist_loads(bulk, lambda load: shapes[load.args[0]] != 0)


def _share_lists(draft: RowDraft, body: Function) -> Function:
    return share_lists(draft.lanes.shapes(body), 3 * draft.isa.lanes // 8)


def _pair_gathers(draft: RowDraft, body: Function) -> Function:
    return pair_gathers(draft.lanes.shapes(body), draft.gathers(body))


def _split_common_passes(draft: RowDraft, bulk: Function) -> Function:
    return split_common_passes(
        draft.lanes.shapes(bulk), draft.assumptions, draft.reach, "common passes" in draft.options.forced
    )


def _avoid_divisions(draft: RowDraft) -> None:
    """After `lower`, which would turn the rare path into a select."""
    body = draft.bulk or draft.function
    is_forced = "reciprocals" in draft.options.forced
    if draft.isa.divides_slowly or (is_forced and "fma" not in draft.abilities.emulated):
        body = multiply_by_reciprocals(draft.lanes.shapes(body), everywhere=is_forced)
        if draft.bulk is not None:
            draft.bulk = body
        elif draft.is_finished:
            draft.function = body


def _note_specialised(draft: RowDraft) -> None:
    draft.is_specialised = draft.bulk is not draft.function


_FIRST: list[Step[Draft]] = [
    *COMMON,
    ("promote", lambda draft: insert_by_selects(draft.function)),
    ("extremes", lambda draft: defer_nan_tests(draft.function)),
    ("loops", lambda draft: sink_selects(draft.function)),
]

_ROWS: list[Step[RowDraft]] = [
    ("coarsen", find_rows),
    ("narrow", lambda draft: raise_divisors(draft.function, draft.assumptions)),
    ("lanes", choose_lanes),
    ("coarsen", absorb_short_axis),
    ("few items", spread_few_items),
    ("runs", _unless_hinted(align_gangs)),
    ("retries", _unless_hinted(expect_integers)),
    ("interior", _unless_hinted(leave_hidden_borders)),
    ("patches", _unless_hinted(square_gangs)),
    ("interior", _unless_hinted(leave_borders)),
    ("coarsen", _unless_hinted(tile_rows)),
    ("narrow", _bulk(lambda d, bulk: reduce_shifts(d.lanes.shapes(bulk), d.assumptions))),
    ("loops", _bulk(lambda d, bulk: jam_passes(d.lanes.shapes(bulk), d.assumptions, "jam" in d.options.forced))),
    ("unroll", _bulk(lambda d, bulk: straighten(d.lanes.shapes(bulk), d.assumptions, d.reach))),
    ("loops", _bulk(lambda d, bulk: lift_loads(d.lanes.shapes(bulk), d.assumptions, d.reach))),
    ("loops", _bulk(_hoist_vectors)),
    ("loops", _bulk(_split_common_passes)),
    ("loops", _bulk(lambda d, bulk: stage_rows(bulk, d.assumptions, d.gathers(bulk)))),
    ("loops", _bulk(_share_lists)),
    ("pairs", _bulk(_pair_gathers)),
    ("loops", _bulk(lambda d, bulk: batch_loops(bulk, d.assumptions, d.gathers(bulk), whole_lines=True))),
    ("compare", _note_specialised),
    ("narrow", _bulk(shorten_bytes)),
    ("narrow", _bulk(lambda d, bulk: narrow(bulk, d.assumptions, d.lanes.shapes(bulk), d.reach))),
    ("lower", _bulk(lambda d, bulk: lower(bulk, d.abilities.emulated))),
    ("loops", add_resuming_body),
    ("loops", add_sifted_body),
    ("loops", _sifted(_hoist_vectors)),
    ("loops", _sifted(_share_lists)),
    ("pairs", _sifted(_pair_gathers)),
    ("narrow", _sifted(lambda d, body: narrow(body, d.assumptions, d.lanes.shapes(body)))),
    ("lower", _sifted(lambda d, body: lower(body, d.abilities.emulated))),
    ("width", _bulk(choose_width)),
    ("loops", _avoid_divisions),
    ("checks", spare_masks),
    ("narrow", lambda d: None if d.is_finished else narrow(d.function, d.assumptions, d.lanes.shapes(d.function))),
    ("lower", lambda d: None if d.is_finished else lower(d.function, d.abilities.emulated)),
    ("narrow", _rival(lambda d, rival: narrow(rival, d.assumptions, OneLane(rival)))),
    ("lower", _rival(lambda d, rival: lower(rival, d.abilities.emulated))),
]

_GROUPS: list[Step[Groups]] = [
    ("width", Groups.choose_width),
    ("narrow", lambda d: narrow(d.function, d.assumptions, group_shapes(d.function, d.width))),
    ("lower", lambda d: lower(d.function, d.abilities.emulated)),
    ("converge", lambda d: converge(d.function, widen=d.width)),
    ("regions", Groups.cut),
]


def optimise(function: Function, assumptions: Assumptions, isa: Isa, options: Options) -> RowDraft | Groups:
    emulated = set() if isa.has("avx512f") else {"scale"}
    emulated |= set() if isa.has("fma") or isa.has("neon") else {"fma", "from_half", "to_half"}
    abilities = Abilities(
        isa.has("avx512f"),
        frozenset(emulated),
        most_growth=1500,
        crew=Crew(os.cpu_count() or 1, vector_bits=isa.vector_bits),
        checkpoint_room=1 << 15,
    )
    function = run(_FIRST, Draft(function, assumptions, abilities, options)).function
    if function.group_size:
        return run(_GROUPS, Groups(function, assumptions, abilities, options, isa))
    return run(_ROWS, RowDraft(function, assumptions, abilities, options, isa))
