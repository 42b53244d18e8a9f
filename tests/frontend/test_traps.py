"""The four `KernelWarning`s name their line, and nothing else warns."""

import warnings

import pytest
from frontend.kernels import define, translated

import lanewise as lw

HELPERS = "def tenth(j): return j * 0.1"

# The first line of each is the one that warns.
TRAPS = {
    "t = k * v": "widens",
    "t = v / m[i, 0]": "widens",
    "t = v * np.sqrt(2)": "widens",
    "t = np.hypot(v, k)": "widens",
    "t = v if i else out[i, 0]": "widens",
    "t = np.int32(k * v)": "widens",
    "x[i] = i * 0.1": "Python floats",
    "x[i] = i / len(x)": "Python floats",
    "x[i] = math.sin(i)": "Python floats",
    "t = float(v) + 1\nu = t * 2\nx[i] = v * u": "Python floats",
    "t = np.uint8(k) + 1": "wraps at 8 bits",
    "t = np.int16(k) << 2": "wraps at 16 bits",
    "t = np.int32(np.uint8(k) * np.uint8(k))": "wraps at 8 bits",
    "t = sum(MATRIX[0])": "wraps at 16 bits",
}
HARMLESS = [
    "x[i] = np.float32(k) * v * 0.5 + i",
    "out[i, 0] = np.float64(v) * k",
    "x[i] = np.float32(k * v)",
    "out[i, 0] = v",
    "x[i] = np.float32(i) * 0.1",
    "x[i] = np.float32(tenth(i))",
    "out[i, 0] = i * 0.1",
    "x[i] = v * (1 / len(x))",
    "x[i] = v * WEIGHTS[k]",
    "for j in range(5): x[i] += j * 0.1",
    "t = 0.0\nfor j in range(k): t = t * 0.5 + v\nx[i] = t",
    "x[i] = math.exp(v) + lw.random.normal(0, i)",
    "t = np.int32(np.uint8(k)) + np.uint8(k)",
    "t = np.uint8(np.uint8(k) + 1)",
    "t = np.uint8(k) >> 1 & 3",
]


def warnings_of(body):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        translated(define(body, HELPERS))
    return caught


@pytest.mark.parametrize(("body", "message"), TRAPS.items())
def test_trap(body, message):
    (warning,) = warnings_of(body)
    assert (warning.category, warning.lineno) == (lw.KernelWarning, 3) and message in str(warning.message)


@pytest.mark.parametrize("body", HARMLESS)
def test_no_trap(body):
    assert not warnings_of(body)


def test_a_trap_in_a_helper_names_the_helpers_line():
    (warning,) = warnings_of("x[i] = tenth(i) + tenth(i + 1)")
    assert warning.lineno == 1
