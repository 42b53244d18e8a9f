"""A GPU variant's `@plan`, which runs on the host at each launch. It is LLVM IR, like a CPU variant's.

    i32 @plan(ptr slots, ptr parcel)

It gives 0 if the variant's assumptions do not hold for the launch, or no grid can hold that. Otherwise it gives 1 and
writes the *parcel*: the slots, those that are derived from them, and then the `Geometry` as six `u32`.
"""

import dataclasses
import functools
from collections.abc import Callable

from lanewise.analysis.shapes import OneLane
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, Function
from lanewise.targets.call import CELL_BYTES
from lanewise.targets.cpu import isa
from lanewise.targets.cpu.bodies.control import Walker
from lanewise.targets.cpu.planning.small_tables import SmallTables
from lanewise.targets.cpu.writing.assembler import Assembler, scalar_type
from lanewise.targets.cpu.writing.frame import Frame
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.targets.cpu.writing.guard import Formulas

from .geometry import Count, Layout, fits

_IDLE_WORKER = """
@worker = private constant ptr @poll
define internal i32 @poll(ptr %worker) nounwind { ret i32 0 }
"""


def _operator(code: str, reflected: bool = False) -> Callable[["_Count", Count], "_Count"]:
    def apply(count: "_Count", other: Count) -> "_Count":
        asm, other = count.asm, int(other) if isinstance(other, bool) else other
        result = asm.i64(code, *((other, count) if reflected else (count, other)))
        return _Count(asm, asm.let(f"zext i1 {result} to i64") if code.startswith("icmp") else result)

    return apply


@dataclasses.dataclass(frozen=True, eq=False)
class _Count:
    """Stands for an integer in the formulas of `geometry`, and writes the code for whatever is done with it."""

    asm: Assembler
    text: str

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("udiv"), _operator("udiv", reflected=True)
    __lt__, __gt__ = _operator("icmp slt"), _operator("icmp sgt")

    def __str__(self) -> str:
        return self.text


def plan(function: Function, assumptions: Assumptions, layout: Layout, derive: Function | None) -> str:
    """`function` has the launch's own slots, and `derive` yields the others."""
    declarations: dict[str, str] = {}
    asm = Assembler(declarations)
    formulas, given, count = Formulas(asm, function), len(function.slots), len(layout.function.slots)
    grid, block = layout.geometry([_Count(asm, formulas.slot(axis)) for axis in range(function.ndim)])
    accepts = asm.let(f"and i1 {formulas.guard(assumptions)}, {asm.i64('icmp ne', fits(grid), 0)}")
    with asm.when(accepts):
        asm.call("void", "llvm.memcpy.p0.p0.i64", "ptr %parcel", "ptr %slots", f"i64 {given * CELL_BYTES}", "i1 false")
        at = functools.partial(_at, asm, "%parcel")
        for place, length in enumerate((*grid, *block)):
            asm.do(f"store i32 {asm.let(f'trunc i64 {length} to i32')}, ptr {at(count * CELL_BYTES + 4 * place)}")
        if derive is not None:
            declarations["@derive"] = _derivation(derive, assumptions, declarations)
            asm.let(f"call i32 @derive(ptr %slots, ptr {at(given * CELL_BYTES)}, ptr @worker)")
    asm.do(f"ret i32 {asm.let(f'zext i1 {accepts} to i32')}")
    return "\n".join([asm.define("i32 @plan(ptr %slots, ptr %parcel) nounwind"), *declarations.values(), ""])


def _derivation(derive: Function, assumptions: Assumptions, declarations: dict[str, str]) -> str:
    """The CPU's own code generator writes it, so it has the CPU's bits."""
    frame = Frame(derive, SmallTables(derive, Assumptions(assumptions.samples), isa.chosen("serial")))
    gang, asm = Gang(frame, OneLane(derive), 1), frame.asm
    Walker(gang, derive).block(derive.body)
    for index, value in enumerate(derive.body.yields):
        typed = f"{scalar_type(value.type)} {gang.scalar(value)}"
        typed = f"i8 {asm.let(f'zext {typed} to i8')}" if value.type is BOOL else typed
        asm.do(f"store {typed}, ptr {_at(asm, '%derived', index * CELL_BYTES)}")
    asm.do("ret i32 0")
    declarations |= frame.declarations
    return asm.define("internal i32 @derive(ptr %slots, ptr %derived, ptr %worker) nounwind") + _IDLE_WORKER


def _at(asm: Assembler, pointer: str, offset: int) -> str:
    return asm.let(f"getelementptr i8, ptr {pointer}, i64 {offset}")
