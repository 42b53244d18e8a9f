"""The steps from operations on whole arrays to loops over memory of known size."""

import functools
import math

from lanewise.analysis.lengths import Lengths
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Op
from lanewise.ir.operations import ARRAY_LOOPS
from lanewise.transforms.scalar.checks import settle_conditions
from lanewise.transforms.scalar.layout import is_large

from .fusion import fuse
from .joins import settle_joins
from .loops import expand_arrays
from .merging import merge_axes
from .passes import free_passes
from .repeats import share_folds
from .rereads import copy_rereads
from .scratch import allocate, sampled_lengths
from .shapes import fix_lengths, specialise_lengths
from .spreading import spread
from .teams import Crew, choose_team
from .whole_windows import split_whole_windows
from .windows import settle_windows

_LONGEST_FOR_A_TEAM, _LONGEST_FOR_A_LANE = 1 << 14, 128
"""Lengths up to these become constants."""
_MANY_ITEMS = 64


def has_arrays(function: Function) -> bool:
    return any(op.code in (*ARRAY_LOOPS, "flat") for op in function.body.walk())


def has_nested_folds(function: Function) -> bool:
    bodies = (op.blocks[0] for op in function.body.walk() if op.code in ARRAY_LOOPS)
    return any(op.code == "fold" for body in bodies for op in body.ops)


def prepare_arrays(
    function: Function, assumptions: Assumptions, fast_memory: int, fuses: bool, splits_windows: bool
) -> Function:
    """`fast_memory` is the bytes that one item may keep before computing elements again is cheaper."""
    function = specialise_lengths(settle_windows(function, assumptions), assumptions)
    function = split_whole_windows(function, assumptions) if splits_windows else function
    function = settle_joins(settle_conditions(function, assumptions), assumptions)
    # The second round sees which elements each store's right side reads, now that it is one expression.
    for _ in range(2 if fuses else 0):
        lengths = sampled_lengths(function, assumptions)
        function = fuse(function, functools.partial(_is_too_large, lengths, fast_memory))
    return share_folds(merge_axes(allocate(function, assumptions), assumptions))


def fix_short_lengths(function: Function, assumptions: Assumptions) -> Function:
    """For a CPU, where a loop's own work would weigh as much as its few passes."""
    is_worthwhile = assumptions.worthwhile(is_large(function, assumptions, _MANY_ITEMS))
    return fix_lengths(function, assumptions, _LONGEST_FOR_A_LANE) if is_worthwhile else function


def _is_too_large(lengths: Lengths, fast_memory: int, op: Op) -> bool:
    return math.prod(map(lengths.most, op.shape)) * op.buffer.cells * op.buffer.type.size > fast_memory


def to_loops(
    function: Function, assumptions: Assumptions, crew: Crew | None, is_forced: bool, private_room: float
) -> Function | None:
    """With no crew, each item runs its own."""
    if crew is not None:
        forms = free_passes(function, assumptions, is_forced), function if has_arrays(function) else None
        for form in forms:
            if form is not None and choose_team(form, assumptions, crew, is_forced):
                form = fix_lengths(form, assumptions, _LONGEST_FOR_A_TEAM)
                team = choose_team(form, assumptions, crew, is_forced)
                if team and (shared := spread(form, assumptions, team)):
                    return shared
        if crew.vector_bits and has_arrays(function):
            function = copy_rereads(fix_short_lengths(function, assumptions), assumptions)
    return expand_arrays(function, assumptions, private_room) if has_arrays(function) else None
