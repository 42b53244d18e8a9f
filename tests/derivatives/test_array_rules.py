"""The derivatives of array operations, linear algebra and collectives, against JAX."""

import functools

import numpy as np
import pytest
import testing_devices
from derivatives.launching import backward, forward

import lanewise as lw
from lanewise.runtime.kernel.derived import derivatives_of

jax = pytest.importorskip("jax")
pytestmark = [pytest.mark.needs("float64"), pytest.mark.skip_on("opencl", reason="PoCL takes long to build these")]
rng = np.random.default_rng(5)

REDUCTIONS = "sum prod min max mean var std median nansum nanprod nanmax nanmean nanstd".split()
ROWS = [
    *(f"np.{name}(a)" for name in REDUCTIONS), "np.cumsum(a)", "np.cumprod(a)", "np.diff(a, 2)", "np.sort(a)",
    "np.interp(a[:2], np.sort(a), a * a)", "a[np.argsort(a)[:3]] * a[::-2][:3]", "np.outer(a[:2], a[2:4])",
    "np.cross(a[:3], a[3:6]) @ a[1:4]", "np.concatenate((a[:2], np.full(2, a[0]), np.linspace(a[1], a[2], 3)))",
    "np.trace(np.diag(a[:2]) @ a[:4].reshape(2, 2).T)", "np.clip(a, a[0] - 0.1, 0.7)",
    *(f"np.linalg.norm(a, {order})" for order in (None, 1, 3, "np.inf")),
]  # fmt: skip
GENERAL = rng.normal(size=(3, 3))
SINGULAR = np.array([[0, 1.0, 0], [0, 0, 2], [0, 0, 0]])
DIAGONAL = np.diag([3.0, -1, 2])
VECTORS = "(lambda w, v: v @ np.diag(w**3) @ v.T + w)(*np.linalg.eigh(a + a.T))"
ROTATION = "(lambda u, s, vh: u @ np.diag(s * s + 1) @ vh + s[0])(*np.linalg.svd(a, full_matrices=False))"
TRIANGLE = "(lambda q, r: q @ np.diag(np.diag(r)) @ r + q @ np.sin(r))(*np.linalg.qr(a))"
CASES = {
    "short rows": (ROWS, [rng.normal(size=6)]),
    "long rows": (["a.sum() * a.max()", "a[:50] @ a[20:]", "np.cumsum(a)[::9]", "np.prod(a)"], [rng.normal(size=70)]),
    "elimination": (
        ["np.linalg.inv(a)", "np.linalg.solve(a, a[0] ** 2)", "np.linalg.cholesky(a @ a.T)"], [GENERAL, DIAGONAL]
    ),
    "det": (["np.linalg.det(a)"], [GENERAL, SINGULAR, SINGULAR.T, np.ones((3, 3)), np.arange(9.0).reshape(3, 3)]),
    "eigh": ([VECTORS], [GENERAL, DIAGONAL]),
    "svd": ([ROTATION], [GENERAL, DIAGONAL]),
    "wide svd": ([ROTATION], [GENERAL[:2]]),
    "qr": ([TRIANGLE], [GENERAL[:, :2], DIAGONAL[:, :2]]),
}  # fmt: skip


def joined(expressions):
    return f"np.concatenate(({''.join(f'np.ravel(np.ones(1) * ({text})), ' for text in expressions)}))"


@functools.cache
def from_jax(case):
    expressions, points = CASES[case]
    # JAX's own rule for det fails at some singular matrices.
    text = joined(["a[0] @ np.cross(a[1], a[2])"] if case == "det" else expressions)
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        return np.array(jax.jit(jax.vmap(jax.jacfwd(eval(f"lambda a: {text}", {"np": jax.numpy}))))(np.array(points)))


@pytest.mark.parametrize("case", CASES)
def test_array_operations(backend_device, case):
    expressions, points = CASES[case]
    text = f"def kernel(x, out):\n    a = x[lw.global_id(0)]\n    out[lw.global_id(0)] = {joined(expressions)}"
    kernel, x, jacobians = lw.kernel(lw.define(text, {"np": np, "lw": lw})["kernel"]), np.array(points), from_jax(case)
    cotangent = rng.normal(size=jacobians.shape[:2])
    (found,) = backward(kernel, len(x), (x, 0 * cotangent), (0,), {1: cotangent}, backend_device)
    np.testing.assert_allclose(found, np.einsum("nk,nk...->n...", cotangent, jacobians), 1e-9, 1e-11)


