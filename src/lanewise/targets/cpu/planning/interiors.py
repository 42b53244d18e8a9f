"""Finds the rows of a launch, and the margins outside which its bulk body need not care for their ends."""

from lanewise.ir import Function
from lanewise.transforms.items.borders import expose_borders
from lanewise.transforms.items.interior import specialise_interior
from lanewise.transforms.items.unflatten import unflatten
from lanewise.transforms.loops.batching import is_heavy
from lanewise.transforms.loops.counting import count_from_zero
from lanewise.transforms.scalar.checks import remove_checks

from .row_planning import RowDraft

_LIGHT_BODY, _SHORTEST_CUT_ROW = 80, 16
"""Such a body does not repay setting out on shorter rows."""


def find_rows(draft: RowDraft) -> Function | None:
    """With the common steps that the ranges of the new ids can serve."""
    function, assumptions, is_forced = draft.function, draft.assumptions, "rows" in draft.options.forced
    if function.ndim > 1 or function.signature.group_size or not (is_forced or is_heavy(function, assumptions)):
        return None
    repays_any_row = is_forced or _loops(function) or sum(1 for _ in function.body.walk()) > _LIGHT_BODY
    cut = unflatten(function, assumptions, 2 if repays_any_row else _SHORTEST_CUT_ROW)
    return None if cut is function else count_from_zero(remove_checks(cut, assumptions), assumptions)


def leave_hidden_borders(draft: RowDraft, bulk: Function) -> Function:
    """Before their loops, or those of windows that are cut short, can make a patch seem better than a row."""
    exposed = expose_borders(bulk, draft.assumptions)
    if exposed is not bulk or any(op.site.is_seldom for op in bulk.body.walk()):
        interior, insets = specialise_interior(exposed, draft.assumptions)
        if insets and (_loops(interior) < _loops(bulk) or not draft.lanes.shapes(bulk).ragged_loops):
            draft.reach = draft.insets = insets
            return interior
    return bulk


def leave_borders(draft: RowDraft, bulk: Function) -> Function:
    if draft.lanes.across is None and not draft.insets:
        bulk, draft.insets = specialise_interior(bulk, draft.assumptions)
        draft.reach = draft.insets
    return bulk


def _loops(function: Function) -> int:
    return sum(op.code == "loop" for op in function.body.walk())
