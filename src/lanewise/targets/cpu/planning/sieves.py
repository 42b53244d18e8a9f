"""Chooses the loops to sift, and how sparse their actions must be, for a body that races the plain one."""

from lanewise.ir import Op
from lanewise.transforms.loops.coherence import list_keys
from lanewise.transforms.loops.sifting import Sieve, sift_loops

from .row_planning import RowDraft

_FEWEST_PASSES = 16
_LIGHTEST_ACTION = 10
_BRANCH_COST = 4
_SMALLEST_SHARE = 0.2


def add_sifted_body(draft: RowDraft) -> None:
    if not draft.may_regroup:
        return
    shapes, width, gathers = draft.lanes.shapes(draft.function), draft.lanes.width, draft.gathers(draft.function)

    def share_of(loop: Op, sieve: Sieve) -> float:
        if "sift" in draft.options.forced:
            return 0.8
        is_short = loop.passes is not None and not draft.assumptions.worthwhile(loop.passes - _FEWEST_PASSES)
        if is_short or all(shapes.likely[branch.args[0]] == 0 for branch in sieve.path):
            return 0
        action = [*sieve.action.walk()]
        tests = set(loop.walk()).difference(action)
        if not list_keys(loop, shapes) and (not sieve.is_counter_shared or any(map(gathers, tests))):
            return 0  # Batches of its gathers gain more.
        plain = sum(map(draft.pricer.prices(shapes, width), action))
        sifted = sum(map(draft.pricer.prices(shapes.apart({loop}), width), _with_inputs(action, loop)))
        share = min((plain + _BRANCH_COST) / sifted, 1)
        return share if plain >= _LIGHTEST_ACTION and share >= _SMALLEST_SHARE else 0

    if (sifted := sift_loops(shapes, draft.assumptions, share_of)) is not draft.function:
        draft.regrouped["sift"] = sifted


def _with_inputs(ops: list[Op], loop: Op) -> set[Op]:
    """And those of the loop that they need."""
    inside, found = set(loop.walk()) - {loop}, set(ops)
    pending = [*ops]
    for op in pending:
        sources = {each for arg in op.args if arg.op in inside for each in arg.op.walk()} - found
        found |= sources
        pending += sources
    return found