@lw.kernel
def softmax(x, heat, out):
    i = lw.global_id(0)
    e = np.exp((x[i] - x[i].max()) / heat[i])
    out[i] = e / e.sum()


def test_a_team_shares_the_gradient_of_a_long_row(compiled_device):
    (x, cotangent), heat = rng.normal(size=(2, 3, 300)), np.array([1.0, 2, 0.5])
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        wanted = jax.jit(lambda: jax.vjp(lambda x, t: jax.nn.softmax(x / t[:, None]), x, heat)[1](cotangent))()
    found = backward(softmax, 3, (x, heat, 0 * x), (0, 1), {2: cotangent}, compiled_device)
    for own, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(own, theirs, 1e-9, 1e-14)
    ((kernel, size),) = derivatives_of(testing_devices.call_of(softmax, 3, x, heat, x).kernel, (0, 1)).backward(3)
    text = str(lw.explain(kernel, size, *(x, heat, x) * 2, device=compiled_device))
    assert "spread over" in text and "array loop in each item" not in text


def nearest_rotation(a):
    u, _, vh = np.linalg.svd(a)
    return (u @ vh)[0, 1]


def test_repeated_singular_values_spoil_only_what_has_no_derivative(backend_device):
    @lw.kernel
    def kernel(a, out):
        out[0] = lw.grad(lambda a: np.linalg.svd(a)[1].sum())(a)
        out[1] = lw.grad(nearest_rotation)(a)
        out[2] = lw.grad(lambda a: np.linalg.svd(a)[0][0, 1])(a)

    out = np.zeros((3, 2, 2))
    lw.launch(kernel, 1, np.eye(2), out, device=backend_device)
    np.testing.assert_allclose(out[:2], [np.eye(2), [[0, 0.5], [-0.5, 0]]])
    assert not np.isfinite(out[2]).all()


def test_rounding_does_not_spoil_the_slope_of_the_nearest_rotation(backend_device):
    def rotation(a, weights):
        u, s, vh = np.linalg.svd(a)
        return (weights * (u @ vh)).sum() + s.prod()

    def rebuilt(a, weights):
        u, s, vh = np.linalg.svd(a)
        return (weights * (u * s @ vh)).sum()

    @lw.kernel
    def kernel(a, weights, out):
        i = lw.global_id(0)
        out[0, i], out[1, i] = lw.grad(rotation)(a[i], weights), lw.grad(rebuilt)(a[i], weights)

    rng, dtype, eps = np.random.default_rng(0), np.float32, np.finfo(np.float32).eps
    turns, weights = np.linalg.qr(rng.normal(size=(8, 2, 2)))[0], rng.normal(size=(2, 2)).astype(dtype)
    turns[0] = np.eye(2)
    a = turns + np.reshape([0, 0, 0.5, 1, 2, 4, 30, 3000], (8, 1, 1)) * eps * rng.normal(size=(8, 2, 2))
    out = np.zeros((2, 8, 2, 2), dtype)
    lw.launch(kernel, 8, a.astype(dtype), weights, out, device=backend_device)
    np.testing.assert_allclose(out[0], (weights - turns @ weights.T @ turns) / 2 + turns, atol=30000 * eps)
    assert np.isnan(out[1, :3]).any(axis=(1, 2)).all()
    np.testing.assert_allclose(out[1, -1], weights, atol=0.01)


def uses_of_svd(a, weights):
    u, s, vh = np.linalg.svd(a)
    return (weights * (u @ vh)).sum(), (s * s).sum(), (weights * (u * s**2 @ vh)).sum(), u[:, 1].sum()


def uses_of_eigh(a, weights):
    w, v = np.linalg.eigh((a + a.T) / 2)
    return v[:, 2] @ weights @ v[:, 2], (w * w).sum(), (weights * (v * w**2 @ v.T)).sum(), v[:, 1].sum()


