"""Prints a function as one C kernel.

An item that faults records the fault and returns, unless others may be waiting for it at a barrier or a shuffle. Then
it jumps to the end of the stretch of code that it is in, where its group (or warp) votes, and leaves as one. So no
item ever reads what a faulted one failed to compute, and the stretches without checks cost nothing.
"""

import contextlib
import copy
import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lanewise.ir import F64, U64, Block, Callee, Op, Undefined, Value
from lanewise.transforms.groups.converge import entered_by, holding

from . import clusters
from .expressions import c_type, operand
from .hazards import risky_bounds
from .kernel import Parameter
from .plan import Plan
from .rare_branches import is_rare
from .statements import StatementPrinter
from .writer import Writer, identifier


@dataclass(frozen=True)
class _Level:
    """A set of items that move together: the group if `scope` is None, else a warp."""

    scope: int | None
    meetings: set[Op]
    """The operations that they enter together, and the branches and loops around those."""


def _can_fault(ops: Sequence[Op]) -> bool:
    return any(inner.code == "check" for op in ops for inner in op.walk())


class Printer(StatementPrinter):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.layout = plan.layout
        self.entry = f"lanewise_{identifier(self.function.name)}"
        self._loops: list[Op] = []
        self._labels = 0
        self._routines: dict[Callee, tuple[str, list[str]]] = {}

    def source(self) -> str:
        function, blocks = self.function, self.layout.cluster
        sizes = range(function.ndim) if self.layout.needs_sizes else []
        index = "u32" if self.plan.small_size else "u64"
        places = self.layout.places(self.dialect, [self.memory.slot(axis) for axis in sizes], index)
        self._body()
        for role, code in (("fault", "check"), ("print", "print")):
            if any(report.code == code for report in self.reports):
                self.memory.report_buffer(Parameter(role, U64.dtype))  # type: ignore[arg-type]

        if self.expressions.zeros:
            places += self.expressions.define_zeros(self.memory.slot(0))
        set_up = [*self.memory.declare_local(self.groups.scratch), *self.memory.set_up, *places]
        if function.group_size:
            first = f"{clusters.rank(blocks)} * {self.layout.most_threads} + " * (blocks > 1)
            set_up.append(f"u32 lw_item = {first}{self.dialect.ids['thread'].format(self.dialect.axes[0])};")
        set_up += ["bool lw_faulted = false;"] * (self._labels > 0)
        before, after = self.groups.frame()
        parameters = ",".join(f"\n    {declaration}" for _, declaration in self.memory.parameters)
        head = f"{self._attributes()} {self.entry}({parameters or 'void'}) {{"
        kernel = "\n".join([head, *_indented(set_up + before), self.out.text(), *_indented(after), "}"])
        return (
            "\n\n".join(
                [self._preamble(), *[clusters.SHARED_OUT] * (blocks > 1), *self.expressions.helpers.values(), kernel]
            )
            + "\n"
        )

    def _body(self) -> None:
        epilogue = self.plan.epilogue
        if epilogue is None:
            return self._stretch(self.function.body.ops, self._levels(), is_last=True)
        with self.out.ending_at("lw_epilogue"), self._escaping("goto lw_epilogue;"):
            self._stretch(self.function.body.ops, self._levels(), is_last=True)
        self._count_uses(epilogue)
        self._stretch(epilogue.ops, [], is_last=True)

    def _attributes(self) -> str:
        entry = self.dialect.roomy_entry if self.plan.has_few_threads else self.dialect.entry
        entry = self.dialect.group_entry if self.function.group_size else entry
        request = self.dialect.runs.request.format(self.groups.width) if self.groups.width else ""
        cluster = clusters.attribute(self.layout.cluster) * (self.layout.cluster > 1)
        return request + entry.format(self.layout.most_threads) + cluster

    def _preamble(self) -> str:
        ops = list(self.function.body.walk())
        types = {value.type for op in ops for value in op.results} | {buffer.type for buffer in self.memory.arrays}
        needs = {
            "float64": F64 in types,
            "atomics64": any(op.code == "atomic" and op.result.type.bits == 64 for op in ops),
            "fast" if self.function.signature.fast_math else "exact": True,
        }
        pragmas = [pragma for need, pragma in self.dialect.pragmas.items() if needs.get(need)]
        return "\n".join([*pragmas, *(f"typedef {text} {name};" for name, text in self.dialect.typedefs.items())])

    def _levels(self) -> list[_Level]:
        if not self.function.group_size:
            return []
        widen = self.groups.width or self.groups.items
        body = self.function.body
        return [_Level(scope, holding(body, set(entered_by(self.function, scope, widen)))) for scope in (None, widen)]

    # Faults.

    def _stretch(self, ops: list[Op], levels: list[_Level], is_last: bool) -> None:
        """Prints operations that all items of the first level start together.

        `is_last` says that those items do not meet again afterwards, so that one of them may take `escape` alone.
        """
        if not levels:
            for op in ops:
                self._operation(op, [], is_last)
            return
        level, inner = levels[0], levels[1:]
        if is_last and level.meetings.isdisjoint(ops):
            self._stretch(ops, inner, is_last)
            return
        start = 0
        for end, meeting in enumerate(ops):
            if meeting in level.meetings or meeting.code == "break_if":
                has_voted = self._before_meeting(ops[start:end], levels)
                is_barrier = meeting.code == "barrier" and level.scope is None
                if not (has_voted and is_barrier):
                    self._operation(meeting, levels, is_last and meeting is ops[-1])
                start = end + 1
        if is_last:
            self._stretch(ops[start:], inner, is_last)
        else:
            self._before_meeting(ops[start:], levels)

    def _before_meeting(self, ops: list[Op], levels: list[_Level]) -> bool:
        """Gives whether it printed a vote on faults."""
        if not _can_fault(ops):
            self._stretch(ops, levels[1:], is_last=True)
            return False
        self._labels += 1
        label = f"lw_vote{self._labels}"
        with self.out.ending_at(label), self._escaping(f"lw_faulted = true; goto {label};"):
            self._stretch(ops, levels[1:], is_last=True)
        self.out.line(f"if ({self.groups.any('lw_faulted', levels[0].scope)}) {{ {self.escape} }}")
        return True

    @contextlib.contextmanager
    def _escaping(self, escape: str) -> Iterator[None]:
        outer, self.escape = self.escape, escape
        yield
        self.escape = outer

    # Control flow.

    def _operation(self, op: Op, levels: list[_Level], is_last: bool) -> None:
        self.out.site = op.site
        if op.code == "if":
            self._branch(op, levels, is_last)
        elif op.code == "loop":
            self._loop(op, levels)
        elif op.code == "break_if":
            results = zip(self._loops[-1].results, op.args[1:], strict=True)
            leaving = " ".join([*self._assignments(list(results)), "break;"])
            self.out.line(f"if ({self.text(op.args[0])}) {{ {leaving} }}")
        elif op.code == "call":
            if op.callee not in self._routines:
                self._routines[op.callee] = self._routine(op.callee)
            name, needs = self._routines[op.callee]
            self.define(op.result, f"{name}({', '.join([*map(self.text, op.args), *needs])})")
        else:
            self.statement(op)

    def _routine(self, callee: Callee) -> tuple[str, list[str]]:
        """Defines a function for one result of a routine. Gives its name, and the kernel's variables that it takes."""
        (routine, index), inner = callee, copy.copy(self)
        inner.out, inner._loops = Writer(), []
        inner._start(dataclasses.replace(self.function, body=routine.body))
        parameters = [f"{c_type(param.type)} {inner.name(param, 'x')}" for param in routine.body.params]
        inner._stretch(routine.body.ops, [], is_last=True)
        result = routine.body.yields[index]
        inner.out.line(f"return {inner.text(result)};")
        needs = {self.memory.arrays[table]: self.memory.pointer(table) for table in routine.tables}
        needs |= {zero: c_type(type) for zero, type in self.expressions.zeros.items()}
        parameters += [f"{type} {name}" for name, type in needs.items()]
        name = f"lw_{routine.name}{len(self._routines)}"
        head = f"{self.dialect.routine} {c_type(result.type)} {name}({', '.join(parameters)})"
        self.expressions.helpers[name] = f"{head} {{\n{inner.out.text()}\n}}"
        return name, list(needs)

    def _assignments(self, pairs: Sequence[tuple[Value, Value]]) -> list[str]:
        return [f"{self.text(to)} = {self.text(value)};" for to, value in pairs if not isinstance(value, Undefined)]

    def _declare_results(self, op: Op) -> None:
        # C lets nothing read a variable that has no value, even to copy it.
        sources = [block.yields for block in op.blocks] if op.code == "if" else _exit_values(op.blocks[0])
        for index, result in enumerate(op.results):
            is_partial = not sources or any(isinstance(values[index], Undefined) for values in sources)
            if is_partial:
                self.define(result, self.expressions.literal(result.type, 0))
            else:
                self.out.declare(c_type(result.type), self.name(result))

    def _branch(self, op: Op, levels: list[_Level], is_last: bool) -> None:
        self._declare_results(op)
        condition = self.text(op.args[0])
        if is_rare(op):  # A compiler that puts items in vector lanes would otherwise always run it, under a mask.
            condition = f"__builtin_expect({condition}, 0)"
        sides = [(block, head) for block, head in zip(op.blocks, (condition, f"!{operand(condition)}"), strict=True)]
        sides = [(block, head) for block, head in sides if not _is_empty(block)]
        for index, (block, head) in enumerate(sides):
            with self.out.braces("else" if index else f"if ({head})"):
                self._stretch(block.ops, levels, is_last)
                for assignment in self._assignments(list(zip(op.results, block.yields, strict=True))):
                    self.out.note(assignment)

    def _loop(self, op: Op, levels: list[_Level]) -> None:
        body = op.blocks[0]
        self._declare_results(op)
        for param, initial in zip(body.params, op.args, strict=True):
            self.define(param, self.text(initial))
        bounds = {bound: self.text(bound) for bound in risky_bounds(op) if self.expressions.hides}
        for bound, text in bounds.items():
            self.define(bound, self.expressions.opaque(text, bound.type), "bound")
        self._loops.append(op)
        with self.out.braces(f"{self._loop_hints.get(op, '')}for (;;)"):
            if any(op in level.meetings for level in levels):
                self.groups.start_pass(body)
            self._stretch(body.ops, levels, is_last=False)
            self.out.site = op.site
            self._advance(body)
        self._loops.pop()
        self._texts.update(bounds)

    def _advance(self, body: Block) -> None:
        """Gives all of a loop's variables their next values at once."""
        updates: dict[str, str] = {}
        for param, following in zip(body.params, body.yields, strict=True):
            if following is param or isinstance(following, Undefined):
                continue
            text = self.text(following)
            if not updates.keys().isdisjoint(re.findall(r"\w+", text)):
                held = self.names.fresh(f"next {param.name}")
                self.out.define(c_type(param.type), held, text)
                text = held
            updates[self.text(param)] = text
        for name, text in updates.items():
            self.out.note(f"{name} = {text};")


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _exit_values(body: Block) -> list[list[Value]]:
    return [op.args[1:] for op in body.ops if op.code == "break_if"]


def _is_empty(block: Block) -> bool:
    return not block.ops and all(isinstance(value, Undefined) for value in block.yields)
