"""The error function and its complement."""

from lanewise.language.intrinsics import scale, select
from lanewise.language.scalars import fma

from .coefficients import ERF_LARGE, ERF_SMALL, ERFC, ERFC_PIVOT
from .exponential import exp2_in_range, expm1_near_zero, reduce_by_ln2
from .formats import Real, at_most, bits_of, flip_sign, pick, polynomial

ERF_IS_ONE = (4.0, 6.0)
ERFC_IS_ZERO = (10.2, 27.4)


def erf(x: Real) -> Real:
    size = abs(x)
    if size < 1:
        result = fma(size, polynomial(size * size, ERF_SMALL), size)
    else:
        result = 1 - exp2_in_range(polynomial(at_most(size, pick(x, ERF_IS_ONE)) - 1, ERF_LARGE))
    return flip_sign(result, bits_of(x))


def erfc(x: Real) -> Real:
    size = at_most(abs(x), pick(x, ERFC_IS_ZERO))
    t = size / (size + ERFC_PIVOT)
    bulge = t * polynomial(t - 0.5, ERFC)
    # exp(-size**2) = 2**n * (1 + decay). The square's rounding error would be magnified, so it is taken back.
    square = size * size
    n, r = reduce_by_ln2(-square)
    decay = expm1_near_zero(r - fma(size, size, -square))
    excess = fma(bulge, decay, bulge + decay)
    # (1 + excess) / (1 + 2 size), corrected by a residual in which neither sum is rounded.
    inverse = 1 / fma(size, 2.0, 1.0)
    quotient = fma(excess, inverse, inverse)
    residual = fma(quotient, -2 * size, 1.0) - quotient + excess
    quotient = fma(residual, inverse, quotient)
    tail = quotient * 2.0**-70 * scale(x.dtype.type(1), n + 70)
    return select(x < 0, 2 - tail, tail)
