"""NumPy's arithmetic on dates and durations, as `int64` counts of ticks. No function here branches."""

import numpy as np

from .hints import Number
from .intrinsics import select

NOT_A_TIME = -(2**63)
_SIGN_IS_FLOAT = np.sign(np.timedelta64(1, "s")).dtype.kind == "f"
"""Older NumPy gives a duration."""
DAYS_IN_ERA, MONTHS_IN_ERA = 146097, 4800
"""The calendar repeats after an era of 400 years."""
_EPOCH_DAY, _EPOCH_MONTH = 719468, 1970 * 12 - 2
"""From March of the year 0. In a year that starts with March, the leap day comes last."""


def is_missing(a: Number, b: Number = 0) -> Number:
    return (a == NOT_A_TIME) | (b == NOT_A_TIME)


def unless_missing(a: Number, b: Number, ticks: Number) -> Number:
    return select(is_missing(a, b), NOT_A_TIME, ticks)


def from_float(x: Number) -> Number:
    return select(abs(x) < 2.0**63, np.int64(x), NOT_A_TIME)


def truncated_quotient(ticks: Number, divisor: Number) -> Number:
    floored = ticks // divisor
    quotient = floored + np.int64((floored < 0) & (floored * divisor != ticks))
    return select(divisor == 0, NOT_A_TIME, unless_missing(ticks, 0, quotient))


def rescaled(ticks: Number, numerator: int, denominator: int) -> Number:
    return ticks * numerator // denominator


def days_of_months(months: Number) -> Number:
    """Both count from 1970."""
    era, month = divmod(months + _EPOCH_MONTH, MONTHS_IN_ERA)
    year, month = divmod(month, 12)
    return era * DAYS_IN_ERA + _days_before(year) + (153 * month + 2) // 5 - _EPOCH_DAY


def months_of_days(days: Number) -> Number:
    era, day = divmod(days + _EPOCH_DAY, DAYS_IN_ERA)
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    return era * MONTHS_IN_ERA + year * 12 + (5 * (day - _days_before(year)) + 2) // 153 - _EPOCH_MONTH


def _days_before(year_of_era: Number) -> Number:
    return 365 * year_of_era + year_of_era // 4 - year_of_era // 100


UFUNCS = {
    ("add", "mm"): lambda a, b: unless_missing(a, b, a + b),
    ("subtract", "mm"): lambda a, b: unless_missing(a, b, a - b),
    ("multiply", "mi"): lambda a, n: unless_missing(a, 0, a * n),
    ("multiply", "im"): lambda n, a: unless_missing(a, 0, a * n),
    ("multiply", "mf"): lambda a, x: unless_missing(a, 0, from_float(a * x)),
    ("multiply", "fm"): lambda x, a: unless_missing(a, 0, from_float(x * a)),
    ("divide", "mi"): truncated_quotient,
    ("divide", "mf"): lambda a, x: unless_missing(a, 0, from_float(a / x)),
    ("divide", "mm"): lambda a, b: select(is_missing(a, b), np.nan, np.float64(a) / np.float64(b)),
    ("floor_divide", "mi"): truncated_quotient,
    ("floor_divide", "mf"): lambda a, x: unless_missing(a, 0, from_float(a / x)),
    ("floor_divide", "mm"): lambda a, b: select(is_missing(a, b) | (b == 0), 0, a // b),
    ("remainder", "mm"): lambda a, b: select(b == 0, NOT_A_TIME, unless_missing(a, b, a % b)),
    ("equal", "mm"): lambda a, b: (a == b) & ~is_missing(a),
    ("not_equal", "mm"): lambda a, b: (a != b) | is_missing(a),
    ("less", "mm"): lambda a, b: (a < b) & ~is_missing(a),
    ("less_equal", "mm"): lambda a, b: (a <= b) & ~is_missing(a),
    ("greater", "mm"): lambda a, b: (a > b) & ~is_missing(b),
    ("greater_equal", "mm"): lambda a, b: (a >= b) & ~is_missing(b),
    ("minimum", "mm"): np.minimum,
    ("maximum", "mm"): lambda a, b: unless_missing(a, b, np.maximum(a, b)),
    ("fmin", "mm"): lambda a, b: select(is_missing(a, b), np.maximum(a, b), np.minimum(a, b)),
    ("fmax", "mm"): np.maximum,
    ("negative", "m"): np.negative,
    ("positive", "m"): np.positive,
    ("absolute", "m"): np.absolute,
    ("sign", "m"): (lambda a: select(is_missing(a), np.nan, np.float64(np.sign(a)))) if _SIGN_IS_FLOAT else np.sign,
    ("isnat", "m"): is_missing,
    ("isnan", "m"): is_missing,
    ("isfinite", "m"): lambda a: ~is_missing(a),
    ("isinf", "m"): lambda a: np.False_,
}
"""By a ufunc's name and its operands, once they have one unit: m is a date or a duration, i an integer, f a float."""
