"""From the front end's IR to a `GpuKernel`."""

import math
from collections.abc import Callable

from lanewise.analysis.notes import notes
from lanewise.analysis.shapes import Neighbours, Shapes, along_axis, run_strides
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function
from lanewise.transforms.options import Options

from .dialects import DIALECTS
from .geometry import Layout, by_size
from .groups import WARP
from .kernel import GpuKernel, Slots
from .limits import Limits
from .pipeline import optimise
from .plan import Plan
from .planning import GpuDraft
from .printer import Printer
from .wide import wide_accesses


def generate(function: Function, assumptions: Assumptions, dialect: str, limits: Limits, options: Options) -> GpuKernel:
    """The variant of `function` for the launches that `assumptions` was made for, in "cuda" or "opencl"."""
    draft = optimise(function, assumptions, DIALECTS[dialect], limits, options)
    optimised, limits = draft.function, draft.limits
    wide = wide_accesses(optimised, assumptions)
    layout = Layout(optimised, limits, fixed_blocks=draft.fixed_blocks)
    if not all(layout.fits(tuple(sample[: function.ndim])) for sample in assumptions.samples):
        layout = Layout(optimised, limits, flat=True)
    plan = Plan(
        optimised, draft.dialect, limits, layout, draft.width, assumptions.small_size, len(function.slots), wide
    )
    printer = Printer(plan)
    return GpuKernel(
        source=printer.source(),
        entry=printer.entry,
        options=_compiler_options(draft),
        parameters=tuple(parameter for parameter, _ in printer.memory.parameters),
        accepts=_within_grid(plan, assumptions.predicate()),
        accepts_scalars=assumptions.predicate([i for i, slot in enumerate(function.slots) if slot.role == "scalar"]),
        geometry=by_size(layout.geometry, function.ndim),
        derive=draft.derive,
        dynamic_local_bytes=printer.memory.dynamic_local_bytes,
        reports=tuple(printer.reports),
        function=optimised,
        notes=lambda: notes(optimised, _warp_shapes(optimised)),
    )


def _compiler_options(draft: GpuDraft) -> tuple[str, ...]:
    dialect, function = draft.dialect, draft.function
    if function.signature.fast_math:
        rounding = dialect.fast_options
    else:
        rounding = dialect.exact_options if draft.limits.rounds_division else ()
    has_fence = any(op.code == "fence" for op in function.body.walk())
    version = draft.limits.fence if has_fence and draft.limits.fence in ("CL2.0", "CL3.0") else "CL1.2"
    return tuple(option.format(version) for option in (*dialect.options, *rounding))


def _within_grid(plan: Plan, accepts: Callable[[Slots], bool]) -> Callable[[Slots], bool]:
    ndim = plan.function.ndim
    if plan.layout.flat or (ndim == 1 and plan.small_size):
        return accepts
    fits = by_size(plan.layout.fits, ndim)
    return lambda slots: accepts(slots) and fits(slots)


def _warp_shapes(function: Function) -> Shapes:
    """How values differ between neighbouring threads. Where a warp spans several rows of a group, those of one row."""
    if not function.group_size:
        return along_axis(function, function.ndim - 1)
    row = function.group_size[-1]
    width = WARP if function.ndim == 1 else max(math.gcd(row, WARP), 2)
    return Shapes(function, Neighbours(run_strides(function.group_size, width), width))
