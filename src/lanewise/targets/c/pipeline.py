"""Every step from the front end's IR to what the C printer takes, in order."""

import dataclasses
import itertools
import math

from lanewise.analysis.shapes import along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.errors import LaunchError
from lanewise.frontend.refusals import compile_error
from lanewise.ir import F64, Const, Function, Space
from lanewise.ir.operations import REPORTS
from lanewise.transforms.arrays.teams import Crew
from lanewise.transforms.groups.converge import converge
from lanewise.transforms.loops.hoisting import hoist_loads
from lanewise.transforms.loops.jamming import jam_passes
from lanewise.transforms.lower.host_scalars import move_to_host
from lanewise.transforms.lower.lowering import lower
from lanewise.transforms.lower.narrow import narrow
from lanewise.transforms.options import Options
from lanewise.transforms.pipeline import COMMON, Abilities, Step, run
from lanewise.transforms.scalar.divisors import raise_divisors

from .dialects import Dialect
from .divisors import multiply_for_division
from .groups import native_width
from .limits import WARP, Limits
from .nests import resume_long_passes
from .planning import GpuDraft, batch_passes, choose_factors, leave_borders, spread_short_items, tile_items
from .rare_branches import is_rare, join_rare_branches
from .registers import keep_in_registers
from .scratch import MOST_PRIVATE, move_to_scratch
from .tables import widen_tables
from .tallies import localise_tallies

_FAST_MEMORY = 1 << 16
_WARPS_FOR_EACH_UNIT, _PACKED_LANES, _IDLE_WARP = 32, 256, 150


def _keep_in_registers(draft: GpuDraft) -> Function:
    return keep_in_registers(draft.function, draft.assumptions, "registers" in draft.options.forced)


def _move_to_scratch(draft: GpuDraft) -> None:
    draft.function, draft.berths = move_to_scratch(draft.function, draft.limits)


def _fit_private_arrays(draft: GpuDraft) -> None:
    """They may call for small blocks."""
    function, limits = draft.function, draft.limits
    needed = sum(buffer.length * buffer.type.size for buffer in function.buffers(Space.PRIVATE))
    if limits.private_memory is None or not needed:
        return
    most = limits.private_memory // needed
    if math.prod(function.group_size or ()) > most:
        raise LaunchError(
            f"Kernel {function.name} has {needed:,} bytes of private arrays, and {limits.name} has room for those of "
            f"{most} items in a group: use smaller arrays, or a smaller group_size."
        )
    draft.limits = dataclasses.replace(limits, max_group_size=min(most, limits.max_group_size))


def _move_to_host(draft: GpuDraft) -> None:
    draft.function, draft.derive = move_to_host(draft.function, draft.limits.float64)


def _refuse_what_is_missing(draft: GpuDraft) -> None:
    limits = draft.limits
    # Blocks and slots come last: the line that computes with a value explains more than one that passes it on.
    for op in sorted(draft.function.body.walk(), key=lambda op: bool(op.blocks) or op.code in ("slot", "break_if")):
        computed = [arg for arg in op.args if not (isinstance(arg, Const) and op.has(REPORTS))]
        if not limits.float64 and any(value.type is F64 for value in (*computed, *op.results)):
            problem = "float64, which this line needs: cast its values with np.float32"
        elif not limits.atomics64 and op.code == "atomic" and op.result.type.bits == 64:
            problem = "64-bit atomics, which this line needs: use a 32-bit array"
        elif not limits.fence and op.code == "fence":
            problem = "fence that reaches other work-groups: read what they wrote in a later launch"
        else:
            continue
        raise compile_error(f"{limits.name} has no {problem}.", op.site)


def _jam_passes(draft: GpuDraft) -> Function:
    lanes = along_axis(draft.function, draft.function.ndim - 1)
    return jam_passes(lanes, draft.assumptions, "jam" in draft.options.forced, is_rare)


def _hoist_past_checks(draft: GpuDraft) -> Function:
    """The driver's compiler moves the other fixed loads itself."""
    bodies = (op.blocks[0].ops for op in draft.function.body.walk() if op.code == "loop")
    checked = {op for ops in bodies for op in itertools.dropwhile(lambda op: op.code != "check", ops)}
    return hoist_loads(draft.function, lambda load: load in checked)


def _converge(draft: GpuDraft) -> Function:
    draft.width = native_width(draft.function, draft.dialect, draft.limits)
    return converge(draft.function, widen=draft.width or math.prod(draft.function.group_size or ()))


def _localise_tallies(draft: GpuDraft) -> None:
    draft.function, draft.fixed_blocks = localise_tallies(draft.function, draft.assumptions, draft.limits)


_STEPS: list[Step[GpuDraft]] = [
    *COMMON,
    ("scratch", _move_to_scratch),
    ("narrow", lambda draft: raise_divisors(draft.function, draft.assumptions)),
    ("factors", choose_factors),
    ("interior", leave_borders),
    ("coarsen", tile_items),
    ("loops", _jam_passes),
    ("loops", _hoist_past_checks),
    ("loops", batch_passes),
    ("narrow", lambda draft: narrow(draft.function, draft.assumptions)),
    ("registers", _keep_in_registers),
    ("lower", lambda draft: lower(draft.function, draft.abilities.emulated)),
    ("loops", resume_long_passes),
    ("divisors", lambda draft: multiply_for_division(draft.function)),
    ("coarsen", spread_short_items),
    ("rare branches", lambda draft: join_rare_branches(draft.function)),
    ("tables", lambda draft: widen_tables(draft.function)),
    ("limits", _fit_private_arrays),
    ("host scalars", _move_to_host),
    ("limits", _refuse_what_is_missing),
    ("converge", _converge),
    ("tallies", _localise_tallies),
]


def _crew(dialect: Dialect, limits: Limits) -> Crew | None:
    if limits.max_group_size < WARP:
        return None
    has_warps = bool(dialect.runs.sizes) or (limits.free_barriers and WARP in limits.sub_group_sizes)
    units = limits.compute_units * (1 if limits.items_in_lanes else _WARPS_FOR_EACH_UNIT)
    most = min(limits.max_group_size, 1024 if has_warps else 256)
    return Crew(units, most, min(_PACKED_LANES, most) * has_warps, _IDLE_WARP * has_warps, limits.cluster)


def optimise(
    function: Function, assumptions: Assumptions, dialect: Dialect, limits: Limits, options: Options
) -> GpuDraft:
    if (items := math.prod(function.group_size or ())) > limits.max_group_size:
        raise LaunchError(
            f"group_size {function.group_size} has {items} items, and {limits.name} runs at most "
            f"{limits.max_group_size} in a group: use a smaller one."
        )
    # Only what is spelled out can move to the host, where a device without float64 needs it.
    growth, fast_memory = 3000 if limits.float64 else math.inf, min(limits.local_memory // 2, _FAST_MEMORY)
    emulated, crew = frozenset({"scale"}), _crew(dialect, limits)
    abilities = Abilities(True, emulated, growth, 32 << limits.atomics64, fast_memory, crew, private_room=MOST_PRIVATE)
    return run(_STEPS, GpuDraft(function, assumptions, abilities, options, dialect, limits))
