"""The CUDA driver, through cuda.bindings. It needs NVIDIA's driver and NVRTC, and no toolkit."""

from lanewise.drivers.base import GpuBackend
from lanewise.errors import DeviceError


def find_devices() -> list[GpuBackend]:
    try:
        import cuda.bindings.driver  # noqa: F401
    except ImportError:
        raise DeviceError(
            'the CUDA packages are not installed; run pip install "lanewise[cuda]", or "lanewise[cuda12]" for CUDA 12.'
        ) from None
    from .device import usable_devices

    return list(usable_devices())
