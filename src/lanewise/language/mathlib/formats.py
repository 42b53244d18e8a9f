"""The layout of the two float types, and the small steps that every function is built from."""

from typing import NamedTuple, TypeAlias

import numpy as np

from lanewise.language.hints import Number
from lanewise.language.intrinsics import select
from lanewise.language.scalars import bitcast, fma

Real: TypeAlias = Number
"""An `np.float32` or an `np.float64`; all those of one call have the same type."""

Integer: TypeAlias = Number

INF = float("inf")
NAN = float("nan")


class Format(NamedTuple):
    signed: type[Integer]
    unsigned: type[Integer]
    width: int
    fraction_bits: int
    bias: int
    tiny: float
    """The smallest normal number."""
    huge: float
    """The largest finite number."""


SINGLE = Format(np.int32, np.uint32, 32, 23, 127, 2.0**-126, (2 - 2.0**-23) * 2.0**127)
DOUBLE = Format(np.int64, np.uint64, 64, 52, 1023, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023)


def is_single(x: Real) -> bool:
    return x.dtype == np.float32


def pick(x: Real, pair: tuple[Number, Number]) -> Number:
    """The first of `pair` for a `float32`, and the second for a `float64`."""
    return pair[0] if x.dtype == np.float32 else pair[1]


def format_of(x: Real) -> Format:
    return SINGLE if x.dtype == np.float32 else DOUBLE


def polynomial(x: Real, pair: tuple[Number, Number], first: int = 0) -> Real:
    """Horner's rule on the coefficients for `x`'s type, leaving out those before `first`."""
    coefficients = pick(x, pair)
    total = x.dtype.type(coefficients[-1])
    for coefficient in reversed(coefficients[first:-1]):
        total = fma(total, x, coefficient)
    return total


def at_most(x: Real, limit: Number) -> Real:
    """Keeps a NaN, and is one instruction on x86. So too `at_least`."""
    return select(limit < x, limit, x)


def at_least(x: Real, limit: Number) -> Real:
    return select(x < limit, limit, x)


def bits_of(x: Real) -> Integer:
    return bitcast(x, format_of(x).signed)


def signbit(x: Real) -> Number:
    return bits_of(x) < 0


def flip_sign(x: Real, bits: Integer) -> Real:
    """`x`, negated if the top bit of `bits` is set."""
    return bitcast(bits_of(x) ^ (bits & -(1 << format_of(x).width - 1)), x.dtype)


def copysign(x: Real, y: Real) -> Real:
    return flip_sign(abs(x), bits_of(y))


def is_finite_nonzero(x: Real) -> Number:
    return (x != 0) & (abs(x) < INF)


def is_irregular(x: Real) -> Number:
    """Whether `x` is anything but a positive normal number."""
    form = format_of(x)
    return bitcast(x, form.unsigned) - (1 << form.fraction_bits) >= 2 * form.bias << form.fraction_bits


def normalised_bits(x: Real) -> Integer:
    """The bits of `abs(x)`, as if the exponent field went below zero and there were no subnormals."""
    form = format_of(x)
    size = abs(x)
    raised = bits_of(size * 2.0**form.fraction_bits) - (form.fraction_bits << form.fraction_bits)
    return select(size < form.tiny, raised, bits_of(size))


def split_around_one(x: Real, bits: Integer) -> tuple[Real, Real]:
    """A whole `k`, and `m` from sqrt(1/2) to sqrt(2), of `x`'s type, such that `m * 2**k` has `bits`."""
    form = format_of(x)
    lowest = bits_of(x.dtype.type(0.5**0.5))
    offset = bits - lowest
    exponent = np.int32(offset >> form.fraction_bits)
    return x.dtype.type(exponent), bitcast((offset & (1 << form.fraction_bits) - 1) + lowest, x.dtype)
