"""The tasks that run a kernel, a module's function, or a native library's routine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lanewise.drivers.base import HostBackend, Launch, Place, Stream
from lanewise.runtime.device import Device
from lanewise.runtime.interop.module import ModuleFunction
from lanewise.runtime.memory.view import NumpyArray, address_of
from lanewise.runtime.schedule.task import Task, nothing
from lanewise.runtime.schedule.timeline import Timeline
from lanewise.targets.call import Call

from .arguments import Adopt, bind
from .placement import Placement, Uses, allocations, check_reach, on_host
from .sizes import check_limits

NativeWork = Callable[[Sequence[int], int], object]


class Prepared(NamedTuple):
    task: Task
    call: Call | None
    """If it is a Python kernel's."""
    uses: Uses
    launch: Launch | None
    """If all that the task does is to add this to a GPU's stream."""


def launch_task(
    device: Device, timeline: Timeline, kernel: Any, size: Any, args: tuple[Any, ...], group_size: Any, adopt: Adopt
) -> Prepared:
    call, launch, stream = None, None, timeline.stream
    if isinstance(kernel, ModuleFunction):
        size, uses, prepare = kernel._bind(device, size, args, group_size, adopt)
    else:
        call, uses = bind_for(device, kernel, size, args, group_size, adopt)
        size = call.size
    if 0 in size:
        task = Task(nothing, *allocations([(name, array, False) for name, array, _ in uses]), device._gpu, not stream)
    elif stream is None:
        assert call is not None and isinstance(device._backend, HostBackend)
        run = device._backend.prepare(with_arrays(call, _host_arrays(device, uses)))
        stop = None if timeline.inline else timeline.stop  # On the caller's thread, Ctrl-C itself arrives.
        task = Task(lambda _: run(stop), *allocations(uses))
    else:
        assert device._gpu is not None
        placement = Placement(device, uses)
        if call is None:
            launch = prepare(placement.places)
        else:
            launch = device._gpu.backend.prepare(with_arrays(call, placement.views), placement.places)
        task = placement.task(stream, stream.launcher(launch), blocks=launch.prints)
    return Prepared(task, call, uses, None if task.blocks else launch)


def bind_for(
    device: Device, kernel: Any, size: Any, args: tuple[Any, ...], group_size: Any, adopt: Adopt
) -> tuple[Call, Uses]:
    call = bind(kernel, size, args, group_size, adopt)
    check_limits(call.kernel, device)
    return call, [(use.name, array, use.written) for use, array in zip(call.kernel.arrays, call.arrays, strict=True)]


def placed(device: Device, call: Call, uses: Uses) -> tuple[Call, Sequence[Place]]:
    """The call as the device's back end would get it. Nothing is copied."""
    if device._gpu is None:
        return with_arrays(call, _host_arrays(device, uses)), ()
    placement = Placement(device, uses)
    return with_arrays(call, placement.views), placement.places


def native_task(device: Device, stream: Stream | None, work: NativeWork, uses: Uses) -> Task:
    if stream is None:
        arrays = _host_arrays(device, uses)
        return Task(lambda _: work([address_of(array) for array in arrays], 0), *allocations(uses))
    placement = Placement(device, uses, keep_strides=True)
    addresses, handle = [memory.address + offset for memory, offset in placement.places], stream.handle
    return placement.task(stream, lambda _: work(addresses, handle))


def with_arrays(call: Call, arrays: tuple[Any, ...]) -> Call:
    return Call(call.kernel, call.size, arrays, call.scalars, call.arguments)


def _host_arrays(device: Device, uses: Uses) -> tuple[NumpyArray, ...]:
    for name, array, _ in uses:
        check_reach(name, array, device)
    return tuple(on_host(array) for _, array, _ in uses)
