"""Calls any callable value. Python functions are inlined."""

import ast
import functools
import inspect
import sys
import types
from collections.abc import Callable

from lanewise.frontend.builtins import handler_for
from lanewise.frontend.context import Context
from lanewise.frontend.limits import MAX_CALL_DEPTH
from lanewise.frontend.objects.captures import lift
from lanewise.frontend.objects.records import construct, method_of
from lanewise.frontend.objects.structure import MISSING, is_record_class
from lanewise.frontend.objects.watching import read_attribute, read_global, watch_state
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.source.definitions import Definition, definition_of, is_foreign_file, is_library
from lanewise.frontend.source.scopes import scope_of
from lanewise.frontend.values.classes import (
    Bound,
    Closure,
    Entries,
    Frame,
    Handler,
    Instance,
    Record,
    Term,
    Variables,
    describe,
)

from .expressions import evaluate
from .flow import Exit, Way, redirect, result_of
from .statements import returning, run_block
from .unsupported import refuse_syntax, why_not_callable

_FUNCTIONS = (Closure, Bound, Instance, types.FunctionType)


def call(cx: Context, callee: Term, /, *args: Term, **keywords: Term) -> Term:
    site, node = cx.site, cx.node
    try:
        return _dispatch(cx, callee, args, keywords)
    except Refusal:
        # The lines inside another package, which was not written for kernels, would only confuse.
        if not is_foreign_file(cx.site.filename) or is_foreign_file(site.filename):
            raise
    cx.site, cx.node = site, node
    raise Refusal(why_not_callable(cx, callee))


def _dispatch(cx: Context, callee: Term, args: tuple[Term, ...], keywords: Variables) -> Term:
    if type(callee) is Closure:
        return _inline(cx, callee, args, keywords)
    if type(callee) is Bound:
        return _dispatch(cx, callee.function, (*callee.args, *args), callee.keywords | keywords)
    handler = callee.function if type(callee) is Handler else handler_for(callee, args, keywords)
    if handler is not None:
        return _run_handler(cx, callee, handler, args, keywords)
    if isinstance(callee, types.FunctionType) and not _is_for_the_host(callee):
        return _inline(cx, callee, args, keywords)
    if isinstance(callee, type) and is_record_class(callee):
        return construct(cx, callee, args, keywords)
    if isinstance(callee, types.MethodType):
        return call(cx, callee.__func__, lift(cx, callee.__self__, "self"), *args, **keywords)
    if isinstance(callee, functools.partial) and not method_of(cx, callee, "__call__"):
        fixed = {name: lift(cx, value, name) for name, value in _keywords_of(cx, callee).items()}
        return call(cx, callee.func, *(lift(cx, arg, "partial") for arg in callee.args), *args, **(fixed | keywords))
    if type(callee).__module__.startswith(("lanewise", "functools")) and hasattr(callee, "__wrapped__"):
        return call(cx, read_attribute(cx, callee, "__wrapped__"), *args, **keywords)
    if isinstance(method := method_of(cx, callee, "__call__"), types.FunctionType) and not _is_for_the_host(method):
        return _dispatch(cx, method, (callee, *args), keywords)
    raise Refusal(why_not_callable(cx, callee))


def _keywords_of(cx: Context, partial: functools.partial[object]) -> dict[str, object]:
    """They are a dictionary, which may be edited in place."""

    def read() -> dict[str, object]:
        items = tuple(partial.keywords.items())
        watch_state(cx, lambda: tuple(partial.keywords.items()), items, "keywords", is_kept=True)
        return dict(items)

    return cx.reads.keep(partial, "fixed keywords", read)


def _run_handler(
    cx: Context, callee: Term, handler: Callable[..., Term], args: tuple[Term, ...], keywords: Variables
) -> Term:
    try:
        return handler(cx, *args, **keywords)
    except TypeError as error:
        if error.__traceback__ is not None and error.__traceback__.tb_next is not None:
            raise  # It came from inside the handler, not from binding its arguments.
    given = ", ".join([*map(describe, args), *(f"{name}=" for name in keywords)]) or "no arguments"
    name = getattr(callee, "__name__", "This method")
    raise Refusal(f"{name}() cannot be called with {given} in a kernel: check its arguments.")


def _is_for_the_host(function: types.FunctionType) -> bool:
    is_public = vars(sys.modules["lanewise"]).get(function.__name__) is function
    return is_public or str(function.__globals__.get("__name__")).partition(".")[0] in ("numpy", "random")


def _inline(cx: Context, callee: Closure | types.FunctionType, args: tuple[Term, ...], keywords: Variables) -> Term:
    if isinstance(callee, Closure):
        node, function, parent = callee.node, callee.frame.function, callee.frame
    else:
        node, function, parent = _definition(cx, callee), callee, None
    name = getattr(node, "name", "<lambda>")
    outer, site, origin = cx.frame, cx.site, cx.node
    variables = _bind(cx, callee, node, name, args, keywords)
    caller = site if any(cx.active_calls) else None
    chain = (*outer.chain, origin)
    frame = Frame(function, name, scope_of(node), variables, parent, caller, chain, is_library(function))
    cx.active_calls.append(None if frame.is_library else _entered(cx, callee, name, args))
    cx.spend()
    cx.frame = frame
    try:
        given = *args, *keywords, *keywords.values()
        result = cx.inline(callee, given, functools.partial(_run_body, cx, node))
    finally:
        cx.frame = outer
        cx.active_calls.pop()
    cx.site, cx.node = site, origin
    return result


