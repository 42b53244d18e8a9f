"""Runs statements. One that returns None lets every item go on, with the frame's variables as they are."""

import ast
import functools
from collections.abc import Callable, Sequence

from lanewise.frontend.arrays.access import load, store, view_of
from lanewise.frontend.arrays.picking import is_picking, update_picked
from lanewise.frontend.arrays.updates import INDIVISIBLE, update
from lanewise.frontend.context import Context
from lanewise.frontend.objects.variables import bind_name, read_name
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values import operators
from lanewise.frontend.values.classes import UNSET, Array, Term, Variables, describe
from lanewise.frontend.values.exceptions import Unraised, raise_exception
from lanewise.frontend.values.iterables import GeneratorFrame
from lanewise.frontend.values.operators import Condition, any_of
from lanewise.frontend.values.text import formatted
from lanewise.ir import Value

from . import loops
from .expressions import OPERATORS, assign, condition, evaluate, known_condition, make_closure, place_of
from .flow import RESULT, Arm, Exit, Flow, Way, branch, choose, go_on, keep_live, leave, run_arm
from .patterns import matches
from .unsupported import refuse_syntax

_DEEPEST_REMAINDER = 16
"""What follows an early exit is nested under it, up to this depth. Deeper down, each statement tests a flag."""


def run_block(cx: Context, body: Sequence[ast.stmt]) -> Flow:
    flow: Flow | None = None
    for place, statement in enumerate(body):
        may_nest = cx.nesting < _DEEPEST_REMAINDER
        if flow is not None and may_nest:
            return go_on(cx, flow, functools.partial(run_block, cx, body[place:]))
        if flow is not None:
            flow = go_on(cx, flow, functools.partial(run_block, cx, [statement]))
        else:
            cx.at(statement)
            cx.frame.statement_block = cx.block
            if isinstance(statement, ast.If):
                flow, is_done = _if(cx, statement, body[place + 1 :] if may_nest else ())
                if is_done:
                    return flow
            else:
                flow = _RUNNERS.get(type(statement), refuse_syntax)(cx, statement)
        if flow is not None and Way.ONWARD not in flow:
            return flow
        if flow is not None and len(flow) == 1:
            cx.frame.variables, flow = flow[Way.ONWARD].variables, None
    return {Way.ONWARD: Exit(cx.frame.variables)} if flow is None else flow


def returning(cx: Context, value: Term) -> Flow:
    """Nested functions may outlive the call, so what they read is kept too."""
    flow = leave(cx, Way.RETURN, cx.frame.scope.captured)
    flow[Way.RETURN].variables[RESULT] = value
    return flow


def _if(cx: Context, node: ast.If, remainder: Sequence[ast.stmt]) -> tuple[Flow, bool]:
    """Where one side always leaves, the remainder of the block goes into the other. Says whether it did."""
    is_collected = type(cx.frame) is GeneratorFrame and bool(cx.frame.consumer.collects_for)
    test = (known_condition if is_collected else condition)(cx, node.test)
    if not isinstance(test, Value):
        return run_block(cx, node.body if test else node.orelse), False
    entry = cx.frame.variables
    arms = _sides(cx, node, lambda: run_block(cx, node.body), lambda: run_block(cx, node.orelse))
    staying = [arm for arm in arms if Way.ONWARD in arm.flow]
    takes_remainder = bool(remainder) and len(staying) == 1 and all(arm.flow for arm in arms)
    if takes_remainder:
        (arm,), live = staying, cx.frame.scope.live_after[remainder[-1]]
        rest = run_arm(cx, lambda: go_on(cx, arm.flow, lambda: run_block(cx, remainder)), arm.block)
        arm.flow = keep_live(rest.flow, live)
    cx.at(node)
    return branch(cx, test, arms[0], arms[1], entry), takes_remainder


def _sides(cx: Context, node: ast.AST, *sides: Callable[[], Flow]) -> list[Arm]:
    entry, live = cx.frame.variables, cx.frame.scope.live_after[node]

    def run_side(side: Callable[[], Flow]) -> Arm:
        cx.frame.variables = dict(entry)
        return run_arm(cx, lambda: keep_live(side(), live))

    return list(map(run_side, sides))


def _either(cx: Context, node: ast.AST, test: Condition, then: Callable[[], Flow], other: Callable[[], Flow]) -> Flow:
    if not isinstance(test, Value):
        return then() if test else other()
    entry, site = cx.frame.variables, cx.site
    arms = _sides(cx, node, then, other)
    cx.site = site
    return branch(cx, test, arms[0], arms[1], entry)


