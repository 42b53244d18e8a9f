"""The `operator` module, and the built-in functions that stand for operators."""

import operator
from collections.abc import Callable
from functools import partial

from lanewise.frontend.arrays.indexes import whole_number
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal, fold
from lanewise.frontend.values import arithmetic, operators
from lanewise.frontend.values.arithmetic import SYMBOLS
from lanewise.frontend.values.classes import Bound, Handler, Term, is_plain, kind_of
from lanewise.frontend.values.comparisons import MIRRORED
from lanewise.frontend.values.conversions import convert, scalar
from lanewise.frontend.values.operators import as_bool, truth
from lanewise.language import routines

from .numbers import cast
from .registry import compiles


def _binary(operation: Callable[..., Term], in_place: bool, cx: Context, a: Term, b: Term, /) -> Term:
    return operators.binary(cx, operation, a, b, in_place)


def _unary(operation: Callable[..., Term], cx: Context, a: Term, /) -> Term:
    return operators.unary(cx, operation, a)


def _comparison(operation: Callable[..., Term], cx: Context, a: Term, b: Term, /) -> Term:
    return operators.compare(cx, operation, a, b)


for _operation in SYMBOLS:
    if _operation in MIRRORED:
        compiles(_operation)(partial(_comparison, _operation))
    elif _operation in (operator.neg, operator.pos, operator.invert, operator.abs):
        compiles(_operation)(partial(_unary, _operation))
    else:
        compiles(_operation)(partial(_binary, _operation, False))
        if _in_place := getattr(operator, f"i{_operation.__name__.rstrip('_')}", None):
            compiles(_in_place)(partial(_binary, _operation, True))
compiles(abs)(partial(_unary, operator.abs))
compiles(operator.inv)(partial(_unary, operator.invert))
compiles(operator.truth)(partial(cast, bool))
compiles(operator.not_)(lambda cx, a, /: as_bool(operators.negated(cx, truth(cx, a))))
compiles(operator.index)(lambda cx, a, /: cast(int, cx, whole_number(a, "The argument of operator.index")))
compiles(operator.is_)(lambda cx, a, b, /: as_bool(operators.identical(cx, a, b)))
compiles(operator.is_not)(lambda cx, a, b, /: as_bool(operators.negated(cx, operators.identical(cx, a, b))))
compiles(operator.contains)(lambda cx, a, b, /: as_bool(operators.contains(cx, a, b)))
compiles(operator.setitem)(operators.set_item)
compiles(operator.getitem)(lambda cx, a, b, /: operators.subscript(cx, a, b))


@compiles(pow)
def _pow(cx: Context, base: Term, exp: Term, mod: Term = None) -> Term:
    if mod is None:
        return operators.binary(cx, operator.pow, base, exp)
    if any(kind_of(value) is not int for value in (base, exp, mod)):
        raise Refusal("pow() with a modulus takes Python ints: convert each with int(...).")
    if is_plain((base, exp, mod)):
        return fold(pow, base, exp, mod)
    arithmetic.require_not_negative(cx, exp, "exponent")
    cx.require(convert(cx, mod, bool).value, ValueError, "pow() 3rd argument cannot be 0")
    return cx.call(routines.modular_power, *map(scalar, (base, exp, mod)))


@compiles(operator.itemgetter)
def _itemgetter(cx: Context, index: Term, /) -> Bound:
    return Bound(Handler(lambda cx, index, container: operators.subscript(cx, container, index)), (index,))
