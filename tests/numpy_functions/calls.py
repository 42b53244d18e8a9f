"""Calls of NumPy's functions, as text, with the arrays to try them on. NumPy itself gives the right answers."""

import numpy as np

REDUCTIONS = "sum prod min max argmin argmax mean var std any all count_nonzero median".split()
REDUCTIONS += [f"nan{name}" for name in "sum prod min max argmin argmax mean var std median".split()]
SCANS = "cumsum cumprod nancumsum nancumprod".split()

OF_A_ROW = {
    "reductions": [f"np.{name}(a)" for name in REDUCTIONS],
    "scans": [*(f"np.{name}(a)" for name in SCANS), "np.diff(a)", "np.diff(a, 2)", "np.diff(a, n=0)"],
    "options": [
        "np.var(a, ddof=1)", "np.nanstd(a, ddof=3)", "np.max(a, initial=2)", "np.sum(a, dtype=np.complex128)",
        "np.mean(a, keepdims=True)", "np.sum(a[0])", "np.max([a[0], 1])", "np.cumsum(a != 0, dtype=np.int8)",
    ],
    "order": [
        "np.sort(a)", "np.argsort(a, kind='stable')", "np.searchsorted(np.sort(a), b)",
        "np.searchsorted(np.sort(a), a, side='right')", "np.searchsorted(np.sort(a), 0.1)",
        "np.interp(b, np.arange(len(a)) - 1, a)", "np.interp(b, [-1, 0.5, 2], [3, 1, 4], left=7, right=8)",
    ],
    "each": [
        "np.where(a > 1, a, b)", "np.where(b, a, 0)", "np.clip(a, 1, 2)", "np.clip(a, b, None)", "np.clip(a, max=2.5)",
        "np.isclose(a, b, atol=1)", "np.allclose(a, a)", "np.allclose(a, a, equal_nan=True)", "np.array_equal(a, b)",
        "np.array_equal(a, a, equal_nan=True)", "np.array_equal(a, a[1:])", "np.round(a * 1.25, 1)",
        "np.nan_to_num(a * 1, nan=5)", "np.isposinf(a.real)",
        "np.select([a != 0, b != 0], [a, 2], 0.5)",
    ],
    "making": [
        "np.zeros(len(a))", "np.ones((2, len(a)), np.int8)", "np.full(3, a[0])", "np.full((2, len(a)), a)",
        "np.zeros_like(a)", "np.ones_like(a, np.float32)", "np.full_like(a, 7, shape=2)", "np.copy(a)",
        "np.astype(a, np.complex64)", "np.stack((a, b))", "np.stack([a, b, a], axis=-1)", "np.stack((a[0], 1))",
        "np.concatenate((a, b[1:], [1]))", "np.diag(a[:4])", "np.diag(a[:2], -1)",
    ],
    "methods": [
        "a.sum()", "a.prod()", "a.min()", "a.max()", "a.argmin()", "a.argmax()", "a.mean()", "a.var()", "a.std()",
        "a.any()", "a.all()", "a.cumsum()", "a.cumprod()", "a.argsort(kind='stable')", "a.clip(0, 1)", "a.round()",
        "a.astype(np.float16)", "a.copy()", "a.conj()", "a.dot(b)", "a @ b", "b.byteswap()", "a.reshape(1, -1).mT",
        "a.reshape((-1, 1)).transpose(1, 0)", "a[None].transpose().ravel()", "a.flatten()", "a[:, None].trace()",
        "np.sort(b).searchsorted(a)",
    ],
    "products": [
        "np.matmul(a, b)", "np.dot(a, b)", "np.dot(a, 2)", "np.vdot(a, b)", "np.outer(a[:3], b)",
        "np.cross(a[:3] * 1, b[:3] * 1)", "np.linalg.norm(a)",
        *(f"np.linalg.norm(a, {order})" for order in ("0", "1", "3", "np.inf", "-np.inf")),
    ],
}  # fmt: skip
"""`a` and `b` are rows of one length."""

