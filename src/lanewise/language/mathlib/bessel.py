"""Bessel functions: a series near zero, and further out a wave or an exponential with a slowly changing factor."""

import numpy as np

from lanewise.language.intrinsics import scale, select
from lanewise.language.scalars import fma

from .coefficients import I0, I0_TAIL, I1, I1_TAIL, J0, J0_COS, J0_SIN, J1, J1_COS, J1_SIN
from .exponential import SATURATED, expm1_near_zero, reduce_by_ln2
from .formats import INF, NAN, Real, at_most, bits_of, flip_sign, pick, polynomial
from .trigonometric import cos, sin

_Polynomial = tuple[tuple[float, ...], tuple[float, ...]]


def j0(x: Real) -> Real:
    if abs(x) < 2:
        return fma(x * x, polynomial(x * x, J0), 1.0)
    return _wave(abs(x), J0_COS, J0_SIN)


def j1(x: Real) -> Real:
    size = abs(x)
    if size < 2:
        result = 0.5 * fma(size * size * size, polynomial(size * size, J1), size)
    else:
        result = _wave(size, J1_COS, J1_SIN)
    return flip_sign(result, bits_of(x))


def i0(x: Real) -> Real:
    size = abs(x)
    if size < 8:
        square = size * size
        series = polynomial(square, I0)
        # The growth magnifies the square's rounding error, by about a third of `size`.
        return fma(square, series, fma(fma(size, size, -square) * series, fma(size, 0.3, 0.7), 1.0))
    return _growth(size, I0_TAIL)


def i1(x: Real) -> Real:
    size = abs(x)
    if size < 8:
        result = 0.5 * fma(size * size * size, polynomial(size * size, I1), size)
    else:
        result = _growth(size, I1_TAIL)
    return flip_sign(result, bits_of(x))


def _growth(size: Real, of_exponential: _Polynomial) -> Real:
    capped = at_most(size, pick(size, SATURATED))
    n, r = reduce_by_ln2(capped)
    factor = polynomial(1 / capped - 0.0625, of_exponential) / np.sqrt(capped)
    grown = 256 * fma(factor, expm1_near_zero(r), factor) * scale(size.dtype.type(1), n - 8)  # 2**n may overflow.
    return select(size == INF, NAN, grown)  # As in SciPy.


def _wave(size: Real, of_cosine: _Polynomial, of_sine: _Polynomial) -> Real:
    t = 1 / size - 0.25
    return fma(polynomial(t, of_cosine), cos(size), polynomial(t, of_sine) * sin(size)) / np.sqrt(size)
