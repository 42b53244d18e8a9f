"""The four legal operations that are rarely meant, which become `KernelWarning`s."""

import ast
import collections
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lanewise.ir import F32, F64, Block, Const, Function, Op, Site, Space, Value

from .translation import Trap
from .values.kinds import CATEGORY, DTYPES, WEAK, Kind, name_of

_VARYING_SOURCES = frozenset({"global_id", "group_id", "local_id", "local_index", "atomic"})
_LOOSELY_BOUND = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.NamedExpr, ast.UnaryOp)
_SINGLE, _DOUBLE = (np.float32, np.complex64), (np.float64, np.complex128)


@dataclass(frozen=True, slots=True)
class _Suspect:
    message: str
    site: Site
    kind: Kind


class Traps:
    def __init__(self) -> None:
        self.suspects: list[_Suspect] = []
        self.python_arithmetic: dict[Value, Site] = {}
        self.narrowed: set[Value] = set()
        """The `float32` values made from Python floats with no cast."""
        self.joined: dict[Value, tuple[str, Site]] = {}
        """Those that a join made so, each with its variable and the join's place."""
        self.cast: set[Value] = set()
        """The values whose type a cast says is meant."""
        self._joining: set[Value] = set()

    def note_conversion(self, source: Kind, target: Kind, parts: Sequence[Value]) -> None:
        """One path's number is on its way to a join."""
        if source in (float, complex) and target in _SINGLE:
            self._joining.update(parts)

    def note_join(self, site: Site, name: str, pairs: Iterable[tuple[Value, Value]], is_double: bool = False) -> None:
        """Pairs what each path hands over with what it becomes. `is_double` says that the variable is annotated so."""
        for given, result in pairs:
            if result.type is F32 and not isinstance(result, Const) and (is_double or given in self._joining):
                self.joined.setdefault(result, (name, site))
        self._joining.clear()

    def note_widening(self, site: Site, operands: Iterable[Kind], result: Kind) -> None:
        if result in _DOUBLE and any(kind in _SINGLE for kind in operands):
            names = " with ".join(map(name_of, operands))
            message = f"Combining {names} widens the float32 to float64: cast one operand to the type that you want."
            self.suspects.append(_Suspect(message, site, result))

    def note_wrapping(self, site: Site, symbol: str, result: Kind, node: ast.AST | None) -> None:
        if CATEGORY[result] == "i" and result not in WEAK and DTYPES[result].itemsize < 4:
            name = name_of(result)
            meant = f"put np.{name}(...) around the result"
            if isinstance(node, ast.AugAssign):
                target, operand = ast.unparse(node.target), ast.unparse(node.value)
                operand = f"({operand})" if isinstance(node.value, _LOOSELY_BOUND) else operand
                meant, symbol = f"write `{target} = np.{name}({target} {symbol} {operand})`", f"{symbol}="
            message = (
                f"`{symbol}` on {name} wraps at {8 * DTYPES[result].itemsize} bits: cast an operand with np.int32(...) "
                f"first, or {meant} if wrapping is meant."
            )
            self.suspects.append(_Suspect(message, site, result))

    def silence(self, since: int, caller: Site | None, cast: Kind) -> None:
        """A cast around an operation says that its type is meant."""
        self.suspects[since:] = [
            suspect
            for suspect in self.suspects[since:]
            if suspect.site.caller is not caller
            or not (suspect.kind is cast or (suspect.kind in _DOUBLE and CATEGORY[cast] in "fc"))
        ]

    def warnings(self, function: Function) -> tuple[Trap, ...]:
        found = [(suspect.message, suspect.site) for suspect in self.suspects]
        message = (
            "Arithmetic on Python floats is float64, and this varies by item and ends up in a float32: cast an "
            "operand with np.float32(...) to compute in float32, or cast the result to keep float64."
        )
        if (self.narrowed and self.python_arithmetic) or self.joined:
            graph = _Dependencies(function)
            found += [(message, site) for site in self._slow_arithmetic(graph)]
            found += self._lost_precision(graph)
        traps = dict.fromkeys(Trap(message, site.filename, site.lineno) for message, site in found)
        return tuple(sorted(traps, key=lambda trap: (trap.filename, trap.lineno, trap.message)))

    def _lost_precision(self, graph: "_Dependencies") -> list[tuple[str, Site]]:
        """Each variable's first join that makes a Python float a `float32`, which a `float64` array then gets."""

        def carries(value: Value) -> bool:
            return value.type.is_float and value not in self.cast

        stored = _reach(filter(carries, graph.stored_doubles), graph.operands, carries)
        firsts: dict[tuple[str, str, str], Site] = {}
        for value, (name, site) in self.joined.items():
            key = name, site.filename, site.function
            if value in stored and (key not in firsts or site.lineno < firsts[key].lineno):
                firsts[key] = site
        advice = (
            "where paths join here, and a float64 array then gets only that precision: to keep float64, put "
            "np.float64(...) around the float32 that it meets; if float32 is meant, start it with np.float32(...)."
        )
        return [
            (f"{f'`{name}`' if name.isidentifier() else 'A Python float'} becomes a float32 {advice}", site)
            for (name, _, _), site in firsts.items()
        ]

    def _slow_arithmetic(self, graph: "_Dependencies") -> list[Site]:
        """The first operation of each varying computation on Python floats that is narrowed."""
        varying = _reach(graph.varying, graph.users)
        sources = _reach(self.narrowed, graph.operands, _is_double)
        culprits = self.python_arithmetic.keys() & varying & sources
        later = _reach([user for value in culprits for user in graph.users[value]], graph.users, _is_double)
        lines = {self.python_arithmetic[value] for value in culprits - later or culprits}
        return list(lines)


