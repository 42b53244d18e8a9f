"""The `debug` device: CPython runs the kernel's own code, one work-item at a time, and watches for data races.

It takes nothing from the compiler but its refusals, which arrays are written, and which negative indexes are
constants, so it is a second opinion on every other device.
"""

import ctypes
import dataclasses
import platform
from collections.abc import Callable

from lanewise.targets.call import Call

from .base import Interpreter
from .host.device import host_info


class DebugBackend(Interpreter):
    def __init__(self) -> None:
        self.info = dataclasses.replace(
            host_info(),
            id="debug",
            name=f"{platform.python_implementation()} {platform.python_version()}",
            backend="debug",
            compute_units=1,
            sub_group_sizes=(4, 8, 16, 32),
        )

    def prepare(self, call: Call) -> Callable[[ctypes.c_int | None], object]:
        from lanewise.targets.debug.launch import Launch, Program

        kernel = call.kernel.original
        return Launch(call, kernel.kept("debug", lambda: Program(kernel))).run


def find_devices() -> list[Interpreter]:
    return [DebugBackend()]
