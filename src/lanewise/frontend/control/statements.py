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
from lanewise.frontend.values.classes import Array, Term, describe
from lanewise.frontend.values.text import formatted, raise_fault
from lanewise.ir import Value

from . import loops
from .expressions import OPERATORS, assign, condition, evaluate, make_closure, place_of
from .flow import RESULT, Arm, Exit, Flow, Way, branch, choose, go_on, keep_live, leave, run_arm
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
    test = condition(cx, node.test)
    if not isinstance(test, Value):
        return run_block(cx, node.body if test else node.orelse), False
    entry, live = cx.frame.variables, cx.frame.scope.live_after[node]

    def run_side(body: list[ast.stmt]) -> Arm:
        cx.frame.variables = dict(entry)
        return run_arm(cx, lambda: keep_live(run_block(cx, body), live))

    arms = [run_side(node.body), run_side(node.orelse)]
    staying = [arm for arm in arms if Way.ONWARD in arm.flow]
    takes_remainder = bool(remainder) and len(staying) == 1 and all(arm.flow for arm in arms)
    if takes_remainder:
        (arm,), live = staying, cx.frame.scope.live_after[remainder[-1]]
        rest = run_arm(cx, lambda: go_on(cx, arm.flow, lambda: run_block(cx, remainder)), arm.block)
        arm.flow = keep_live(rest.flow, live)
    cx.at(node)
    return branch(cx, test, arms[0], arms[1], entry), takes_remainder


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


def _expression(cx: Context, node: ast.Expr) -> None:
    evaluate(cx, node.value)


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
        raise_fault(cx, AssertionError, message)

    if not (__debug__ or cx.frame.is_library):  # `python -O` drops a kernel's assertions, as it does any function's.
        return
    test = condition(cx, node.test)
    cx.at(node)
    choose(cx, test, lambda: None, fail, "The assertion")


def _raise(cx: Context, node: ast.Raise) -> None:
    call = node.exc if isinstance(node.exc, ast.Call) else None
    if node.exc is None or (call and (call.keywords or len(call.args) > 1)):
        raise Refusal('`raise` needs a built-in exception and at most a message: write raise ValueError("message").')
    kind = evaluate(cx, call.func if call else node.exc)
    message = formatted(cx, evaluate(cx, call.args[0]), "s") if call and call.args else "raised by the kernel"
    cx.at(node)
    if not (isinstance(message, str) or cx.frame.is_library):
        raise Refusal('`raise` needs a constant message: to show run-time values, use assert c, f"{value}".')
    raise_fault(cx, kind, message)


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
    ast.Pass: lambda cx, node: None,
    ast.Raise: _raise,
    ast.Return: _return,
    ast.While: lambda cx, node: loops.run_while(cx, node, run_block),
}