class _Dependencies:
    def __init__(self, function: Function) -> None:
        self.users: dict[Value, list[Value]] = collections.defaultdict(list)
        self.operands: dict[Value, list[Value]] = collections.defaultdict(list)
        self.varying: list[Value] = []
        self.stored_doubles: list[Value] = []
        self.visit(function.body, None)

    def link(self, source: Value, target: Value) -> None:
        self.users[source].append(target)
        self.operands[target].append(source)

    def visit(self, block: Block, owner: Op | None) -> None:
        for op in block.ops:
            pairs = [(arg, result) for arg in op.args for result in op.results] if op.code != "loop" else []
            if op.code == "if":
                pairs += [pair for inner in op.blocks for pair in zip(inner.yields, op.results, strict=True)]
            elif op.code == "loop":
                body = op.blocks[0]
                pairs += [pair for given in (op.args, body.yields) for pair in zip(given, body.params, strict=True)]
            elif op.code == "break_if" and owner is not None:
                pairs += zip(op.args[1:], owner.results, strict=True)
                pairs += [(op.args[0], result) for result in owner.results]
            elif op.code in _VARYING_SOURCES or (op.code == "load" and op.buffer.space is Space.PRIVATE):
                self.varying += op.results
            if op.code in ("store", "atomic", "update"):
                stored = op.blocks[0].yields if op.blocks else op.args
                self.stored_doubles += [value for value in stored if value.type is F64]
            if op.code == "update":
                pairs.append((op.args[0], op.blocks[0].params[0]))
            for source, target in pairs:
                self.link(source, target)
            for inner in op.blocks:
                self.visit(inner, op)


def _is_double(value: Value) -> bool:
    return value.type is F64


def _reach(
    start: Iterable[Value], edges: dict[Value, list[Value]], through: Callable[[Value], bool] = bool
) -> set[Value]:
    reached = set(start)
    pending = list(reached)
    while pending:
        for value in edges.get(pending.pop(), ()):
            if value not in reached and through(value):
                reached.add(value)
                pending.append(value)
    return reached
