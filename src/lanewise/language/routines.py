"""The built-in operations that need a loop or several steps, in the kernel language. The front end checks arguments."""

import numpy as np

from .hints import Number
from .intrinsics import graft, select
from .scalars import bitcast, fma


def integer_power(base: Number, exponent: Number) -> Number:
    result = base.dtype.type(1)
    while exponent > 0:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


def modular_power(base: int, exponent: int, modulus: int) -> int:
    size = np.uint64(np.int64(abs(modulus)))
    square = np.uint64(np.int64(base % abs(modulus)))
    result = np.uint64(1) % size
    while exponent > 0:
        if exponent & 1:
            result = _modular_product(result, square, size)
        square = _modular_product(square, square, size)
        exponent >>= 1
    return int(result) % modulus


def _modular_product(a: Number, b: Number, modulus: Number) -> Number:
    if modulus <= 2**32:
        return a * b % modulus
    product = np.uint64(0)
    while b > 0:
        if b & 1:
            product = (product + a) % modulus
        a = (a + a) % modulus
        b >>= 1
    return product


def gcd(a: Number, b: Number) -> Number:
    while b != 0:
        a, b = b, a % b
    return abs(a)


def lcm(a: Number, b: Number) -> Number:
    divisor = gcd(a, b)
    return divisor if divisor == 0 else abs(a // divisor * b)


def factorial(n: int) -> int:
    return permutations(n, n)


def permutations(n: int, k: int) -> int:
    product = int(k <= n)
    while (k > 0) & (product != 0):  # Within 66 factors, it wraps to 0.
        product, n, k = product * n, n - 1, k - 1
    return product


def combinations(n: int, k: int) -> int:
    """The low 64 bits. Modulo 2**64 an odd number has an inverse, so factors of two are counted apart."""
    top, bottom, twos = int(k <= n), 1, 0
    for step in range(min(k, n - k)):
        above, below = _twos_in(n - step), _twos_in(step + 1)
        top, bottom, twos = top * (n - step >> above), bottom * (step + 1 >> below), twos + above - below
    inverse = bottom
    for _ in range(5):  # Newton's method doubles the three bits that are right at first.
        inverse *= 2 - bottom * inverse
    return top * inverse << twos


def _twos_in(n: int) -> int:
    return (n & -n).bit_length() - 1


def isqrt(n: Number) -> Number:
    """For a `uint64`, one bit of the root at a time."""
    root = np.uint64(0)
    for bit in range(31, -1, -1):
        trial = root | np.uint64(1) << np.uint64(bit)
        root = select(trial * trial <= n, trial, root)
    return root


def difference_sign(whole: int, real: float) -> float:
    """A float with the sign of the exact `whole - real`."""
    rounded = float(whole)
    if real >= 2.0**63:
        return -1.0
    return float(whole - int(real)) if rounded == real else rounded - real


def maximum(a: Number, b: Number) -> Number:
    return select(a != a, a, select(a > b, a, b))


def minimum(a: Number, b: Number) -> Number:
    return select(a != a, a, select(a < b, a, b))


def fmax(a: Number, b: Number) -> Number:
    return select((a >= b) | (b != b), a, b)


def fmin(a: Number, b: Number) -> Number:
    return select((a <= b) | (b != b), a, b)


def sign(x: Number) -> Number:
    one = x.dtype.type(1)
    return select(x > 0, one, select(x < 0, -one, abs(x)))


def heaviside(x: Number, at_zero: Number) -> Number:
    return select(x == 0, at_zero, select(x < 0, 0, sign(x)))


def is_close(a: Number, b: Number, relative: Number, absolute: Number) -> Number:
    gap = abs(a - b)
    return (a == b) | (gap < np.inf) & (gap <= max(relative * max(abs(a), abs(b)), absolute))


def round_as_numpy(x: Number, power_of_ten: Number, divides: bool) -> Number:
    return np.rint(x / power_of_ten) * power_of_ten if divides else np.rint(x * power_of_ten) / power_of_ten


def round_as_python(x: Number, power_of_ten: Number) -> Number:
    """Python rounds the exact product, so what looks like a tie is decided by the product's own error."""
    scaled = x * power_of_ten
    error = fma(x, power_of_ten, -scaled)
    whole = np.rint(scaled)
    if (abs(scaled - whole) == 0.5) & (error != 0):
        whole = select(error > 0, np.ceil(scaled), np.floor(scaled))
    return select(abs(scaled) < 2.0**53, whole / power_of_ten, x)


def truncated_remainder(a: Number, b: Number, floored: Number) -> Number:
    return select((floored != 0) & ((a < 0) != (b < 0)), floored - b, floored)


def fma_to_odd(a: Number, b: Number, c: Number) -> Number:
    """For `float32`s that hold `float16`s. An inexact sum gets an odd last bit, so it is safe to round again."""
    product = a * b
    total = product + c
    c_part = total - product
    error = (product - (total - c_part)) + (c - c_part)
    bits = bitcast(graft(total, 0), np.int32)
    towards_zero = select((error > 0) == (total > 0), bits, bits - 1)
    return graft(select(abs(error) > 0, bitcast(towards_zero | 1, np.float32), total), total)


def exact_quotient(a: int, b: int) -> float:
    """Long division, until the quotient has more bits than a float. Its last then says whether any are left over."""
    top, bottom = np.uint64(np.int64(abs(a))), np.uint64(np.int64(abs(b)))
    quotient, rest = divmod(top, bottom)
    unit = 1.0
    while (quotient < 2**62) & (rest != 0):
        fits = rest >= bottom - rest
        quotient, rest, unit = 2 * quotient + fits, select(fits, rest - (bottom - rest), 2 * rest), 0.5 * unit
    size = float(quotient | (rest != 0)) * unit
    return -size if (a < 0) != (b < 0) else size


def is_close_to(a: Number, b: Number, rtol: Number = 1e-5, atol: Number = 1e-8, equal_nan: bool = False) -> Number:
    """NumPy's test, which unlike `math`'s is not symmetric."""
    b = b * 1.0
    return (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b) | equal_nan & np.isnan(a) & np.isnan(b)


def sinc(x: Number) -> Number:
    angle = np.pi * x
    value, series = select(x == 0, 1, np.sin(angle) / angle), 1.0
    for n in (14, 12, 10, 8, 6, 4, 2):  # Near 0, the quotient's derivative would cancel.
        series = 1 - angle * angle * (1 / (n * (n + 1))) * series
    return graft(value, select(abs(angle) < 0.5, series, value))


def nan_to_num(x: Number, *, nan: Number = 0.0, posinf: Number = None, neginf: Number = None) -> Number:
    x = np.positive(x)
    if x.dtype.kind == "c":
        raise TypeError("Kernels have no np.nan_to_num of complex numbers: apply it to .real and .imag.")
    if x.dtype.kind != "f":
        return x
    real, largest = x.dtype.type, np.finfo(x.dtype).max
    finite = select(x == np.inf, real(largest if posinf is None else posinf), x)
    finite = select(x == -np.inf, real(-largest if neginf is None else neginf), finite)
    return select(x != x, real(nan), finite)
