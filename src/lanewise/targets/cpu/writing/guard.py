"""`@plan`: tests a variant's assumptions against a launch, and says how much work the launch is."""

from collections.abc import Callable

from lanewise.analysis.cost import Cost
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import F64, Function
from lanewise.ir.bounds import Atom, Bound, atoms_of

from .assembler import Assembler, literal, scalar_type


class Formulas:
    """Evaluates bounds from `%slots`, in straight-line code."""

    def __init__(self, asm: Assembler, function: Function) -> None:
        self.asm, self.function = asm, function
        self.atoms: dict[Atom, str] = {}

    def value(self, bound: Bound) -> str:
        if isinstance(bound, int):
            return str(bound)
        if any(atom not in self.atoms for atom, _ in bound.terms):
            for atom in atoms_of([bound]):
                if atom not in self.atoms:
                    self.atoms[atom] = self._atom(atom)
        total = str(bound.constant)
        for atom, factor in bound.terms:
            term = self.atoms[atom] if factor == 1 else self.asm.i64("mul", self.atoms[atom], factor)
            total = self.asm.i64("add", total, term)
        return total

    def slot(self, index: int) -> str:
        if (formula := self.function.formula(index)) is not None:
            return self.value(formula)
        asm, type = self.asm, self.function.slots[index].type
        value = asm.let(f"load {scalar_type(type)}, ptr {asm.let(f'getelementptr i64, ptr %slots, i64 {index}')}")
        if type.bits < 64:
            return asm.let(f"{'sext' if type.is_signed else 'zext'} {scalar_type(type)} {value} to i64")
        # Above the signed range it only has to fail its limit.
        return value if type.is_signed else asm.intrinsic("umin", "i64", value, str(1 << 62))

    def _atom(self, atom: Atom) -> str:
        asm = self.asm
        if atom.code == "slot":
            assert isinstance(atom.args[0], int)
            return self.slot(atom.args[0])
        a, b = map(self.value, atom.args)
        if atom.code != "div":
            return asm.i64({"min": "smin", "max": "smax", "mul": "mul"}[atom.code], a, b)
        sign = asm.i64("ashr", a, 63)
        return asm.i64("xor", asm.i64("udiv", asm.i64("xor", a, sign), asm.i64("smax", b, 1)), sign)

    def all_hold(self, claims: list[Bound] | tuple[Bound, ...]) -> str:
        signs = "0"
        for claim in claims:
            signs = self.asm.i64("or", signs, self.value(claim))
        return self.asm.i64("icmp sge", signs, 0)

    def within_limits(self, limits: list[Bound]) -> str:
        """Each is `tier + atom` or `tier - atom`, which could wrap for an atom that is far outside."""
        holds = "true"
        for limit in limits:
            assert not isinstance(limit, int)
            ((atom, factor),) = limit.terms
            value = self.value(limit * factor - limit.constant * factor)
            inside = self.asm.i64("icmp sge" if factor > 0 else "icmp sle", value, -limit.constant * factor)
            holds = self.asm.let(f"and i1 {holds}, {inside}")
        return holds

    def guard(self, assumptions: Assumptions) -> str:
        asm, accepts = self.asm, self.within_limits(assumptions.limits)
        accepts = asm.let(f"and i1 {accepts}, {self.all_hold(assumptions.guards[len(assumptions.limits) :])}")
        for wish in assumptions.wishes:
            accepts = asm.let(f"and i1 {accepts}, {asm.let(f'xor i1 {self.all_hold(wish)}, true')}")
        return accepts


def plan(
    function: Function,
    assumptions: Assumptions,
    declarations: dict[str, str],
    count_tasks: Callable[[Assembler, list[str]], str],
    task_cost: Cost,
) -> str:
    asm = Assembler(declarations)
    formulas = Formulas(asm, function)
    accepts = formulas.guard(assumptions)
    tasks = count_tasks(asm, [formulas.slot(function.size_slot(axis)) for axis in range(function.ndim)])
    cycles = literal(F64, 0.0)
    for counts, amount in task_cost.items():
        term = literal(F64, float(amount))
        for factor in (tasks, *(asm.i64("smax", formulas.value(count), 1) for count in counts)):
            term = asm.let(f"fmul double {term}, {asm.let(f'sitofp i64 {factor} to double')}")
        cycles = asm.let(f"fadd double {cycles}, {term}")
    cycles = asm.i64("smin", asm.call("i64", "llvm.fptosi.sat.i64.f64", f"double {cycles}"), 1 << 62)
    asm.do(f"store i64 {tasks}, ptr %plan")
    asm.do(f"store i64 {cycles}, ptr {asm.let('getelementptr i64, ptr %plan, i64 1')}")
    asm.do(f"ret i32 {asm.let(f'zext i1 {accepts} to i32')}")
    return asm.define("i32 @plan(ptr %slots, ptr %plan) nounwind")
