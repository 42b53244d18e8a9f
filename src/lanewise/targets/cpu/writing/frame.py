"""What the function that runs a kernel has at hand: the launch's slots, its buffers, and the worker."""

import copy
from collections.abc import Callable, Hashable

import numpy as np

from lanewise.analysis.cost import nested_passes
from lanewise.analysis.safety import extent
from lanewise.ir import I64, Buffer, Function, Op, Space, Type
from lanewise.targets.cpu.planning.instructions import Instructions, attributes
from lanewise.targets.cpu.planning.small_tables import SmallTables, one_period
from lanewise.targets.cpu.planning.streaming import CORE_BYTES, exceeds, streamed_buffers

from .assembler import Assembler, scalar_type
from .guard import Formulas

_STACK_BYTES = 48 * 1024
"""Buffers beyond this total go in the worker's scratch memory, since a thread's stack may be small."""
_LONG_LOOP = 64
PAGE_BYTES = 4096
POLL_CYCLES = 1 << 25


class Frame:
    def __init__(self, function: Function, tables: SmallTables, forced: tuple[str, ...] = ()) -> None:
        self.function, self.tables, self.assumptions, self.isa = function, tables, tables.assumptions, tables.isa
        self.instructions = Instructions(self.isa, forced)
        self.prefetches = function.ndim == 1 or (
            function.ndim == 3 and self.assumptions.worthwhile(exceeds(function, self.assumptions, CORE_BYTES))
        )
        passes = nested_passes(function.body, self.assumptions).values()
        self.has_long_loop = any(self.assumptions.holds(count - _LONG_LOOP) for count in passes)
        self.streamed = streamed_buffers(function, self.assumptions, self.isa)
        self.declarations: dict[str, str] = {}
        self.outlined: dict[Hashable, tuple[str, list[str]]] = {}
        """The name of each function that `outlining` has written, and the pointers that it borrows."""
        self.shares_gathers = False
        self.stretch = 0
        """If it is not 0, stretches with up to this many joints become functions."""
        self.outer: Frame | None = None
        self._stopped = "i32 1"
        self.retry = "retry"
        """The label at which the general body takes over the gang at hand."""
        self.convention = "fastcc" if self.isa.has("neon") else "x86_64_sysvcc"
        """For those. Windows' own would pass vectors through memory."""
        self.attributes = attributes(self.isa)
        self.asm = Assembler(self.declarations)
        self.reports: list[Op] = []
        self.scratch_bytes = 0
        self.tallies: dict[Buffer, Callable[..., None]] = {}
        """For each tally that a thread keeps to itself, what updates that."""
        self.copies: dict[Buffer, Callable[..., None]] = {}
        """For those of them that it keeps in memory, what makes several updates at once."""
        self.spills: frozenset[Buffer] = frozenset()
        self.lasting: set[Buffer] = set()
        """The private buffers that outlive a region, so that each gang of the group needs its own."""
        self.items = self.gangs = 1
        """In a group."""
        self.pitch = 1
        """The lanes that a private buffer is laid out for."""
        self._stack_bytes = 0
        self._names: dict[object, str] = {}
        self._parameters: dict[Buffer | int | str, str] = {}
        self._shared = {op.buffer for op in function.body.walk() if op.code == "atomic"}
        self._fenced = any(op.code == "fence" for op in function.body.walk())

    def twin(self) -> "Frame":
        """A frame for another schedule of the same kernel, in the same module."""
        twin = Frame(self.function, self.tables, self.instructions.forced)
        twin.declarations, twin.reports, twin.asm = self.declarations, self.reports, Assembler(self.declarations)
        return twin

    def nested(self, stopped: str) -> "Frame":
        """The frame of a function that this one calls, and that returns `stopped` to end the run of tasks."""
        inner = copy.copy(self)
        inner.outer, inner._stopped, inner.asm = self, stopped, Assembler(self.declarations)
        inner._names, inner._parameters, inner.stretch = {}, {}, 0
        return inner

    def borrowed(self, may_stop: bool) -> list[tuple[str, str]]:
        """A nested frame's parameters for memory, each with the outer one's pointer."""
        common = [("ptr %slots", "%slots"), ("ptr %worker", "%worker")] * may_stop
        return common + [(f"ptr {name}", str(source)) for source, name in self._parameters.items()]

    def stop_if(self, condition: str, first: Callable[[], object] = lambda: None) -> None:
        asm = self.asm
        stop, after = asm.fresh("stop"), asm.fresh("after")
        asm.branch(condition, stop, after, rare=True)
        asm.start(stop)
        first()
        asm.do(f"ret {self._stopped}")
        asm.start(after)

    def slot(self, index: int, type: Type) -> str:
        key = (index, type)
        if key not in self._names and self.function.formula(index) is not None:
            with self.asm.in_prologue() as asm:
                size = Formulas(asm, self.function).slot(index)
                self._names[key] = size if type is I64 else asm.let(f"trunc i64 {size} to {scalar_type(type)}")
        elif key not in self._names:
            place = self.asm.at_entry(f"getelementptr i64, ptr %slots, i64 {index}")
            self._names[key] = self.asm.at_entry(f"load {scalar_type(type)}, ptr {place}")
        return self._names[key]

    def pointer(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            if buffer.data is not None:
                self._names[buffer] = self.constant(buffer.data)
            elif self.outer is not None:
                self._names[buffer] = self._parameter(self.outer.pointer(buffer))
            elif buffer.space is Space.ARGUMENT:
                self._names[buffer] = self._parameter(buffer)
            else:
                copies = self.pitch * (self.gangs if buffer in self.lasting else 1)
                cells = buffer.length * (copies if buffer.space is Space.PRIVATE else 1)
                self._names[buffer] = self.allocate(max(cells * buffer.type.size, self.tables.size(buffer)))
        return self._names[buffer]

    def lowest(self, buffer: Buffer) -> str:
        """The offset of its lowest cell, as an i64."""
        if buffer.space is not Space.ARGUMENT:
            return "0"
        if ("lowest", buffer) not in self._names:
            first, total = buffer.slot + 1, "0"
            axes = [(self.slot(k, I64), self.slot(k + buffer.ndim, I64)) for k in range(first, first + buffer.ndim)]
            with self.asm.in_prologue() as asm:
                for length, stride in axes:
                    total = asm.i64("add", total, asm.i64("smin", asm.i64("mul", asm.i64("sub", length, 1), stride), 0))
            self._names["lowest", buffer] = total
        return self._names["lowest", buffer]

    def has_spare_cell(self, buffer: Buffer) -> bool:
        """Whether an argument ends short of its last page's end, so that a load may take one cell too many."""
        assumptions = self.assumptions
        if buffer.space is not Space.ARGUMENT:
            return False
        address, span = assumptions.slot(self.function, buffer.slot), extent(self.function, assumptions, buffer)
        if address is None or span is None:
            return False
        last = address + span[1] * buffer.type.size
        page = assumptions.quotient(last, PAGE_BYTES)
        return page is not None and assumptions.suppose((page + 1) * PAGE_BYTES - last - 2 * buffer.type.size)

    def table(self, buffer: Buffer) -> str:
        """The cells of a small table, in memory from which whole registers may be read."""
        size = max(self.tables.size(buffer), 64)
        if buffer.data is not None:
            return self.constant(np.resize(one_period(buffer.data), size // buffer.type.size))
        if buffer.space is not Space.ARGUMENT:
            return self.pointer(buffer)
        if self.outer is not None:
            return self._parameter(self.outer.table(buffer))
        if ("copy", buffer) not in self._names:
            copy = self._names["copy", buffer] = self.allocate(size)
            with self.asm.in_prologue() as asm:
                cells = asm.i64("smax", Formulas(asm, self.function).value(self.tables.cells[buffer]), 0)
                asm.call("void", "llvm.memset.p0.i64", f"ptr {copy}", "i8 0", f"i64 {size}", "i1 false")
                source, count = f"ptr {self.pointer(buffer)}", f"i64 {asm.i64('mul', cells, buffer.type.size)}"
                asm.call("void", "llvm.memcpy.p0.p0.i64", f"ptr {copy}", source, count, "i1 false")
        return self._names["copy", buffer]

    def allocate(self, size: int, on_stack: bool = True) -> str:
        size = -(-max(size, 1) // 64) * 64
        if on_stack and self._stack_bytes + size <= _STACK_BYTES:
            self._stack_bytes += size
            return self.asm.at_entry(f"alloca [{size} x i8], align 64")
        self.scratch_bytes += size
        return self._parameter(self.scratch_bytes - size)

    def _parameter(self, source: Buffer | int | str) -> str:
        """For an argument, a place in scratch memory, or a pointer of the outer frame."""
        return self._parameters.setdefault(source, f"%memory{len(self._parameters)}")

    def constant(self, data: np.ndarray) -> str:
        content = data.tobytes()
        if content not in self._names:
            name = self._names[content] = f"@table{len(self.declarations)}"
            escaped = "\\" + content.hex("\\") if content else ""
            self.declarations[name] = (
                f'{name} = private unnamed_addr constant [{len(content)} x i8] c"{escaped}", align 64'
            )
        return self._names[content]

    def staging(self, number: int) -> str:
        """Room for any one vector, or for the words of a report."""
        key = ("staging", number)
        if key not in self._names:
            self._names[key] = self.asm.at_entry("alloca [64 x i64], align 64")
        return self._names[key]

    def budget(self) -> str:
        """The cycles left until the next poll."""
        if self.outer is not None:
            return self._parameter(self.outer.budget())
        if "budget" not in self._names:
            self._names["budget"] = self.asm.at_entry("alloca i64")
            with self.asm.in_prologue() as asm:
                asm.do(f"store i64 {POLL_CYCLES}, ptr {self._names['budget']}")
        return self._names["budget"]

    def text(self, entry: str) -> str:
        """`entry` only unpacks pointers: as parameters of another function, they can be marked as not aliasing."""
        asm, parameters, arguments = Assembler(self.declarations), [], []
        scratch = asm.let(f"load ptr, ptr {asm.let('getelementptr ptr, ptr %worker, i64 2')}")
        for source, name in self._parameters.items():
            if isinstance(source, int):
                parameters.append(f"ptr noalias align 64 {name}")
                arguments.append(f"ptr {asm.let(f'getelementptr i8, ptr {scratch}, i64 {source}')}")
            elif isinstance(source, Buffer):
                alone = self.function.is_alone(source) and source not in self._shared and not self._fenced
                parameters.append(f"ptr {'noalias ' * alone}{name}")
                place = asm.let(f"getelementptr i64, ptr %slots, i64 {source.slot}")
                arguments.append(f"ptr {asm.let(f'load ptr, ptr {place}')}")
        common = "ptr %slots, i64 %first, i64 %last, ptr %worker"
        stopped = asm.let(f"call i32 @{entry}.tasks({', '.join([common, *arguments])})")
        if self.streamed:
            asm.call("void", "llvm.x86.sse.sfence")
        asm.do(f"ret i32 {stopped}")
        tasks = self.asm.define(f"internal i32 @{entry}.tasks({', '.join([common, *parameters])}) {self.attributes}")
        return tasks + asm.define(f"{'internal ' * (entry != 'run')}i32 @{entry}({common}) nounwind")
