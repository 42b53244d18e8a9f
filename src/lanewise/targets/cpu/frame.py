"""What the function that runs a kernel has at hand: the launch's slots, its buffers, and the worker."""

from collections.abc import Callable

import numpy as np

from lanewise.ir import Buffer, Function, Op, Routine, Space, Type

from .assembler import Assembler, scalar_type
from .guard import Formulas
from .small_tables import SmallTables, one_period
from .streaming import streamed_buffers

_STACK_BYTES = 48 * 1024
"""Buffers beyond this total go in the worker's scratch memory, since a thread's stack may be small."""
POLL_CYCLES = 1 << 25


class Frame:
    def __init__(self, function: Function, tables: SmallTables, declarations: dict[str, str]) -> None:
        self.function, self.tables, self.assumptions, self.isa = function, tables, tables.assumptions, tables.isa
        self.streamed = streamed_buffers(function, self.assumptions, self.isa)
        self.declarations = declarations
        self.routines: dict[tuple[Routine, int], tuple[str, str]] = {}
        """The type of the results and the name of each that has been defined, by the width of its gang."""
        self.convention = "fastcc" if self.isa.has("neon") else "x86_64_sysvcc"
        """For those. Windows' own would pass vectors through memory."""
        bits = self.isa.vector_bits
        self.attributes = f'noinline nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        self.asm = Assembler(self.declarations)
        self.reports: list[Op] = []
        self.scratch_bytes = 0
        self.tallies: dict[Buffer, tuple[str, Callable[..., None]]] = {}
        """For each tally: whether this run of tasks is long enough to keep its own, and what updates that."""
        self.spills: frozenset[Buffer] = frozenset()
        self.lasting: set[Buffer] = set()
        """The private buffers that outlive a region, so that each gang of the group needs its own."""
        self.items = self.gangs = 1
        """In a group."""
        self.pitch = 1
        """The lanes that a private buffer is laid out for."""
        self._stack_bytes = 0
        self._names: dict[object, str] = {}
        self._parameters: list[tuple[str, Buffer | int]] = []
        self._shared = {op.buffer for op in function.body.walk() if op.code == "atomic"}
        self._fenced = any(op.code == "fence" for op in function.body.walk())

    def slot(self, index: int, type: Type) -> str:
        key = (index, type)
        if key not in self._names:
            place = self.asm.at_entry(f"getelementptr i64, ptr %slots, i64 {index}")
            self._names[key] = self.asm.at_entry(f"load {scalar_type(type)}, ptr {place}")
        return self._names[key]

    def pointer(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            if buffer.space is Space.ARGUMENT:
                self._names[buffer] = self._parameter(buffer)
            elif buffer.data is not None:
                self._names[buffer] = self.constant(buffer.data)
            else:
                copies = self.pitch * (self.gangs if buffer in self.lasting else 1)
                cells = buffer.length * (copies if buffer.space is Space.PRIVATE else 1)
                self._names[buffer] = self.allocate(max(cells * buffer.type.size, self.tables.size(buffer)))
        return self._names[buffer]

    def table(self, buffer: Buffer) -> str:
        """The cells of a small table, in memory from which whole registers may be read."""
        size = max(self.tables.size(buffer), 64)
        if buffer.data is not None:
            return self.constant(np.resize(one_period(buffer.data), size // buffer.type.size))
        if buffer.space is not Space.ARGUMENT:
            return self.pointer(buffer)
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

    def _parameter(self, source: Buffer | int) -> str:
        self._parameters.append((f"%memory{len(self._parameters)}", source))
        return self._parameters[-1][0]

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
        if "budget" not in self._names:
            self._names["budget"] = self.asm.at_entry("alloca i64")
            with self.asm.in_prologue() as asm:
                asm.do(f"store i64 {POLL_CYCLES}, ptr {self._names['budget']}")
        return self._names["budget"]

    def text(self) -> str:
        """`@run`, which only unpacks pointers: as parameters of `@tasks`, they can be marked as not aliasing."""
        asm, parameters, arguments = Assembler(self.declarations), [], []
        scratch = asm.let(f"load ptr, ptr {asm.let('getelementptr ptr, ptr %worker, i64 2')}")
        for name, source in self._parameters:
            if isinstance(source, int):
                parameters.append(f"ptr noalias align 64 {name}")
                arguments.append(f"ptr {asm.let(f'getelementptr i8, ptr {scratch}, i64 {source}')}")
            else:
                alone = self.function.is_alone(source) and source not in self._shared and not self._fenced
                parameters.append(f"ptr {'noalias ' * alone}{name}")
                place = asm.let(f"getelementptr i64, ptr %slots, i64 {source.slot}")
                arguments.append(f"ptr {asm.let(f'load ptr, ptr {place}')}")
        common = "ptr %slots, i64 %first, i64 %last, ptr %worker"
        stopped = asm.let(f"call i32 @tasks({', '.join([common, *arguments])})")
        if self.streamed:
            asm.call("void", "llvm.x86.sse.sfence")
        asm.do(f"ret i32 {stopped}")
        tasks = self.asm.define(f"internal i32 @tasks({', '.join([common, *parameters])}) {self.attributes}")
        return tasks + asm.define(f"i32 @run({common}) nounwind")
