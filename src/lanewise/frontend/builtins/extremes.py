"""Python's `min` and `max`."""

import functools
import operator
from functools import partial

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.objects.structure import MISSING
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values import operators
from lanewise.frontend.values.arithmetic import Operator
from lanewise.frontend.values.classes import (
    Scalar,
    Term,
    category_of,
    is_number,
    is_plain,
    kind_of,
    known_value,
    number_kind,
)
from lanewise.frontend.values.conversions import convert
from lanewise.frontend.values.iterables import items_of
from lanewise.frontend.values.kinds import CATEGORY, PART_TYPE, promoted
from lanewise.frontend.values.operators import truth

from .folds import combine
from .registry import compiles


def _extreme(code: str, cx: Context, *values: Term, key: Term = None, default: Term = MISSING) -> Term:
    """As in Python, the first of equal values wins, and so does a first NaN."""
    if not values or len(values) == 1 and is_number(values[0]):
        raise Refusal(f"{code}() of one number has nothing to compare it with: give it two, or a tuple.")
    beats, user = operator.lt if code == "min" else operator.gt, f"{code}()"

    def better(best: Term, other: Term) -> Term:
        if kind_of(best) and kind_of(other):
            return _better_number(cx, code, beats, best, other)
        keys = (other, best) if key is None else (items_of(cx, pair, user)[0] for pair in (other, best))
        wins = truth(cx, operators.compare(cx, beats, *keys))
        return choose(cx, wins, lambda: other, lambda: best, f"The result of {user}")

    def prepare(item: Term) -> Term:
        return item if key is None else (cx.call(key, item), item)

    def finish(best: Term) -> Term:
        return best if key is None else items_of(cx, best, user)[1]

    if len(values) > 1:
        return finish(functools.reduce(better, map(prepare, values)))
    return combine(cx, values[0], better, user, prepare=prepare, finish=finish, default=default)


def _better_number(cx: Context, code: str, beats: Operator, best: Term, other: Term) -> Term:
    pair = (best, other)
    if not is_plain(pair) and category_of(best) == category_of(other) == "i":
        kinds = [number_kind(value) for value in pair]
        kind = promoted(*kinds)
        limits = PART_TYPE[kind]
        # A Python int needs to fit the other's type only if it wins.
        may_not_fit = any(
            own is int and not (type(value) is int and limits.min <= value <= limits.max)
            for own, value in zip(kinds, map(known_value, pair), strict=True)
        )
        if CATEGORY[kind] == "i" and not (may_not_fit and kind is np.uint64):
            working = int if may_not_fit else kind
            result = cx.pure(code, *(convert(cx, value, working).value for value in pair))
            return convert(cx, Scalar(working, (result,)), kind)
    wins = truth(cx, operators.compare(cx, beats, other, best))
    return choose(cx, wins, lambda: other, lambda: best, f"The result of {code}()")


compiles(min)(partial(_extreme, "min"))
compiles(max)(partial(_extreme, "max"))
