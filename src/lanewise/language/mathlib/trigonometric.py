"""Sine, cosine, tangent, and their inverses."""

import math

import numpy as np

from lanewise.language.intrinsics import fast_math, select
from lanewise.language.scalars import bitcast, fma

from .coefficients import ARCSIN, ARCTAN, COS, PI, POSITIVE_PI, SIN, TAN, WIDE_SIN
from .formats import INF, Integer, Real, at_least, bits_of, flip_sign, format_of, is_single, pick, polynomial, signbit
from .huge_angles import reduce_huge

HUGE_ANGLE = (2.0**18, 2.0**30)
"""Up to this size, pi in three floats is precise enough."""


def sin(x: Real) -> Real:
    if not is_single(x):
        quarters, r = _reduce_by_quarter_turns(abs(x))
        return flip_sign(_sine_in_quadrant(quarters, r), bits_of(x))
    halves, n = _round_product(x, 1 / math.pi)
    r = _subtract_multiple(x, n, 1.0)
    if abs(x) > pick(x, HUGE_ANGLE):
        halves, r = reduce_huge(abs(x), 1, 0)
        r = flip_sign(r, bits_of(x))
    return _negate_if_odd(central_sin(r), halves)


def cos(x: Real) -> Real:
    size = abs(x)
    if not is_single(x):
        quarters, r = _reduce_by_quarter_turns(size)
        return _sine_in_quadrant(quarters + 1, r)
    # Floats from 2**23 up are whole, so `shifted` is 2**23 + floor(size / pi), and `n` a half more than that floor.
    shifted = at_least(fma(size, 1 / math.pi, 2.0**23 - 0.5), 2.0**23)
    n = shifted - (2.0**23 - 0.5)
    halves, r = bits_of(shifted), -_subtract_multiple(size, n, 1.0)
    if size > pick(x, HUGE_ANGLE):
        halves, r = reduce_huge(size, 1, 1)
    return _negate_if_odd(central_sin(r), halves)


def central_sin(r: Real) -> Real:
    """For an `r` no larger than pi / 2. In `float64` it may be 3 ULP off, which is too much for `sin`."""
    if is_single(r):
        return _odd_series(r, WIDE_SIN)
    return 2 * _odd_series(0.5 * r, SIN) * _cos_near_zero(0.5 * r)


def tan(x: Real) -> Real:
    quarters, r = _reduce_by_quarter_turns(abs(x))
    tangent = _odd_series(r, TAN)
    return flip_sign(select(quarters & 1 == 0, tangent, -1 / tangent), bits_of(x))


def arcsin(x: Real) -> Real:
    is_central, angle = _arcsin_folded(abs(x))
    return flip_sign(select(is_central, angle, _add_eighth_turns(-2 * angle, x.dtype.type(2))), bits_of(x))


def arccos(x: Real) -> Real:
    is_central, angle = _arcsin_folded(abs(x))
    eighths = select(is_central, 2.0, select(x < 0, x.dtype.type(4), 0.0))
    return _add_eighth_turns(flip_sign(select(is_central, -angle, 2 * angle), bits_of(x)), eighths)


def arctan(x: Real) -> Real:
    eighths, angle = _first_quadrant(abs(x), x.dtype.type(1))
    return flip_sign(_add_eighth_turns(angle, eighths), bits_of(x))


def arctan2(y: Real, x: Real) -> Real:
    rise, run = abs(y), abs(x)
    total = rise + run
    if (total == 0) | (total == INF):
        # The same direction, with a length that neither overflows nor leaves 0 / 0.
        both_infinite = (rise == INF) & (run == INF)
        rise = select(both_infinite, 1.0, 0.5 * rise)
        run = select(both_infinite | (total == 0), 1.0, 0.5 * run)
    eighths, angle = _first_quadrant(rise, run)
    eighths = select(signbit(x), 4 - eighths, eighths)
    return flip_sign(_add_eighth_turns(flip_sign(angle, bits_of(x)), eighths), bits_of(y))


def degrees(x: Real) -> Real:
    return x * (x.dtype.type(180) / math.pi)


def radians(x: Real) -> Real:
    return x * (x.dtype.type(math.pi) / 180)


def _odd_series(r: Real, pair: tuple[tuple[float, ...], tuple[float, ...]]) -> Real:
    square = r * r
    # Adding 0.0 makes the cube of -0.0 positive, so that the sine's negative term leaves -0.0 as it is.
    return fma(fma(r, square, 0.0), polynomial(square, pair), r)


def _round_product(x: Real, factor: float) -> tuple[Integer, Real]:
    """The whole number nearest `x * factor`: an integer with its last bits, and the float."""
    shifter = 1.5 * 2.0 ** format_of(x).fraction_bits
    shifted = fma(x, factor, shifter)
    return bits_of(shifted), shifted - shifter


def _subtract_multiple(x: Real, n: Real, fraction_of_pi: float) -> Real:
    """`x - n * fraction_of_pi * pi`. The parts of pi are positive, which keeps the sign of a zero."""
    high, middle, low = pick(x, POSITIVE_PI)
    r = fma(n, -fraction_of_pi * middle, fma(n, -fraction_of_pi * high, x))
    return r if fast_math() else fma(n, -fraction_of_pi * low, r)


def _reduce_by_quarter_turns(size: Real) -> tuple[Integer, Real]:
    quarters, n = _round_product(size, 2 / math.pi)
    r = _subtract_multiple(size, n, 0.5)
    if size > pick(size, HUGE_ANGLE):
        quarters, r = reduce_huge(size, 2, 0)
    return quarters, r


def _negate_if_odd(x: Real, count: Integer) -> Real:
    return bitcast(bits_of(x) ^ count << format_of(x).width - 1, x.dtype)


def _cos_near_zero(r: Real) -> Real:
    square = r * r
    return fma(square, polynomial(square, COS), 1.0)


def _sine_in_quadrant(quarters: Integer, r: Real) -> Real:
    value = select(quarters & 1 == 0, _odd_series(r, SIN), _cos_near_zero(r))
    return flip_sign(value, quarters << format_of(r).width - 2)


def _add_eighth_turns(angle: Real, eighths: Real) -> Real:
    high, low = pick(angle, PI)
    return fma(eighths, high / 4, fma(eighths, low / 4, angle))


def _arcsin_folded(size: Real) -> tuple[bool, Real]:
    """Whether `size` is at most 1/2; and its arcsine if so, else half its arccosine."""
    is_central = size <= 0.5
    square = select(is_central, size * size, fma(size, -0.5, 0.5))
    sine = select(is_central, size, np.sqrt(square))
    return is_central, fma(sine * square, polynomial(square, ARCSIN), sine)


def _first_quadrant(rise: Real, run: Real) -> tuple[Real, Real]:
    """A direction, as the nearest of 0, 1 or 2 eighth turns and an angle from there whose tangent is at most 1/2."""
    is_flat, is_steep = 2 * rise < run, 2 * run < rise
    across = select(is_flat, rise, select(is_steep, -run, rise - run))
    along = select(is_flat, run, select(is_steep, rise, rise + run))
    eighths = select(is_flat, 0.0, select(is_steep, run.dtype.type(2), 1.0))
    return eighths, _odd_series(across / along, ARCTAN)
