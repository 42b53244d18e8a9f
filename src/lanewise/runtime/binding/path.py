"""What happens when no description matches a launch: it is bound, compiled and described, and then followed."""

import functools
import itertools
from collections.abc import Sequence
from typing import Literal, cast

from lanewise.drivers.base import Compiler, Interpreter, Variant
from lanewise.errors import LaunchError
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.interop.module import ModuleFunction
from lanewise.runtime.kernel.definition import Kernel, unbound
from lanewise.runtime.kernel.launchable import Followed, Launchable
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.schedule.task import Task
from lanewise.targets.call import Call, TypedKernel

from .adoption import adopt, device_for
from .arguments import Binding, bind
from .placement import Placement, allocations, check_reach, check_recordable, is_staged, on_host
from .sizes import check_limits
from .work import Inputs

_ATTEMPTS = 4


def bind_and_follow(kernel: object, inputs: Inputs) -> Task | Literal[True]:
    """The launch's task, or True if it has run."""
    for attempt in range(_ATTEMPTS):
        launchable, device, binding = bind_launch(kernel, inputs)
        if isinstance(device._backend, Interpreter):
            return _interpreted(device._backend, binding)
        if outcome := _describe_and_follow(launchable, inputs, binding, device, may_read=not attempt):
            return outcome
    raise unsteady()


def unsteady() -> LaunchError:
    return LaunchError("An argument of this call is different each time that it is read; pass one that stays as it is.")


def _interpreted(backend: Interpreter, binding: Binding) -> Task:
    run = (lambda _: None) if 0 in binding.size else backend.prepare(_call(binding))
    return Task(lambda turn: run(turn.stop), *allocations(binding.uses))


def _describe_and_follow(
    kernel: Launchable, inputs: Inputs, binding: Binding, device: Device, may_read: bool
) -> Followed:
    from .description import Describer, follow, follower  # They need LLVM, which `import lanewise` does not load.

    describer = later = Describer(kernel, inputs, binding, device, may_read)
    if any(is_staged(array, device) for _, array, _ in binding.uses):  # A variant may rely on where they are staged.
        describer = Describer(kernel, inputs, binding, device, may_read, Placement(device, binding.uses))
    variants: Sequence[Variant]
    if 0 in binding.size:
        variants = [Variant(on_gpu=device._gpu is not None)]
    elif not isinstance(binding.kernel, TypedKernel):
        variants = [binding.kernel]
    elif isinstance(cells := follow(describer.probe(), inputs), bytes):
        variants = cast(Compiler, device._backend).variants(Call(binding.kernel, binding.size, cells=cells))
    else:
        return False
    # One that lacks a reader only because that would not take this launch must not catch those that it will.
    if may_read or not describer.has_readers:
        kernel._remember(later.whole(variants, watches=True), follower)
    return cast(Followed, follow(describer.whole(variants, watches=False), inputs))


def preview(
    kernel: object, size: object, args: tuple[object, ...], group: object, asked: object
) -> tuple[Device, Call]:
    """What a launch would ask of which device. An empty one, for which no code is ever made, stands for the least."""
    kernel, args = unbound(kernel, args)
    inputs = Inputs(size, args, group, asked, None)
    launchable, device, binding = bind_launch(kernel, inputs)
    if not isinstance(binding.kernel, TypedKernel):
        raise LaunchError(
            f"The kernel is {kernel!r}, which Lanewise did not compile: pass a function under @lw.kernel."
        )
    least = tuple(map(_at_least, binding.axes, binding.multiples or itertools.repeat(1)))
    inputs, binding = inputs._replace(size=least), binding._replace(axes=least)
    call = _call(binding) if device._gpu is None else Call(cast(TypedKernel, binding.kernel), binding.size)
    if not isinstance(device._backend, Interpreter):
        from .description import Describer, follow

        call.cells = cast(bytes, follow(Describer(launchable, inputs, binding, device, may_read=False).probe(), inputs))
    return device, call


def _at_least(axis: int | range, length: int) -> int | range:
    return axis or (range(axis.start, axis.start + axis.step, axis.step) if isinstance(axis, range) else length)


def _call(binding: Binding) -> Call:
    arrays = tuple(on_host(array) for _, array, _ in binding.uses)
    arguments = tuple(each.converted for each in binding.arguments)
    typed = cast(TypedKernel, binding.kernel)
    return Call(typed, binding.size, arrays, arguments, axes=binding.axes, taken=binding.taken)


def bind_launch(kernel: object, inputs: Inputs) -> tuple[Launchable, Device, Binding]:
    size, args, group_size, asked, timeline = inputs
    if not isinstance(kernel, Kernel | ModuleFunction):
        advice = "decorate it with @lw.kernel" if callable(kernel) else "pass the kernel first, then its size"
        raise LaunchError(f"The kernel to launch is {described(kernel)}: {advice}.")
    if asked is None and isinstance(kernel, ModuleFunction):
        asked = kernel._device
    device = device_for(args, cast(DeviceChoice, asked))
    if device._gpu is not None:
        device._gpu.check_process()
    take = functools.partial(adopt, device._gpu, timeline)
    if isinstance(kernel, ModuleFunction):
        binding = kernel._bind(device, size, args, group_size, take)
    else:
        binding = bind(kernel := kernel._stand_in(), size, args, group_size, take)
        if asked is None and (home := device_for([*args, *(array for _, array, _ in binding.uses)])) is not device:
            return bind_launch(kernel, inputs._replace(device=home))  # Only now are the arrays in objects known.
        check_limits(cast(TypedKernel, binding.kernel), device)
        cast(TypedKernel, binding.kernel).warn_of_races(binding.size)
    for name, array, _ in binding.uses:
        if device._gpu is None or is_staged(array, device):
            check_reach(name, array, device)
    check_recordable(timeline, binding.uses)
    return kernel, device, binding
