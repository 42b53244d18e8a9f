"""Helpers that were not written for Lanewise: Numba's, SymPy's, SciPy's and generated ones."""

import math

import numpy as np
import pytest
import scipy.special
from conformance.support import RAGGED, assert_like_python, assert_same_bits, fault_of, random_values, tabulate

import lanewise as lw

SPECIAL = "erf erfc erfinv gamma gammaln digamma expit logit ndtr ndtri j0 j1 i0".split()
SPECIAL_FUNCTIONS = tuple(getattr(scipy.special, name) for name in SPECIAL)


def special_values(x):
    on_array = scipy.special.expit(np.array([x, -x]))
    return *(function(x) for function in SPECIAL_FUNCTIONS), scipy.special.xlogy(2, x), *on_array, scipy.special.i0(0.5)


@pytest.mark.needs("exact")
def test_scipy_special_has_scipys_values_and_the_same_bits_everywhere(backend_device):
    x = np.append(random_values(np.float32, 12, 0, 1), np.float32([0, 1, -2.5, 7.25, np.nan]))
    expected = np.array([special_values(value) for value in x])
    found, on_cpu = (
        tabulate(place, special_values, x, width=expected.shape[1], dtype=np.float32)
        for place in (backend_device, "cpu")
    )
    np.testing.assert_allclose(found, expected, rtol=2e-6)
    assert_same_bits(found, on_cpu)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x: (scipy.special.erf(x * 1j),), "real numbers"), (lambda x: (scipy.special.yn(1, x),), "special.yn")],
)
def test_what_scipy_special_lacks(function, message):
    with pytest.raises(lw.CompileError, match=message):
        tabulate("cpu", function, np.ones(1), width=1, dtype=float)


def test_helpers_under_numba(backend_device):
    numba = pytest.importorskip("numba")

    @numba.njit(inline="always")
    def square(x):
        return x * x

    @numba.njit(fastmath=True, parallel=True)
    def energy(row, scale=2):
        total = np.float32(0)
        for j in numba.prange(len(row)):
            total += scale * square(row[j])
        return total

    @lw.kernel
    def energies(x, out, finish):
        i = lw.global_id(0)
        out[i] = finish(energy(x[i], scale=4))

    x, out = random_values(np.int8, (RAGGED, 5), 0, 9).astype(np.float32), np.zeros(RAGGED, np.float32)
    lw.launch(energies, RAGGED, x, out, square, device=backend_device)
    assert_same_bits(out, (4 * x * x).sum(1) ** 2)
    assert not energy.signatures


@pytest.mark.parametrize("declares", ["a signature", "locals"])
def test_types_that_are_declared_to_numba_are_refused(declares):
    numba = pytest.importorskip("numba")
    decorate = numba.njit(locals={"x": numba.int32}) if declares == "locals" else numba.njit("int32(int32)")
    helper = decorate(lambda x: x)
    with pytest.raises(lw.CompileError, match="declares types to Numba"):
        tabulate("cpu", lambda x: (helper(x),), np.ones(1), width=1, dtype=float)
    assert tabulate("cpu", lambda x: (helper.py_func(x),), np.full(1, 2.5), width=1, dtype=float) == 2.5


@pytest.mark.needs("float64")
@pytest.mark.parametrize("modules", [None, "math"])
def test_sympys_functions(backend_device, modules):
    sympy = pytest.importorskip("sympy")
    a, b = sympy.symbols("a b")
    wave = sympy.sin(a + b) ** 2 * sympy.exp(-((a + b) ** 2)) + sympy.erf(a) / 3 + sympy.Max(a, b, 1) * sympy.pi
    pieces = sympy.Piecewise((a, (a < -1) | (b > 1)), (a * b, (a > 0) & (a < 1)), (0, True)) + sympy.Heaviside(a)
    formulas = sympy.lambdify((a, b), [wave, wave.diff(a), pieces], modules, cse=True)
    x, y = (random_values(np.float64, 20, -2, 2, seed) for seed in (0, 1))
    found = tabulate(backend_device, formulas, x, y, width=3, dtype=float)
    np.testing.assert_allclose(found, list(map(formulas, x, y)), rtol=1e-13)


def test_a_helper_with_a_private_array_runs_in_plain_python():
    def second_of(a, b):
        pair = lw.private_array((2,), np.float32)
        pair[1] += a * b
        return pair[1]

    assert second_of(2, 3) == 6 and type(second_of(2, 3)) is np.float32


def test_generated_code(backend_device):
    text = "\ufeffdef polynomial(é):\r\n\treturn " + " + ".join(f"{k} * é**{k}" for k in range(4)) + " + SHIFT\r\n"
    names = {"SHIFT": 7, "lw": lw}
    polynomial = lw.define(text, names)["polynomial"]
    assert list(names) == ["SHIFT", "lw"]

    def evaluate(x, out):
        out[lw.global_id(0)] = polynomial(x[lw.global_id(0)])

    assert_like_python(backend_device, evaluate, RAGGED, random_values(np.int32), np.zeros(RAGGED, np.int32))
    module = lw.define("import lanewise as lw\n@lw.kernel\ndef far(out):\n    out[9] = 1")
    fault = fault_of(IndexError, module["far"], 1, np.zeros(2), device=backend_device)
    assert fault.lineno == 4 and "out[9] = 1" in str(fault)


def test_bad_input_to_define():
    with pytest.raises(SyntaxError) as caught:
        lw.define("x = 1\ndef f(:")
    assert caught.value.lineno == 2
    with pytest.raises(TypeError, match="must be a str"):
        lw.define(math.sin)
    with pytest.raises(TypeError, match="must be a dict"):
        lw.define("x = 1", [np])
