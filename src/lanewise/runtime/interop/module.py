"""`lw.Module`: kernels that another toolchain wrote."""

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Self, cast

import numpy as np

from lanewise.drivers.base import Extent, ForeignKernel, Variant, Work
from lanewise.errors import LaunchError
from lanewise.ir import ArraySpec, ConstSpec, Spec
from lanewise.runtime.binding.arguments import SCALARS, Adopt, Argument, Binding
from lanewise.runtime.binding.sizes import check_divides, group_shape, kinds_of, launch_axes, lengths_of
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.device import device as find_device
from lanewise.runtime.kernel.launchable import Launchable
from lanewise.runtime.kernel.parameters import Parameter
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.view import Operand, grain_of, is_readonly

_MOST_PREPARED = 16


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


class ModuleFunction(Launchable):
    """One kernel of a `Module`. It counts as writing every array that is not read-only."""

    def __init__(self, name: str, device: Device, kernel: ForeignKernel) -> None:
        self._name, self._device, self._kernel = name, device, kernel

    def __repr__(self) -> str:
        return f"<kernel {self._name} of a lanewise.Module on {self._device.id}>"

    def _bind(self, device: Device, size: object, args: Sequence[object], group_size: object, adopt: Adopt) -> Binding:
        if device is not self._device:
            raise LaunchError(f"Kernel {self._name} was loaded on {self._device.id}; load its Module for this queue.")
        if kinds_of(axes := launch_axes(size)) is not None or len(axes) > 3:
            raise LaunchError(f"size={size!r} is not what a Module's kernel takes: pass 1 to 3 lengths.")
        size, group = lengths_of(axes), group_shape(group_size, axes)
        if group is not None:
            check_divides(size, group)
        uses = [_use(f"args[{i}]", value, adopt) for i, value in enumerate(args) if not isinstance(value, np.generic)]
        arrays = (ArraySpec(np.dtype(np.uint8), array.ndim) for _, array, _ in uses)
        specs: list[Spec] = [
            (SCALARS.get(type(value)) or ConstSpec(None, value)) if isinstance(value, np.generic) else next(arrays)
            for value in args
        ]
        plain = Parameter("")
        arguments = [Argument(plain, value, value, spec) for value, spec in zip(args, specs, strict=True)]
        return Binding(_ModuleVariant(self._kernel, len(size), group), size, group, group, arguments, uses, {})


class _ModuleVariant(Variant):
    """A function for one kind of launch. Its driver checks and packs the arguments, unless the slots are known."""

    reads_arguments = True

    def __init__(self, kernel: ForeignKernel, ndim: int, group: tuple[int, ...] | None) -> None:
        super().__init__(on_gpu=True)
        self._kernel, self._size, self._group = kernel, struct.Struct(f"{ndim}q"), group
        self._prepared: dict[bytes, Work] = {}

    def prepare(self, parcel: bytes, arrays: Sequence[object], arguments: Sequence[object]) -> Work:
        if (work := self._prepared.get(parcel)) is None:
            extents = cast(Sequence[Extent], arrays)
            places = ((memory, address - memory.address) for address, _, _, memory in extents if memory)
            values = [value if isinstance(value, np.generic) else next(places) for value in arguments]
            if len(self._prepared) >= _MOST_PREPARED:
                self._prepared.clear()
            work = self._kernel.prepare(self._size.unpack_from(parcel), self._group, values)
            if all(type(value) in SCALARS for value in values if isinstance(value, np.generic)):  # The slots have them.
                self._prepared[parcel] = work
        return work


def _use(name: str, value: object, adopt: Adopt) -> tuple[str, Operand, bool]:
    array = adopt(value, name)
    if array is None:
        raise LaunchError(
            f"Argument `{name}` is {value!r}, but a Module's kernel takes arrays and NumPy scalars; "
            "give it its C type, as in np.int32(3) or np.float32(0.5)."
        )
    if not layout.is_packed(array):
        raise LaunchError(f"Argument `{name}` has strides {array.strides}, but a Module's kernel needs it contiguous.")
    is_aligned = array.flags.aligned if isinstance(array, np.ndarray) else not grain_of(array)
    if array.dtype.hasobject or not (is_aligned and array.dtype.isnative):
        raise LaunchError(f"Argument `{name}` is unaligned, byte-swapped or holds objects; pass a plain copy of it.")
    return name, array, not is_readonly(array)
