"""Calls into the CUDA driver, with a device's primary context current and errors raised as Lanewise's."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver

from lanewise.drivers.base import Memory
from lanewise.errors import DeviceError, DeviceMemoryError

Result = driver.CUresult


def checked(device_id: str, returned: tuple[Any, ...]) -> Any:
    """The value, if any, that a function of the driver gave with its result."""
    result = returned[0]
    if not result:
        return returned[-1]
    if result == Result.CUDA_ERROR_OUT_OF_MEMORY:
        raise DeviceMemoryError(f"{device_id} is out of memory; free some arrays or use smaller ones.")
    raise DeviceError(f"The driver of {device_id} failed ({result.name}); restart the program if it goes on.")


class Context:
    """A device's primary context, which PyTorch, CuPy and JAX use too, and its memory.

    A `with` block makes it current, and then gives the thread back what it had, even if that was none: those libraries
    take their current device from it.
    """

    def __init__(self, number: int) -> None:
        self.number, self.device_id = number, f"cuda:{number}"
        self.device = checked(self.device_id, driver.cuDeviceGet(number))
        self.architecture = "sm_{}{}".format(*(self.attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR")))
        self._process, self._is_finalizing = os.getpid(), sys.is_finalizing

    def attribute(self, suffix: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{suffix}")
        return int(checked(self.device_id, driver.cuDeviceGetAttribute(which, self.device)))

    @functools.cached_property
    def handle(self) -> driver.CUcontext:
        """Retained on first use and never released, since a context takes time and memory to make."""
        return checked(self.device_id, driver.cuDevicePrimaryCtxRetain(self.device))

    def __enter__(self) -> None:
        checked(self.device_id, driver.cuCtxPushCurrent(self.handle))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()

    def call(self, function: Callable[..., tuple[object, ...]], *args: object) -> Any:
        with self:
            return checked(self.device_id, function(*args))

    def release(self, function: str, *args: object) -> None:
        """For finalisers, which can do nothing about a failure, and must leave the driver alone in a forked child."""
        try:
            if os.getpid() == self._process:
                self.call(getattr(driver, function), *args)
        except Exception as error:
            # While the interpreter shuts down, even this module's names may be gone. A signal's exception must pass.
            if not (self._is_finalizing() or isinstance(error, DeviceError)):
                raise

    def allocate(self, nbytes: int) -> Memory:
        return Memory(nbytes, int(self.call(driver.cuMemAlloc, nbytes)))

    def allocate_host(self, nbytes: int) -> Memory:
        flags = driver.CU_MEMHOSTALLOC_PORTABLE | driver.CU_MEMHOSTALLOC_DEVICEMAP
        pointer = int(self.call(driver.cuMemHostAlloc, nbytes, flags))
        address = int(self.call(driver.cuMemHostGetDevicePointer, pointer, 0))
        cells = (ctypes.c_uint8 * nbytes).from_address(pointer)
        return Memory(nbytes, address, pointer, np.asarray(memoryview(cells).cast("B")))

    def allocate_copy(self, data: bytes) -> Memory:
        """It waits, on a stream of its own."""
        memory = self.allocate(max(len(data), 1))
        stream = self.call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        try:
            self.call(
                driver.cuMemcpyHtoDAsync, memory.address, np.frombuffer(data, np.uint8).ctypes.data, len(data), stream
            )
            self.call(driver.cuStreamSynchronize, stream)
        finally:
            self.release("cuStreamDestroy", stream)
        return memory

    def free(self, memory: Memory) -> None:
        """Both calls wait for the device, so work that other libraries have queued on the memory is safe."""
        if memory.host is None:
            self.release("cuMemFree", memory.address)
        else:
            self.release("cuMemFreeHost", memory.native)
