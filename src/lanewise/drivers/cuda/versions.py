"""Whether NVIDIA's driver, the bindings and NVRTC are there and fit each other, and what to install if not."""

import functools

from cuda import bindings
from cuda.bindings import driver, nvrtc

from lanewise.errors import DeviceError

from .context import Result, checked

_FIRST_RELEASES = {12: 525, 13: 580}
"""Of the driver, for each CUDA."""
_TURING = 75
_NEEDS_DRIVER = "install NVIDIA's driver, release 580 or later (525 for CUDA 12)."


def start_driver() -> int:
    """Gives the count of devices."""
    try:
        _check_driver("cuda-bindings", int(bindings.__version__.partition(".")[0]))
        (result,) = driver.cuInit(0)
    except RuntimeError:
        raise DeviceError(f"there is no NVIDIA driver; with an NVIDIA GPU, {_NEEDS_DRIVER}") from None
    if result == Result.CUDA_ERROR_NO_DEVICE:
        raise DeviceError("NVIDIA's driver sees no GPU; check that one is installed, and CUDA_VISIBLE_DEVICES.")
    if result == Result.CUDA_ERROR_NOT_INITIALIZED:
        raise DeviceError('CUDA cannot start in a forked child; start workers with multiprocessing\'s "spawn".')
    if result:
        raise DeviceError(f"NVIDIA's driver did not start ({result.name}); {_NEEDS_DRIVER}")
    _check_driver("NVRTC", of_nvrtc()[0])
    return int(checked("cuda", driver.cuDeviceGetCount()))


def of_driver() -> tuple[int, int]:
    """The newest CUDA that it runs."""
    major, rest = divmod(checked("cuda", driver.cuDriverGetVersion()), 1000)
    return major, rest // 10


def of_nvrtc() -> tuple[int, int]:
    """It is the one that the process has loaded, as PyTorch and CuPy do, or else the first that is installed."""
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        extra = f"cuda{bindings.__version__.partition('.')[0]}"
        raise DeviceError(f'NVRTC is not installed; run pip install "lanewise[{extra}]".') from None
    return major, minor


@functools.cache
def architectures() -> list[str]:
    """Those that Lanewise and this NVRTC both compile for, oldest first."""
    of_nvrtc()
    return [f"sm_{number}" for number in nvrtc.nvrtcGetSupportedArchs()[1] if number >= _TURING]


def check_architecture(architecture: str) -> None:
    if int(architecture.removeprefix("sm_")) < _TURING:
        raise DeviceError(
            f"CUDA needs a GPU from Turing (sm_75) on, and this is {architecture}; use its OpenCL device."
        )
    if architecture not in architectures():
        raise DeviceError(
            "NVRTC {}.{} does not know this GPU ({}); upgrade its package, as in ".format(*of_nvrtc(), architecture)
            + 'pip install --upgrade nvidia-cuda-nvrtc "lanewise[cuda13]", or use the OpenCL device.'
        )


def _check_driver(package: str, needed: int) -> None:
    """A driver runs all of its own major release of CUDA, and of older ones."""
    major, minor = of_driver()
    if needed < min(_FIRST_RELEASES):
        raise DeviceError(f'{package} is for CUDA {needed}; run pip install "lanewise[cuda12]" or "lanewise[cuda13]".')
    if major < min(_FIRST_RELEASES):
        raise DeviceError(f"NVIDIA's driver is for CUDA {major}.{minor}; {_NEEDS_DRIVER}")
    if major < needed:
        raise DeviceError(
            f"NVIDIA's driver is for CUDA {major}.{minor}, and {package} for CUDA {needed}; run pip uninstall "
            f'nvidia-cuda-nvrtc nvidia-cublas and pip install "lanewise[cuda{major}]", or install a driver for CUDA '
            f"{needed}" + (f" (release {_FIRST_RELEASES[needed]} or later)." if needed in _FIRST_RELEASES else ".")
        )
