"""The kernel's parameters and arrays: their names, their qualifiers and their declarations."""

import math

import numpy as np

from lanewise.analysis.access import written_buffers
from lanewise.errors import LocalMemoryError
from lanewise.ir import I64, U32, U64, Buffer, Space, Type
from lanewise.ir.operations import ORDERS

from . import clusters
from .dialects import STATIC_LOCAL_BYTES
from .expressions import c_type
from .hazards import may_merge_loads
from .kernel import Parameter
from .plan import Plan
from .wide import VECTOR_BYTES
from .writer import Names


class Memory:
    def __init__(self, plan: Plan, names: Names) -> None:
        self.plan = plan
        self.function = function = plan.function
        self.dialect = plan.dialect
        self.names = names
        self.parameters: list[tuple[Parameter, str]] = []
        self.set_up: list[str] = []
        self.dynamic_local_bytes = 0
        shared = (table for op in function.body.walk() if op.code == "call" for table in op.callee.routine.tables)
        self.arrays = {buffer: names.fresh(buffer.name) for buffer in dict.fromkeys([*function.buffers(), *shared])}
        self._slots: dict[int, str] = {}
        self._written = written_buffers(function)
        # Through these, items see each other's writes, which `restrict` would let the compiler overlook.
        self._communicates = any(op.has(ORDERS) for op in function.body.walk())
        self._merges_loads = plan.limits.nvidia_compiler and may_merge_loads(function)
        for buffer, name in self.arrays.items():
            if buffer.space is Space.ARGUMENT:
                self._argument(buffer, name)
            elif buffer.space is Space.TABLE:
                table = Parameter("table", U64.dtype, data=np.ascontiguousarray(buffer.data))
                self.parameters.append((table, self._declaration(buffer, name)))
            elif buffer.space is Space.SCRATCH:
                scratch = Parameter("scratch", U64.dtype, buffer.length * buffer.type.size, buffer.data)
                self.parameters.append((scratch, f"{self.pointer(buffer)} {name}"))
            elif buffer.space is Space.PRIVATE:
                self.set_up.append(f"{c_type(buffer.type)} {name}[{max(buffer.length, 1)}];")

    def slot(self, index: int) -> str:
        if index not in self._slots:
            slot = self.function.slots[index]
            role = "" if slot.role in ("scalar", "size") else slot.role
            axis = "" if slot.role in ("scalar", "address") else slot.axis
            name = self._slots[index] = self.names.fresh(f"{slot.name} {role}{axis}")
            self.parameters.append((Parameter("slot", slot.type.dtype, index), f"{c_type(slot.type)} {name}"))
        return self._slots[index]

    def report_buffer(self, parameter: Parameter) -> None:
        self.parameters.append((parameter, f"{self.dialect.spaces[Space.ARGUMENT]}u64* lw_{parameter.role}"))
        if parameter.role == "fault":
            self.parameters.append((Parameter("tag", U32.dtype), "u32 lw_tag"))

    def is_volatile(self, buffer: Buffer) -> bool:
        """C assumes that arrays of different types do not overlap, and arguments may."""
        memory_of = self.function.memory_of
        others = (
            other for other in self.arrays if memory_of(other) == memory_of(buffer) and other.type is not buffer.type
        )
        return any(buffer in self._written or other in self._written for other in others)

    def pointer(self, buffer: Buffer) -> str:
        qualifiers = "const " * (buffer not in self._written) + "volatile " * self.is_volatile(buffer)
        return f"{self.dialect.spaces[buffer.space]}{qualifiers}{c_type(buffer.type)}*"

    def _declaration(self, buffer: Buffer, name: str) -> str:
        is_alone = self.function.is_alone(buffer)
        is_safe = not (self._communicates if buffer in self._written else self._merges_loads)
        return f"{self.pointer(buffer)}{f' {self.dialect.restrict}' * (is_alone and is_safe)} {name}"

    def _argument(self, buffer: Buffer, name: str) -> None:
        self.parameters.append((Parameter("array", U64.dtype, buffer.slot), self._declaration(buffer, name)))
        if not self.dialect.has_pointers:
            self.parameters.append((Parameter("offset", I64.dtype, buffer.slot), f"i64 {name}_offset"))
            self.set_up.append(f"{name} = ({self.pointer(buffer)})((__global char*){name} + {name}_offset);")

    def declare_local(self, scratch: dict[str, tuple[Type, int]]) -> list[str]:
        """Declarations of the user's local arrays and of `scratch`, the printer's own."""
        blocks = self.plan.layout.cluster
        arrays = {name: (b.type, max(b.length, 1)) for b, name in self.arrays.items() if b.space is Space.LOCAL}
        if blocks == 1:
            return self._declare(arrays | scratch)
        parts = {f"lw_part{k}": (type, math.ceil(n / blocks)) for k, (type, n) in enumerate(arrays.values())}
        pairs = zip(arrays, parts.items(), strict=True)
        wholes = [clusters.whole_array(name, c_type(type), part, n) for name, (part, (type, n)) in pairs]
        return self._declare(parts | scratch) + wholes

    def _declare(self, arrays: dict[str, tuple[Type, int]]) -> list[str]:
        sizes = {name: math.ceil(type.size * n / VECTOR_BYTES) * VECTOR_BYTES for name, (type, n) in arrays.items()}
        total, limits = sum(sizes.values()), self.plan.limits
        if total > limits.local_memory:
            raise LocalMemoryError(
                f"Kernel {self.function.name} needs {total} bytes of local memory, and {limits.name} has "
                f"{limits.local_memory}: make its local arrays {total - limits.local_memory} bytes smaller."
            )
        if not self.dialect.dynamic_local or total <= STATIC_LOCAL_BYTES:
            return [self.dialect.local_array.format(name, n, T=c_type(type)) for name, (type, n) in arrays.items()]
        lines = [self.dialect.dynamic_local]
        for name, (type, _) in arrays.items():
            lines.append(f"{c_type(type)}* {name} = ({c_type(type)}*)(lw_local + {self.dynamic_local_bytes});")
            self.dynamic_local_bytes += sizes[name]
        return lines
