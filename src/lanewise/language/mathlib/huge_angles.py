"""Payne and Hanek's reduction: what is left of an angle of any size after its whole turns.

The angle is an integer times a power of two. In its product with 1 / (2 pi), the table's early bits only add whole
turns and the late ones are negligible, so three words from the right place are enough.
"""

import numpy as np

from lanewise.language.intrinsics import select
from lanewise.language.scalars import bitcast, fma, mul_high

from .coefficients import PI, TURNS_PER_RADIAN_32, TURNS_PER_RADIAN_64
from .formats import INF, NAN, Integer, Real, format_of, is_single, pick


def reduce_huge(size: Real, step_bits: int, quarter_turns: int) -> tuple[Integer, Real]:
    """`size` plus `quarter_turns`, as a count of steps of `2**-step_bits` turns, and what is left in radians.

    `size` is at least 1. The count has the signed type of its width, and only its last `step_bits` bits are right.
    """
    form = format_of(size)
    high, low = _turns(size)
    spare = form.width - step_bits
    high = high + (quarter_turns << form.width - 2)
    steps = (high + (1 << spare - 1)) >> spare
    rest = _radians(size, bitcast(high - (steps << spare), form.signed), low)
    return bitcast(steps, form.signed), select(size == INF, NAN, rest)


def _turns(size: Real) -> tuple[Integer, Integer]:
    """The fraction of `size / (2 pi)`, in two words."""
    form = format_of(size)
    table = TURNS_PER_RADIAN_32 if is_single(size) else TURNS_PER_RADIAN_64
    bits = bitcast(size, form.unsigned)
    unit = 1 << form.fraction_bits
    significand = bits & unit - 1 | unit
    start = (bits >> form.fraction_bits) - (form.bias + form.fraction_bits - form.width)
    word, shift = np.int32(start >> (5 if is_single(size) else 6)), start & form.width - 1
    first, second, third, fourth = table[word], table[word + 1], table[word + 2], table[word + 3]
    top, middle, bottom = _window(first, second, shift), _window(second, third, shift), _window(third, fourth, shift)
    partial = significand * middle
    low = partial + mul_high(significand, bottom)
    return significand * top + mul_high(significand, middle) + form.unsigned(low < partial), low


def _window(upper: Integer, lower: Integer, shift: Integer) -> Integer:
    """The word that starts `shift` bits into `upper`."""
    return upper << shift | lower >> 1 >> (31 if upper.dtype == np.uint32 else 63) - shift


def _radians(like: Real, high: Integer, low: Integer) -> Real:
    """A signed two-word fraction of a turn, cut into three floats that are exact, and multiplied by 2 pi."""
    form = format_of(like)
    real = like.dtype.type
    precision = form.fraction_bits + 1
    spare = form.width - precision
    middle_bits = (high & (1 << spare) - 1) << precision - spare | bitcast(low >> 2 * spare, form.signed)
    top = real(high >> spare) * 2.0**-precision
    middle = real(middle_bits) * 2.0 ** (-2 * precision)
    turns = top + middle
    turns_low = fma(real(np.int32(low & (1 << 2 * spare) - 1)), 2.0 ** (-2 * form.width), top - turns + middle)
    pi, pi_low = pick(like, PI)
    return fma(turns, 2 * pi, fma(turns, 2 * pi_low, turns_low * (2 * pi)))
