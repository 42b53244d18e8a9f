"""The array functions, run by CPython, against NumPy. That needs no compile, so it covers many types and shapes."""

import itertools

import numpy as np
import pytest
from numpy_functions.calls import OF_A_BLOCK, OF_A_NUMBER, OF_A_ROW, assert_close, outcome, sample
from numpy_functions.hard_matrices import check_eigh, check_qr, check_svd, hard_matrices

import lanewise as lw
from lanewise.language.arrays import FUNCTIONS, METHODS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


class Ours:
    """A module with our functions in place of its own."""

    def __init__(self, module):
        self.module = module

    def __getattr__(self, name):
        found = getattr(self.module, name)
        return Ours(found) if found is np.linalg else FUNCTIONS.get(found, found)


ours = Ours(np)


def assert_like_numpy(calls, **arrays):
    __tracebackhide__ = True
    for call in calls:
        expected = outcome(call, arrays)
        try:
            actual = outcome(call, {"np": ours, **arrays})
        except lw.CompileError:
            assert arrays["a"].dtype.kind == "c", call
            continue
        if "interp" in call and actual is ValueError and not arrays["a"].size:
            continue  # So did NumPy before 2.5.
        if isinstance(expected, type) or isinstance(actual, type):
            assert actual is expected, call
        elif any(np.size(x) == 0 for x in (expected, *arrays.values())):
            # With no element, CPython cannot see the type. The devices' tests check it.
            assert_close(np.asarray(actual, np.asarray(expected).dtype), expected, call)
        else:
            assert_close(actual, expected, call)


TYPES = ["? ?", "i1 i1", "u2 i4", "i8 f4", "f2 f2", "f4 f4", "f8 u1", "c8 f4"]


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("kind", [kind for kind in OF_A_ROW if kind != "methods"])
def test_rows(kind, types):
    first, second = types.split()
    for length, special in [(0, ()), (1, ()), (4, (0.0, -0.0)), (5, (np.nan, np.inf)), (70, (np.nan,)), (37, ())]:
        special = special if first[0] != "c" else ()
        a, b = sample(first, 2 * length, special=special * 2)[::-2], sample(second, length, 1)
        assert_like_numpy(OF_A_ROW[kind], a=a, b=b)


@pytest.mark.parametrize("types", ["i1 i1", "f4 i4", "f8 f8"])
@pytest.mark.parametrize("kind", OF_A_BLOCK)
def test_blocks(kind, types):
    first, second = types.split()
    for shape in [(2, 3, 4), (1, 3, 1), (2, 3, 0), (1, 0, 2), (1, 3, 35)]:
        a, b = sample(first, shape[::-1], special=(np.nan,)).T, sample(second, shape, 1)
        assert_like_numpy(OF_A_BLOCK[kind], a=a, b=b)


@pytest.mark.parametrize("n", [-1, 0, 1, 2, 11])
def test_lengths_from_a_number(n):
    assert_like_numpy(OF_A_NUMBER, n=n)


def test_mistakes_raise_what_numpy_raises():
    calls = [
        "np.sum(a, 2)", "np.sum(a, (0, -2))", "np.argmax(a, (0, 1))", "np.sort(a, -3)", "np.cumsum(a, 2)",
        "np.matmul(a, a)", "np.matmul(a, 2)", "np.dot(a[0], a)", "np.vdot(a, a[0])", "np.stack((a, a.T))",
        "np.stack(())", "np.stack((a, a[0]))", "np.concatenate((a, a.T))", "np.concatenate((1, 2))",
        "np.reshape(a, 5)", "np.reshape(a, (-1, -1))", "np.reshape(a, (4, -1))", "np.reshape(a[:0], (0, -1))",
        "np.transpose(a, (0, 0))", "np.transpose(a, (0,))", "np.diag(a[None])", "np.diff(a, -1)", "np.trace(a[0])",
        "np.where(a, a.T, 0)", "np.nanargmax(a * np.nan)", "np.interp(1, a[0], a[0, 1:])", "np.arange(0, 1, 0)",
        "np.searchsorted(a[0], 1, 'up')", "np.sort(a, kind='bubble')", "np.linalg.det(a)", "np.linalg.inv(a[0])",
        "np.linalg.inv(a[:, :2] * 0)", "np.linalg.solve(np.eye(2), a[0])", "np.linalg.cholesky(-np.eye(2))",
        "np.linalg.svd(a * np.nan)", "np.linalg.norm(a, 3)", "np.linalg.norm(a[0], 'fro')",
        "np.linalg.norm(a[None], 1)",
    ]  # fmt: skip
    a = sample("f8", (2, 3))
    assert all(isinstance(outcome(call, {"a": a}), type) for call in calls)
    assert_like_numpy(calls, a=a)


