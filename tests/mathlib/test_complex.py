"""Complex arithmetic and functions."""

import functools
import itertools
import operator
import sys

import numpy as np
import pytest
from accuracy import COMPLEX_CASES, worst_error

import lanewise as lw

TYPES = (np.complex64, np.complex128)
UNARY = (np.exp, np.sqrt, np.log, abs)
BINARY = (operator.mul, operator.truediv, operator.pow)
SAMPLES = 600


@lw.kernel
def apply_all(z, w, out):
    i = lw.global_id(0)
    row = 0
    for unary in UNARY:
        out[row, i] = unary(z[i])
        row += 1
    for binary in BINARY:
        out[row, i] = binary(z[i], w[i])
        row += 1


def results(z, w=None, device=None):
    out = np.empty((len(UNARY + BINARY), len(z)), z.dtype)
    lw.launch(apply_all, len(z), z, z[::-1].copy() if w is None else w, out, device=device)
    return dict(zip(UNARY + BINARY, out, strict=True))


def from_parts(parts, dtype):
    """`real + 1j * imaginary` would lose infinities and the signs of zeros."""
    return np.array(parts, np.finfo(dtype).dtype, order="C").view(dtype).ravel()


def parts_of(z):
    return z.view(np.finfo(z.dtype).dtype)


@functools.cache
def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0.0, info.smallest_subnormal, 1e-20, 0.5, 1, 2, 100, info.max, np.inf]
    return from_parts(list(itertools.product([*sizes, *(-size for size in sizes), np.nan], repeat=2)), dtype)


@functools.cache
def operands(dtype):
    """Every pair of a few special values, then samples."""
    few = from_parts(list(itertools.product([0.0, -0.0, 1, -2.5, np.inf, np.nan], repeat=2)), dtype)
    samples = from_parts(np.random.default_rng(3).uniform(-2, 2, (2 * SAMPLES, 2)), dtype)
    return np.r_[few.repeat(len(few)), samples[:SAMPLES]], np.r_[np.tile(few, len(few)), samples[SAMPLES:]]


def every_operand(dtype):
    (z, w), specials = operands(dtype), special_values(dtype)
    return np.r_[z, specials], np.r_[w, specials[::-1]]


def from_numpy_scalars(function, *arguments):
    """NumPy's array loops may fuse a multiplication with an addition; its scalars do not."""
    with np.errstate(all="ignore"):
        return np.array(list(map(function, *arguments)), arguments[0].dtype)


def assert_parts_agree(found, wanted, ulps=0):
    info = np.finfo(found.dtype)
    found, wanted = parts_of(found), parts_of(wanted)
    np.testing.assert_allclose(found, wanted, rtol=ulps * info.eps, atol=ulps * info.smallest_subnormal)
    np.testing.assert_array_equal(np.signbit(found[~np.isnan(wanted)]), np.signbit(wanted[~np.isnan(wanted)]))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", COMPLEX_CASES)
def test_each_part_is_within_the_bound(name, dtype):
    case, (function, part) = COMPLEX_CASES[name], name.split(".")
    arguments = case.inputs(np.finfo(dtype).dtype.type, SAMPLES)
    found = getattr(results(from_parts(arguments.T, dtype))[getattr(np, function)], part)
    error, where = worst_error(case, found, arguments, checked=30)
    assert error <= case.bound, where


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("function", UNARY)
def test_special_values_are_numpys(function, dtype):
    z = special_values(dtype)
    if sys.platform == "win32" and function is np.sqrt:  # There, NumPy's root of 5e-324j is infinite,
        z = z[abs(z.imag) != np.finfo(dtype).smallest_subnormal]
    if sys.platform == "win32" and function is np.exp:  # and an overflow spoils the other part too.
        z = z[np.isinf(z.real) | ~(z.real > np.log(np.finfo(dtype).max))]
    assert_parts_agree(results(z)[function], from_numpy_scalars(function, z), ulps=4)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("function", [operator.mul, operator.truediv])
def test_products_and_quotients_are_numpys(function, dtype):
    z, w = operands(dtype)
    found, wanted = results(z, w)[function], from_numpy_scalars(function, z, w)
    assert_parts_agree(found[:-SAMPLES], wanted[:-SAMPLES], ulps=1)
    np.testing.assert_allclose(found[-SAMPLES:], wanted[-SAMPLES:], rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_quotient_survives_a_divisor_whose_square_does_not(dtype):
    info = np.finfo(dtype)
    w = np.array([info.max / 16, info.tiny], dtype) * dtype(3 + 4j)
    np.testing.assert_allclose(results(w * dtype(1j), w)[operator.truediv], 1j, atol=2 * info.eps)


@pytest.mark.parametrize("dtype", TYPES)
def test_powers_of_finite_numbers_are_numpys(dtype):
    z, w = operands(dtype)
    z, w = np.r_[z, z[-41:]], np.r_[w, np.arange(-20, 21).astype(dtype)]
    finite = np.isfinite(z) & np.isfinite(w)
    found, wanted = results(z, w)[operator.pow], from_numpy_scalars(operator.pow, z, w)
    np.testing.assert_allclose(found[finite], wanted[finite], rtol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", TYPES)
def test_the_sign_of_a_nan_reaches_no_number(dtype):
    """It differs between devices."""
    z, w = every_operand(dtype)
    flipped = (np.where(np.isnan(parts), -parts, parts).view(dtype) for parts in (parts_of(z), parts_of(w)))
    wanted = results(z, w)
    for function, found in results(*flipped).items():
        assert_parts_agree(found, wanted[function])


@pytest.mark.needs("float64", "exact")
@pytest.mark.parametrize("dtype", TYPES)
def test_every_back_end_gives_the_same_bits(compiled_device, dtype):
    z, w = every_operand(dtype)
    wanted = results(z, w)
    for function, found in results(z, w, compiled_device).items():
        assert_parts_agree(found, wanted[function])
