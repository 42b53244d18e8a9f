"""Matrices on which factorisations tend to go wrong, and what must hold of their factors."""

import numpy as np


def hard_matrices(rows, columns, dtype):
    random = np.random.default_rng(rows * columns)
    left, right = (np.linalg.qr(random.normal(size=(n, n))).Q for n in (rows, columns))
    eye, plain = np.eye(rows, columns), random.normal(size=(rows, columns))
    places, limits = np.arange(columns), np.finfo(dtype)
    rotation = left @ eye @ right
    matrices = [
        plain, eye, -eye, eye[::-1], eye * places, rotation, rotation * np.where(places, 1, -1), 0 * eye, 0 * eye + 1,
        np.outer(plain[:, 0], plain[0]), plain * (places > 0), plain * (np.arange(rows) > 0)[:, None],
        left @ (eye * 1e-3**places) @ right, eye + 1e-7 * plain, plain * 1e-2**places,
        plain * (limits.max / 64), plain * (limits.tiny * 2**10), plain * limits.tiny**0.5,
    ]  # fmt: skip
    return np.array(matrices).astype(dtype)


def assert_near(actual, expected, size):
    """Within a few roundings of the `size` of each matrix."""
    __tracebackhide__ = True
    assert actual.shape == expected.shape
    errors = np.abs(actual - expected).reshape(len(actual), -1).max(axis=1, initial=0)
    assert np.all(errors <= size), np.flatnonzero(~(errors <= size))


def tolerance(a):
    return (8 + 2 * max(a.shape[1:])) * np.finfo(a.dtype).eps


def slack(a):
    return tolerance(a) * np.linalg.norm(a.astype(np.float64), 2, axis=(1, 2))


def assert_orthonormal_columns(q):
    products = q.mT.astype(np.float64) @ q
    assert_near(products, np.broadcast_to(np.eye(q.shape[2]), products.shape), tolerance(q))


def check_svd(a, u, s, vh):
    count = s.shape[1]
    assert np.all(s >= 0) and np.all(np.diff(s) <= 0)
    assert_near(s, np.linalg.svd(a, compute_uv=False), slack(a))
    assert_near(u[..., :count].astype(np.float64) * s[:, None] @ vh[:, :count], a, slack(a))
    assert_orthonormal_columns(u)
    assert_orthonormal_columns(vh.mT)


def check_eigh(a, values, vectors):
    symmetric = np.tril(a) + np.tril(a, -1).mT
    assert np.all(np.diff(values) >= 0)
    assert_near(values, np.linalg.eigvalsh(a), slack(symmetric))
    assert_near(vectors.astype(np.float64) * values[:, None] @ vectors.mT, symmetric, slack(symmetric))
    assert_orthonormal_columns(vectors)


def check_qr(a, q, r):
    assert np.array_equal(r, np.triu(r))
    assert_near(q.astype(np.float64) @ r, a, slack(a))
    assert_orthonormal_columns(q)