@pytest.mark.parametrize("uses", [uses_of_svd, uses_of_eigh])
def test_slopes_near_repeated_values_are_right_or_not_finite(uses, backend_device):
    """Two values lie ever farther apart. The first three uses are smooth all the same, and the last is not."""

    @lw.kernel
    def kernel(a, weights, out):
        i = lw.global_id(0)
        out[i] = uses(a[i], weights)

    rng, eps = np.random.default_rng(1), np.finfo(np.float32).eps
    gaps = np.array([0, 0, 1, 3, 10, 30, 100, 300, 1000, 3000, 1e5]) * eps
    turns = np.linalg.qr(rng.normal(size=(len(gaps), 3, 3)))[0]
    turns[0] = np.eye(3)
    a = np.float32([turn * (1, 1 + gap, 2) @ turn.T for turn, gap in zip(turns, gaps, strict=True)])
    weights, tangent = np.float32(rng.normal(size=(2, 3, 3)))
    ends = [[uses(np.float64(own) + step * tangent, weights) for own in a] for step in (-(2.0**-14), 2.0**-14)]
    wanted, args = np.diff(ends, axis=0)[0] * 2**13, (a, weights, np.zeros((len(a), 4), np.float32))

    (pushed,) = forward(kernel, len(a), args, {0: np.tile(tangent, (len(a), 1, 1))}, backend_device).values()
    seeds = [{2: np.tile(row, (len(a), 1))} for row in np.eye(4)]
    pulled = np.transpose(
        [(backward(kernel, len(a), args, (0,), s, backend_device)[0] * tangent).sum((1, 2)) for s in seeds]
    )
    for found in (pushed, pulled):
        is_given = np.isfinite(found[:, :3])
        np.testing.assert_allclose(found[:, :3][is_given], wanted[:, :3][is_given], atol=0.03)
        assert np.isfinite(found[-3:]).all() and is_given[:, 1].all() and not np.isfinite(found[:-3, 3]).any()
    np.testing.assert_allclose(pulled[:, :2], wanted[:, :2], atol=1e-3)


def test_vectors_that_a_low_rank_leaves_open_have_no_slope(backend_device):
    @lw.kernel
    def kernel(a, out):
        u, s, vh = np.linalg.svd(a)
        out[:] = u[0, 0] * s[0] * vh[0, 1], u[0, 1], u[0, 3]

    a = np.outer([0.3, 1.7, -0.9, 0.1], [1.1, 0.7])
    found = [backward(kernel, 1, (a, np.zeros(3)), (0,), {1: row}, backend_device)[0] for row in np.eye(3)]
    assert [np.isfinite(slope).all() for slope in found] == [True, False, False]
    assert (found[0] * a).sum() == pytest.approx(a[0, 1])


@lw.kernel(sub_group_size=8)
def together(x, out, totals):
    i, lane = lw.global_id(0), lw.local_id(0)
    shared = lw.local_array(8, np.float64)
    shared[lane] = x[i] ** 2
    lw.barrier()
    out[i] = shared[7 - lane] * lw.group.reduce(x[i]) + lw.group.broadcast(x[i], 2) * lw.group.reduce(x[i], max)
    out[i] += lw.group.scan(np.sin(x[i])) + lw.sub_group.reduce(x[i]) ** 2
    lw.atomic.add(totals, i % 2, x[i] * out[i])


def alone(x):
    rows, np = x.reshape(-1, 8), jax.numpy
    sums = rows.sum(1, keepdims=True)
    out = rows[:, ::-1] ** 2 * sums + rows[:, 2:3] * rows.max(1, keepdims=True) + np.cumsum(np.sin(rows), 1) + sums**2
    return out.ravel(), (rows * out).reshape(-1, 2).sum(0)


def test_collectives_and_atomics_in_both_modes(backend_device):
    x, tangent, cotangents = rng.normal(size=16), rng.normal(size=16), (rng.normal(size=16), rng.normal(size=2))
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        pulled, pushed = jax.jit(lambda: (jax.vjp(alone, x)[1](cotangents), jax.jvp(alone, (x,), (tangent,))[1]))()
    args = x, np.zeros(16), np.zeros(2)
    found = backward(together, 16, args, (0,), dict(enumerate(cotangents, 1)), backend_device, 8)
    found += forward(together, 16, args, {0: tangent}, backend_device, 8).values()
    for own, wanted in zip(found, [*pulled, *pushed], strict=True):
        np.testing.assert_allclose(own, wanted, 1e-11)
