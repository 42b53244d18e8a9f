"""What a function's syntax says about its variables: which are local, assigned once, captured, and live.

Only live variables are joined where paths meet, so a temporary may have another type on each path.
"""

import ast
import collections
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .definitions import Definition

Names = frozenset[str]
_NONE: Names = frozenset()
_DOUBLE_NAMES = ("float64", ".double", "complex128")


@dataclass(frozen=True, slots=True)
class LoopFacts:
    assigned: Names
    targets: Names
    """The variables of this loop and of those inside it."""
    mentioned: Names
    live_at_head: Names
    live_before_else: Names


@dataclass(eq=False)
class Scope:
    bindings: collections.Counter[str]
    """How many times each local variable is assigned in the text."""
    captured: Names
    """The locals that nested functions, or `super()`, read. They count as live everywhere."""
    first_yield: ast.expr | None = None
    assigned_to: dict[ast.AST | None, str] = field(default_factory=dict)
    """The name that an expression is assigned to, after which a scratch array is called."""
    doubles: set[str] = field(default_factory=set)
    """The variables that are annotated `np.float64`."""
    live_after: dict[ast.stmt, Names] = field(default_factory=dict)
    """For `break` and `continue`, what is live where they lead."""
    loops: dict[ast.stmt, LoopFacts] = field(default_factory=dict)


@functools.lru_cache(maxsize=4096)
def scope_of(node: Definition) -> Scope:
    body = [node.body] if isinstance(node, ast.Lambda) else node.body
    bindings = collections.Counter(parameter.arg for parameter in parameters_of(node.args))
    captured: set[str] = set()
    receiver = list(bindings)[:1]
    first_yield = None
    for inner in _own_nodes(body):
        if isinstance(inner, ast.Name):
            if not isinstance(inner.ctx, ast.Load):
                bindings[inner.id] += 1
            elif inner.id == "super":
                captured.update(receiver)
        elif isinstance(inner, Definition):
            captured |= _names_in(inner) - scope_of(inner).bindings.keys()
            if not isinstance(inner, ast.Lambda):
                bindings[inner.name] += 1
        elif isinstance(inner, ast.Yield | ast.YieldFrom):
            first_yield = inner
    scope = Scope(bindings, frozenset(captured & bindings.keys()), first_yield)
    for inner in _own_nodes(body):
        if isinstance(inner, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            target = inner.targets[0] if isinstance(inner, ast.Assign) else inner.target
            scope.assigned_to.update(_assignments(target, inner.value))
        if isinstance(inner, ast.AnnAssign) and ast.unparse(inner.annotation).strip("'").endswith(_DOUBLE_NAMES):
            scope.doubles.add(ast.unparse(inner.target))
    if not isinstance(node, ast.Lambda):
        _Liveness(scope).block(node.body, _NONE, _NONE, _NONE, record=True)
    return scope


def _assignments(target: ast.expr, value: ast.expr | None) -> Iterator[tuple[ast.AST | None, str]]:
    """Each expression with the name that gets it, or gets the tuple that it is in."""
    if isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _assignments(*pair)
    elif isinstance(target, ast.Name):
        yield value, target.id
        match value:
            case ast.Tuple(elts=parts) | ast.Call(func=ast.Name(id="tuple"), args=parts):
                for part in parts:
                    yield from _assignments(target, part)
            case ast.GeneratorExp(elt=element):
                yield from _assignments(target, element)


def parameters_of(arguments: ast.arguments) -> list[ast.arg]:
    named = (*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg)
    return [parameter for parameter in named if parameter is not None]


def names_assigned(*nodes: ast.AST) -> Names:
    names = set()
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
    return frozenset(names)


def _own_nodes(roots: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """Every node, except a generator's variables and what is inside nested functions."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.Name | ast.Constant | Definition):
            pending += ast.iter_child_nodes(node)


def _names_in(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


class _Liveness:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.effects: dict[ast.AST, tuple[Names, Names]] = {}

    def block(self, body: list[ast.stmt], live: Names, at_break: Names, at_continue: Names, record: bool) -> Names:
        """What is live before `body`, given what is live after it and where its jumps lead."""
        for statement in reversed(body):
            if isinstance(statement, ast.Break | ast.Continue):
                live = at_break if isinstance(statement, ast.Break) else at_continue
            if record:
                self.scope.live_after[statement] = live | self.scope.captured
            if isinstance(statement, ast.If):
                then = self.block(statement.body, live, at_break, at_continue, record)
                otherwise = self.block(statement.orelse, live, at_break, at_continue, record)
                live = then | otherwise | self.effect(statement.test)[0]
            elif isinstance(statement, ast.For | ast.While):
                before_else = self.block(statement.orelse, live, at_break, at_continue, record)
                live = self.loop(statement, live, before_else, record)
            else:
                read, assigned = self.effect(statement)
                live = read if isinstance(statement, ast.Return | ast.Raise) else live - assigned | read
        return live

    def loop(self, node: ast.For | ast.While, after: Names, before_else: Names, record: bool) -> Names:
        header = node.target if isinstance(node, ast.For) else node.test
        read, assigned = self.effect(header)
        at_head = self.block(node.body, _NONE, after, _NONE, record=False) - assigned | read
        if not (isinstance(header, ast.Constant) and header.value):
            at_head |= before_else
        if record:
            self.block(node.body, at_head, after, at_head, record=True)
            captured = self.scope.captured
            assigned = names_assigned(header, *node.body)
            targets = names_assigned(*(inner.target for inner in _own_nodes([node]) if isinstance(inner, ast.For)))
            self.scope.loops[node] = LoopFacts(
                assigned, targets, frozenset(_names_in(node)), at_head | captured, before_else | captured
            )
        return at_head | self.effect(node.iter)[0] if isinstance(node, ast.For) else at_head

    def effect(self, node: ast.AST) -> tuple[Names, Names]:
        """The names that a simple statement or an expression reads, and those that it assigns."""
        if node not in self.effects:
            names = [inner for inner in ast.walk(node) if isinstance(inner, ast.Name)]
            read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                read.add(node.target.id)
            only_declares = isinstance(node, ast.AnnAssign) and node.value is None
            self.effects[node] = frozenset(read), _NONE if only_declares else names_assigned(node)
        return self.effects[node]
