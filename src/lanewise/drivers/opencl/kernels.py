"""Builds OpenCL programs, ours and other people's, and binds their arguments."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, cast

import numpy as np
import pyopencl as cl

from lanewise.compiling import compile_work
from lanewise.drivers.base import Extent, ForeignKernel, Place, Turn, Work
from lanewise.drivers.variants import WORD_BYTES, GpuVariant, printing
from lanewise.errors import CompileError, DeviceError, LaunchError
from lanewise.targets.c import GEOMETRY, GpuKernel

from .context import Context
from .errors import translated
from .stream import OpenClStream

_Value = bytes | np.generic | cl.Buffer | None
_Axes = tuple[int, ...]
_SCALAR_TYPES = {
    **{"char": "i1", "short": "i2", "int": "i4", "long": "i8", "float": "f4", "double": "f8"},
    **{"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8"},
}


class _Launcher:
    """OpenCL keeps a kernel's arguments in the kernel, so threads take turns to set them and launch."""

    def __init__(self, context: Context, kernel: cl.Kernel) -> None:
        self._id, self._kernel, self._lock = context.device_id, kernel, threading.Lock()

    def enqueue(self, size: _Axes, group_size: _Axes | None, values: Sequence[_Value], turn: Turn) -> None:
        assert isinstance(turn.stream, OpenClStream)
        with self._lock, translated(self._id):
            for position, value in enumerate(values):
                self._kernel.set_arg(position, value)
            turn.stream.launch(self._kernel, size, group_size)


class OpenClVariant(GpuVariant):
    def __init__(self, context: Context, kernel: GpuKernel) -> None:
        super().__init__(kernel)
        try:
            self._program = _build(context, kernel.source, kernel.options)
        except _BuildError as error:
            problem = f"The driver of {context.device_id} cannot compile kernel {kernel.function.name}"
            raise DeviceError(f"{problem}; update the driver, or use another device.") from error
        self._context, self._constants = context, list[_Value]()
        """One for each parameter, or None."""
        with translated(context.device_id):
            function = cl.Kernel(self._program, kernel.entry)
            self.most_threads = function.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, context.device)
            for parameter in kernel.parameters:
                self._constants.append(np.uint32(self.tag) if parameter.role == "tag" else None)
                if parameter.data is not None:
                    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
                    self._constants[-1] = cl.Buffer(context.native, flags, hostbuf=parameter.data.tobytes() or b"\0")
                elif parameter.role == "scratch":
                    self._constants[-1] = context.allocate(parameter.index).native
        self._launcher = _Launcher(context, function)
        self._address_slots = [index for index, slot in enumerate(kernel.function.slots) if slot.role == "address"]
        self._positions = {parameter.role: position for position, parameter in enumerate(kernel.parameters)}

    def prepare(self, parcel: bytes, arrays: Sequence[object], arguments: Sequence[object]) -> Work:
        extents, values = (
            dict(zip(self._address_slots, cast(Sequence[Extent], arrays), strict=True)),
            self._constants[:],
        )
        for position, parameter in enumerate(self.kernel.parameters):
            if parameter.role == "slot":
                start = parameter.index * WORD_BYTES
                values[position] = parcel[start : start + parameter.dtype.itemsize]
            elif parameter.role in ("array", "offset"):
                address, _, _, memory = extents[parameter.index]
                assert memory is not None
                values[position] = memory.native if parameter.role == "array" else np.int64(address - memory.address)
        geometry = GEOMETRY.unpack_from(parcel, -GEOMETRY.size)
        return functools.partial(self._enqueue, tuple(map(int.__mul__, geometry, geometry[3:])), geometry[3:], values)

    def _enqueue(self, size: _Axes, group_size: _Axes, values: list[_Value], turn: Turn) -> None:
        stream = turn.stream
        assert isinstance(stream, OpenClStream)
        if self.can_fault:
            values[self._positions["fault"]] = stream.fault_buffer(turn.ticket)
        if not self.blocks:
            return self._launcher.enqueue(size, group_size, values, turn)
        with printing(self._context, stream, self.kernel) as buffer:
            values[self._positions["print"]] = buffer.native
            self._launcher.enqueue(size, group_size, values, turn)

    def assembly(self) -> str:
        binary = self._program.binaries[0].rstrip(b"\0")
        if binary.isascii() and b"\0" not in binary:
            return str(binary.decode())
        return f"// This OpenCL driver gives no assembly, only a binary of {len(binary):,} bytes.\n"


