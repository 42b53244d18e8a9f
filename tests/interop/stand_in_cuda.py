"""Stands in for NVIDIA's driver, in a process of its own: two GPUs whose memory is the host's. It runs no kernels."""

import ctypes
import itertools
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

from cuda.bindings import driver, nvrtc

OK = driver.CUresult.CUDA_SUCCESS


class Driver(threading.local):
    """The context of device n has the handle n + 1. Each thread has its own stack of them."""

    buffers, stream_contexts, handles = {}, {}, itertools.count(100)

    def __init__(self, version, capability):
        self.stack, self.version, self.capability = [], version, capability

    def current_device(self):
        """As CUDA's runtime sees it, and so PyTorch and CuPy."""
        return self.stack[-1] - 1 if self.stack else 0

    def cuDriverGetVersion(self):
        return OK, self.version

    def cuDeviceGetCount(self):
        return OK, 2

    def cuDeviceGet(self, number):
        return OK, number

    def cuDeviceGetName(self, length, device):
        return OK, b"Stand-in\0"

    def cuDeviceTotalMem(self, device):
        return OK, 2**30

    def cuDeviceGetAttribute(self, which, device):
        parts = {"MAJOR": self.capability // 10, "MINOR": self.capability % 10}
        return OK, parts.get(which.name.rpartition("_")[2], 1024)

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, driver.CUcontext(device + 1)

    def cuCtxGetCurrent(self):
        return OK, driver.CUcontext(self.stack[-1] if self.stack else 0)

    def cuCtxSetCurrent(self, context):
        self.stack[-1:] = [int(context)] if int(context) else []
        return (OK,)

    def cuCtxPushCurrent(self, context):
        self.stack.append(int(context))
        return (OK,)

    def cuCtxPopCurrent(self):
        return OK, driver.CUcontext(self.stack.pop())

    def cuCtxGetDevice(self):
        return (OK, self.current_device()) if self.stack else (driver.CUresult.CUDA_ERROR_INVALID_CONTEXT, None)

    def cuStreamCreate(self, flags):
        self.stream_contexts[handle := next(self.handles)] = self.stack[-1]
        return OK, driver.CUstream(handle)

    def cuStreamGetCtx(self, stream):
        return OK, driver.CUcontext(self.stream_contexts[int(stream)])

    def cuEventCreate(self, flags):
        return OK, driver.CUevent(next(self.handles))

    def cuMemAlloc(self, nbytes):
        buffer = ctypes.create_string_buffer(nbytes)
        self.buffers[ctypes.addressof(buffer)] = buffer, self.stack[-1]
        return OK, ctypes.addressof(buffer)

    def cuMemHostAlloc(self, nbytes, flags):
        return self.cuMemAlloc(nbytes)

    def cuMemHostGetDevicePointer(self, pointer, flags):
        return OK, pointer

    def cuMemcpyAsync(self, destination, source, nbytes, stream):
        assert self.stream_contexts[int(stream)] == self.stack[-1]
        ctypes.memmove(destination, source, nbytes)
        return (OK,)

    cuMemcpyHtoDAsync = cuMemcpyDtoHAsync = cuMemcpyAsync

    def succeed(self, *_):
        return (OK,)

    cuInit = cuEventRecord = cuEventQuery = cuEventSynchronize = cuMemFree = cuMemFreeHost = succeed
    cuStreamWaitEvent = cuStreamSynchronize = cuStreamQuery = cuStreamDestroy = succeed


def install(version=13_000, capability=90, compiler=(13, 0)):
    stand_in = Driver(version, capability)
    for name in dir(Driver):
        if name.startswith("cu") and name[2].isupper():
            setattr(driver, name, getattr(stand_in, name))

    from lanewise.drivers.cuda import stream

    stream._stream_query = lambda: lambda handle: 0  # It goes to the driver's library directly.

    def compiler_version():
        if compiler is None:
            raise RuntimeError("there is no such library")
        return 0, *compiler

    nvrtc.nvrtcVersion, nvrtc.nvrtcGetSupportedArchs = compiler_version, lambda: (0, [70, 75, 80, 90, 100])
    return stand_in


def run(text):
    """What a script prints. It has `np`, `lw` and `install`."""
    prelude = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
    prelude += "import numpy as np, lanewise as lw\nfrom stand_in_cuda import install\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(text)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
