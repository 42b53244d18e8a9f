"""Loads CUDA modules, ours and other people's, and packs the arguments of their launches."""

import ctypes
import functools
import math
import re
import struct
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cuda.bindings import driver

from lanewise.drivers.base import ForeignKernel, Memory, Place, Turn, Work
from lanewise.drivers.host import native
from lanewise.drivers.host.native.enqueue import Entry, Tail
from lanewise.drivers.variants import WORD_BYTES, GpuVariant, printing
from lanewise.errors import CompileError, DeviceError, LaunchError
from lanewise.targets.c import GEOMETRY, GpuKernel
from lanewise.targets.c.geometry import LARGEST_GRID
from lanewise.targets.c.kernel import Parameter

from . import nvrtc
from .context import Context, Result, checked
from .stream import CudaStream, driver_library

PORTABLE_CLUSTER = 8
_ATTRIBUTES = driver.CUfunction_attribute
_IN_THE_TAIL = {"fault": Tail.fault.offset, "print": Tail.printed.offset}
_LARGEST_BLOCK = (1024, 1024, 64)
_USUAL_BLOCK = 256
_LOG_BYTES = 2**16
_ELF, _FATBIN = b"\x7fELF", b"\x50\xed\x55\xba"


class _Launcher:
    """A function as native code launches it. Its parameters lie in a parcel, or in a `Tail` and constants behind."""

    def __init__(
        self, module: "_Module", function: driver.CUfunction, parcel_bytes: int, offsets: Sequence[int], tail: bytes
    ) -> None:
        library, self._module = driver_library(), module
        calls = library.cuLaunchKernelEx, library.cuCtxPushCurrent_v2, library.cuCtxPopCurrent_v2
        self.entry = Entry(
            *(ctypes.cast(call, ctypes.c_void_p) for call in calls),
            *(int(module.context.handle), int(function), parcel_bytes, tail, len(tail)),
            *(struct.pack(f"{len(offsets)}q", *offsets), len(offsets)),
        )
        self._launch = native.builtin("enqueue", bytes(self.entry))

    def enqueue(self, parcel: bytes, faulty: GpuVariant | None, turn: Turn, printed: int = 0) -> None:
        """`faulty` is the variant that this launches, if that can fault."""
        stream: CudaStream = turn.stream  # type: ignore[assignment]
        if result := self._launch(parcel, stream.handle, stream.fault_buffer(turn.ticket) if faulty else 0, printed):
            if result == Result.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
                raise LaunchError("The kernel needs too many registers for this group_size; use a smaller one.")
            checked(self._module.context.device_id, (Result(result),))


class _Module:
    """Loaded code, its tables and its scratch memory, which last as long as any launch of them."""

    def __init__(self, context: Context, handle: driver.CUmodule) -> None:
        self.context, self.handle = context, handle
        self.tables: list[Memory] = []

    def hold(self, parameter: Parameter) -> Memory:
        context, data = self.context, parameter.data
        self.tables.append(context.allocate(parameter.index) if data is None else context.allocate_copy(data.tobytes()))
        return self.tables[-1]

    def __del__(self) -> None:
        self.context.release("cuModuleUnload", self.handle)
        for table in self.tables:
            self.context.free(table)


class CudaVariant(GpuVariant):
    def __init__(self, context: Context, kernel: GpuKernel) -> None:
        super().__init__(kernel)
        self._architecture = context.architecture
        try:
            cubin = nvrtc.cached_cubin(kernel.source, kernel.options, context.architecture)
        except nvrtc.BuildError as error:
            raise DeviceError(f"NVRTC cannot compile kernel {kernel.function.name}; use another device.") from error
        call = context.call
        self._module = _Module(context, call(driver.cuModuleLoadData, cubin))
        function = call(driver.cuModuleGetFunction, self._module.handle, kernel.entry.encode())
        if kernel.dynamic_local_bytes:
            limit = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(driver.cuFuncSetAttribute, function, limit, kernel.dynamic_local_bytes)
        if kernel.cluster > PORTABLE_CLUSTER:
            call(
                driver.cuFuncSetAttribute, function, _ATTRIBUTES.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1
            )
        offsets, tail = [], bytes(Tail(kernel.dynamic_local_bytes))
        for parameter in kernel.parameters:
            if parameter.role in _IN_THE_TAIL:
                offsets.append(self.parcel_bytes + _IN_THE_TAIL[parameter.role])
            elif parameter.role in ("tag", "table", "scratch"):
                offsets.append(self.parcel_bytes + len(tail))
                tail += struct.pack("Q", self.tag if parameter.role == "tag" else self._module.hold(parameter).address)
            else:
                offsets.append(parameter.index * WORD_BYTES)
        self._launcher = _Launcher(self._module, function, self.parcel_bytes, offsets, tail)
        self._enqueue, self.code = self._launcher.enqueue, ctypes.addressof(self._launcher.entry)

    def prepare(self, parcel: bytes, arrays: Sequence[object], arguments: Sequence[object]) -> Work:
        enqueue = self._enqueue_and_print if self.blocks else self._enqueue
        return functools.partial(enqueue, parcel, self if self.can_fault else None)

    def _enqueue_and_print(self, parcel: bytes, faulty: GpuVariant | None, turn: Turn) -> None:
        assert turn.stream is not None
        with printing(self._module.context, turn.stream, self.kernel) as buffer:
            self._enqueue(parcel, faulty, turn, buffer.address)

    def assembly(self) -> str:
        ptx = nvrtc.compile_source(self.kernel.source.encode(), self.kernel.options, self._architecture, output="PTX")
        return ptx.rstrip(b"\0").decode()


class _ForeignKernel(ForeignKernel):
    def __init__(self, module: _Module, function: driver.CUfunction, name: str) -> None:
        self._name = name
        context = module.context
        context.call(driver.cuFuncLoad, function)
        limit = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        self._most_threads = int(context.call(driver.cuFuncGetAttribute, limit, function))
        self._parameters: list[tuple[int, int]] = []
        """Each one's offset and size. The driver tells their count only by refusing the next."""
        with context:
            while not (found := driver.cuFuncGetParamInfo(function, len(self._parameters)))[0]:
                self._parameters.append(found[1:])
        self._parameter_bytes = -(-max(map(sum, self._parameters), default=0) // WORD_BYTES) * WORD_BYTES
        offsets = [offset for offset, _ in self._parameters]
        self._launcher = _Launcher(module, function, self._parameter_bytes + GEOMETRY.size, offsets, bytes(Tail()))

    def prepare(
        self, size: tuple[int, ...], group_size: tuple[int, ...] | None, arguments: Sequence[Place | np.generic]
    ) -> Work:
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
        parcel = packed.ljust(self._parameter_bytes, b"\0") + self._geometry(size, group_size)
        return functools.partial(self._launcher.enqueue, parcel, None)

    def _geometry(self, size: tuple[int, ...], group_size: tuple[int, ...] | None) -> bytes:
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
        if any(map(int.__gt__, grid, LARGEST_GRID)):
            raise LaunchError(
                f"size={size} takes {tuple(grid[: len(size)][::-1])} groups, and CUDA runs at most 2**31 - 1 along the "
                "last axis and 65,535 along another; use larger groups."
            )
        return GEOMETRY.pack(*grid, *block)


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


def _load_image(context: Context, image: bytes, name: str) -> driver.CUmodule:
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
