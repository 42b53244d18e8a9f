"""Evaluates expressions, and assigns to targets."""

import ast
import functools
import operator
from collections.abc import Callable

from lanewise.frontend.arrays import structured
from lanewise.frontend.arrays.access import Slice
from lanewise.frontend.context import Context
from lanewise.frontend.objects.attributes import attribute
from lanewise.frontend.objects.records import field_count
from lanewise.frontend.objects.variables import bind_name, read_name
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.source.definitions import Definition
from lanewise.frontend.source.generators import SOURCE, Comprehension, as_generator_function, element_of
from lanewise.frontend.source.scopes import scope_of
from lanewise.frontend.values import operators
from lanewise.frontend.values.arithmetic import Operator
from lanewise.frontend.values.classes import (
    Closure,
    Frame,
    Scalar,
    Term,
    Variables,
    as_variable,
    is_structured,
    list_of,
)
from lanewise.frontend.values.iterables import Generator, Mapped, OneShot, items_of, opened, unpack
from lanewise.frontend.values.kinds import KINDS
from lanewise.frontend.values.mappings import entries_of
from lanewise.frontend.values.operators import Condition, any_of, as_bool, negated, short_circuit, truth
from lanewise.frontend.values.text import concatenate, formatted
from lanewise.ir import Const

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


def known_condition(cx: Context, node: ast.expr) -> Condition:
    """Here a variable whose value is known counts as a constant."""
    outer, cx.in_filter = cx.in_filter, True
    try:
        test = condition(cx, node)
    finally:
        cx.in_filter = outer
    return bool(test.value) if isinstance(test, Const) else test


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
        operand, kind = node.comparators[place], type(node.ops[place])
        is_search = kind in (ast.In, ast.NotIn)
        right = _spread(cx, operand.elts) if is_search and isinstance(operand, ast.Set) else evaluate(cx, operand)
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
        raise Refusal("`:=` cannot stand here: assign in a statement of its own.")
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
        entries = {keyword.arg: value} if keyword.arg else entries_of(cx, value)
        given = {name: item for name, item in entries.items() if isinstance(name, str)}
        if len(given) < len(entries):
            raise Refusal("`**` needs a dict whose keys are strings: name each argument.")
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


def _generator(cx: Context, node: Comprehension) -> Term:
    outer, clause, function = cx.frame, node.generators[0], as_generator_function(node)
    iterable = evaluate(cx, clause.iter)
    cx.at(node)
    source, scope = opened(cx, iterable), scope_of(function)
    if any(scope.mentions[name] != outer.scope.mentions[name] for name in scope.named):
        raise Refusal("What `:=` assigns in a generator cannot be used outside it: rename it, or write a `for` loop.")
    frame = Frame(
        outer.function, outer.name, scope, {SOURCE: source}, outer, outer.caller, outer.chain, outer.is_library
    )
    if len(node.generators) > 1 or clause.ifs or scope.named or type(source) is Generator:
        return cx.start_generator(function, frame)

    def element(item: Term) -> Term:
        _within(cx, frame, assign, clause.target, item if frame.is_library else as_variable(item))
        return _within(cx, frame, evaluate, element_of(node))

    return OneShot(Mapped(source, element), cx.block)


def _dict(cx: Context, node: ast.Dict) -> Term:
    pairs: list[Term] = []
    for key, value in zip(node.keys, node.values, strict=True):
        pairs += [(evaluate(cx, key), evaluate(cx, value))] if key else entries_of(cx, evaluate(cx, value)).items()
    cx.at(node)
    return cx.call(dict, tuple(pairs))


def _within(cx: Context, frame: Frame, step: Callable[..., Term], *args: Term) -> Term:
    outer, site, node = cx.frame, cx.site, cx.node
    cx.frame = frame
    try:
        result = step(cx, *args)
    finally:
        cx.frame = outer
    cx.site, cx.node = site, node
    return result


_EVALUATORS: dict[type[ast.AST], Callable[..., Term]] = {
    ast.Attribute: _attribute,
    ast.BinOp: _binary,
    ast.BoolOp: _boolean,
    ast.Call: _call,
    ast.Compare: _comparison,
    ast.Constant: lambda cx, node: node.value,
    ast.Dict: _dict,
    ast.DictComp: lambda cx, node: cx.call(dict, _generator(cx, node)),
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
