"""The real functions, called from kernels by their public names."""

import functools
import itertools
import math
import re

import mpmath as mp
import numpy as np
import pytest
from accuracy import (
    CASES,
    FROM_MATH,
    FROM_SCIPY,
    alike,
    between,
    exact_error,
    pair,
    public,
    spread,
    whole_numbers,
    worst_error,
)

import lanewise as lw
from lanewise.language.mathlib import FUNCTIONS

FLOATS = (np.float32, np.float64)
ITEMS = 4096
EXACT_BINARY = ("fmod", "remainder", "floor_divide", "ieee_remainder", "nextafter", "copysign")
EXACT = (*EXACT_BINARY, "spacing", "ulp", "degrees", "radians")
BINARY = ("power", "hypot", "arctan2", "logaddexp", "logaddexp2", "xlogy", *EXACT_BINARY)
UNARY = tuple(name for name in dict.fromkeys((*CASES, *EXACT)) if name not in BINARY)
NAMES = UNARY + BINARY
UNARY_FUNCTIONS = tuple(map(public, UNARY))
BINARY_FUNCTIONS = tuple(map(public, BINARY))


@lw.kernel
def apply_all(x, y, out):
    i = lw.global_id(0)
    row = 0
    for unary in UNARY_FUNCTIONS:
        out[row, i] = unary(x[row, i])
        row += 1
    for binary in BINARY_FUNCTIONS:
        out[row, i] = binary(x[row, i], y[row, i])
        row += 1


def special_values(dtype):
    info = np.finfo(dtype)
    least = info.smallest_subnormal
    sizes = [0, least, 3 * least, info.tiny, 1e-20, 0.5, 1, 1.5, 2, 3, 200, 2**info.nmant + 1, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def special_inputs(name, dtype):
    return np.array(list(itertools.product(special_values(dtype), repeat=1 + (name in BINARY)))).T


@functools.cache
def inputs(name, dtype):
    """One row for each argument: the special values, then samples."""
    rng = np.random.default_rng(1)
    specials = special_inputs(name, dtype)
    if name in CASES:
        samples = CASES[name].inputs(dtype, ITEMS)
    else:
        samplers = (pair(spread, spread), pair(between(-99, 99), between(-3, 3)), pair(whole_numbers, whole_numbers))
        samples = np.concatenate([sampler(rng, dtype, ITEMS) for sampler in (*samplers, alike)], axis=1)
    chosen = rng.permutation(samples[: len(specials)], axis=1)[:, : ITEMS - specials.shape[1]]
    return np.concatenate([specials, chosen], axis=1)


@functools.cache
def results(device, dtype, fast_math=False, nan=np.nan):
    x, y = (np.array([inputs(name, dtype)[place] for name in NAMES]) for place in (0, -1))
    x[np.isnan(x)] = y[np.isnan(y)] = nan
    out = np.empty_like(x)
    lw.launch(apply_all.options(fast_math=fast_math), ITEMS, x, y, out, device=device)
    return dict(zip(NAMES, out, strict=True))


def from_cpython(name, *arguments):
    """What `math` gives, with the IEEE result where it raises."""
    x = arguments[0]
    try:
        return FROM_MATH[name](*arguments)
    except OverflowError:
        return math.copysign(math.inf, x) if name == "gamma" else math.inf
    except ValueError:
        if name == "lgamma":
            return math.inf
        return math.copysign(math.inf, x) if name == "gamma" and x == 0 else math.nan


def expected(name, arguments):
    dtype = arguments.dtype
    with np.errstate(all="ignore"):
        if name == "ulp" and dtype == np.float32:
            below_largest = np.nextafter(np.finfo(dtype).max, 0)
            return np.where(np.isinf(arguments[0]), np.inf, np.spacing(np.minimum(abs(arguments[0]), below_largest)))
        if name in FROM_MATH:
            return np.array([from_cpython(name, *row) for row in arguments.T.tolist()]).astype(dtype)
        return public(name)(*arguments)


def assert_same_bits(found, wanted, arguments, name=""):
    same = (found == wanted) & (np.signbit(found) == np.signbit(wanted)) | np.isnan(found) & np.isnan(wanted)
    assert same.all(), f"{name}{arguments.T[~same][:4].tolist()}: {found[~same][:4]}, not {wanted[~same][:4]}"


def assert_special_values(name, dtype, found):
    arguments = special_inputs(name, dtype)
    found, wanted = found[: arguments.shape[1]], expected(name, arguments)
    if name in ("j0", "j1", "gammaln"):  # SciPy loses a huge angle's phase, and overflows on a subnormal number.
        size = abs(arguments[0])
        usable = ~((0 < size) & (size < np.finfo(dtype).tiny) | (1e6 < size) & (size < np.inf))
        arguments, found, wanted = arguments[:, usable], found[usable], wanted[usable]
    special = ~np.isfinite(wanted) | (wanted == 0) & (name not in FROM_SCIPY)  # SciPy's zeros have no fixed sign.
    assert_same_bits(found[special], wanted[special], arguments[:, special], name)
    np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=4 * np.finfo(dtype).smallest_subnormal, err_msg=name)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", CASES)
