"""The OpenCL driver, through PyOpenCL."""

from lanewise.drivers.base import GpuBackend
from lanewise.errors import DeviceError


def find_devices() -> list[GpuBackend]:
    try:
        import pyopencl  # noqa: F401
    except ImportError:
        raise DeviceError('PyOpenCL is not installed; run pip install "lanewise[opencl]".') from None
    from .device import OpenClBackend, usable_devices

    found: list[GpuBackend] = [OpenClBackend(device, number) for number, device in enumerate(usable_devices())]
    if not found:
        raise DeviceError(
            "no OpenCL 1.2 driver that works here was found; install your GPU's, or a recent PoCL for the CPU."
        )
    return found
