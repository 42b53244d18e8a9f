"""`lw.Device`, and how one is chosen. A back end is imported when it is first asked for."""

import dataclasses
import functools
import importlib
import math
import numbers
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from lanewise.compiling import COMPILING
from lanewise.drivers.base import Backend, DeviceInfo, GpuBackend
from lanewise.drivers.host.cores import SettingError
from lanewise.errors import DeviceError, LaunchError

from .display import html_table
from .memory.gpu import Gpu

if TYPE_CHECKING:
    from lanewise.drivers.cuda.device import CudaBackend

_MODULES = {"cpu": "host.device", "cuda": "cuda", "opencl": "opencl", "debug": "debug"}
_found: dict[str, list["Device"] | str] = {}
"""Each back end's devices, or why it has none."""


class Device(DeviceInfo):
    """Something that runs kernels. `lw.devices` and `lw.device` give them."""

    __module__ = "lanewise"
    __hash__ = object.__hash__

    def __init__(self, backend: Backend) -> None:
        if not isinstance(backend, Backend):
            raise LaunchError(f"A Device cannot be made directly; call lw.device({backend!r}).")
        super().__init__(**dataclasses.asdict(backend.info))
        self._backend = backend
        self._gpu = Gpu(backend) if isinstance(backend, GpuBackend) else None

    @property
    def native(self) -> Any:
        """A `cuda.core.Device` or a `pyopencl.Device`; None on `cpu` and `debug`."""
        return self._backend.native

    def __eq__(self, other: object) -> bool:
        return self is other

    def __reduce__(self) -> tuple[Callable[[str], "Device"], tuple[str]]:
        return device, (self.id,)

    def __repr__(self) -> str:
        return f"<lanewise.Device {self.id}: {self.name}>"

    def _repr_html_(self) -> str:
        fields = dataclasses.asdict(self)
        return html_table(f"lanewise.Device {fields.pop('id')}", fields)


DeviceChoice = Device | str | Callable[[Device], float] | None


def devices() -> list[Device]:
    """Every device here: "cpu", then "cuda:0"..., "opencl:0"..., and last "debug"."""
    return [found for backend in _MODULES for found in _devices_of(backend)]


def device(choice: DeviceChoice = None) -> Device:
    """The device with this id; the best for "gpu", "cuda" or "opencl"; or the one that a function scores highest.

    With no argument it is the one that $LANEWISE_DEVICE names, else "cpu".
    """
    if isinstance(choice, Device):
        return choice
    if isinstance(choice, str):
        return _named(choice)
    if choice is None:
        return default_device()
    if callable(choice):
        return _highest(choice)
    raise LaunchError(f'device={choice!r} must be a Device, an id such as "cuda:0", or a function that scores devices.')


_VARIABLE = os.environ.encodekey("LANEWISE_DEVICE")


def default_device() -> Device:
    """The one that $LANEWISE_DEVICE names. Small calls ask each time, and `os.environ.get` would double their cost."""
    return _default_named(os.environ._data.get(_VARIABLE))  # type: ignore[attr-defined]


@functools.cache
def _default_named(setting: bytes | str | None) -> Device:
    name = os.fsdecode(setting or "").strip()
    try:
        return _named(name or "cpu")
    except DeviceError as error:
        raise DeviceError(f"LANEWISE_DEVICE is {name!r}. {error}" if name else str(error)) from None


def missing_backends() -> dict[str, str]:
    """Why each back end that has no device has none."""
    return {backend: found for backend in _MODULES if isinstance(found := _probe(backend), str)}


@functools.cache
def cpu_variant(isa: str, threads: int | None = None) -> Device:
    """The CPU held to one instruction set or thread count. It shares arrays with "cpu"."""
    from lanewise.drivers.host.device import CpuBackend

    return Device(CpuBackend(isa, threads))


def cuda_driver(home: Device) -> "CudaBackend":
    return cast("CudaBackend", home._backend)


def device_of_stream(native: object) -> Device:
    """The device that another library's stream or command queue belongs to."""
    backend = "opencl" if any(kind.__module__.startswith("pyopencl") for kind in type(native).__mro__) else "cuda"
    if backend == "cuda" and not any(hasattr(native, name) for name in ("__cuda_stream__", "cuda_stream", "ptr")):
        raise LaunchError(f"{native!r} is not a PyTorch, CuPy or cuda.core stream, or a PyOpenCL command queue.")
    _named(backend)
    for candidate in _devices_of(backend):
        if candidate._gpu is not None and (owner := candidate._gpu.backend.for_stream(native)) is not None:
            return _device_over(owner)
    raise DeviceError(f"{native!r} is on a device that Lanewise cannot use; choose one of lw.devices().")


@functools.cache
def _device_over(backend: Backend) -> Device:
    return Device(backend)


def _probe(backend: str) -> list[Device] | str:
    if backend not in _found:
        with COMPILING:
            if backend not in _found:
                module = importlib.import_module(f"lanewise.drivers.{_MODULES[backend]}")
                try:
                    _found[backend] = [_device_over(found) for found in module.find_devices()]
                except SettingError:  # The user can still mend it, so it is not remembered.
                    raise
                except DeviceError as error:
                    _found[backend] = str(error)
    return _found[backend]


def _devices_of(backend: str) -> list[Device]:
    found = _probe(backend)
    return [] if isinstance(found, str) else found


def _named(name: str) -> Device:
    if name == "gpu":
        return _best_gpu()
    backend = name.partition(":")[0]
    found = _probe(backend) if backend in _MODULES else []
    if isinstance(found, str):
        raise DeviceError(f"There is no device {name!r}: {found}")
    if name == backend and found:
        return found[0] if len(found) == 1 else max(found, key=_strength)
    for candidate in found:
        if candidate.id == name:
            return candidate
    raise DeviceError(f"There is no device {name!r}; choose from {', '.join(known.id for known in devices())}.")


def _best_gpu() -> Device:
    reasons = []
    for backend in ("cuda", "opencl"):
        if gpus := [found for found in _devices_of(backend) if found.kind == "gpu"]:
            return max(gpus, key=_strength)
        found = _probe(backend)
        reason = found if isinstance(found, str) else "it has only CPUs here; install your GPU's OpenCL driver."
        reasons.append(f"For {backend}, {reason}")
    raise DeviceError(f"There is no GPU. {' '.join(reasons)}")


def _strength(candidate: Device) -> tuple[bool, int]:
    return candidate.kind == "gpu", candidate.compute_units


def _highest(score: Callable[[Device], float]) -> Device:
    scores = {candidate: score(candidate) for candidate in devices()}
    for candidate, points in scores.items():
        if not isinstance(points, numbers.Real) or math.isnan(points):
            raise LaunchError(f"The device function gave {points!r} for {candidate.id}; it must give a number.")
    best = max(scores, key=scores.__getitem__)
    if scores[best] < 0:
        names = ", ".join(candidate.id for candidate in scores)
        raise DeviceError(f"The device function rejected every device ({names}); give one a score of 0 or more.")
    return best