def test_error_is_within_the_bound(name, dtype):
    arguments, found = inputs(name, dtype), results(lw.device("cpu"), dtype)[name]
    error, where = worst_error(CASES[name], found, arguments, checked=40)
    assert error <= CASES[name].bound, where


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", CASES)
def test_special_values_are_numpys(name, dtype):
    assert_special_values(name, dtype, results(lw.device("cpu"), dtype)[name])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EXACT)
def test_exact_functions_have_numpys_bits(name, dtype):
    arguments = inputs(name, dtype)
    assert_same_bits(results(lw.device("cpu"), dtype)[name], expected(name, arguments), arguments, name)


@pytest.mark.needs("float64", "exact")
@pytest.mark.skip_on("debug", reason="it calls NumPy's functions")
@pytest.mark.skip_on("cpu-avx512", "cpu-serial", reason="its float instructions are those of the widest CPU")
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_device_gives_the_same_bits(device, dtype):
    for name, found in results(device, dtype).items():
        assert_same_bits(found, results(lw.device("cpu"), dtype)[name], inputs(name, dtype), name)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_sign_of_a_nan_reaches_no_number(dtype):
    """It differs between devices."""
    for name, found in results(lw.device("cpu"), dtype, nan=-np.nan).items():
        if name != "copysign":
            assert_same_bits(found, results(lw.device("cpu"), dtype)[name], inputs(name, dtype), name)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_host_gives_the_same_bits(dtype):
    """The front end folds constants by running the library in CPython."""
    places = np.r_[:29, 29:ITEMS:67]
    for name, compiled in results(lw.device("cpu"), dtype).items():
        arguments = inputs(name, dtype)[:, places]
        with np.errstate(all="ignore"):
            found = np.array([FUNCTIONS[name](*row) for row in arguments.T])
        assert found.dtype == dtype
        assert_same_bits(found, compiled[places], arguments, name)


def test_fast_math_stays_close_and_keeps_nan_and_infinity(compiled_device):
    exact, fast = results(lw.device("cpu"), np.float32), results(compiled_device, np.float32, fast_math=True)
    for name in CASES:
        crosses_zero = name in "sin cos tan lgamma gammaln digamma j0 j1 logaddexp logaddexp2".split()
        tolerance = {"rtol": 4e-5 if name == "power" else 4e-6, "atol": 1e-6 if crosses_zero else 1e-37}
        # A small error is a large one next to a pole, or next to overflow.
        usable = ~np.isfinite(exact[name]) | (abs(exact[name]) < (1e3 if name == "tan" else 3e38))
        np.testing.assert_allclose(fast[name][usable], exact[name][usable], **tolerance, err_msg=name)


def test_float32_functions_use_no_float64():
    x = np.empty((len(NAMES), ITEMS), np.float32)
    types = set(re.findall(r": (f\d+)", lw.explain(apply_all, ITEMS, x, x.copy(), x.copy()).ir))
    assert types == {"f32"}


