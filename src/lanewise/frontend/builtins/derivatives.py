"""`lw.grad` and its kin. They only mark the code; `transforms/autodiff/` takes the derivatives."""

import functools
import inspect
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

from lanewise.frontend.arrays.floats import DerivativeCells, Float, changed, floats, mapped, paired
from lanewise.frontend.context import Context
from lanewise.frontend.control.flow import nested
from lanewise.frontend.objects.captures import lift
from lanewise.frontend.objects.watching import read_attribute
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.frontend.values.classes import (
    Array,
    Handler,
    Instance,
    Scalar,
    Term,
    Variables,
    category_of,
    describe,
    known_value,
    sequence_items,
)
from lanewise.frontend.values.conversions import convert, scalar
from lanewise.frontend.values.kinds import CATEGORY
from lanewise.frontend.values.library import real_function
from lanewise.ir import BOOL, Block, Value, const
from lanewise.ir.refusals import gradient_error
from lanewise.language import derivatives, intrinsics
from lanewise.language.derivatives import CustomVjp, Gradient

from .registry import compiles


def derivative_handler(callee: Term) -> Callable[..., Term] | None:
    """For what `lw.grad` and `lw.custom_vjp` gave outside the kernel."""
    if type(callee) is Gradient:
        options = callee.argnums, callee.has_aux, callee.gives_value
        return lambda cx, /, *args, **keywords: _gradient(
            lift(cx, callee.function, "f"), *options, cx, *args, **keywords
        )
    return functools.partial(_call_custom, callee) if type(callee) is CustomVjp else None


def _make_gradient(
    gives_value: bool, cx: Context, f: Term, argnums: Term = 0, *, has_aux: Term = False, memory: Term = None
) -> Handler:
    items = sequence_items(argnums)
    places = tuple(map(known_value, (argnums,) if items is None else items))
    if any(type(place) is not int for place in places) or type(known_value(has_aux)) is not bool:
        raise Refusal("argnums and has_aux must be constants in a kernel: write a position, and True or False.")
    chosen = cast(int | tuple[int, ...], places[0] if items is None else places)
    return Handler(functools.partial(_gradient, f, chosen, bool(known_value(has_aux)), gives_value))


compiles(derivatives.grad)(functools.partial(_make_gradient, False))
compiles(derivatives.value_and_grad)(functools.partial(_make_gradient, True))


def _gradient(
    f: Term,
    argnums: int | tuple[int, ...],
    has_aux: bool,
    gives_value: bool,
    cx: Context,
    /,
    *args: Term,
    **keywords: Term,
) -> Term:
    places = [argnums] if isinstance(argnums, int) else argnums
    if not all(-len(args) <= place < len(args) for place in places):
        raise gradient_error(f"argnums={argnums} is past the {len(args)} positional arguments: pass more.", cx.site)
    distinct = sorted({place % len(args) for place in places})

    def run(*chosen: Term) -> tuple[Term, Term]:
        given = dict(enumerate(args)) | dict(zip(distinct, chosen, strict=True))
        result = cx.call(f, *given.values(), **keywords)
        parts = sequence_items(result) if has_aux else (result, None)
        if parts is None or len(parts) != 2:
            raise gradient_error(f"With has_aux, the function gives {describe(result)}: return (result, aux).", cx.site)
        if category_of(parts[0]) != "f":
            problem = f"lw.grad needs a function whose result is a real number, and this gives {describe(parts[0])}"
            raise gradient_error(f"{problem}: return one float, such as a sum, or use lw.vjp.", cx.site)
        return parts[0], parts[1]

    result, aux, pullback = _watched(cx, run, tuple(args[place] for place in distinct))
    found = dict(zip(distinct, pullback(cx, 1.0), strict=True))
    slopes = tuple(found[place % len(args)] for place in places)
    slope = slopes[0] if isinstance(argnums, int) else slopes
    return ((result, aux) if has_aux else result, slope) if gives_value else (slope, aux) if has_aux else slope


@compiles(derivatives.vjp)
def _vjp(cx: Context, f: Term, *primals: Term, memory: Term = None) -> Term:
    result, _, pullback = _watched(cx, lambda *given: (cx.call(f, *given), None), primals)
    return result, Handler(pullback)


def _watched(
    cx: Context, run: Callable[..., tuple[Term, Term]], primals: tuple[Term, ...]
) -> tuple[Term, Term, Callable[[Context, Term], tuple[Term, ...]]]:
    """`run` gives the result, and anything else. This gives both, and the pullback."""
    inputs = _cells_for(cx, _differentiable(cx, primals))
    token = cx.emit("watch", [], [BOOL]).result
    result, rest = run(*_sourced(cx, token, inputs, primals))
    outputs = _sunk(cx, token, result)
    cx.emit("unwatch", [token])

    def pullback(cx: Context, cotangent: Term) -> tuple[Term, ...]:
        _put(cx, outputs, result, cotangent)
        _put(cx, inputs, primals, None)
        _touch(cx, token, inputs + outputs)
        cx.emit("pull", [token])
        _touch(cx, token, inputs + outputs)
        return tuple(_got(cx, rest, primal) for rest in [iter(inputs)] for primal in primals)

    return result, rest, pullback


@compiles(derivatives.jvp)
def _jvp(cx: Context, f: Term, primals: Term, tangents: Term) -> Term:
    if (given := sequence_items(primals)) is None or sequence_items(tangents) is None:
        raise gradient_error("lw.jvp takes a tuple of primals and one of tangents: write (x,) for one.", cx.site)
    inputs = _cells_for(cx, _differentiable(cx, given))
    _put(cx, inputs, given, tangents)
    token = cx.emit("watch", [], [BOOL]).result
    result = cx.call(f, *_sourced(cx, token, inputs, given))
    outputs = _sunk(cx, token, result)
    cx.emit("push", [token])
    return result, _got(cx, iter(outputs), result)


