"""Evaluates expressions, and assigns to targets."""

import ast
import collections
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator

from lanewise.frontend.arrays import structured
from lanewise.frontend.arrays.access import Slice
from lanewise.frontend.context import Context
from lanewise.frontend.objects.attributes import attribute
from lanewise.frontend.objects.records import field_count
from lanewise.frontend.objects.variables import bind_name, read_name
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.source.definitions import Definition
from lanewise.frontend.source.scopes import Scope, names_assigned
from lanewise.frontend.values import operators
from lanewise.frontend.values.arithmetic import Operator
from lanewise.frontend.values.classes import (
    Closure,
    Frame,
    Keywords,
    Scalar,
    Term,
    Variables,
    as_variable,
    is_structured,
    list_of,
)
from lanewise.frontend.values.iterables import Generator, OneShot, items_of, lazy_items, unpack
from lanewise.frontend.values.kinds import KINDS
from lanewise.frontend.values.operators import Condition, any_of, as_bool, negated, short_circuit, truth
from lanewise.frontend.values.text import concatenate, formatted
from lanewise.ir import Const, Value

from .flow import choose
from .unsupported import refuse_syntax

OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul, ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}  # fmt: skip


def evaluate(cx: Context, node: ast.expr) -> Term:
    return _EVALUATORS.get(type(node), refuse_syntax)(cx, node)


def condition(cx: Context, node: ast.expr) -> Condition:
    """The truth of an expression. Here the operands of `and` and `or` need no common type."""
    if isinstance(node, ast.BoolOp):
        tests = (functools.partial(condition, cx, operand) for operand in node.values)
        return any_of(cx, tests, wanted=isinstance(node.op, ast.Or))
    value = evaluate(cx, node)
    cx.at(node)
    return truth(cx, value)


