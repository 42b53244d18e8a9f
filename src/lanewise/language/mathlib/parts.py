"""Taking floats apart, putting them together, and stepping from one to the next."""

import numpy as np

from lanewise.language.intrinsics import scale, select
from lanewise.language.scalars import bitcast

from .formats import (
    INF,
    NAN,
    Integer,
    Real,
    bits_of,
    copysign,
    flip_sign,
    format_of,
    is_finite_nonzero,
    normalised_bits,
)


def frexp(x: Real) -> tuple[Real, Integer]:
    form = format_of(x)
    bits = normalised_bits(x)
    exponent = np.int32(bits >> form.fraction_bits) - (form.bias - 1)
    fraction = bitcast(bits & (1 << form.fraction_bits) - 1 | form.bias - 1 << form.fraction_bits, x.dtype)
    is_ordinary = is_finite_nonzero(x)
    return select(is_ordinary, flip_sign(fraction, bits_of(x)), x), select(is_ordinary, exponent, 0)


def ldexp(x: Real, n: Integer) -> Real:
    fraction, exponent = frexp(x)
    total = exponent + np.int32(_clamp(n, 4096))
    result = scale(fraction, x.dtype.type(_clamp(total, format_of(x).bias + 64)))
    return select(is_finite_nonzero(x), result, x)


def modf(x: Real) -> tuple[Real, Real]:
    whole = np.trunc(x)
    return copysign(select(abs(x) == INF, 0.0, x - whole), x), whole


def nextafter(x: Real, y: Real) -> Real:
    bits = bits_of(x)
    neighbour = bitcast(select((x < y) == (x > 0), bits + 1, bits - 1), x.dtype)
    result = select(x == 0, copysign(_gap_above(x.dtype.type(0)), y), neighbour)
    return select((x < y) | (x > y), result, select(x == y, y, NAN))


def spacing(x: Real) -> Real:
    gap = _gap_above(abs(x))
    return select(x < 0, -gap, gap)


def ulp(x: Real) -> Real:
    size = abs(x)
    # The largest float has none above it, but its half has the same significand.
    gap = select(size == format_of(x).huge, 2 * _gap_above(0.5 * size), _gap_above(size))
    return select(size < INF, gap, size)


def _gap_above(size: Real) -> Real:
    return bitcast(bits_of(size) + 1, size.dtype) - size


def _clamp(n: Integer, limit: int) -> Integer:
    return select(n < -limit, -limit, select(n > limit, limit, n))
