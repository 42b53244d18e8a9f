"""A launch with `reduce=`: the passes of a reduction, which call the kernel's function where they would load.

On the CPU, items with loops need a schedule of their own. So they run apart, and store their values for one bounded
*portion* at a time. On a GPU, the further launches would mostly cost more than that gains.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from lanewise.errors import ArgumentTypeError, LaunchError
from lanewise.ir.forms import Group, Leaf
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.binding.sizes import Size, launch_axes
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.job import Job, Operand, job_on, outline_on
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.wrapping import Wrappers, unwrap
from lanewise.runtime.memory.layout import DType
from lanewise.runtime.repeats import Launch
from lanewise.runtime.schedule.queue import Queue

from .arguments import check_holds_total, check_output
from .combiners import Reduction, host_leaves, host_value, plan_reduction
from .folds import ALWAYS_ALIKE, Operator
from .forms import fit_form
from .kernels import readers
from .kernels.readers import Axis
from .kernels.values import Numbers
from .passes import Passes, plan_passes, run_passes, run_portions


class Returns(NamedTuple):
    """A launch, and what its items return."""

    wrappers: Wrappers
    asker: Kernel
    function: Callable[..., object]
    size: object
    args: tuple[object, ...]
    group_size: object
    form: Leaf | Group
    home: Device
    has_groups: bool
    cost: float | None
    axes: tuple[Axis, ...]
    items: int

    @staticmethod
    def of(
        kernel: object,
        size: object,
        args: tuple[object, ...],
        group_size: object,
        device: DeviceChoice,
        queue: Queue | None,
        into: object,
    ) -> "Returns":
        if into is None and queue is not None:
            raise LaunchError("A queue does not wait for a result: pass into=, an array to hold it, or use lw.launch.")
        if into is not None and queue is None:
            device = device_for((*args, into), device)
        wrappers, function, args = unwrap(kernel, args)
        asker = wrappers.kernel(readers.announce_returned, True, True)
        form, home, has_groups, cost = outline_on(queue, device, asker, size, (function, *args), group_size)
        axes, items = ((size,), size) if type(size) is int else _axes_of(size)
        fit = form if type(form) is Leaf else fit_form(form, function, "reduce= combines")
        return Returns(wrappers, asker, function, size, args, group_size, fit, home, has_groups, cost, axes, items)

    def targets(self, job: Job, into: object) -> tuple[Operand, ...] | None:
        return None if into is None else tuple(job.adopt("into", each) for each in host_leaves(into, self.form, "into"))

    def passes(self, op: Operator, targets: tuple[Operand, ...] | None, is_apart: bool = False) -> Passes:
        """If it `is_apart`, the items run as they are, and the passes read their stored values."""
        planner = _kept_plan if type(op) in ALWAYS_ALIKE else _plan
        plan = functools.partial(planner, self.home, op, self.form, targets[0].dtype if targets else None)
        is_on_cpu, has_rows = self.home.backend == "cpu", len(self.axes) > 1
        if is_on_cpu and self.cost is None and not is_apart:  # Only one axis is cut into portions.
            is_apart = not has_rows or self.items <= plan(readers.read_totals, 0).portion
        if is_apart or self._is_one_launch:
            passes = plan(readers.read_totals, 0)
        else:
            passes = plan(readers.read_items_in_gangs if is_on_cpu and has_rows else readers.read_items, self.cost)
        if targets is not None:
            _check_cells(targets, passes.reduction.results)
        return passes

    @property
    def _is_one_launch(self) -> bool:
        return self.has_groups or not self.axes or self.home.backend == "debug"  # Which must see races.

    def keeping(self, reduction: Reduction, values: tuple[Operand, ...]) -> tuple[Kernel, object, tuple[object, ...]]:
        """The launch that stores the items' values, an array for each leaf."""
        own = reduction.combiner, values, (self.function, self.axes)
        return self.wrappers.kernel(readers.keep_returned, True), self.size, own + self.args

    def run(self, job: Job, passes: Passes, results: tuple[Operand, ...], start: Numbers | None) -> object:
        source = ((self.function, self.axes), *self.args)
        if passes.later is not None:
            return run_passes(job, passes, results, start, self.items, source, self.wrappers.in_place_of)
        if self._is_one_launch or self.items <= passes.portion:
            return self.run_apart(job, passes, results, start)
        keep = self.wrappers.kernel(readers.keep_portion, False)
        return run_portions(job, passes, results, start, self.items, keep, source)

    def run_apart(self, job: Job, passes: Passes, results: tuple[Operand, ...], start: Numbers | None) -> object:
        scratch = job.small_scratch if self.items <= passes.brief_size else job.scratch
        leaves = enumerate(passes.reduction.carried)
        values = tuple(scratch(("values", k), (*shape, self.items), dtype) for k, (dtype, shape) in leaves)
        keep, size, args = self.keeping(passes.reduction, values)
        job.launch(keep, size, *args, group_size=self.group_size)
        return run_passes(job, passes, results, start, self.items, (values,))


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
    call = Returns.of(kernel, size, args, group_size, device, queue, into)
    job = job_on(queue, call.home)
    results = call.targets(job, into)
    passes = call.passes(reduce, results)
    start = passes.reduction.start(initial)
    if results is None:
        results, views = job.cells(passes.reduction.results)
    event = call.run(job, passes, results, start)
    job.finish()
    if into is not None:
        return queue and event
    values = (view.copy()[()] for view in views)
    return next(values) if isinstance(call.form, Leaf) else host_value(values, call.form)


def first_launch(
    kernel: object,
    size: object,
    args: tuple[object, ...],
    group_size: object,
    device: DeviceChoice,
    reduce: Operator,
    initial: object = None,
    into: object = None,
) -> tuple[Launch, Device]:
    """For `lw.explain`: the launch in which the items would run, and where. Nothing runs."""
    launches: list[Launch] = []

    def note(kernel: Kernel, size: Size, *args: object, group_size: Size | None = None) -> None:
        launches.append(Launch(kernel, size, args, group_size))

    call = Returns.of(kernel, size, args, group_size, device, None, into)
    job = Job(call.home, note, None, True)
    results = call.targets(job, into)
    passes = call.passes(reduce, results)
    call.run(job, passes, results or job.cells(passes.reduction.results)[0], passes.reduction.start(initial))
    return launches[0], call.home


def _axes_of(size: object) -> tuple[tuple[Axis, ...], int]:
    given = launch_axes(size)
    axes = tuple((len(a), a.start, None if a.step == 1 else a.step) if isinstance(a, range) else a for a in given)
    return axes, math.prod(len(a) if isinstance(a, range) else a for a in given)


def _plan(
    device: Device,
    op: Operator,
    form: Leaf | Group,
    out: DType | None,
    read: Callable[..., Numbers],
    cost: float | None,
) -> Passes:
    return plan_passes(device, plan_reduction(op, form, None, out), read, cost)


_kept_plan = functools.lru_cache(_plan)


def _check_cells(cells: tuple[Operand, ...], leaves: tuple[Leaf, ...]) -> None:
    for place, (cell, (dtype, shape)) in enumerate(zip(cells, leaves, strict=True)):
        name = "into" if len(cells) == 1 else f"into[{place}]"
        check_holds_total(name, cell, shape)
        if cell.dtype != dtype:
            raise ArgumentTypeError(f"{name} has dtype {cell.dtype}, but the result is {dtype}; pass such an array.")
        check_output((*(f"into[{k}]" for k in range(place)), name), cells[: place + 1])