def assign(cx: Context, target: ast.expr, value: Term) -> None:
    if isinstance(target, ast.Name):
        bind_name(cx, target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        cx.at(target)
        star = next((place for place, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
        for part, item in zip(target.elts, unpack(cx, value, len(target.elts), star), strict=True):
            assign(cx, part.value if isinstance(part, ast.Starred) else part, item)
    else:
        operators.set_item(cx, *place_of(cx, target), value)


def place_of(cx: Context, target: ast.expr) -> tuple[Term, Term]:
    """The container and the index that a subscript assigns to."""
    assert isinstance(target, ast.Subscript | ast.Attribute)
    container = evaluate(cx, target.value)
    index = evaluate(cx, target.slice) if isinstance(target, ast.Subscript) else target.attr
    cx.at(target)
    if is_structured(container):
        return structured.place_of(cx, container, index)
    if not isinstance(target, ast.Subscript):
        raise Refusal(
            "A kernel cannot set an attribute: store to the elements of an array, as in `self.x[i] = v`, or make a new "
            "record with `_replace` or `dataclasses.replace`."
        )
    return container, index


def make_closure(cx: Context, node: Definition) -> Closure:
    arguments = node.args
    defaults = tuple(evaluate(cx, default) for default in arguments.defaults)
    pairs = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return Closure(node, cx.frame, defaults, {name.arg: evaluate(cx, default) for name, default in pairs if default})


def _name(cx: Context, node: ast.Name) -> Term:
    value = cx.frame.variables.get(node.id)
    if type(value) is Scalar:
        return value
    cx.at(node)
    return read_name(cx, node.id)


def _tuple(cx: Context, node: ast.Tuple) -> tuple[Term, ...]:
    return _spread(cx, node.elts)


def _spread(cx: Context, nodes: list[ast.expr], wanted: int | None = None) -> tuple[Term, ...]:
    """`wanted` is how many values there must be in all, which gives the length of the row in `Vec(*points[i])`."""
    values: list[Term] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            source = evaluate(cx, node.value)
            cx.at(node)
            is_only_star = sum(isinstance(other, ast.Starred) for other in nodes) == 1
            count = max(wanted - len(nodes) + 1, 0) if wanted is not None and is_only_star else None
            items = items_of(cx, source, "`*`", count)
            cx.spend(len(items))
            values += items
        else:
            values.append(evaluate(cx, node))
    return tuple(values)


def _binary(cx: Context, node: ast.BinOp) -> Term:
    # A long sum leans left, and must not take a Python frame for each term.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = evaluate(cx, chain[-1].left)
    for link in reversed(chain):
        right = evaluate(cx, link.right)
        cx.at(link)
        value = operators.binary(cx, OPERATORS[type(link.op)], value, right)
    return value


def _unary(cx: Context, node: ast.UnaryOp) -> Term:
    if isinstance(node.op, ast.Not):
        return as_bool(negated(cx, condition(cx, node.operand)))
    value = evaluate(cx, node.operand)
    cx.at(node)
    return operators.unary(cx, OPERATORS[type(node.op)], value)


def _boolean(cx: Context, node: ast.BoolOp, first: int = 0) -> Term:
    value = evaluate(cx, node.values[first])
    if first + 1 == len(node.values):
        return value
    cx.at(node)
    return short_circuit(cx, value, lambda: _boolean(cx, node, first + 1), isinstance(node.op, ast.Or))


def _comparison(cx: Context, node: ast.Compare) -> Term:
    def from_link(place: int, left: Term) -> Term:
        right, kind = evaluate(cx, node.comparators[place]), type(node.ops[place])
        cx.at(node)
        if kind in OPERATORS:
            result = operators.compare(cx, OPERATORS[kind], left, right)
        else:
            is_identity = kind in (ast.Is, ast.IsNot)
            test = operators.identical(cx, left, right) if is_identity else operators.contains(cx, right, left)
            result = as_bool(negated(cx, test) if kind in (ast.IsNot, ast.NotIn) else test)
        if place + 1 == len(node.ops):
            return result
        return short_circuit(cx, result, lambda: from_link(place + 1, right), is_or=False)

    return from_link(0, evaluate(cx, node.left))


def _conditional(cx: Context, node: ast.IfExp) -> Term:
    test = condition(cx, node.test)
    cx.at(node)
    return choose(cx, test, lambda: evaluate(cx, node.body), lambda: evaluate(cx, node.orelse), "This expression")


def _named(cx: Context, node: ast.NamedExpr) -> Term:
    value = evaluate(cx, node.value)
    if cx.block is not cx.frame.statement_block:
        cx.at(node)
        raise Refusal("`:=` cannot stand in a generator, or where only some items reach it: assign in a statement.")
    bind_name(cx, node.target.id, value)
    return value


def _attribute(cx: Context, node: ast.Attribute) -> Term:
    holder = evaluate(cx, node.value)
    cx.at(node)
    return attribute(cx, holder, node.attr)


def _subscript(cx: Context, node: ast.Subscript) -> Term:
    container, index = evaluate(cx, node.value), evaluate(cx, node.slice)
    cx.at(node)
    return operators.subscript(cx, container, index, node.value.id if isinstance(node.value, ast.Name) else "table")


def _slice(cx: Context, node: ast.Slice) -> Slice:
    return Slice(*(None if part is None else evaluate(cx, part) for part in (node.lower, node.upper, node.step)))


def _call(cx: Context, node: ast.Call) -> Term:
    callee = evaluate(cx, node.func)
    suspects = len(cx.traps.suspects)
    args = _spread(cx, node.args, None if node.keywords else field_count(cx, callee))
    keywords = _keywords(cx, node) if node.keywords else {}
    if isinstance(callee, type) and callee in KINDS and len(cx.traps.suspects) > suspects:
        cx.traps.silence(suspects, cx.frame.caller, KINDS[callee])
    cx.at(node)
    cx.memo["callee", node] = callee
    result = cx.call(callee, *args, **keywords)
    if isinstance(callee, type) and callee in KINDS and type(result) is Scalar and not cx.frame.is_library:
        cx.traps.cast.update(result.parts)
    return result


def _keywords(cx: Context, node: ast.Call) -> Variables:
    keywords: Variables = {}
    for keyword in node.keywords:
        value = evaluate(cx, keyword.value)
        cx.at(keyword.value)
        given = {keyword.arg: value} if keyword.arg else value.values if type(value) is Keywords else None
        if given is None:
            raise Refusal("`**` can only pass on a function's own **keywords: name each argument.")
        if not keywords.keys().isdisjoint(given):
            raise Refusal("This call gives one keyword twice: remove one.")
        keywords |= given
    return keywords


def _formatted_text(cx: Context, node: ast.JoinedStr) -> Term:
    return concatenate([formatted(cx, evaluate(cx, part)) for part in node.values])


def _formatted_value(cx: Context, node: ast.FormattedValue) -> Term:
    value = evaluate(cx, node.value)
    spec = "" if node.format_spec is None else evaluate(cx, node.format_spec)
    cx.at(node)
    if not isinstance(spec, str):
        raise Refusal("A format must be a constant: write its width and precision out.")
    return formatted(cx, value, "" if node.conversion < 0 else chr(node.conversion), spec)


def _generator(cx: Context, node: ast.GeneratorExp | ast.ListComp) -> OneShot:
    outer = cx.frame
    scope = Scope(collections.Counter(names_assigned(*(clause.target for clause in node.generators))), frozenset())
    frame = dataclasses.replace(outer, scope=scope, variables={}, parent=outer, statement_block=None)
    first = evaluate(cx, node.generators[0].iter)

    def elements(depth: int, source: Term, wanted: int | None = None) -> Iterator[Callable[[], Term]]:
        clause = node.generators[depth]
        cx.at(node)
        keeps_length = len(node.generators) == 1 and not clause.ifs
        for item in lazy_items(cx, source, "A generator", wanted if keeps_length else None):
            cx.spend()
            value = item()
            _within(cx, frame, assign, clause.target, value if frame.is_library else as_variable(value))
            if not all(_within(cx, frame, _known_condition, test) for test in clause.ifs):
                continue
            if depth + 1 == len(node.generators):
                yield functools.partial(_within, cx, frame, evaluate, node.elt)
            else:
                yield from elements(depth + 1, _within(cx, frame, evaluate, node.generators[depth + 1].iter))

    return OneShot(Generator(functools.partial(elements, 0, first)), cx.block)


def _within(cx: Context, frame: Frame, step: Callable[..., Term], *args: Term) -> Term:
    outer, site, node = cx.frame, cx.site, cx.node
    cx.frame = frame
    try:
        result = step(cx, *args)
    finally:
        cx.frame = outer
    cx.site, cx.node = site, node
    return result


def _known_condition(cx: Context, node: ast.expr) -> bool:
    outer, cx.in_filter = cx.in_filter, True
    try:
        test = condition(cx, node)
    finally:
        cx.in_filter = outer
    if isinstance(test, Const):
        return bool(test.value)
    if isinstance(test, Value):
        raise Refusal("A generator needs a constant length, so this `if` cannot depend on data: use `a if c else 0`.")
    return test


_EVALUATORS: dict[type[ast.AST], Callable[..., Term]] = {
    ast.Attribute: _attribute,
    ast.BinOp: _binary,
    ast.BoolOp: _boolean,
    ast.Call: _call,
    ast.Compare: _comparison,
    ast.Constant: lambda cx, node: node.value,
    ast.FormattedValue: _formatted_value,
    ast.GeneratorExp: _generator,
    ast.IfExp: _conditional,
    ast.JoinedStr: _formatted_text,
    ast.Lambda: make_closure,
    ast.List: lambda cx, node: list_of(_spread(cx, node.elts)),
    ast.ListComp: lambda cx, node: list_of(items_of(cx, _generator(cx, node), "A list")),
    ast.Name: _name,
    ast.NamedExpr: _named,
    ast.Slice: _slice,
    ast.Subscript: _subscript,
    ast.Tuple: _tuple,
    ast.UnaryOp: _unary,
}
