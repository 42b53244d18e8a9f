"""Each array function once, compiled, against NumPy. `test_in_cpython.py` has their options, types and shapes."""

import bisect

import numpy as np
import pytest
from conformance.support import assert_like_python
from numpy_functions.calls import REDUCTIONS, assert_close, sample
from numpy_functions.hard_matrices import check_eigh, check_qr, check_svd, hard_matrices

import lanewise as lw

# `a` and `b` are rows of three, and `m` is a positive definite matrix.
CALLS = {
    "make": [
        "np.array([a[0], 1])", "np.asarray(a, np.float64)", "np.zeros(2) + np.ones(2) + np.full(2, a[0])",
        "np.empty((2, 0)).shape", "np.empty_like(a).size", "np.zeros_like(a) + np.ones_like(a) + np.full_like(a, 2)",
        "np.eye(2, 3)", "np.identity(2)", "np.arange(1, 7, 2)", "np.linspace(0, a[0], 3)", "np.diag(a)",
        "np.stack((a, b), 1)", "np.concatenate((a, b))", "a.copy().astype(np.int8)", "a.view(np.uint32).byteswap()",
        "(c := a.copy(), c.fill(2))[0]", "m.reshape(1, 9).transpose()", "m.T.ravel()", "a[:, None] * b",
    ],
    "each": [
        "np.where(a > 0, a, b)", "np.clip(a, -1, 0.5)", "np.isclose(a, b)", "np.allclose(a, b)",
        "np.array_equal(a, a)", "np.hypot(a, b) // 0.5",
    ],
    "reduce": [*(f"np.{name}(a)" for name in REDUCTIONS), "m.sum(axis=0, keepdims=True)", "np.diff(m, axis=0)"],
    "scan": ["a.cumsum()", "a.cumprod()", "np.nancumsum(a)", "np.nancumprod(a)"],
    "order": [
        "np.sort(a)", "a.argsort(kind='stable')", "np.searchsorted([-1, 0, 1], a)", "np.interp(a, [-2, 2], b[:2])",
        "bisect.bisect_left(b, a[0])", "bisect.bisect_right(b, b[1])",
    ],
    "products": [
        "m @ a", "np.dot(a, m)", "np.vdot(a, b)", "np.cross(a, b)", "np.outer(a, b)", "m.trace()", "np.linalg.norm(a)",
        *(f"np.linalg.{name}(m)" for name in ("det", "inv", "cholesky", "eigvalsh")), "np.linalg.solve(m, a)",
    ],
}  # fmt: skip


@pytest.mark.needs("float64")
@pytest.mark.skip_on("opencl", reason="its compiler takes too long; the fuzzer has these functions")
@pytest.mark.parametrize("kind", CALLS)
def test_each_function(backend_device, kind):
    a, b, root = sample("f4", (5, 3)), np.sort(sample("f4", (5, 3), 1)), sample("f4", (5, 3, 3), 2)
    m = root @ root.mT + 4 * np.eye(3, dtype="f4")
    text = f"def calls(a, b, m): return {', '.join(CALLS[kind])}"
    calls = lw.define(text, {"np": np, "bisect": bisect})["calls"]
    expected = list(map(np.array, zip(*map(calls, a, b, m), strict=True)))
    found = tuple(map(np.zeros_like, expected))

    @lw.kernel
    def store(a, b, m, found):
        i = lw.global_id(0)
        for out, result in zip(found, calls(a[i], b[i], m[i]), strict=True):
            out[i] = result

    lw.launch(store, len(a), a, b, m, found, device=backend_device)
    for call, actual, wanted in zip(CALLS[kind], found, expected, strict=True):
        assert_close(actual, wanted, call)


@lw.kernel
def factorise(function, a, factors):
    i = lw.global_id(0)
    for out, factor in zip(factors, function(a[i]), strict=True):
        out[i] = factor


@pytest.mark.needs("exact")
@pytest.mark.parametrize(("name", "check"), [("svd", check_svd), ("eigh", check_eigh), ("qr", check_qr)])
def test_factors_of_rotations_reflections_the_identity_and_worse(backend_device, name, check):
    a, function = hard_matrices(3, 3, np.float32), getattr(np.linalg, name)
    factors = tuple(map(np.zeros_like, function(a)))
    lw.launch(factorise, len(a), function, a, factors, device=backend_device)
    check(a, *factors)


def test_a_store_through_two_subscripts_of_a_new_matrix(backend_device):
    def store(x, out):
        i = lw.global_id(0)
        m = np.eye(3, dtype=x.dtype)
        m[1][2] = x[i]
        m[i % 3][i // 3] += x[i]
        out[i] = m

    assert_like_python(backend_device, store, 9, sample("f4", 9), np.zeros((9, 3, 3), "f4"))
