"""Operators and ufuncs on dates and durations. NumPy itself says in which unit they meet."""

import datetime
import operator
from collections.abc import Callable

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.language import times

from .classes import Scalar, Term, class_of, describe, number_kind
from .conversions import convert, scalar
from .kinds import CATEGORY, is_time, name_of, ufunc_kinds

_UFUNCS: dict[Callable[..., Term], np.ufunc] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.truediv: np.divide,
    operator.floordiv: np.floor_divide, operator.mod: np.remainder, operator.neg: np.negative,
    operator.pos: np.positive, operator.abs: np.absolute, operator.eq: np.equal, operator.ne: np.not_equal,
    operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater, operator.ge: np.greater_equal,
}  # fmt: skip


def has_time(*numbers: Term) -> bool:
    return any(type(number) is Scalar and is_time(number.kind) for number in numbers)


def refuse_python_times(*operands: Term) -> None:
    """Their operators are not NumPy's, so they are not taken in silence."""
    for operand in operands:
        if issubclass(kind := class_of(operand), (datetime.date, datetime.timedelta)):
            maker = "np.datetime64" if issubclass(kind, datetime.date) else "np.timedelta64"
            remedy = "its .to_numpy()" if hasattr(kind, "to_numpy") else f"{maker}(...) of it"
            raise Refusal(f"A kernel computes with NumPy's times, not with {describe(operand)}: pass {remedy}.")


def on_times(cx: Context, function: Callable[..., Term], title: str, *operands: Term) -> Term:
    """`function` is an operator or a ufunc."""
    if function is np.divmod:
        return on_times(cx, np.floor_divide, title, *operands), on_times(cx, np.remainder, title, *operands)
    given, ufunc = tuple(map(number_kind, operands)), _UFUNCS.get(function, function)
    kinds = isinstance(ufunc, np.ufunc) and ufunc_kinds(ufunc, *given) or ()
    categories = "".join(CATEGORY[kind].lower() for kind in kinds[:-1])
    if (routine := times.UFUNCS.get((ufunc.__name__, categories))) is None:
        are_times = len(given) > 1 and all(map(is_time, given))
        advice = "give them units that can be combined" if are_times else "make it a number or a time"
        raise Refusal(f"{title} does not take {' and '.join(map(name_of, given))}: {advice}, with .astype().")
    converted = (convert(cx, operand, kind) for operand, kind in zip(operands, kinds, strict=False))
    result = cx.call(routine, *(Scalar(np.int64, x.parts) if is_time(x.kind) else x for x in converted))
    return Scalar(kinds[-1], scalar(result).parts)
