"""Loads CUDA modules, ours and other people's, and packs the arguments of their launches."""

import ctypes
import functools
import math
import re
import struct
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver

from lanewise.drivers.base import ForeignKernel, Launch, Memory, Place
from lanewise.drivers.variants import Variant
from lanewise.errors import CompileError, DeviceError, LaunchError
from lanewise.targets.c import Geometry, GpuKernel

from . import nvrtc
from .context import Context, Result, checked

_ATTRIBUTES = driver.CUfunction_attribute
_EXTRA = struct.Struct("6Q")
"""A launch's `extra`: two keys with their values, an end mark, and then the size that the second points to."""
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
_LARGEST_GRID = (2**31 - 1, 65_535, 65_535)
_LARGEST_BLOCK = (1024, 1024, 64)
_USUAL_BLOCK = 256
_LOG_BYTES = 2**16
_ELF, _FATBIN = b"\x7fELF", b"\x50\xed\x55\xba"


class CudaLaunch(Launch):
    """The driver copies the arguments at each launch, so the report buffers' addresses can change in between."""

    def __init__(
        self, owner: Any, function: Any, geometry: Geometry, arguments: bytes, dynamic_local_bytes: int = 0
    ) -> None:
        self.owner = owner
        self.function, self.geometry, self.dynamic_local_bytes = function, geometry, dynamic_local_bytes
        self.words = (ctypes.c_uint64 * (_EXTRA.size // 8 + len(arguments) // 8 + 1))()
        start = ctypes.addressof(self.words)
        self.extra = start if arguments else 0
        extra = (_BUFFER_POINTER, start + _EXTRA.size, _BUFFER_SIZE, start + _EXTRA.size - 8, _END, len(arguments))
        ctypes.memmove(start, _EXTRA.pack(*extra) + arguments, _EXTRA.size + len(arguments))
        self.fault: ctypes.c_uint64 | None = None
        self.print: ctypes.c_uint64 | None = None

    def pointer_at(self, offset: int) -> ctypes.c_uint64:
        return ctypes.c_uint64.from_address(self.extra + _EXTRA.size + offset)


class _Module:
    """Loaded code and its tables, which last as long as any launch of them."""

    def __init__(self, context: Context, handle: Any) -> None:
        self.context, self.handle = context, handle
        self.tables: list[Memory] = []

    def __del__(self) -> None:
        self.context.release("cuModuleUnload", self.handle)
        for table in self.tables:
            self.context.free(table)


class CudaVariant(Variant):
    def __init__(self, context: Context, kernel: GpuKernel) -> None:
        super().__init__(kernel)
        self._architecture = context.architecture
        try:
            cubin = nvrtc.cached_cubin(kernel.source, kernel.options, context.architecture)
        except nvrtc.BuildError as error:
            raise DeviceError(f"NVRTC cannot compile kernel {kernel.function.name}; use another device.") from error
        call = context.call
        self._module = _Module(context, call(driver.cuModuleLoadData, cubin))
        self._function = call(driver.cuModuleGetFunction, self._module.handle, kernel.entry.encode())
        if kernel.dynamic_local_bytes:
            limit = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(driver.cuFuncSetAttribute, self._function, limit, kernel.dynamic_local_bytes)
        for position, parameter in enumerate(kernel.parameters):
            if parameter.data is not None:
                table = context.allocate_copy(parameter.data.tobytes())
                self._module.tables.append(table)
                self.tables[position] = table.address
        self._codes = [parameter.dtype.char for parameter in kernel.parameters]
        self._layout = struct.Struct("".join(self._codes))  # C's own alignment, which is the kernel's.

    def array_value(self, place: Place) -> int:
        return place[0].address + place[1]

    def launch(self, geometry: Geometry, values: list[Any]) -> Launch:
        launch = CudaLaunch(self, self._function, geometry, self._layout.pack(*values), self.kernel.dynamic_local_bytes)
        launch.load = functools.partial(self._layout.pack_into, launch.words, _EXTRA.size)
        if self.fault_position is not None:
            launch.fault = launch.pointer_at(self._offset(self.fault_position))
        if self.print_position is not None:
            launch.print, launch.prints = launch.pointer_at(self._offset(self.print_position)), True
        return launch

    def _offset(self, position: int) -> int:
        return struct.calcsize("".join(self._codes[:position]) + "0Q")

    def assembly(self) -> str:
        ptx = nvrtc.compile_source(self.kernel.source.encode(), self.kernel.options, self._architecture, output="PTX")
        return ptx.rstrip(b"\0").decode()


class _ForeignKernel(ForeignKernel):
    def __init__(self, module: _Module, function: Any, name: str) -> None:
        self._module, self._function, self._name = module, function, name
        context = module.context
        context.call(driver.cuFuncLoad, function)
        limit = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        self._most_threads = int(context.call(driver.cuFuncGetAttribute, limit, function))
        self._parameters: list[tuple[int, int]] = []
        """Each one's offset and size. The driver tells their count only by refusing the next."""
        with context:
            while not (found := driver.cuFuncGetParamInfo(function, len(self._parameters)))[0]:
                self._parameters.append(found[1:])

    def prepare(
        self, size: tuple[int, ...], group_size: tuple[int, ...] | None, arguments: Sequence[Place | np.generic]
    ) -> Launch:
        if len(arguments) != len(self._parameters):
            raise LaunchError(f"Kernel {self._name} takes {len(self._parameters)} arguments, not {len(arguments)}.")
        packed = b""
        for position, (argument, (offset, width)) in enumerate(zip(arguments, self._parameters, strict=True)):
            is_scalar = isinstance(argument, np.generic)
            value = argument if isinstance(argument, np.generic) else np.uint64(argument[0].address + argument[1])
            if value.nbytes != width:
                raise LaunchError(
                    f"Argument `args[{position}]` is {f'a np.{value.dtype}' if is_scalar else 'an array'}, which takes "
                    f"{value.nbytes} bytes, but that parameter of kernel {self._name} has {width}; pass its C type."
                )
            packed = packed.ljust(offset, b"\0") + value.tobytes()
        return CudaLaunch(self, self._function, self._geometry(size, group_size), packed)

    def _geometry(self, size: tuple[int, ...], group_size: tuple[int, ...] | None) -> Geometry:
        extents = (*size[::-1], 1, 1)[:3]
        block = [*group_size[::-1], 1, 1][:3] if group_size else []
        for extent, most in list(zip(extents, _LARGEST_BLOCK, strict=True))[len(block) :]:
            # Exactly `size` threads run, since the kernel may not test its ids.
            room = min(most, min(_USUAL_BLOCK, self._most_threads) // math.prod(block))
            block.append(next(length for length in range(room, 0, -1) if extent % length == 0))
        grid = [extent // length for extent, length in zip(extents, block, strict=True)]
        if math.prod(block) > self._most_threads or any(map(int.__gt__, block, _LARGEST_BLOCK)):
            raise LaunchError(
                f"group_size={group_size} is too large for kernel {self._name}: it runs at most {self._most_threads} "
                f"items in a group, and {_LARGEST_BLOCK[2]} along the first of three axes."
            )
        if any(map(int.__gt__, grid, _LARGEST_GRID)):
            raise LaunchError(
                f"size={size} takes {tuple(grid[: len(size)][::-1])} groups, and CUDA runs at most 2**31 - 1 along the "
                "last axis and 65,535 along another; use larger groups."
            )
        return (grid[0], grid[1], grid[2]), (block[0], block[1], block[2])


def load_module(context: Context, code: bytes, name: str) -> dict[str, ForeignKernel]:
    module = _Module(context, _load_image(context, _image(code, name, context.architecture), name))
    call = context.call
    count = call(driver.cuModuleGetFunctionCount, module.handle)
    functions = call(driver.cuModuleEnumerateFunctions, count, module.handle) if count else []
    symbols = [call(driver.cuFuncGetName, function).decode() for function in functions]
    uses = Counter(map(_plain_name, symbols))
    names = [_plain_name(symbol) if uses[_plain_name(symbol)] == 1 else symbol for symbol in symbols]
    return {entry: _ForeignKernel(module, function, entry) for entry, function in zip(names, functions, strict=True)}


def _image(code: bytes, name: str, architecture: str) -> bytes:
    """What the driver can load: a cubin, a fatbin or PTX."""
    if code.startswith((_ELF, _FATBIN)):
        if len(code) < _stated_length(code):  # The driver is given no length, and would read on.
            raise CompileError(f"{name} is cut short; build it again.", name)
        return code
    if re.search(rb"^\s*\.version\s+\d", code, re.MULTILINE):
        return code + b"\0"
    options = [f"--include-path={Path(name).resolve().parent}"] if Path(name).is_file() else []
    try:
        return nvrtc.compile_source(code, options, architecture, Path(name).name)
    except nvrtc.BuildError as error:
        raise CompileError(f"{name} does not compile as CUDA C:\n{error}", name) from None


def _stated_length(binary: bytes) -> int:
    header = binary.ljust(64, b"\xff")
    if binary.startswith(_FATBIN):
        return int(sum(struct.unpack_from("<HQ", header, 6)))
    segments, sections, _, _, segment_size, segment_count, section_size, section_count = struct.unpack_from(
        "<QQIHHHHH", header, 32
    )
    return int(max(segments + segment_size * segment_count, sections + section_size * section_count))


def _load_image(context: Context, image: bytes, name: str) -> Any:
    log = bytearray(_LOG_BYTES)
    options = [driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER, driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    with context:
        result, handle = driver.cuModuleLoadDataEx(image, len(options), options, [log, len(log)])
    if result and result != Result.CUDA_ERROR_OUT_OF_MEMORY:
        details = log.partition(b"\0")[0].decode(errors="replace") or result.name
        raise CompileError(f"{name} does not load on {context.device_id} ({context.architecture}):\n{details}", name)
    return checked(context.device_id, (result, handle))


def _plain_name(symbol: str) -> str:
    """A C++ function's name without its parameters, if it is in no namespace."""
    match = re.match(r"_Z(\d+)", symbol)
    return symbol[match.end() : match.end() + int(match[1])] if match else symbol
