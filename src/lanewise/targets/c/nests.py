"""Chooses the nested loops in which the threads of a warp need not wait for each other.

A GPU races no bodies, so it takes only those that can lose little: the inner loop's passes are long beside the count
of the warp's threads in each, and no access needs the threads to be in the same pass.
"""

from lanewise.analysis.cost import plain_cost
from lanewise.analysis.shapes import along_axis
from lanewise.ir import Function, Op, Space
from lanewise.ir.operations import ACCESSES
from lanewise.transforms.loops.nests import choose_nests, out_of_step, pass_cost, ragged_inside
from lanewise.transforms.loops.resuming import Nest, resume_loops

from .planning import GpuDraft

_LIGHTEST_PASS = 100


def resume_long_passes(draft: GpuDraft) -> Function | None:
    function = draft.function
    if function.group_size or not draft.dialect.active_threads:
        return None
    shapes = along_axis(function, function.ndim - 1)

    def pays(outer: Op, nest: Nest) -> bool:
        apart = out_of_step(shapes, {outer: nest})
        offsets = (op.args[0] for op in outer.walk() if op.has(ACCESSES) and op.buffer.space is not Space.PRIVATE)
        needs_step = any(shapes[offset] is not None and apart[offset] is None for offset in offsets)
        return not needs_step and pass_cost(nest.inner.blocks[0], plain_cost) >= _LIGHTEST_PASS

    nests = choose_nests(ragged_inside(shapes), draft.assumptions, plain_cost, pays, "resume" in draft.options.forced)
    return resume_loops(function, nests) if nests else None
