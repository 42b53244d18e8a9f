"""Counter-based random numbers: each is a pure function of a seed, an index and a draw.

These functions are in the kernel language, and give the same bits on the host as on every device.
"""

import math
import operator
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from lanewise.errors import ArgumentTypeError, LaunchError

from .hints import Number
from .mathlib.logarithm import log
from .mathlib.trigonometric import central_sin
from .scalars import mul_high

__all__ = ["bits", "normal", "uniform"]

_MULTIPLIERS = (np.uint32(0xD2511F53), np.uint32(0xCD9E8D57))
_KEY_STEPS = tuple((np.uint32(0x9E3779B9 * i % 2**32), np.uint32(0xBB67AE85 * i % 2**32)) for i in range(10))


def bits(
    seed: SupportsIndex, index: SupportsIndex, draw: SupportsIndex = 0
) -> tuple[np.uint32, np.uint32, np.uint32, np.uint32]:
    """Four random `uint32`, by Philox4x32-10.

    Each argument is an integer of up to 64 bits. `seed` is the key; `index` and `draw` are the counter.
    """
    key_low, key_high = _words(seed)
    a, b = _words(index)
    c, d = _words(draw)
    first, second = _MULTIPLIERS
    # The ufuncs wrap without the warning that the operators give on the host.
    for low_step, high_step in _KEY_STEPS:
        a, b, c, d = (
            mul_high(c, second) ^ b ^ np.add(key_low, low_step),
            np.multiply(c, second),
            mul_high(a, first) ^ d ^ np.add(key_high, high_step),
            np.multiply(a, first),
        )
    return a, b, c, d


def uniform(
    seed: SupportsIndex, index: SupportsIndex, draw: SupportsIndex = 0, dtype: DTypeLike = np.float32
) -> Number:
    """A random float in [0, 1): a multiple of 2**-11, 2**-24 or 2**-53, for `float16`, `float32` or `float64`."""
    a, b, _, _ = bits(seed, index, draw)
    if np.dtype(dtype) == np.float16:
        return np.float16(np.float32(np.int32(a >> 21)) * 2.0**-11)
    if np.dtype(dtype) == np.float32:
        return _single_fraction(a)
    if np.dtype(dtype) == np.float64:
        return _double_fraction(a, b)
    raise LaunchError("lw.random.uniform makes float16, float32 or float64; pass one of them as dtype.")


def normal(seed: SupportsIndex, index: SupportsIndex, draw: SupportsIndex = 0, dtype: DTypeLike = np.float32) -> Number:
    """A random float with mean 0 and variance 1, by the Box-Muller transform."""
    a, b, c, d = bits(seed, index, draw)
    if np.dtype(dtype) == np.float16:
        return np.float16(_single_normal(a, b))
    if np.dtype(dtype) == np.float32:
        return _single_normal(a, b)
    if np.dtype(dtype) == np.float64:
        return _box_muller(1 - _double_fraction(a, b), _double_fraction(c, d))
    raise LaunchError("lw.random.normal makes float16, float32 or float64; pass one of them as dtype.")


def __dir__() -> list[str]:
    return __all__


def _words(number: Number) -> tuple[np.uint32, np.uint32]:
    """The low and high words of an integer's 64 bits, in two's complement."""
    if not isinstance(number, (int, np.integer)):
        raise ArgumentTypeError("A seed, index or draw of lw.random must be one integer; convert it with int(...).")
    whole = operator.index(number)
    if abs(whole) >= 2**64:
        raise LaunchError("A seed, index or draw of lw.random has at most 64 bits; pass it modulo 2**64.")
    return np.uint32(whole & 0xFFFFFFFF), np.uint32(whole >> 32 & 0xFFFFFFFF)


def _single_fraction(word: np.uint32) -> Number:
    return np.float32(np.int32(word >> 8)) * 2.0**-24


def _double_fraction(high: np.uint32, low: np.uint32) -> Number:
    return np.float64(high) * 2.0**-32 + np.float64(np.int32(low >> 11)) * 2.0**-53


def _single_normal(a: np.uint32, b: np.uint32) -> Number:
    # Small values keep 31 bits, which takes the tails past six deviations.
    return _box_muller((np.float32(np.int32(a >> 1)) + 0.5) * 2.0**-31, _single_fraction(b))


def _box_muller(survival: Number, turn: Number) -> Number:
    """`survival` is in (0, 1]. Half a circle holds every sine once."""
    return np.sqrt(-2 * log(survival)) * central_sin((turn - 0.5) * math.pi)
