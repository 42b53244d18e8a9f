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
_CONSUMERS = frozenset({"all", "any", "list", "max", "min", "next", "sum", "tuple"})

LENT = "^"
"""Put before the name of a variable that a generator has borrowed. See `control/generators.py`."""


@dataclass(frozen=True, slots=True)
class LoopFacts:
    assigned: Names
    mentioned: Names
    live_at_head: Names
    live_before_else: Names
    read_later: Names
    """Those that are live at the head, and not only for being captured."""
    overwritten: Names
    """Those whose values no pass takes from the one before."""
    yields: bool


@dataclass(eq=False)
class Scope:
    bindings: collections.Counter[str]
    """How many times each local variable is assigned in the text."""
    captured: Names
    """The locals that nested functions, `super()` or a waiting generator read. They count as live everywhere."""
    is_generator: bool = False
    named: Names = _NONE
    """The variables that `:=` assigns."""
    mentions: collections.Counter[str] = field(default_factory=collections.Counter)
    assigned_to: dict[ast.AST | None, str] = field(default_factory=dict)
    """The name that an expression is assigned to, after which a scratch array is called."""
    doubles: set[str] = field(default_factory=set)
    """The variables that are annotated `np.float64`."""
    live_after: dict[ast.AST, Names] = field(default_factory=dict)
    """For `break` and `continue`, what is live where they lead. For a `case`, what is live if it is not taken."""
    loops: dict[ast.stmt, LoopFacts] = field(default_factory=dict)


@functools.lru_cache(maxsize=4096)
def scope_of(node: Definition, lent: Names = _NONE) -> Scope:
    """A generator's `lent` variables are live everywhere, and each `yield` assigns them."""
    body = [node.body] if isinstance(node, ast.Lambda) else node.body
    own = list(_own_nodes(body))
    bindings = collections.Counter(parameter.arg for parameter in parameters_of(node.args))
    captured = _read_from_inside(own, receiver=list(bindings)[:1])
    bindings.update(filter(None, map(_name_bound_by, own)))
    named = frozenset(inner.target.id for inner in own if isinstance(inner, ast.NamedExpr))
    scope = Scope(bindings, frozenset(captured & bindings.keys()) | lent, _has_yield(body), named, mentions_in(node))
    for inner in own:
        if isinstance(inner, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            target = inner.targets[0] if isinstance(inner, ast.Assign) else inner.target
            scope.assigned_to.update(_assignments(target, inner.value))
        if isinstance(inner, ast.AnnAssign) and ast.unparse(inner.annotation).strip("'").endswith(_DOUBLE_NAMES):
            scope.doubles.add(ast.unparse(inner.target))
    if not isinstance(node, ast.Lambda):
        _Liveness(scope, lent).block(node.body, _NONE, _NONE, _NONE, record=True)
    return scope


def _read_from_inside(own: list[ast.AST], receiver: list[str]) -> set[str]:
    names: set[str] = set()
    used_up = {source for node in own for source in _used_up_by(node)}
    for node in own:
        if isinstance(node, ast.Name) and node.id == "super":
            names.update(receiver)
        elif isinstance(node, Definition):
            names |= _names_in(node) - scope_of(node).bindings.keys()
        elif isinstance(node, ast.GeneratorExp) and node not in used_up:
            names |= _names_in(node) - names_assigned(*(clause.target for clause in node.generators))
    return names


def _used_up_by(node: ast.AST) -> list[ast.expr]:
    """The iterables that are at their end before the next statement."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=sources) if name in _CONSUMERS:
            return sources
        case ast.Starred(value=source) | ast.Assign(targets=[ast.Tuple()], value=source):
            return [source]
    return []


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
    return frozenset(filter(None, map(_name_bound_by, _own_nodes(nodes))))


def mentions_in(node: ast.AST) -> collections.Counter[str]:
    names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name | ast.arg))
    return collections.Counter(name.id if isinstance(name, ast.Name) else name.arg for name in names)


def _name_bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    return node.name if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.MatchAs | ast.MatchStar) else None


def _surely_assigned(node: ast.AST) -> Names:
    """A `:=` that some items may skip leaves the variable's old value alive."""
    skipped: list[ast.AST] = []
    for inner in _own_nodes([node]):
        match inner:
            case ast.BoolOp(values=[_, *rest]) | ast.Compare(comparators=[_, *rest]):
                skipped += rest
            case ast.IfExp():
                skipped += [inner.body, inner.orelse]
            case ast.Assert():
                skipped.append(inner)
    is_declaration = isinstance(node, ast.AnnAssign) and node.value is None
    return _NONE if is_declaration else names_assigned(node) - names_assigned(*skipped)


def _has_yield(roots: Sequence[ast.AST]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(roots))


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
    def __init__(self, scope: Scope, lent: Names) -> None:
        self.scope, self.lent = scope, lent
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
                live = self.before(statement.test, then | otherwise)
            elif isinstance(statement, ast.Match):
                taken = [self.block(case.body, live, at_break, at_continue, record) for case in statement.cases]
                live = self.before(statement.subject, self.cases(statement.cases, taken, live, record))
            elif isinstance(statement, ast.For | ast.While):
                before_else = self.block(statement.orelse, live, at_break, at_continue, record)
                live = self.loop(statement, live, before_else, record)
            else:
                live = self.before(statement, _NONE if isinstance(statement, ast.Return | ast.Raise) else live)
        return live

    def cases(self, cases: list[ast.match_case], taken: list[Names], live: Names, record: bool) -> Names:
        for case, in_body in zip(reversed(cases), reversed(taken), strict=True):
            if record:
                self.scope.live_after[case] = live | self.scope.captured
            if_it_fits = self.before(case.pattern, self.before(case.guard, in_body | live) if case.guard else in_body)
            always_fits = isinstance(case.pattern, ast.MatchAs) and case.pattern.pattern is None
            live = if_it_fits if always_fits else if_it_fits | live
        return live

    def loop(self, node: ast.For | ast.While, after: Names, before_else: Names, record: bool) -> Names:
        header = node.target if isinstance(node, ast.For) else node.test
        at_head = self.before(header, self.block(node.body, _NONE, after, _NONE, record=False))
        if not (isinstance(header, ast.Constant) and header.value):
            at_head |= before_else
        if record:
            inherited = self.before(header, self.block(node.body, at_head, after, at_head, record=True))
            captured, yields = self.scope.captured, _has_yield(node.body)
            assigned = names_assigned(header, *node.body) | (self.lent if yields else _NONE)
            overwritten = assigned - inherited - (captured - _surely_assigned(header))
            self.scope.loops[node] = LoopFacts(
                assigned, frozenset(_names_in(node)), at_head | captured, before_else | captured, at_head, overwritten,
                yields,
            )  # fmt: skip
        return at_head | self.before(node.iter, _NONE) if isinstance(node, ast.For) else at_head

    def before(self, node: ast.AST, live: Names) -> Names:
        """What is live before a simple statement, an expression or a pattern."""
        if node not in self.effects:
            names = [inner for inner in ast.walk(node) if isinstance(inner, ast.Name)]
            read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                read.add(node.target.id)
            self.effects[node] = frozenset(read), _surely_assigned(node)
        reads, assigned = self.effects[node]
        return live - assigned | reads
