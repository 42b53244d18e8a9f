"""`lw.launch`."""

from typing import Any

from lanewise.errors import Error

from .dispatch import launch_and_wait
from .kernel.definition import Kernel
from .tracebacks import hide_own_frames


def launch(kernel: Any, size: Any, *args: Any, group_size: Any = None, device: Any = None) -> None:
    """Runs `kernel(*args)` once for each work-item of `size`, and waits.

    `size` and `group_size` are an integer, or a tuple of 1 to 3. Without `device`, it runs where its arrays live, and
    with host arrays only, on `lw.device()`.
    """
    try:
        if type(kernel) is Kernel and kernel._try_shortcuts(size, args, group_size, device):
            return
        ran = launch_and_wait(kernel, size, args, group_size, device)
    except Error as error:
        hide_own_frames(error)
        raise
    if ran is not None and ran[0].backend == "cpu":
        from .binding.shortcuts import learn

        learn(kernel, size, args, group_size, device, *ran)
