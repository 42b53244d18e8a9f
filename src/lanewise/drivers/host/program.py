"""A typed kernel as machine code: the variants that it has so far, and a new one for a launch that none accepts."""

import ctypes
import functools
from collections.abc import Callable, Sequence

from lanewise.analysis.speculation import Assumptions, Specialiser
from lanewise.compiling import compile_work
from lanewise.ir import Fault, Function, Message, Number, Site
from lanewise.targets.call import Call, TypedKernel
from lanewise.targets.cpu import jit
from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.store import Binary, Store
from lanewise.transforms.options import Options

from . import native, pool
from .native import records

_Plan = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_void_p)
_PlanResult = ctypes.c_int64 * 2


def prepare(call: Call, isa: Isa, threads: int, options: Options) -> Callable[[ctypes.c_int | None], None]:
    """`HostBackend.prepare` for one instruction set and thread count."""
    variant, cells = _choose(call, isa, options)
    return functools.partial(_run, call, variant, pool.pool_address(threads), cells)


def _run(call: Call, variant: "Variant", pool_address: int, cells: bytes, stop: ctypes.c_int | None = None) -> None:
    """`call` is here to keep the arrays alive."""
    flag = None if stop is None else ctypes.addressof(stop)
    if native.execute_function()(variant.address, pool_address, cells, flag) == native.CANCELLED:
        raise KeyboardInterrupt


def _choose(call: Call, isa: Isa, options: Options) -> tuple["Variant", bytes]:
    """The variant for a launch, and its slots as native code reads them."""
    slots = _slots(call)
    cells = call.kernel.layout.pack(*slots)
    return program_of(call.kernel, isa, options).variant_for(slots, cells), cells


def _slots(call: Call) -> tuple[Number, ...]:
    return call.kernel.slots(call, call.arrays, [array.ctypes.data for array in call.arrays])


class Variant:
    """A binary, linked into this process for as long as this object lives."""

    def __init__(self, binary: Binary, ndim: int) -> None:
        self._library = jit.load(binary.code, ("plan", "run"))
        self._plan = _Plan(self._library["plan"])
        report = functools.partial(_report, binary.reports, ndim)
        self._record = records.Variant(
            self._library["plan"], self._library["run"], binary.scratch_bytes, binary.bounded, report
        )
        self.address = ctypes.addressof(self._record)
        self.assumptions = functools.partial(Assumptions, binary.samples, binary.keeps_wishes)

    def accepts(self, cells: bytes) -> bool:
        return bool(self._plan(cells, _PlanResult()))


def _report(reports: list[tuple[Fault | Message, Site]], ndim: int, index: int, address: int, count: int) -> None:
    attr, site = reports[index]
    words = list((ctypes.c_uint64 * count).from_address(address))
    if isinstance(attr, Fault):
        raise attr.error(site, ndim, words)
    print(attr.render(words), end="")


def program_of(kernel: TypedKernel, isa: Isa, options: Options) -> "Program":
    key = ("cpu", isa.name, options)
    if key not in kernel.programs:
        kernel.programs.setdefault(key, Program(kernel, isa, options))
    program: Program = kernel.programs[key]
    return program


class Program:
    def __init__(self, kernel: TypedKernel, isa: Isa, options: Options) -> None:
        self.variants: tuple[Variant, ...] = ()
        self._function = kernel.function
        self._isa, self._options = isa, options
        self._specialiser = Specialiser()
        self._store = Store(kernel.function, isa, options)

    def variant_for(self, slots: Sequence[Number], cells: bytes) -> Variant:
        return self._find(cells) or self._add(slots, cells)

    @compile_work
    def _add(self, slots: Sequence[Number], cells: bytes) -> Variant:
        variant = self._find(cells)  # Another thread may have been compiling it.
        if variant is None:
            variant = self._load_or_compile(self._specialiser.assume(slots), cells)
            self.variants += (variant,)
        return variant

    def _find(self, cells: bytes) -> Variant | None:
        for variant in self.variants:
            if variant.accepts(cells):
                return variant
        return None

    def _load_or_compile(self, assumptions: Assumptions, cells: bytes) -> Variant:
        # General variants are kept apart, or one would serve for ever where a faster one could be had.
        row = "exact" if assumptions.keeps_wishes else "general"
        taken = set()
        for number, binary in self._store.entries(row):
            variant = Variant(binary, self._function.ndim)
            if variant.accepts(cells):
                return variant
            taken.add(number)
        binary = Compilation(self._function, assumptions, self._isa, self._options).binary()
        variant = Variant(binary, self._function.ndim)
        assert variant.accepts(cells), "a variant turned down the launch that it was compiled for"
        self._store.add(row, taken, binary)
        return variant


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
    return Compilation(call.kernel.function, _choose(call, isa, options)[0].assumptions(), isa, options)


def compile_for(call: Call, isa: Isa) -> bytes:
    """The object file that a first launch of `call` gets, for any instruction set. It runs nothing."""
    return Compilation(call.kernel.function, Specialiser().assume(_slots(call)), isa, Options()).binary().code
