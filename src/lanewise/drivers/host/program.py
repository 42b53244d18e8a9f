"""A typed kernel as machine code: the variants that it has so far, and a new one for a launch that none accepts."""

import ctypes
import functools
from collections.abc import Sequence

from lanewise.analysis.speculation import Assumptions, Specialiser
from lanewise.compiling import compile_work
from lanewise.errors import DeviceMemoryError
from lanewise.ir import Fault, Function, Message, Site
from lanewise.targets.call import Call, TypedKernel
from lanewise.targets.capacity import physical_memory
from lanewise.targets.cpu import jit
from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.store import Binary, Store
from lanewise.transforms.options import Options

from .native import records
from .work import plan_for


def binaries_for(call: Call, isa: Isa, options: Options) -> Sequence["LinkedBinary"]:
    """Those of all the kernel's variants so far, of which one accepts the call."""
    program = program_of(call.kernel, isa, options)
    program.binary_for(call)
    return program.binaries


class LinkedBinary:
    """It is in this process for as long as this object lives."""

    def __init__(self, binary: Binary, name: str, ndim: int) -> None:
        if binary.scratch_bytes > physical_memory():  # A system may grant it, and then end the process.
            raise _no_room(name, binary.scratch_bytes)
        self._library = jit.load(binary.code, ("plan", "run"))
        report = functools.partial(_report, binary.reports, name, ndim, binary.scratch_bytes)
        plan, run = self._library["plan"], self._library["run"]
        self.code = records.Code(plan, run, binary.scratch_bytes, binary.bounded, report)
        self.assumptions = functools.partial(Assumptions, binary.samples, binary.keeps_wishes)

    def accepts(self, cells: bytes) -> bool:
        return plan_for(self.code.plan, cells) is not None


def _no_room(name: str, scratch: int) -> DeviceMemoryError:
    return DeviceMemoryError(
        f"Kernel {name} needs {scratch:,} bytes on each thread for its private and local arrays, and the host has "
        "no room for them; use smaller arrays, or a smaller group_size."
    )


def _report(
    reports: list[tuple[Fault | Message, Site]],
    name: str,
    ndim: int,
    scratch: int,
    index: int,
    address: int,
    count: int,
) -> None:
    if index == records.NO_MEMORY:
        raise _no_room(name, scratch)
    attr, site = reports[index]
    words = list((ctypes.c_uint64 * count).from_address(address))
    if isinstance(attr, Fault):
        raise attr.error(site, ndim, words)
    print(attr.render(words), end="")


def program_of(kernel: TypedKernel, isa: Isa, options: Options) -> "Program":
    return kernel.kept(("cpu", isa.name, options), lambda: Program(kernel, isa, options))


class Program:
    def __init__(self, kernel: TypedKernel, isa: Isa, options: Options) -> None:
        self.binaries: tuple[LinkedBinary, ...] = ()
        self._function = kernel.function
        self._isa, self._options = isa, options
        self._specialiser = Specialiser()
        self._store = Store(kernel.function, isa, options)

    def binary_for(self, call: Call) -> LinkedBinary:
        return self._find(call.cells) or self._add(call)

    @compile_work
    def _add(self, call: Call) -> LinkedBinary:
        linked = self._find(call.cells)  # Another thread may have been compiling it.
        if linked is None:
            linked = self._load_or_compile(self._specialiser.assume(call.slots), call.cells)
            self.binaries += (linked,)
        return linked

    def _find(self, cells: bytes) -> LinkedBinary | None:
        return next((linked for linked in self.binaries if linked.accepts(cells)), None)

    def _load_or_compile(self, assumptions: Assumptions, cells: bytes) -> LinkedBinary:
        # General variants are kept apart, or one would serve for ever where a faster one could be had.
        row = "exact" if assumptions.keeps_wishes else "general"
        taken, function = set(), self._function
        for number, binary in self._store.entries(row):
            if (linked := LinkedBinary(binary, function.name, function.signature.id_count)).accepts(cells):
                return linked
            taken.add(number)
        binary = Compilation(function, assumptions, self._isa, self._options).binary()
        linked = LinkedBinary(binary, function.name, function.signature.id_count)
        assert linked.accepts(cells), "a variant turned down the launch that it was compiled for"
        self._store.add(row, taken, binary)
        return linked


class Compilation:
    """The stages of one variant. A process that finds all its variants on disk never imports the code generator."""

    @compile_work
    def __init__(self, function: Function, assumptions: Assumptions, isa: Isa, options: Options) -> None:
        from lanewise.targets.cpu import generator

        self._generator, self._assumptions, self._isa = generator, assumptions, isa
        self.module = generator.generate(function, assumptions, isa, options)

    @compile_work
    def binary(self) -> Binary:
        module, assumptions = self.module, self._assumptions
        code = jit.emit_object(module.text, self._isa, self._generator.optimise_module)
        reports = [(op.fault if op.code == "check" else op.message, op.site) for op in module.reports]
        return Binary(
            code, module.scratch_bytes, module.bounded, reports, assumptions.samples, assumptions.keeps_wishes
        )

    @compile_work
    def assembly(self) -> str:
        return jit.emit_assembly(self.module.text, self._isa, self._generator.optimise_module)


def inspect(call: Call, isa: Isa, options: Options) -> Compilation:
    """The variant that would run `call`."""
    return Compilation(
        call.kernel.function, program_of(call.kernel, isa, options).binary_for(call).assumptions(), isa, options
    )
