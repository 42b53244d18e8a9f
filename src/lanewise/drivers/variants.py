"""What the CUDA and OpenCL drivers share: a kernel's variants, their plans, their faults, and `print`."""

import contextlib
import ctypes
import dataclasses
import weakref
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt

from lanewise.analysis.speculation import Assumptions, Specialiser
from lanewise.compiling import compile_work
from lanewise.errors import DeviceMemoryError, KernelError
from lanewise.targets import cache
from lanewise.targets.c import GEOMETRY, PRINT_WORDS, GpuKernel, Limits, generate
from lanewise.targets.call import Call
from lanewise.targets.cpu import isa, jit

from .base import Allocator, GpuBackend, Memory, PlanAt, Stream, Variant

WORD_BYTES = 8

_reporters: "weakref.WeakValueDictionary[int, GpuVariant]" = weakref.WeakValueDictionary()
"""By the number of each fault, with its tag. Pending work keeps its variant alive."""


class GpuVariant(Variant):
    """A `GpuKernel` that a driver has compiled and loaded. It is made under `COMPILING`."""

    most_threads: int | None = None
    """The largest block that the driver can run it in, if it says."""
    _tags_taken = 0

    def __init__(self, kernel: GpuKernel) -> None:
        super().__init__(on_gpu=True)
        self.kernel, self.parcel_bytes = kernel, kernel.parcel_bytes
        roles = {parameter.role for parameter in kernel.parameters}
        self.can_fault, self.blocks = "fault" in roles, "print" in roles
        self.tag, GpuVariant._tags_taken = GpuVariant._tags_taken, GpuVariant._tags_taken + len(kernel.reports)
        """It adds this to the numbers of its faults, so that any kernels can share a fault buffer."""
        _reporters.update(dict.fromkeys(range(self.tag + 1, GpuVariant._tags_taken + 1), self))
        host = isa.chosen()
        code = cache.cached("plan", [*jit.target_key(host), kernel.plan], lambda: jit.emit_object(kernel.plan, host))
        self._library = jit.load(code, ["plan"])
        self.plan = self._library["plan"]

    def parcel_for(self, cells: bytes) -> bytes | None:
        parcel = ctypes.create_string_buffer(self.parcel_bytes)
        return parcel.raw if PlanAt(self.plan)(cells, parcel) else None

    @abstractmethod
    def assembly(self) -> str: ...


def fault_in(words: npt.NDArray[np.uint64]) -> KernelError | None:
    """The error in a fault buffer, if any."""
    variant = _reporters.get(number := int(words[0]))
    return None if variant is None else variant.kernel.fault([number - variant.tag, *words[1:].tolist()])


class _Program:
    def __init__(self) -> None:
        self.variants: tuple[GpuVariant, ...] = ()
        self.specialiser = Specialiser()

    def find(self, call: Call) -> GpuVariant | None:
        return next((variant for variant in self.variants if variant.parcel_for(call.cells)), None)


class CompilingBackend(GpuBackend):
    """A driver that compiles the C printer's output. Its back end's name is that of its dialect."""

    limits: Limits

    @abstractmethod
    def load(self, kernel: GpuKernel) -> GpuVariant: ...

    def variants(self, call: Call) -> Sequence[GpuVariant]:
        program = call.kernel.kept((self, self.options), _Program)
        if program.find(call) is None:
            self._add(program, call)
        return program.variants

    def inspect(self, call: Call) -> tuple[GpuKernel, str]:
        variant = next(variant for variant in self.variants(call) if variant.parcel_for(call.cells))
        return variant.kernel, variant.assembly()

    @compile_work
    def _add(self, program: _Program, call: Call) -> None:
        if program.find(call) is None:  # Another thread may have been compiling it.
            program.variants += (self._compile(call, program.specialiser.assume(call.slots)),)

    def _compile(self, call: Call, assumptions: Assumptions) -> GpuVariant:
        function, limits = call.kernel.function, self.limits
        while True:
            variant = self._loaded(generate(function, assumptions, self.info.backend, limits, self.options))
            parcel = variant.parcel_for(call.cells)
            assert parcel is not None, "a variant turned down the launch that it was compiled for"
            x, y, z = GEOMETRY.unpack_from(parcel, -GEOMETRY.size)[3:]
            if function.group_size or variant.most_threads is None or x * y * z <= variant.most_threads:
                return variant
            # It needs so many registers that the driver cannot run it in blocks of the usual size.
            limits = dataclasses.replace(limits, max_group_size=variant.most_threads)

    def _loaded(self, kernel: GpuKernel) -> GpuVariant:
        try:
            return self.load(kernel)
        except DeviceMemoryError:
            need = sum(parameter.index for parameter in kernel.parameters if parameter.role == "scratch")
            if not need:
                raise
        raise DeviceMemoryError(
            f"Kernel {kernel.function.name} needs {need:,} bytes for the arrays that it makes, and {self.info.id} has "
            "no room for them; free some arrays, or make smaller ones."
        )


@contextlib.contextmanager
def printing(backend: Allocator, stream: Stream, kernel: GpuKernel) -> Iterator[Memory]:
    """A print buffer for the launch in the block. At the end it waits, and prints what the kernel wrote there."""
    buffer = backend.allocate(PRINT_WORDS * WORD_BYTES)
    try:
        stream.fill((buffer, 0), b"\0", WORD_BYTES)
        yield buffer
        count = np.empty(1, np.uint64)
        stream.download(count.view(np.uint8), (buffer, 0))
        words = np.empty(min(1 + int(count[0]), PRINT_WORDS), np.uint64)
        stream.download(words.view(np.uint8), (buffer, 0))
    finally:
        backend.free(buffer)
    print(kernel.printed(words.tolist()), end="")