@lw.kernel
def take_apart(x, n, floats, exponents):
    i = lw.global_id(0)
    floats[0, i], exponents[i] = math.frexp(x[i])
    floats[1, i], floats[2, i] = math.modf(x[i])
    floats[3, i] = np.ldexp(x[i], n[i])
    floats[4, i], floats[5, i] = divmod(x[i], x.dtype.type(-0.3))


@pytest.mark.needs("float64", "exact")
@pytest.mark.parametrize("dtype", FLOATS)
def test_parts_of_a_float(compiled_device, dtype):
    x = inputs("spacing", dtype)[0]
    n = np.random.default_rng(2).integers(-2.2 * np.finfo(dtype).maxexp, 2.2 * np.finfo(dtype).maxexp, ITEMS)
    n[-4:] = [2**31 - 1, -(2**31), 2**32, -(2**62)]
    floats, exponents = np.empty((6, ITEMS), dtype), np.empty(ITEMS, np.int32)
    lw.launch(take_apart, ITEMS, x, n, floats, exponents, device=compiled_device)
    with np.errstate(all="ignore"):
        scaled = np.ldexp(x, n.clip(-9999, 9999).astype(np.int32))
        wanted = [np.frexp(x)[0], *np.modf(x), scaled, *np.divmod(x, dtype(-0.3))]
    for found_row, wanted_row in zip(floats, wanted, strict=True):
        assert_same_bits(found_row, wanted_row, x[None])
    np.testing.assert_array_equal(exponents[np.isfinite(x)], np.frexp(x[np.isfinite(x)])[1])


def on_host(name, dtype, *arguments):
    with np.errstate(all="ignore"):
        return FUNCTIONS[name](*map(dtype, arguments))


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_derivative_of_digamma(dtype):
    """Only gradients call it."""
    for x in (*np.linspace(-7.9, 9, 60).astype(dtype), dtype(1e-9), dtype(1e20)):
        np.testing.assert_allclose(on_host("trigamma", dtype, x), float(mp.psi(1, float(x))), 6 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_results_that_a_float_can_hold_are_exact(dtype):
    largest = 2 ** (np.finfo(dtype).nmant + 1)
    for base, exponent in itertools.product(range(2, 13), range(1, 23)):
        if base**exponent < largest:
            assert on_host("power", dtype, base, exponent) == base**exponent
    for n in range(1, 11):
        assert on_host("log10", dtype, 10**n) == n
        assert on_host("log2", dtype, 2**-n) == -n
        assert on_host("exp2", dtype, -n) == 2**-n
        assert on_host("cbrt", dtype, -(n**3)) == -n
        assert on_host("gamma", dtype, n + 1) == math.factorial(n)
        assert on_host("hypot", dtype, 3 * n, 4 * n) == 5 * n
    assert on_host("exp", dtype, 0) == on_host("cos", dtype, 0) == on_host("erfc", dtype, 0) == 1
    assert on_host("sin", dtype, math.pi / 2) == -on_host("cos", dtype, math.pi) == 1
    assert 4 * on_host("arctan", dtype, 1) == on_host("arccos", dtype, -1) == dtype(math.pi)


@pytest.mark.parametrize(
    ("dtype", "angle"), [(np.float32, 16367173 * 2.0**72), (np.float64, 6381956970095103 * 2.0**797)]
)
def test_the_angle_nearest_to_a_quarter_turn(dtype, angle):
    for name in ("sin", "cos", "tan"):
        assert exact_error(CASES[name], on_host(name, dtype, angle), angle) <= 2


@lw.kernel
def sines_and_cosines(x, out):
    i = lw.global_id(0)
    out[0, i], out[1, i] = math.sin(x[i]), math.cos(x[i] - np.float32(math.pi / 2))


def test_sines_never_pass_one():
    x = (np.float32(math.pi / 2).view(np.int32) + np.arange(-20_000, 20_000, dtype=np.int32)).view(np.float32)
    out = np.empty((2, len(x)), np.float32)
    lw.launch(sines_and_cosines, len(x), x, out)
    assert out.max() == 1
