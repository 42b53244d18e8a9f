"""Converts dates and durations: from one unit to another, and to and from numbers."""

import fractions
from collections.abc import Callable

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal, fold
from lanewise.language import times

from .classes import Scalar, Term
from .kinds import CATEGORY, DTYPES, WEAK, Kind, is_time, name_of

_DAY = fractions.Fraction(86400)
_MONTH = _DAY * times.DAYS_IN_ERA / times.MONTHS_IN_ERA
_SECONDS = {
    **{"Y": 12 * _MONTH, "M": _MONTH, "W": 7 * _DAY, "D": _DAY, "h": _DAY / 24, "m": _DAY / 1440},
    **{unit: fractions.Fraction(1, 1000**k) for k, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))},
}
"""A duration's years and months are the average ones."""


def convert_time(
    cx: Context, source: Scalar, kind: Kind, explicit: bool, convert: Callable[[Term, Kind], Scalar]
) -> Scalar:
    """`convert` is for plain numbers."""
    categories, ticks = CATEGORY[source.kind] + CATEGORY[kind], Scalar(np.int64, source.parts)
    if categories in ("mm", "MM"):
        return _in_unit(cx, source, kind)
    if categories[0] in "bi":
        return Scalar(kind, convert(source, np.int64).parts)
    if not explicit or kind in WEAK or "c" in categories:
        raise Refusal(
            f"A kernel does not take {name_of(source.kind)} as {name_of(kind)}: to count ticks, convert it with "
            ".astype(np.int64); or divide a duration by a unit, such as np.timedelta64(1, 's')."
        )
    if not is_time(kind):
        return convert(ticks, kind)
    ticks = ticks if is_time(source.kind) else convert(cx.call(times.from_float, convert(source, np.float64)), np.int64)
    return Scalar(kind, ticks.parts)


def _in_unit(cx: Context, source: Scalar, kind: Kind) -> Scalar:
    (old, old_count), (new, new_count) = (np.datetime_data(DTYPES[each].str) for each in (source.kind, kind))
    if "generic" in (old, new):
        return source if new == "generic" else Scalar(kind, source.parts)
    fold(np.zeros(1, DTYPES[source.kind]).astype, DTYPES[kind])  # NumPy refuses units that are too far apart.
    ticks = Scalar(np.int64, source.parts)
    old_length, new_length = _SECONDS[old] * old_count, _SECONDS[new] * new_count

    def rescaled(count: Term, ratio: fractions.Fraction) -> Term:
        return cx.call(times.rescaled, count, ratio.numerator, ratio.denominator)

    if CATEGORY[kind] == "M" and old in "YM" and new not in "YM":
        result = rescaled(cx.call(times.days_of_months, rescaled(ticks, old_length / _MONTH)), _DAY / new_length)
    elif CATEGORY[kind] == "M" and new in "YM" and old not in "YM":
        result = rescaled(cx.call(times.months_of_days, rescaled(ticks, old_length / _DAY)), _MONTH / new_length)
    else:
        result = rescaled(ticks, old_length / new_length)
    converted = cx.call(times.unless_missing, ticks, 0, result)
    assert type(converted) is Scalar
    return Scalar(kind, converted.parts)