def _differentiable(cx: Context, primals: tuple[Term, ...]) -> tuple[Term, ...]:
    for primal in primals:
        if type(primal) is Instance or any(CATEGORY[leaf.kind] == "c" for leaf in floats(primal)):
            problem = f"Only real numbers, arrays, and tuples or records of them have gradients, not {describe(primal)}"
            raise gradient_error(f"{problem}: pass its real parts as arguments.", cx.site)
    return primals


def _cells_for(cx: Context, value: Term) -> list[DerivativeCells]:
    return [DerivativeCells(cx, leaf) for leaf in floats(value)]


def _sourced(cx: Context, token: Value, cells: Iterable[DerivativeCells], values: tuple[Term, ...]) -> list[Term]:
    rest = iter(cells)
    return [mapped(lambda leaf: next(rest).source(cx, token, leaf), value) for value in values]


def _sunk(cx: Context, token: Value, value: Term) -> list[DerivativeCells]:
    cells = _cells_for(cx, value)
    for own, leaf in zip(cells, floats(value), strict=True):
        own.sink(cx, token, leaf)
    return cells


def _put(cx: Context, cells: Sequence[DerivativeCells], model: Term, derivative: Term) -> None:
    for own, (_, part) in zip(cells, paired(model, derivative), strict=True):
        own.put(cx, part)


def _got(cx: Context, cells: Iterator[DerivativeCells], model: Term) -> Term:
    return mapped(lambda _: next(cells).get(cx), model, keeps_rest=False)


def _touch(cx: Context, token: Value, cells: Iterable[DerivativeCells]) -> None:
    for own in cells:
        cx.emit("touch", [token], attr=own.buffer)


@compiles(derivatives.stop_gradient)
def _stop_gradient(cx: Context, value: Term) -> Term:
    def stopped(leaf: Float) -> Term:
        if not isinstance(known := known_value(leaf), Scalar | Array):
            return known
        return changed(cx, leaf, lambda index, cell, part: cx.pure("graft", part, const(part.type, 0)))

    return mapped(stopped, value)


@compiles(derivatives.custom_vjp)
def _custom_vjp(cx: Context, f: Term) -> Term:
    raise Refusal("lw.custom_vjp cannot be called in a kernel: make the function and its rule outside.")


def _call_custom(rule: CustomVjp[..., object], cx: Context, /, *args: Term, **keywords: Term) -> Term:
    """The function runs on arguments without derivatives. A sweep back runs both halves of the rule."""
    function, forward, backward = (read_attribute(cx, rule, name) for name in ("function", "forward", "backward"))
    args = _positional(cx, function, args, keywords)
    if rule in cx.open_rules:  # Most forward halves call the function itself.
        return cx.call(function, *args)
    token = cx.emit("sweeping", [], [BOOL]).result
    kept_args = [mapped(lambda leaf: changed(cx, leaf, lambda index, cell, part: part), arg) for arg in args]
    inputs = _sunk(cx, token, tuple(kept_args))
    result = cx.call(function, *(_stop_gradient(cx, arg) for arg in args))
    if forward is None or backward is None:
        return result  # A sweep back that finds no `if` for the sinks refuses.
    outputs = _cells_for(cx, result)
    cx.open_rules.append(rule)
    try:
        with nested(cx, block := Block()):
            halves = sequence_items(cx.call(lift(cx, forward, "forward"), *kept_args))
            if halves is None or len(halves) != 2:
                raise gradient_error("The forward half of an lw.custom_vjp must return (result, kept).", cx.site)
            slopes = cx.call(lift(cx, backward, "backward"), halves[1], _got(cx, iter(outputs), result))
            _put(cx, inputs, args, slopes)
            _put(cx, outputs, result, None)
    except Unreachable:
        pass
    finally:
        cx.open_rules.pop()
    cx.branch(token, block, Block())
    return _sourced(cx, token, outputs, (result,))[0]


def _positional(cx: Context, function: Term, args: tuple[Term, ...], keywords: Variables) -> tuple[Term, ...]:
    if not isinstance(function, types.FunctionType):
        return args
    try:
        bound = (signature := inspect.signature(function)).bind(*args, **keywords)
    except TypeError as error:
        raise Refusal(f"{function.__name__} does not take these arguments ({error}): correct the call.") from None
    read_attribute(cx, function, "__defaults__")
    for name, parameter in signature.parameters.items():
        if name not in bound.arguments and parameter.default is not parameter.empty:
            bound.arguments[name] = lift(cx, parameter.default, name)
    if bound.kwargs:
        raise Refusal(f"{function.__name__} is an lw.custom_vjp, whose rule takes no keywords: make them positional.")
    return bound.args


@compiles(intrinsics.graft)
def _graft(cx: Context, value: Term, follower: Term) -> Scalar:
    own = scalar(value)
    return Scalar(own.kind, (cx.pure("graft", own.value, convert(cx, follower, own.kind).value),))


@compiles(intrinsics.once)
def _once(cx: Context, x: Term) -> Scalar:
    return Scalar(scalar(x).kind, (cx.pure("once", scalar(x).value),))


compiles(intrinsics.is_followed)(lambda cx: Scalar(bool, (cx.pure("followed", type=BOOL),)))
compiles(intrinsics.is_pushed)(lambda cx, a: Scalar(bool, (cx.pure("pushed", type=BOOL),)))
compiles(intrinsics.routine)(lambda cx, name, x: real_function(cx, name, x.kind, x))
