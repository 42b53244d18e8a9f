"""From the front end's IR to a `GpuKernel`."""

import dataclasses
import math
from collections.abc import Callable

from lanewise.analysis.notes import notes
from lanewise.analysis.shapes import Neighbours, Shapes, along_axis, run_strides
from lanewise.analysis.speculation import Assumptions
from lanewise.errors import LaunchError
from lanewise.frontend.refusals import compile_error
from lanewise.ir import F64, Const, Function, Space
from lanewise.transforms.groups.converge import converge
from lanewise.transforms.lower.host_scalars import move_to_host

from .dialects import CUDA, DIALECTS, Dialect
from .geometry import Layout, by_size
from .groups import WARP, native_width
from .kernel import GpuKernel, Limits, Slots
from .planning import optimise
from .printer import Printer
from .tallies import localise_tallies
from .variant import Variant
from .wide import wide_accesses


def generate(function: Function, assumptions: Assumptions, dialect: str, limits: Limits) -> GpuKernel:
    """The variant of `function` for the launches that `assumptions` was made for, in "cuda" or "opencl"."""
    spelling = DIALECTS[dialect]
    items = math.prod(function.group_size or ())
    if items > limits.max_group_size:
        raise LaunchError(
            f"group_size {function.group_size} has {items} items, and {limits.name} runs at most "
            f"{limits.max_group_size} in a group: use a smaller one."
        )
    optimised = optimise(function, assumptions, limits.compute_units)
    limits = _fit_private_arrays(optimised, limits)
    optimised, derive = move_to_host(optimised, limits.float64)
    _refuse_what_is_missing(optimised, limits)
    width = native_width(optimised, spelling, limits)
    optimised = converge(optimised, widen=width or math.prod(optimised.group_size or ()))
    optimised, fixed_blocks = localise_tallies(optimised, assumptions, limits)

    wide = wide_accesses(optimised, assumptions)
    layout = Layout(optimised, limits, fixed_blocks=fixed_blocks)
    if not all(layout.fits(tuple(sample[: function.ndim])) for sample in assumptions.samples):
        layout = Layout(optimised, limits, flat=True)
    variant = Variant(optimised, spelling, limits, layout, width, assumptions.small_size, len(function.slots), wide)
    printer = Printer(variant)
    return GpuKernel(
        source=printer.source(),
        entry=printer.entry,
        options=_options(spelling, limits, function.signature.fast_math),
        parameters=tuple(parameter for parameter, _ in printer.memory.parameters),
        accepts=_within_grid(variant, assumptions.predicate()),
        accepts_scalars=assumptions.predicate([i for i, slot in enumerate(function.slots) if slot.role == "scalar"]),
        geometry=by_size(layout.geometry, function.ndim),
        derive=derive,
        dynamic_local_bytes=printer.memory.dynamic_local_bytes,
        reports=tuple(printer.reports),
        function=optimised,
        notes=lambda: notes(optimised, _warp_shapes(optimised)),
    )


def _options(dialect: Dialect, limits: Limits, fast_math: bool) -> tuple[str, ...]:
    """Never the compilers' own fast modes, which would give up NaN, infinity or subnormals."""
    if dialect is CUDA:
        exact, fuse = ("false", "true") if fast_math else ("true", "false")
        return (f"--fmad={fuse}", f"--prec-div={exact}", f"--prec-sqrt={exact}", "--ftz=false", "-w")
    rounding = ("-cl-fp32-correctly-rounded-divide-sqrt",) if limits.exact and not fast_math else ()
    return ("-cl-std=CL1.2", "-w", *rounding)


def _within_grid(variant: Variant, accepts: Callable[[Slots], bool]) -> Callable[[Slots], bool]:
    ndim = variant.function.ndim
    if variant.layout.flat or (ndim == 1 and variant.small_size):
        return accepts
    fits = by_size(variant.layout.fits, ndim)
    return lambda slots: accepts(slots) and fits(slots)


def _fit_private_arrays(function: Function, limits: Limits) -> Limits:
    """The limits for this function, whose blocks may have to be small."""
    needed = sum(buffer.length * buffer.type.size for buffer in function.buffers(Space.PRIVATE))
    if limits.private_memory is None or not needed:
        return limits
    most = limits.private_memory // needed
    if math.prod(function.group_size or ()) > most:
        raise LaunchError(
            f"Kernel {function.name} has {needed:,} bytes of private arrays, and {limits.name} has room for those of "
            f"{most} items in a group: use smaller arrays, or a smaller group_size."
        )
    return dataclasses.replace(limits, max_group_size=min(most, limits.max_group_size))


def _refuse_what_is_missing(function: Function, limits: Limits) -> None:
    if limits.float64 and limits.atomics64:
        return
    # Blocks and slots come last: the line that computes with a value explains more than one that passes it on.
    for op in sorted(function.body.walk(), key=lambda op: bool(op.blocks) or op.code in ("slot", "break_if")):
        computed = [arg for arg in op.args if not (isinstance(arg, Const) and op.code in ("check", "print"))]
        if not limits.float64 and any(value.type is F64 for value in (*computed, *op.results)):
            problem = f"{limits.name} has no float64, which this line needs: cast its values with np.float32."
            raise compile_error(problem, op.site)
        if not limits.atomics64 and op.code == "atomic" and op.result.type.bits == 64:
            problem = f"{limits.name} has no 64-bit atomics, which this line needs: use a 32-bit array."
            raise compile_error(problem, op.site)


def _warp_shapes(function: Function) -> Shapes:
    """How values differ between neighbouring threads. Where a warp spans several rows of a group, those of one row."""
    if not function.group_size:
        return along_axis(function, function.ndim - 1)
    row = function.group_size[-1]
    width = WARP if function.ndim == 1 else max(math.gcd(row, WARP), 2)
    return Shapes(function, Neighbours(run_strides(function.group_size, width), width))