OF_A_BLOCK = {
    "reductions": [
        "np.sum(a)", "np.sum(a, 0)", "np.sum(a, axis=(2, 0), keepdims=True)", "np.sum(a, axis=())", "np.prod(a, -1)",
        "np.max(a, 1)", "np.min(a, (0, 1))", "np.argmax(a)", "np.argmin(a, -2, keepdims=True)", "np.mean(a, 1)",
        "np.std(a, (1, 2))", "np.any(a, 0)", "np.all(a, 2)", "np.count_nonzero(a, axis=1)", "np.nanmean(a, 0)",
        "np.nanmax(a, 2)", "np.nanargmin(a, 2)",
    ],
    "order": [
        "np.median(a, (2, 1), keepdims=True)", "np.nanmedian(a, 1)", "np.sort(a, 1)", "np.sort(a, None)",
        "np.argsort(a, 0, stable=True)", "np.cumsum(a, 1)", "np.cumprod(a[0])", "np.diff(a, axis=0)",
    ],
    "shapes": [
        "np.transpose(a)", "np.transpose(a, (1, -1, 0))", "np.ravel(a)", "np.reshape(a, -1)",
        "np.reshape(a, (len(a), -1))", "np.reshape(a[0], (a.shape[2], 1, a.shape[1]))", "np.diag(a[0])",
        "np.diag(a[0], 1)", "np.diag(a[0], -9)", "np.stack((a, b), 2)", "np.concatenate((a, b), -1)",
        "np.concatenate((a[0], b), None)", "np.where(a > 0, b[0], a[:, :1])",
    ],
    "products": [
        "np.matmul(a[0], b[0].T)", "np.matmul(a, b[0, 0])", "np.matmul(b[0, :, 0], a)", "np.dot(a, b[0].T)",
        "np.matmul(a[:1], np.transpose(b, (0, 2, 1)))", "np.dot(a[0].T, b)", "np.vdot(a, b)", "np.trace(a)",
        "np.trace(a[0], 1)", "np.trace(a, -1, 2, 0)", "np.cross(a[:, :3], b[0, :3, :1], axis=-2)",
        "np.linalg.norm(a, axis=1, keepdims=True)", "np.linalg.norm(a[0], 'fro')", "np.linalg.norm(a[0], 1)",
        "np.linalg.norm(a, np.inf, (2, 0), True)",
    ],
}  # fmt: skip
"""`a` and `b` have one shape of three axes."""

OF_A_NUMBER = [
    "np.arange(n)", "np.arange(2, n, 3)", "np.arange(n, -2, -2, dtype=np.float32)", "np.arange(0.5, 2, 0.1)",
    "np.arange(n, n + 3)", "np.arange(0.5, 4, 1.5, np.int32)", "np.arange(stop=n)", "np.linspace(0, 1, n)",
    "np.linspace(np.float32(0.1), n, 7, False)", "np.linspace(-3, 8, n, dtype=int)", "np.linspace((0, 1), 2.5, n)",
    "np.eye(n)", "np.eye(2, n, 1, bool)", "np.identity(3, np.float32)", "np.zeros((n, 2))", "np.full([2, n], 1.5)",
]  # fmt: skip
"""`n` is an integer."""


def sample(dtype, shape, seed=0, special=()):
    """Small numbers with repeats, and each of the `special` ones once. Products of them stay in range."""
    random = np.random.default_rng(seed)
    kind = np.dtype(dtype).kind
    values = random.integers(0 if kind in "bu" else -3, 2 if kind == "b" else 4, shape)
    if kind in "fc":
        values = random.choice([-1, 1], shape) * np.exp(values * 0.01)
        values = values * 1j ** random.integers(0, 4, shape) if kind == "c" else values
        values.flat[random.permutation(values.size)[: len(special)]] = special[: values.size]
    return values.astype(dtype)


def outcome(call, namespace):
    """What the text gives, or the class of its error."""
    try:
        with np.errstate(all="ignore"):
            return eval(call, {"np": np, **namespace})
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        return type(error)


def assert_close(actual, expected, call):
    __tracebackhide__ = True
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), call
    if expected.dtype.kind in "fc":
        tolerance = 8 * np.finfo(expected.dtype).eps * (1 if expected.dtype == np.float16 else 20)
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=call)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=call)