def test_reshape_and_ravel_are_views_where_numpys_are():
    base = np.arange(4 * 6 * 4).reshape(4, 6, 4)
    cuts = [slice(None), slice(None, None, 2), slice(0, 2), slice(1, 2), slice(None, None, -1)]
    for cut in itertools.product(cuts, repeat=3):
        for a in (base[cut], base[cut].transpose(1, 0, 2)):
            sides = [n for n in (1, 2, 3, 4, 6) if a.size % n == 0]
            shapes = [(-1,), *((n, -1) for n in sides), *((-1, n, 1) for n in sides)]
            for expected, actual in [(a.ravel(), ours.ravel(a)), *((a.reshape(s), ours.reshape(a, s)) for s in shapes)]:
                assert np.array_equal(actual, expected)
                assert np.shares_memory(actual, base) == np.shares_memory(expected, base)


@pytest.mark.parametrize("length", [1, 5, 32, 33, 1024, 1025, 2049, 5000])
def test_sums_have_the_bits_of_reduce_and_scan(length):
    x = np.random.default_rng(length).normal(size=length).astype(np.float32)
    assert ours.sum(x) == lw.reduce(x)
    assert np.array_equal(ours.cumsum(x), lw.scan(x))


@pytest.mark.parametrize("length", [9, 100])
def test_sorting_is_stable(length):
    x = np.random.default_rng(0).choice([0.0, -0.0, 1.0, np.nan, -np.nan], length)
    assert ours.sort(x).tobytes() == np.sort(x, kind="stable").tobytes()


@pytest.mark.parametrize("dtype", "? i1 u2 i4 i8 f2 f4 f8 c8".split())
def test_byteswap(dtype):
    a = sample(dtype, 5)
    assert METHODS["byteswap"](a).tobytes() == a.byteswap().tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (4, 4), (9, 9), (5, 2), (2, 5), (1, 3)])
def test_factors_of_hard_matrices(shape, dtype):
    a = hard_matrices(*shape, dtype)
    with np.errstate(all="ignore"):
        for is_full, mode in [(True, "complete"), (False, "reduced")]:
            factors = *ours.linalg.svd(a, is_full), *ours.linalg.qr(a, mode)
            expected = *np.linalg.svd(a, is_full), *np.linalg.qr(a, mode)
            assert [(x.shape, x.dtype) for x in factors] == [(x.shape, x.dtype) for x in expected]
            check_svd(a, *factors[:3])
            check_qr(a, *factors[3:])
        if shape[0] == shape[1]:
            check_eigh(a, *ours.linalg.eigh(a))


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
@pytest.mark.parametrize("side", [0, 1, 2, 3, 7])
def test_linalg(side, dtype):
    random = np.random.default_rng(side)
    a = (random.integers(-3, 4, (2, side, side)) + 15 * np.eye(side)[::-1]).astype(dtype)
    calls = [
        "np.linalg.det(a / 16)", "np.linalg.det(a[0] * 0)", "np.linalg.inv(a)", "np.linalg.solve(a, b[:, 0])",
        "np.linalg.solve(a[0], b)", "np.linalg.solve(a[:, None], a)", "np.linalg.cholesky(a @ a.mT)",
        "np.linalg.cholesky(np.triu(a @ a.mT), upper=True)", "np.linalg.eigvalsh(a, 'U')", "np.linalg.qr(a[0], 'r')",
        "np.linalg.svd(a, compute_uv=False)", "np.linalg.norm(a[0], 2)", "np.linalg.norm(a[0], 'nuc')",
        "np.linalg.norm(a, -2, (1, 2))",
    ]  # fmt: skip
    assert_like_numpy(calls, a=a, b=sample("f4", (side, 2)))
