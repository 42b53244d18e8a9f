"""Exponentials and hyperbolic functions: a polynomial near zero, scaled by a power of two."""

import math

import numpy as np

from lanewise.language.intrinsics import fast_math, scale, select
from lanewise.language.scalars import fma

from .coefficients import COSH, EXP, EXP2, EXPM1, LN2, SINH
from .formats import Real, at_least, at_most, bits_of, flip_sign, format_of, is_single, pick, polynomial

LOG2_E = math.log2(math.e)
SATURATED = (160.0, 1100.0)
"""Past this size, `exp` and `exp2` are infinite or zero."""
OVERFLOW = (89.0, 710.0)
HYPERBOLIC_OVERFLOW = (89.5, 710.6)


def reduce_by_ln2(x: Real) -> tuple[Real, Real]:
    """A whole `n`, and `r` no larger than log(2) / 2, such that `x = n * log(2) + r`."""
    high, low = pick(x, LN2)
    n = np.rint(x * LOG2_E)
    r = fma(n, -high, x)
    if fast_math() and is_single(x):
        return n, r
    return n, fma(n, -low, r)


def expm1_near_zero(r: Real) -> Real:
    return fma(r * r, polynomial(r, EXPM1), r)


def exp2_in_range(x: Real) -> Real:
    """For an `x` no larger than `SATURATED`."""
    n = np.rint(x)
    r = x - n
    return scale(fma(r, polynomial(r, EXP2), 1.0), n)


def exp(x: Real) -> Real:
    limit = pick(x, SATURATED)
    n, r = reduce_by_ln2(at_most(at_least(x, -limit), limit))
    return scale(fma(r, polynomial(r, EXP), 1.0), n)


def exp2(x: Real) -> Real:
    limit = pick(x, SATURATED)
    return exp2_in_range(at_most(at_least(x, -limit), limit))


def expm1(x: Real) -> Real:
    n, r = reduce_by_ln2(at_most(at_least(x, -40.0), pick(x, OVERFLOW)))
    # 2**n itself may overflow where the result does not.
    half_power = scale(x.dtype.type(0.5), n)
    result = 2 * fma(half_power, expm1_near_zero(r), half_power - 0.5)
    return select(abs(x) < 2 * format_of(x).tiny, x, result)


def sinh(x: Real) -> Real:
    half_sinh, half_cosh, odd, even = _hyperbolic_terms(x)
    size = 2 * (half_sinh + fma(half_cosh, odd, half_sinh * even))
    return select(abs(x) < 2 * format_of(x).tiny, x, flip_sign(size, bits_of(x)))


def cosh(x: Real) -> Real:
    half_sinh, half_cosh, odd, even = _hyperbolic_terms(x)
    return 2 * (half_cosh + fma(half_sinh, odd, half_cosh * even))


def tanh(x: Real) -> Real:
    n, r = reduce_by_ln2(at_most(2 * abs(x), 40.0))
    power = scale(x.dtype.type(1), n)
    grown = fma(power, expm1_near_zero(r), power - 1)
    return flip_sign(grown / (grown + 2), bits_of(x))


def _hyperbolic_terms(x: Real) -> tuple[Real, Real, Real, Real]:
    """For `abs(x) = a + r`, with `a` a multiple of log(2): sinh(a) / 2, cosh(a) / 2, sinh(r) and cosh(r) - 1."""
    n, r = reduce_by_ln2(at_most(abs(x), pick(x, HYPERBOLIC_OVERFLOW)))
    quarter = x.dtype.type(0.25)
    rising = scale(quarter, n)
    falling = scale(quarter, at_least(-n, -64.0))  # Subnormals are slow, and would vanish in the sums.
    square = r * r
    odd = fma(r * square, polynomial(square, SINH), r)
    return rising - falling, rising + falling, odd, square * polynomial(square, COSH)
