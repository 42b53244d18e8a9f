"""Calls into the CUDA driver, with a device's primary context current and errors raised as Lanewise's."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from lanewise.errors import DeviceError, DeviceMemoryError

Result = driver.CUresult

_OLDEST_DRIVER = 13_000
_NEEDS_DRIVER = "install NVIDIA's driver, release 580 or later."


def start_driver() -> int:
    """Gives the count of devices."""
    try:
        (result,) = driver.cuInit(0)
    except RuntimeError:
        raise DeviceError(f"there is no NVIDIA driver; with an NVIDIA GPU, {_NEEDS_DRIVER}") from None
    if result == Result.CUDA_ERROR_NO_DEVICE:
        raise DeviceError("NVIDIA's driver sees no GPU; check that one is installed, and CUDA_VISIBLE_DEVICES.")
    if result == Result.CUDA_ERROR_NOT_INITIALIZED:
        raise DeviceError('CUDA cannot start in a forked child; start workers with multiprocessing\'s "spawn".')
    if result:
        raise DeviceError(f"NVIDIA's driver did not start ({result.name}); {_NEEDS_DRIVER}")
    if (version := checked("cuda", driver.cuDriverGetVersion())) < _OLDEST_DRIVER:
        raise DeviceError(f"NVIDIA's driver is for CUDA {version // 1000}.{version % 1000 // 10}; {_NEEDS_DRIVER}")
    return int(checked("cuda", driver.cuDeviceGetCount()))


def checked(device_id: str, returned: tuple[Any, ...]) -> Any:
    """The value, if any, that a function of the driver gave with its result."""
    result = returned[0]
    if not result:
        return returned[-1]
    if result == Result.CUDA_ERROR_OUT_OF_MEMORY:
        raise DeviceMemoryError(f"{device_id} is out of memory; free some arrays or use smaller ones.")
    raise DeviceError(f"The driver of {device_id} failed ({result.name}); restart the program if it goes on.")


class _Pushes(threading.local):
    def __init__(self) -> None:
        self.stack: list[bool] = []


class Context:
    """A device's primary context, which PyTorch, CuPy and JAX use too. A `with` block makes it current.

    A thread that has another device's context current gets that back afterwards.
    """

    def __init__(self, device: Any, device_id: str) -> None:
        self._device = device
        self.device_id = device_id
        self._process = os.getpid()
        self._pushes = _Pushes()

    @functools.cached_property
    def handle(self) -> Any:
        """Retained on first use and never released, since a context takes time and memory to make."""
        return checked(self.device_id, driver.cuDevicePrimaryCtxRetain(self._device))

    def __enter__(self) -> None:
        current = int(checked(self.device_id, driver.cuCtxGetCurrent()))
        is_other = current != int(self.handle)
        if is_other:
            checked(self.device_id, (driver.cuCtxPushCurrent if current else driver.cuCtxSetCurrent)(self.handle))
        self._pushes.stack.append(is_other and bool(current))

    def __exit__(self, *_: object) -> None:
        if self._pushes.stack.pop():
            driver.cuCtxPopCurrent()

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        with self:
            return checked(self.device_id, function(*args))

    def release(self, function: str, *args: Any) -> None:
        """For finalisers, which can do nothing about a failure, and must leave the driver alone in a forked child."""
        try:
            if os.getpid() == self._process:
                self.call(getattr(driver, function), *args)
        except Exception:  # While the interpreter shuts down, even this module's names may be gone.
            pass
