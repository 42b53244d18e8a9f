"""`lw.launch`."""

from typing import Any, Unpack

from lanewise.errors import Error
from lanewise.language.tracking import THREAD, TRACES, Rules

from .binding.path import bind_and_follow
from .binding.sizes import Size
from .binding.work import Inputs
from .device import DeviceChoice
from .interop.module import ModuleFunction
from .kernel.definition import BoundKernel, Kernel
from .kernel.launchable import Launchable
from .reducing import Library, Reducing, asks_to_reduce
from .schedule.timeline import blocking_timeline
from .tracebacks import hide_own_frames


def launch(
    kernel: Kernel | BoundKernel | ModuleFunction,
    size: Size,
    *args: object,
    group_size: Size | None = None,
    device: DeviceChoice = None,
    **keywords: Unpack[Reducing],
) -> Any:
    """Runs `kernel(*args)` once for each work-item of `size`, and waits.

    `size` is an integer or a range, or a tuple of up to 8. Without `device`, it runs where its arrays live, and with
    host arrays only, on `lw.device()`. With `reduce=op` it combines `initial` and what the items return, and gives
    that, or puts it `into` an array.
    """
    try:
        if TRACES and not THREAD.is_hidden:
            return Rules.load().launch(kernel, size, args, group_size, device, None, keywords)
        if keywords and asks_to_reduce(keywords):
            return Library.load()(kernel, size, args, group_size, device, None, **keywords)
        if type(kernel) is BoundKernel:
            args = (kernel.__self__, *args)
            kernel = kernel.__func__
        task = (type(kernel) is Kernel or isinstance(kernel, Launchable)) and kernel._follow(
            size, args, group_size, device, None
        )
        if task is not True:
            task = task or bind_and_follow(kernel, Inputs(size, args, group_size, device, None))
            if task is not True:
                blocking_timeline(task.place).submit(task).wait()
    except Error as error:
        hide_own_frames(error)
        raise