class _ForeignKernel(ForeignKernel):
    def __init__(self, context: Context, kernel: cl.Kernel) -> None:
        self._context, self._launcher, self._name = context, _Launcher(context, kernel), kernel.function_name
        wanted = cl.kernel_arg_info.ADDRESS_QUALIFIER, cl.kernel_arg_info.TYPE_NAME
        self._count = kernel.num_args
        self._declarations = []
        with contextlib.suppress(cl.Error):
            self._declarations = [[kernel.get_arg_info(i, what) for what in wanted] for i in range(self._count)]
        required = kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, context.device)
        self._required_group = tuple(required) if any(required) else None

    def prepare(
        self, size: tuple[int, ...], group_size: tuple[int, ...] | None, arguments: Sequence[Place | np.generic]
    ) -> Work:
        if len(arguments) != self._count:
            raise LaunchError(f"Kernel {self._name} takes {self._count} arguments, not {len(arguments)}.")
        for position, (space, type_name) in enumerate(self._declarations):
            self._check(position, arguments[position], space, str(type_name))
        values = [value if isinstance(value, np.generic) else self._context.buffer_at(value) for value in arguments]
        group = group_size[::-1] if group_size else self._required_group and self._required_group[: len(size)]
        return functools.partial(self._launcher.enqueue, size[::-1], group, values)

    def _check(self, position: int, argument: Place | np.generic, space: object, type_name: str) -> None:
        spaces = cl.kernel_arg_address_qualifier
        problem = f"Argument `args[{position}]` of kernel {self._name} is declared as"
        dtype = np.dtype(_SCALAR_TYPES[type_name]) if type_name in _SCALAR_TYPES else None
        if space == spaces.LOCAL or type_name.startswith(("image", "sampler")):
            raise LaunchError(f"{problem} local memory, an image or a sampler, which a launch cannot pass.")
        if space != spaces.PRIVATE:
            if isinstance(argument, np.generic):
                raise LaunchError(f"{problem} {type_name}; pass an array.")
        elif not isinstance(argument, np.generic) or (dtype is not None and argument.dtype != dtype):
            raise LaunchError(f"{problem} {type_name}; pass a {'NumPy scalar' if dtype is None else f'np.{dtype}'}.")


def load_module(context: Context, code: bytes, name: str) -> dict[str, ForeignKernel]:
    source, options = code.decode(errors="replace") + "\n", []
    if Path(name).is_file():
        folder = str(Path(name).resolve().parent)
        options = ["-I", f'"{folder}"' if " " in folder else folder]
    program = None
    # A binary from PyOpenCL's cache does not describe its parameters, and NVIDIA fails to if a kernel has none.
    with contextlib.suppress(_BuildError):
        program = _build(context, source, [*options, "-cl-kernel-arg-info"], cache_dir=False)
    try:
        program = program or _build(context, source, options, cache_dir=False)
    except _BuildError as error:
        raise CompileError(f"{name} does not compile as OpenCL C on {context.device_id}:\n{error}", name) from None
    with translated(context.device_id):
        names = filter(None, program.kernel_names.split(";"))
        return {entry: _ForeignKernel(context, cl.Kernel(program, entry)) for entry in names}


class _BuildError(Exception):
    """Its text is the compiler's log."""


@compile_work
def _build(
    context: Context, source: str, options: Sequence[str], cache_dir: Literal[False] | None = None
) -> cl.Program:
    with warnings.catch_warnings(action="ignore"):  # PyOpenCL warns of any line in a compiler's log.
        try:
            return cl.Program(context.native, source).build(list(options), [context.device], cache_dir=cache_dir)  # type: ignore[arg-type]
        except cl.Error as error:
            raise _BuildError(str(error)) from None
