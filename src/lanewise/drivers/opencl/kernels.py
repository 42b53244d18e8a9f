"""Builds OpenCL programs, ours and other people's, and binds their arguments."""

import contextlib
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from lanewise.drivers.base import ForeignKernel, Launch, Place
from lanewise.drivers.variants import Variant
from lanewise.errors import CompileError, DeviceError, LaunchError
from lanewise.targets.c import Geometry, GpuKernel
from lanewise.targets.lock import COMPILING

from .context import Context
from .errors import translated

_SCALAR_TYPES = {
    **{"char": "i1", "short": "i2", "int": "i4", "long": "i8", "float": "f4", "double": "f8"},
    **{"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8"},
}


class Function:
    """OpenCL keeps a kernel's arguments in the kernel, so threads take turns to set them and launch."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel
        self.lock = threading.Lock()


@dataclass
class OpenClLaunch(Launch):
    function: Function
    size: tuple[int, ...]
    group_size: tuple[int, ...] | None
    values: list[Any]
    variant: Variant | None = None
    prints: bool = False

    def enqueue(self, queue: Any) -> Any:
        kernel = self.function.kernel
        with self.function.lock:
            for position, value in enumerate(self.values):
                kernel.set_arg(position, value)
            return cl.enqueue_nd_range_kernel(queue, kernel, self.size, self.group_size)


class OpenClVariant(Variant):
    def __init__(self, context: Context, kernel: GpuKernel) -> None:
        super().__init__(kernel)
        try:
            self._program = _build(context, kernel.source, kernel.options)
        except _BuildError as error:
            problem = f"The driver of {context.device_id} cannot compile kernel {kernel.function.name}"
            raise DeviceError(f"{problem}; update the driver, or use another device.") from error
        with translated(context.device_id):
            self._function = Function(cl.Kernel(self._program, kernel.entry))
            limit = cl.kernel_work_group_info.WORK_GROUP_SIZE
            self.most_threads = self._function.kernel.get_work_group_info(limit, context.device)
            for position, parameter in enumerate(kernel.parameters):
                if parameter.data is not None:
                    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
                    cells = parameter.data.tobytes() or b"\0"
                    self.tables[position] = cl.Buffer(context.native, flags, hostbuf=cells)

    def array_value(self, place: Place) -> Any:
        return place[0].native

    def launch(self, geometry: Geometry, values: list[Any]) -> Launch:
        typed: list[Any] = []

        def load(*values: Any) -> None:
            typed[:] = [
                parameter.dtype.type(value) if parameter.role in ("slot", "derived", "offset") else value
                for parameter, value in zip(self.kernel.parameters, values, strict=True)
            ]

        load(*values)
        size = tuple(count * length for count, length in zip(*geometry, strict=True))
        launch = OpenClLaunch(self._function, size, geometry[1], typed, self, self.print_position is not None)
        launch.load = load
        return launch

    def assembly(self) -> str:
        binary = self._program.binaries[0].rstrip(b"\0")
        if binary.isascii() and b"\0" not in binary:
            return str(binary.decode())
        return f"// This OpenCL driver gives no assembly, only a binary of {len(binary):,} bytes.\n"


class _ForeignKernel(ForeignKernel):
    def __init__(self, context: Context, kernel: Any) -> None:
        self._context, self._function, self._name = context, Function(kernel), kernel.function_name
        wanted = cl.kernel_arg_info.ADDRESS_QUALIFIER, cl.kernel_arg_info.TYPE_NAME
        self._count = kernel.num_args
        self._declarations = []
        with contextlib.suppress(cl.Error):
            self._declarations = [[kernel.get_arg_info(i, what) for what in wanted] for i in range(self._count)]
        required = kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, context.device)
        self._required_group = tuple(required) if any(required) else None

    def prepare(
        self, size: tuple[int, ...], group_size: tuple[int, ...] | None, arguments: Sequence[Place | np.generic]
    ) -> Launch:
        if len(arguments) != self._count:
            raise LaunchError(f"Kernel {self._name} takes {self._count} arguments, not {len(arguments)}.")
        for position, (space, type_name) in enumerate(self._declarations):
            self._check(position, arguments[position], space, type_name)
        values = [value if isinstance(value, np.generic) else self._context.buffer_at(value) for value in arguments]
        group = group_size[::-1] if group_size else self._required_group and self._required_group[: len(size)]
        return OpenClLaunch(self._function, size[::-1], group, values)

    def _check(self, position: int, argument: Place | np.generic, space: int, type_name: str) -> None:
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


def _build(context: Context, source: str, options: Sequence[str], **caching: Any) -> Any:
    with COMPILING, warnings.catch_warnings(action="ignore"):  # PyOpenCL warns of any line in a compiler's log.
        try:
            return cl.Program(context.native, source).build(list(options), [context.device], **caching)
        except cl.Error as error:
            raise _BuildError(str(error)) from None
