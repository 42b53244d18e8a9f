"""`lw.Module`: kernels that another toolchain wrote."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from lanewise.drivers.base import ForeignKernel, Launch, Place
from lanewise.errors import LaunchError
from lanewise.runtime.binding.placement import Uses
from lanewise.runtime.binding.sizes import check_divides, group_shape, launch_size
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.device import device as find_device
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.view import Operand, is_readonly


class Module:
    """CUDA C, PTX, a cubin or OpenCL C, loaded on one device. `module["name"]` launches like a kernel."""

    __module__ = "lanewise"

    def __init__(self, path: str | os.PathLike[str], device: DeviceChoice) -> None:
        try:
            code = Path(path).read_bytes()
        except (OSError, TypeError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is not a path"
            raise LaunchError(f"path={path!r} cannot be read ({reason}); for text, use Module.from_source.") from None
        self._load(code, os.fspath(path), device)

    @classmethod
    def from_source(cls, text: str | bytes, device: DeviceChoice) -> Self:
        """A module from source text, or from a cubin's bytes."""
        if not isinstance(text, str | bytes):
            raise LaunchError(
                f"text is a {type(text).__name__}, but must be source code; for a file, use Module(path)."
            )
        module = cls.__new__(cls)
        module._load(text.encode() if isinstance(text, str) else text, "<source>", device)
        return module

    def _load(self, code: bytes, name: str, choice: DeviceChoice) -> None:
        device = find_device(choice)
        if device._gpu is None:
            raise LaunchError(f"A Module needs a CUDA or OpenCL device, not {device.id}; for C code, use q.call.")
        device._gpu.check_process()
        kernels = device._gpu.backend.load_module(code.removeprefix(b"\xef\xbb\xbf"), name)
        self._name, self._device = name, device
        self._functions = {entry: ModuleFunction(entry, device, kernel) for entry, kernel in kernels.items()}

    def __getitem__(self, name: str) -> "ModuleFunction":
        if name not in self._functions:
            hint = ' (a C++ kernel needs extern "C")' * (self._device.backend == "cuda")
            raise _NoSuchKernel(f"{self._name} has no kernel {name!r}{hint}; it has {sorted(self._functions)}.")
        return self._functions[name]

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __repr__(self) -> str:
        return f"<lanewise.Module {self._name} on {self._device.id}: {', '.join(self._functions)}>"


class _NoSuchKernel(LaunchError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class ModuleFunction:
    """One kernel of a `Module`. It counts as writing every array that is not read-only."""

    def __init__(self, name: str, device: Device, kernel: ForeignKernel) -> None:
        self._name, self._device, self._kernel = name, device, kernel

    def __repr__(self) -> str:
        return f"<kernel {self._name} of a lanewise.Module on {self._device.id}>"

    def _bind(
        self,
        device: Device,
        size: object,
        args: Sequence[object],
        group_size: object,
        adopt: Callable[..., Operand | None],
    ) -> tuple[tuple[int, ...], Uses, Callable[[Sequence[Place]], Launch]]:
        """The checked size, the arrays, and what makes the launch from their places."""
        if device is not self._device:
            raise LaunchError(f"Kernel {self._name} was loaded on {self._device.id}; load its Module for this queue.")
        size = launch_size(size)
        group = None if group_size is None else group_shape(group_size, size)
        if group is not None:
            check_divides(size, group)
        uses = [_use(f"args[{i}]", value, adopt) for i, value in enumerate(args) if not isinstance(value, np.generic)]

        def prepare(places: Sequence[Place]) -> Launch:
            remaining = iter(places)
            arguments = [value if isinstance(value, np.generic) else next(remaining) for value in args]
            return self._kernel.prepare(size, group, arguments)

        return size, uses, prepare


def _use(name: str, value: object, adopt: Callable[..., Operand | None]) -> tuple[str, Operand, bool]:
    array = adopt(value, name)
    if array is None:
        raise LaunchError(
            f"Argument `{name}` is {value!r}, but a Module's kernel takes arrays and NumPy scalars; "
            "give it its C type, as in np.int32(3) or np.float32(0.5)."
        )
    if not (layout.is_contiguous(array, "C") or layout.is_contiguous(array, "F")):
        raise LaunchError(f"Argument `{name}` has strides {array.strides}, but a Module's kernel needs it contiguous.")
    if isinstance(array, np.ndarray) and (array.dtype.hasobject or not (array.flags.aligned and array.dtype.isnative)):
        raise LaunchError(f"Argument `{name}` is unaligned, byte-swapped or holds objects; pass a plain copy of it.")
    return name, array, not is_readonly(array)
