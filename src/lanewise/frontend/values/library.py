"""Calls the functions that Lanewise writes in its own kernel language."""

import functools
from collections.abc import Callable

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.ir import Block, Callee, Routine, Value
from lanewise.language.mathlib import COMPLEX_FUNCTIONS, FUNCTIONS
from lanewise.language.mathlib.slopes import SLOPES

from .classes import Scalar, Term, as_variable, known_value, number_kind
from .conversions import as_working, convert, real_and_imaginary, scalar
from .joins import Layout, build, flatten, layout_of, leaves
from .kinds import PART_TYPE, REAL_KIND, Kind, typed, working_kind

_ROUTINES = {*FUNCTIONS.values(), *COMPLEX_FUNCTIONS.values()}
"""These become `call` operations. The rest of the library is inlined."""


def call_library(cx: Context, function: Callable[..., Term], *args: Term) -> Term:
    """Compiles a call of `function`, or runs it here if its arguments are known, which gives the same bits."""
    known = [known_value(arg) for arg in args]
    if not any(type(arg) is Scalar for arg in known):
        with np.errstate(all="ignore"):
            return function(*known)
    if function not in _ROUTINES:
        return cx.call(function, *args)
    operands = [scalar(arg) for arg in args]
    routine, layout = _routine(cx, function, tuple(operand.kind for operand in operands))
    values = [operand.value for operand in operands]
    results = enumerate(routine.body.yields)
    return build(layout, iter([cx.pure("call", *values, type=v.type, attr=Callee(routine, k)) for k, v in results]))


def _routine(cx: Context, function: Callable[..., Term], kinds: tuple[Kind, ...]) -> tuple[Routine, Layout]:
    """The function for arguments of these kinds, and the layout of its result."""
    if (function, kinds) not in cx.routines:
        body, layout = _block_of(cx, function, kinds)
        routine = Routine(function.__name__, body)
        if function in SLOPES:
            given = *kinds, *(leaf for leaf in leaves(layout) if isinstance(leaf, type))
            routine.slopes = functools.cache(functools.partial(_slopes, cx.later, SLOPES[function], given))
        cx.routines[function, kinds] = routine, layout
    found: tuple[Routine, Layout] = cx.routines[function, kinds]
    return found


def _slopes(start: Callable[[], Context], rule: Callable[..., Term], kinds: tuple[Kind, ...]) -> Block:
    """Only a pass that differentiates asks for it."""
    cx = start()
    cx.active_calls.append(None)  # The rule is no kernel.
    return _block_of(cx, rule, kinds)[0]


def _block_of(cx: Context, function: Callable[..., Term], kinds: tuple[Kind, ...]) -> tuple[Block, Layout]:
    with cx.inside(Block([Value(PART_TYPE[kind]) for kind in kinds])) as body:
        result = as_variable(cx.call(function, *map(Scalar, kinds, zip(body.params, strict=True))))
        body.yields = flatten(cx, result, layout_of(result))
    return body, layout_of(result)


def real_function(cx: Context, name: str, kind: Kind, *args: Term, extra: tuple[Term, ...] = ()) -> Term:
    """The math library's `name` of `args`, as floats of `kind`."""
    return on_floats(cx, FUNCTIONS[name], kind, *args, extra=extra)


def on_floats(
    cx: Context, function: Callable[..., Term], kind: Kind, *args: Term, extra: tuple[Term, ...] = ()
) -> Term:
    """Calls a library function that is written for `float32` and `float64`, on floats of any kind."""
    working = typed(working_kind(kind))
    operands = [convert(cx, as_working(cx, arg, kind), working) for arg in args]
    result = call_library(cx, function, *operands, *extra)

    def restore(part: Term) -> Scalar:
        found = number_kind(part)
        return convert(cx, part, kind if found in (working, float) else found, explicit=True)

    return tuple(map(restore, result)) if type(result) is tuple else restore(result)


def complex_function(cx: Context, name: str, kind: Kind, *args: Term) -> Scalar:
    if name not in COMPLEX_FUNCTIONS:
        raise Refusal(f"Kernels have no `{name}` of complex numbers: compute it from .real and .imag.")
    parts = [part for arg in args for part in real_and_imaginary(convert(cx, arg, kind))]
    result = on_floats(cx, COMPLEX_FUNCTIONS[name], REAL_KIND[kind], *parts)
    return Scalar(kind, tuple(part.value for part in result)) if type(result) is tuple else scalar(result)
