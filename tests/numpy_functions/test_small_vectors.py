"""Small vectors cost what scalars do."""

import numpy as np
import pytest
from conformance.support import assert_like_python, assert_table, pairs, random_values

import lanewise as lw


def changed_after_a_return(x, i):
    v = x[i] + 0
    for j in range(i % 7):
        if x[j, 0] > 50:
            if x[j, 1] > 50:
                return v
            elif x[j, 2] > 50:
                return v * 2
        v += x[j]
        if v[0] > 150:
            return v
    return -v


def trace(x, out):
    i = lw.global_id(0)
    out[i] = changed_after_a_return(x, i)


def test_a_vector_that_a_loop_changes_and_returns_needs_no_memory():
    x = random_values(np.int32, (600, 3))
    assert_like_python("cpu", trace, len(x), x, np.zeros_like(x))
    assert "private @" not in lw.explain(lw.kernel(trace), len(x), x, x.copy(), device="cpu").ir


def test_a_name_from_an_earlier_pass_sees_later_stores():
    def late(x, out):
        i = lw.global_id(0)
        a, b, v = x[i] + 0, x[i] * 2, x[i]
        for j in range(i % 5 + 1):
            a += 1
            if x[j, 1] > 70 and j > 0:
                break
            v = a if x[j, 0] > 30 else b
        out[i] = v

    x = random_values(np.int32, (40, 3))
    assert_like_python("cpu", late, len(x), x, np.zeros_like(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adding_zero_is_dropped_only_where_it_cannot_show(dtype):
    def uses(x, y):
        s = x + 0
        return s, s * s, s * y, s + y, s + y * y, y * y + 0, s + -0.0, s - y, s < y, y <= s, abs(x) + y + 0, x * y + 0

    values = np.array([0.0, -0.0, 1, -1, np.inf, np.nan], dtype)
    assert_table("cpu", uses, *pairs(values, values), dtype=dtype)