def _definition(cx: Context, function: types.FunctionType) -> Definition:
    node = cx.once(("definition", function), lambda: definition_of(function))
    read_attribute(cx, function, "__code__")
    return node


def _entered(cx: Context, callee: Term, name: str, args: tuple[Term, ...]) -> tuple[Term, ...]:
    """A function may be inside itself for other functions or records, as `twice(lambda x: twice(f, x), v)` is."""
    key = callee, *(arg.kind if type(arg) is Record else arg for arg in args if isinstance(arg, (Record, *_FUNCTIONS)))
    if key in cx.active_calls:
        raise Refusal(
            f"{name} calls itself, and kernels have no recursion: use a loop, with an lw.private_array as a stack."
        )
    if len(cx.active_calls) > MAX_CALL_DEPTH:
        raise Refusal(
            f"Calls are nested over the limit of {MAX_CALL_DEPTH} deep here: replace any recursion by a loop."
        )
    return key


def _run_body(cx: Context, node: Definition) -> Term:
    if isinstance(node, ast.Lambda):
        cx.frame.statement_block = cx.block
        return evaluate(cx, node.body)
    if isinstance(node, ast.AsyncFunctionDef):
        refuse_syntax(cx, node)
    if cx.frame.scope.is_generator:
        if len(cx.active_calls) == 1:
            cx.at(next(inner for inner in ast.walk(node) if isinstance(inner, ast.Yield | ast.YieldFrom)))
            raise Refusal("A kernel itself cannot `yield`: loop over this function in another, and launch that.")
        return cx.start_generator(node, cx.frame)
    flow = run_block(cx, node.body)
    if Way.ONWARD in flow:
        cx.frame.variables = flow[Way.ONWARD].variables
        ending = Exit(returning(cx, None)[Way.RETURN].variables, flow[Way.ONWARD].flag)
        flow = redirect(cx, {**flow, Way.ONWARD: ending}, Way.ONWARD, Way.RETURN)
    exit = flow.get(Way.RETURN)
    if exit is not None:
        cx.frame.variables = exit.variables
    return result_of(exit, f"The result of {node.name}")


def _bind(
    cx: Context,
    callee: Closure | types.FunctionType,
    node: Definition,
    name: str,
    args: tuple[Term, ...],
    keywords: Variables,
) -> Variables:
    signature, positional = _signature(node)
    if not keywords and len(args) == len(positional) == len(signature.parameters):
        return dict(zip(positional, args, strict=True))
    try:
        variables = dict(signature.bind_partial(*args, **keywords).arguments)
    except TypeError as error:
        raise Refusal(f"{name}{signature} does not take these arguments ({error}): correct the call.") from None
    for parameter in signature.parameters.values():
        part = parameter.name
        if parameter.kind is parameter.VAR_KEYWORD:
            variables[part] = Entries(variables.get(part, {}))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            variables.setdefault(part, ())
        elif part not in variables:
            if (default := _default(cx, callee, positional, part)) is MISSING:
                raise Refusal(f"{name}{signature} is missing its argument `{part}`: pass it.")
            variables[part] = default if isinstance(callee, Closure) else lift(cx, default, part)
    return variables


def _default(cx: Context, callee: Closure | types.FunctionType, positional: tuple[str, ...], name: str) -> object:
    if name in positional:
        values = callee.defaults if isinstance(callee, Closure) else read_attribute(cx, callee, "__defaults__") or ()
        return dict(zip(reversed(positional), reversed(values), strict=False)).get(name, MISSING)
    if isinstance(callee, Closure):
        return callee.keyword_defaults.get(name, MISSING)
    return read_global(cx, read_attribute(cx, callee, "__kwdefaults__") or {}, name)


@functools.lru_cache(maxsize=4096)
def _signature(node: Definition) -> tuple[inspect.Signature, tuple[str, ...]]:
    """The parameters without their defaults, and the names of the positional ones."""
    arguments, kinds = node.args, inspect.Parameter
    groups = (
        (kinds.POSITIONAL_ONLY, arguments.posonlyargs),
        (kinds.POSITIONAL_OR_KEYWORD, arguments.args),
        (kinds.VAR_POSITIONAL, [arguments.vararg]),
        (kinds.KEYWORD_ONLY, arguments.kwonlyargs),
        (kinds.VAR_KEYWORD, [arguments.kwarg]),
    )
    parameters = [inspect.Parameter(part.arg, kind) for kind, parts in groups for part in parts if part is not None]
    return inspect.Signature(parameters), tuple(part.arg for part in (*arguments.posonlyargs, *arguments.args))
