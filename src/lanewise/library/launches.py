"""A launch with `reduce=`: the passes of a reduction, which call the kernel's function where they would load."""

import functools
import math
from collections.abc import Callable
from typing import cast

from lanewise.errors import ArgumentTypeError, LaunchError
from lanewise.ir.forms import Form, Group, Leaf
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.binding.sizes import launch_axes
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.job import job_on, outline_on
from lanewise.runtime.kernel.wrapping import unwrap
from lanewise.runtime.schedule.queue import Queue

from .arguments import Dtype, Operand, check_output
from .combiners import host_leaves, host_value, plan_reduction
from .folds import ALWAYS_ALIKE, Operator
from .forms import fit_form
from .kernels import readers
from .kernels.readers import Axis
from .kernels.values import Numbers
from .passes import Passes, plan_passes, run_passes


def launch_and_reduce(
    kernel: object,
    size: object,
    args: tuple[object, ...],
    group_size: object,
    device: DeviceChoice,
    queue: Queue | None,
    reduce: Operator,
    initial: object = None,
    into: object = None,
) -> object:
    """Gives the result; or None with `into`; or on a queue, an event."""
    if into is None and queue is not None:
        raise LaunchError("A queue does not wait for a result: pass into=, an array to hold it, or use lw.launch.")
    if into is not None and queue is None:
        device = device_for((*args, into), device)
    wrappers, function, args = unwrap(kernel, args)
    asker = wrappers.kernel(readers.announce_returned, True, True)
    form, home, has_groups, cost = outline_on(queue, device, asker, size, (function, *args), group_size)
    axes, count = ((size,), size) if type(size) is int else _axes_of(size)
    job = job_on(queue, home)
    results = None if into is None else tuple(job.adopt("into", each) for each in _cells_in(into, form, function))
    read: Callable[..., Numbers]
    if has_groups or not axes or home.backend == "debug":  # Which runs the items as they are, so that it sees races.
        read, cost = readers.read_totals, 0
    else:
        read = readers.read_items_in_gangs if len(axes) > 1 and home.backend == "cpu" else readers.read_items
    passes = (_kept_plan if type(reduce) in ALWAYS_ALIKE else _plan)(
        home, reduce, _fit(form, function), results[0].dtype if results else None, read, cost
    )
    reduction = passes.reduction
    start = reduction.start(initial)
    if results is None:
        results, views = job.cells(reduction.results)
    else:
        _check_cells(results, reduction.results)

    if read is readers.read_totals:
        values = tuple(job.empty((*shape, count), dtype) for dtype, shape in reduction.carried)
        keep = wrappers.kernel(readers.keep_returned, True)
        job.launch(keep, size, reduction.combiner, values, (function, axes), *args, group_size=group_size)
        event = run_passes(job, passes, results, start, count, (values,))
    else:
        source = ((function, axes), *args)
        event = run_passes(job, passes, results, start, count, source, wrappers.in_place_of)
    job.finish()
    if into is not None:
        return queue and event
    return (
        views[0].copy()[()]
        if type(form) is Leaf
        else host_value((view.copy()[()] for view in views), cast(Group, form))
    )


def _axes_of(size: object) -> tuple[tuple[Axis, ...], int]:
    given = launch_axes(size)
    axes = tuple((len(a), a.start, None if a.step == 1 else a.step) if isinstance(a, range) else a for a in given)
    return axes, math.prod(len(a) if isinstance(a, range) else a for a in given)


def _plan(
    device: Device,
    op: Operator,
    form: Leaf | Group,
    out: Dtype | None,
    read: Callable[..., Numbers],
    cost: float | None,
) -> Passes:
    return plan_passes(device, plan_reduction(op, form, None, out), read, cost)


_kept_plan = functools.lru_cache(_plan)


def _cells_in(into: object, form: Form, function: Callable[..., object]) -> list[object]:
    return list(host_leaves(into, _fit(form, function), "into"))


def _fit(form: Form, function: Callable[..., object]) -> Leaf | Group:
    return form if type(form) is Leaf else fit_form(form, function, "reduce= combines")


def _check_cells(cells: tuple[Operand, ...], leaves: tuple[Leaf, ...]) -> None:
    for place, (cell, (dtype, shape)) in enumerate(zip(cells, leaves, strict=True)):
        name = "into" if len(cells) == 1 else f"into[{place}]"
        if cell.shape != shape and (shape or cell.size != 1):
            wanted = f"the shape {shape}" if shape else "exactly one element"
            raise LaunchError(f"{name} has shape {cell.shape}, but must have {wanted}.")
        if cell.dtype != dtype:
            raise ArgumentTypeError(f"{name} has dtype {cell.dtype}, but the result is {dtype}; pass such an array.")
        check_output((*(f"into[{k}]" for k in range(place)), name), cells[: place + 1])
