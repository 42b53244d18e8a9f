"""Each ufunc takes the types that NumPy's takes, and gives the same type. tests/mathlib tests the float functions."""

import itertools

import numpy as np
import pytest
from conformance.support import assert_table, edges, pairs
from frontend.kernels import translated

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::lanewise.KernelWarning")

UFUNCS = {value for value in vars(np).values() if isinstance(value, np.ufunc) and value.signature is None} - {np.isnat}
SAMPLES = (
    True,
    2,
    2.0,
    np.True_,
    np.uint8(2),
    np.int32(2),
    np.uint64(2),
    np.float16(2),
    np.float32(2),
    np.complex64(2),
)
OF_COMPLEX = """
    absolute add conjugate divide equal exp float_power isfinite isinf isnan log logical_and logical_not logical_or
    logical_xor multiply negative not_equal positive power reciprocal rint sqrt square subtract
""".split()


def has_type(ufunc, operands, expected):
    result = ufunc(*operands)
    if (tuple(type(part) for part in result) if isinstance(result, tuple) else type(result)) != expected:
        del result


def kind_of(number):
    """On Windows, NumPy may give an `intc`, which is a class of its own with the dtype of `int32`."""
    return np.dtype(number.dtype.name).type


def is_refused_by_design(ufunc, operands, result):
    is_complex = any(isinstance(operand, np.complexfloating) for operand in operands)
    is_half_step = ufunc in (np.nextafter, np.spacing) and result.dtype == np.float16
    is_bool_sum = ufunc is np.add and result.dtype == np.bool_
    return (is_complex and ufunc.__name__ not in OF_COMPLEX) or is_half_step or is_bool_sum


@pytest.mark.parametrize("ufunc", sorted(UFUNCS, key=str), ids=lambda ufunc: ufunc.__name__)
def test_types(ufunc):
    every = list(itertools.product(SAMPLES, repeat=ufunc.nin))
    for operands in every[:: 1 if ufunc.nin == 1 else 7]:
        try:
            with np.errstate(all="ignore"):
                result = ufunc(*operands)
        except TypeError:
            result = None
        if result is None or is_refused_by_design(ufunc, operands, result):
            with pytest.raises(lw.CompileError, match="cast|complex|Complex|bools|float16"):
                translated(has_type, ufunc, operands, None)
        else:
            translated(has_type, ufunc, operands, tuple(map(kind_of, result)) if ufunc.nout > 1 else kind_of(result))


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
def test_values_of_integers(dtype):
    def results(a, b):
        divisor = b if b else a.dtype.type(3)
        return (
            np.gcd(a >> 1, b >> 1), np.lcm(a >> 4, b & 7), np.fmod(a, divisor), np.sign(a), np.absolute(a),
            np.invert(a),
            np.maximum(a, b), np.fmin(a, b), np.bitwise_count(a), np.floor(a), np.reciprocal(divisor), np.isfinite(a),
        )  # fmt: skip

    assert_table("cpu", results, *pairs(edges(dtype), edges(dtype)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_values_of_floats(dtype):
    def results(a, b):
        return (
            np.maximum(a, b) + 0, np.minimum(a, b) + 0, np.fmax(a, b) + 0, np.fmin(a, b) + 0, np.sign(a), np.rint(a),
            np.heaviside(a, b), np.signbit(b) & (b == b), np.isinf(a), np.reciprocal(a), np.logical_and(a, b),
            np.round(a, 1), np.nan_to_num(a), np.isclose(a, b), np.clip(a, -1, 2),
        )  # fmt: skip

    assert_table("cpu", results, *pairs(edges(dtype), edges(dtype)), dtype=np.float64)
