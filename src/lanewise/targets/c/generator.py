"""From the front end's IR to a `GpuKernel`."""

import math

from lanewise.analysis.notes import notes
from lanewise.analysis.shapes import Neighbours, Shapes, along_axis, run_strides
from lanewise.analysis.speculation import Assumptions
from lanewise.errors import LaunchError
from lanewise.ir import Function
from lanewise.transforms.options import Options

from . import parcel
from .dialects import DIALECTS
from .epilogue import epilogue_of
from .geometry import LARGEST_GRID, Layout, fits
from .kernel import GpuKernel
from .limits import WARP, Limits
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
    sizes = [tuple(sample[: function.ndim]) for sample in assumptions.samples]
    if not all(fits(layout.geometry(size)[0]) for size in sizes):
        layout = Layout(optimised, limits, flat=True)
    if not fits(layout.geometry(sizes[-1])[0]):
        count, most = math.prod(layout.blocks(sizes[-1])[0]), LARGEST_GRID[0] * LARGEST_GRID[1]
        raise LaunchError(
            f"size {sizes[-1]} takes {count:,} groups, and a GPU runs at most {most:,}: split the launch."
        )
    epilogue = epilogue_of(layout, draft.berths)
    plan = Plan(
        optimised, draft.dialect, limits, layout, draft.width, assumptions.small_size, wide, draft.is_deep, epilogue
    )
    printer = Printer(plan)
    return GpuKernel(
        source=printer.source(),
        entry=printer.entry,
        options=_compiler_options(draft),
        parameters=tuple(parameter for parameter, _ in printer.memory.parameters),
        plan=parcel.plan(function, assumptions, layout, draft.derive),
        dynamic_local_bytes=printer.memory.dynamic_local_bytes,
        cluster=layout.cluster,
        reports=tuple(printer.reports),
        function=optimised,
        notes=lambda: notes(optimised, _warp_shapes(optimised)),
        schedule=_schedule(plan),
    )


def _schedule(plan: Plan) -> str:
    if plan.function.team > 1:
        return f"each work-item on {plan.function.team} threads, in blocks of {plan.layout.most_threads}"
    items = math.prod(plan.function.tile)
    share = "a share of the work-items" if plan.layout.fixed_blocks else f"{items} work-item{'s' * (items > 1)}"
    loops = ", whose long loops load far ahead" * plan.has_few_threads
    resumes = any(op.code == "lanes_with" for op in plan.function.body.walk())
    loops += ", which does not wait in nested loops" * resumes
    return f"{share} on each thread{loops}, in blocks of up to {plan.layout.most_threads}"


def _compiler_options(draft: GpuDraft) -> tuple[str, ...]:
    dialect, function = draft.dialect, draft.function
    if function.signature.fast_math:
        rounding = dialect.fast_options
    else:
        rounding = dialect.exact_options if draft.limits.rounds_division else ()
    has_fence = draft.berths or any(op.code == "fence" for op in function.body.walk())
    version = draft.limits.fence if has_fence and draft.limits.fence in ("CL2.0", "CL3.0") else "CL1.2"
    return tuple(option.format(version) for option in (*dialect.options, *rounding))


def _warp_shapes(function: Function) -> Shapes:
    """How values differ between neighbouring threads. Where a warp spans several rows of a group, those of one row."""
    if not function.group_size:
        return along_axis(function, function.ndim - 1)
    row = function.group_size[-1]
    width = WARP if function.ndim == 1 else max(math.gcd(row, WARP), 2)
    return Shapes(function, Neighbours(run_strides(function.group_size, width), width))