def _cases(cx: Context, node: ast.Match, subject: Term, first: int = 0) -> Flow:
    if first == len(node.cases):
        return run_block(cx, ())
    case, captures = node.cases[first], Variables()
    cx.frame.statement_block = cx.block
    fits = matches(cx, case.pattern, subject, captures)

    def with_captures(body: Sequence[ast.stmt] = ()) -> Flow:
        for name, value in captures.items():
            bind_name(cx, name, value)
        return run_block(cx, body)

    def guard(test: ast.expr) -> Condition:
        before = {name: cx.frame.variables.get(name, UNSET) for name in captures}
        with_captures()
        holds = condition(cx, test)
        cx.frame.variables |= before
        return holds

    def later_cases() -> Flow:
        # What a pattern captures stays so, even if the guard fails.
        flow = _either(cx, case, case.guard is not None and fits, with_captures, lambda: run_block(cx, ()))
        return go_on(cx, flow, lambda: _cases(cx, node, subject, first + 1))

    tests: list[Callable[[], Condition]] = [lambda: fits]
    tests += [functools.partial(guard, case.guard)] if case.guard else []
    return _either(cx, node, any_of(cx, tests, wanted=False), lambda: with_captures(case.body), later_cases)


def _assign(cx: Context, node: ast.Assign) -> None:
    value = evaluate(cx, node.value)
    for target in node.targets:
        assign(cx, target, value)


def _annotated_assign(cx: Context, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(cx, node.target, evaluate(cx, node.value))


def _augmented_assign(cx: Context, node: ast.AugAssign) -> None:
    operation, right = OPERATORS[type(node.op)], functools.partial(evaluate, cx, node.value)

    def combined(old: Term, operand: Term) -> Term:
        cx.at(node)
        return operators.binary(cx, operation, old, operand, in_place=True)

    if isinstance(node.target, ast.Name):
        bind_name(cx, node.target.id, combined(read_name(cx, node.target.id), right()))
        return
    container, index = place_of(cx, node.target)
    if type(container) is not Array:
        operators.set_item(cx, container, index, combined(operators.subscript(cx, container, index), right()))
    elif is_picking(index):
        update_picked(cx, container, index, operation, right, combined)
    elif (place := view_of(cx, container, index)).shape:
        combined(place, right())
    elif operation not in INDIVISIBLE:
        store(cx, place, combined(load(cx, place), right()))
    else:
        update(cx, place, right, combined)


def _expression(cx: Context, node: ast.Expr) -> Flow | None:
    if isinstance(node.value, ast.Yield) and type(cx.frame) is GeneratorFrame:
        return cx.frame.on_yield(None if node.value.value is None else evaluate(cx, node.value.value))
    evaluate(cx, node.value)
    return None


def _define(cx: Context, node: ast.FunctionDef) -> None:
    decorators = [evaluate(cx, decorator) for decorator in node.decorator_list]
    function: Term = make_closure(cx, node)
    for decorator in reversed(decorators):
        function = cx.call(decorator, function)
    bind_name(cx, node.name, function)


def _return(cx: Context, node: ast.Return) -> Flow:
    value = None if node.value is None else evaluate(cx, node.value)
    if value is not None and len(cx.active_calls) == 1:
        cx.at(node)
        raise Refusal(
            f"A kernel returns nothing unless it is launched with reduce=, and this is {describe(value)}: store it in "
            "an array argument, or pass reduce=operator.add."
        )
    return returning(cx, value)


def _jump(cx: Context, node: ast.Break | ast.Continue) -> Flow:
    return leave(cx, Way.BREAK if isinstance(node, ast.Break) else Way.CONTINUE, cx.frame.scope.live_after[node])


def _assert(cx: Context, node: ast.Assert) -> None:
    def fail() -> None:
        message = "assertion failed" if node.msg is None else formatted(cx, evaluate(cx, node.msg), "s")
        cx.at(node)
        raise_exception(cx, Unraised(AssertionError, (message,), {}))

    if not (__debug__ or cx.frame.is_library):  # `python -O` drops a kernel's assertions, as it does any function's.
        return
    test = condition(cx, node.test)
    cx.at(node)
    choose(cx, test, lambda: None, fail, "The assertion")


def _raise(cx: Context, node: ast.Raise) -> None:
    if node.exc is None:
        raise Refusal('A kernel catches nothing, so `raise` needs an exception: write raise ValueError("message").')
    error = evaluate(cx, node.exc)
    cx.at(node)
    raise_exception(cx, error)


_RUNNERS: dict[type[ast.AST], Callable[..., Flow | None]] = {
    ast.AnnAssign: _annotated_assign,
    ast.Assert: _assert,
    ast.Assign: _assign,
    ast.AugAssign: _augmented_assign,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.Expr: _expression,
    ast.For: lambda cx, node: loops.run_for(cx, node, run_block),
    ast.FunctionDef: _define,
    ast.Match: lambda cx, node: _cases(cx, node, evaluate(cx, node.subject)),
    ast.Pass: lambda cx, node: None,
    ast.Raise: _raise,
    ast.Return: _return,
    ast.While: lambda cx, node: loops.run_while(cx, node, run_block),
}
