"""Tells what a launch would give, and where it would run, without running it. Native code knows a repeated question."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

from lanewise.analysis.cost import cost_of
from lanewise.drivers.host.launcher import Description
from lanewise.ir.forms import Form, OpenLeaf, Unfit, ends_of, settled
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.schedule.timeline import Timeline
from lanewise.targets.call import Call, TypedKernel

from .description import Describer, follow, follower
from .path import bind_launch, unsteady
from .work import Inputs


class Outline(NamedTuple):
    form: Form
    """Of the value that the kernel gives to `intrinsics.announce`."""
    device: Device
    has_groups: bool
    cost: float | None
    """Rough cycles for one item; None if it has a loop."""


def outline_of(
    kernel: Kernel, size: object, args: tuple[object, ...], group: object, asked: object, timeline: Timeline | None
) -> Outline:
    """It raises and warns as the launch would. `kernel` serves for these questions alone, and is never launched."""
    found: object = kernel._follow(size, args, group, asked, timeline)
    return cast(Outline, found) if found else _bind_and_answer(kernel, Inputs(size, args, group, asked, timeline))


def _bind_and_answer(kernel: Kernel, inputs: Inputs) -> Outline:
    for may_read in (True, False):
        launchable, device, binding = bind_launch(kernel, inputs)
        answer = _answer(cast(TypedKernel, binding.kernel), device)
        asker = _Asker(launchable, inputs, binding, device, may_read)
        if found := follow(asker.question(answer, watches=False), inputs):
            if may_read or not asker.has_readers:
                launchable._remember(asker.question(answer, watches=True), follower)
            return cast(Outline, found)
    raise unsteady()


class _Asker(Describer):
    def question(self, answer: Callable[[bytes], Outline], watches: bool) -> Description:
        steps = self._asking(watches)
        return steps.finish(answer, steps.parcel())


def _answer(typed: TypedKernel, device: Device) -> Callable[[bytes], Outline]:
    function, form = typed.function, typed.announced or Unfit("nothing")
    has_loop = any(op.blocks and op.code not in ("if", "update") for op in function.body.walk())
    cost = None if has_loop else sum(cost_of(function.body).values())
    outline = Outline(form, device, function.group_size is not None, cost)
    if OpenLeaf not in map(type, ends_of(form)):
        return lambda cells: outline

    @functools.lru_cache(maxsize=16)
    def with_lengths(slots: tuple[int | float, ...]) -> Outline:
        return outline._replace(form=settled(form, slots))

    matters = [slot.role not in ("address", "stride") and not slot.type.is_float for slot in function.slots]
    return lambda cells: with_lengths(
        tuple(value if counts else 0 for value, counts in zip(Call(typed, (), cells=cells).slots, matters, strict=True))
    )
