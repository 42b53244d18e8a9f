"""Python's `min` and `max`."""

import functools
import operator
from collections.abc import Iterator
from functools import partial

import numpy as np

from lanewise.frontend.arrays.indexes import ZERO
from lanewise.frontend.context import Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values import operators
from lanewise.frontend.values.arithmetic import Operator
from lanewise.frontend.values.classes import (
    Array,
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
from lanewise.language import routines

from .registry import compiles


def _extreme(code: str, cx: Context, *values: Term, key: Term = None) -> Term:
    """As in Python, the first of equal values wins, and so does a first NaN."""
    if len(values) == 1 and is_number(values[0]):
        raise Refusal(f"{code}() of one number has nothing to compare it with: give it two, or a tuple.")
    beats = operator.lt if code == "min" else operator.gt
    if len(values) == 1 and type(values[0]) is Array and len(values[0].shape) == 1 and key is None:
        cx.require(cx.pure("lt", ZERO, values[0].shape[0]), ValueError, f"{code}() of an empty array")
        return cx.call(routines.array_extreme, values[0], beats)
    items = items_of(cx, values[0], f"{code}()") if len(values) == 1 else values
    if not items:
        raise Refusal(f"{code}() has no values here: give it at least one.")
    if key is None and all(map(kind_of, items)):
        return functools.reduce(partial(_better_number, cx, code, beats), items)

    def better(best: tuple[Term, ...], other: tuple[Term, ...]) -> tuple[Term, ...]:
        wins = truth(cx, operators.compare(cx, beats, other[0], best[0]))
        return items_of(cx, choose(cx, wins, lambda: other, lambda: best, f"The result of {code}()"), code)

    pairs: Iterator[tuple[Term, ...]] = ((item if key is None else cx.call(key, item), item) for item in items)
    return functools.reduce(better, pairs)[1]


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
