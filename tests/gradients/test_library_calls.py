"""The library's calls under a gradient, in both modes, against JAX."""

import operator

import numpy as np
import pytest

import lanewise as lw

jax = pytest.importorskip("jax")
jnp = jax.numpy


@lw.kernel
def pairs(x, scale):
    i = lw.global_id(0)
    return np.array([x[i] * scale, x[i] * x[i - 1]])


@lw.kernel
def ranked(x):
    return np.sin(x[lw.global_id(0)]), lw.global_id(0)


@lw.kernel
def scaled(x, scale, out):
    out[lw.global_id(0)] += x[lw.global_id(0)] * scale


def sums(a, b, s):
    x, cell = a.reshape(-1), lw.zeros(1, np.float32, device=a.device)
    with lw.Queue(a.device) as queue:
        lw.reduce(b, out=cell, queue=queue)
        queue.launch(pairs, range(1, 12), x, s, reduce=np.add, into=b[0, :2])
    return lw.reduce(a.T, initial=s), lw.scan(x[::2]), lw.scan(x, initial=s, exclusive=True), cell, b


def sums_in_jax(a, b, s):
    x = a.reshape(-1)
    exclusive = s + x.cumsum() - x
    return a.sum() + s, x[::2].cumsum(), exclusive, b.sum()[None], b.at[0, :2].set([x[1:].sum() * s, x[1:] @ x[:-1]])


def operators(a, b, s):
    x = a.reshape(-1)
    return lw.scan(b[0], operator.mul), lw.launch(ranked, 12, x, reduce=min)[0]


def operators_in_jax(a, b, s):
    return b[0].cumprod(), jnp.sin(a).min()


def products(a, b, s):
    c = lw.blas.gemm(a, b)
    lw.blas.gemm(b, a, c, alpha=s, beta=s * s, trans_a="T", trans_b="T")
    return c, lw.blas.gemm(a, a, trans_a="T", backend="lanewise"), lw.blas.gemm(np.ones((2, 3), np.float32), a, alpha=2)


def products_in_jax(a, b, s):
    return s * b.T @ a.T + s * s * a @ b, a.T @ a, 2 * jnp.ones((2, 3)) @ a


def along_axes(a, b, s):
    lw.sort(b, axis=0, out=b)
    totals = lw.reduce(a, axis=0), lw.reduce(a, axis=1, keepdims=True, initial=s), lw.scan(a, axis=1, exclusive=True)
    return *totals, lw.reduce(a, np.maximum, axis=1), b, lw.sort(a.T, axis=None), a[lw.argsort(a[:, 0])[0]]


def along_axes_in_jax(a, b, s):
    totals = a.sum(0), a.sum(1, keepdims=True) + s, a.cumsum(1) - a
    return *totals, a.max(1), jnp.sort(b, 0), jnp.sort(a, None), a[a[:, 0].argmin()]


@lw.vectorize
def blend(a, b):
    return np.sin(a) * b


def pure_calls(a, b, s):
    return blend(a, b[:, 0]), blend(STEPS, s), blend(s, s), lw.apply(scaled, 4, STEPS, s, lw.out(STEPS))


def pure_calls_in_jax(a, b, s):
    return jnp.sin(a) * b[:, 0], jnp.sin(STEPS) * s, jnp.sin(s) * s, STEPS * (1 + s)


STEPS = np.arange(4, dtype=np.float32)


@pytest.mark.skip_on("opencl", reason="PoCL takes long to compile these derivatives")
@pytest.mark.parametrize("f", [sums, operators, products, along_axes, pure_calls], ids=lambda f: f.__name__)
def test_both_modes_agree_with_jax(f, compiled_device):
    rng, twin = np.random.default_rng(0), jax.jit(globals()[f"{f.__name__}_in_jax"])
    primals, tangents = (
        (rng.random((3, 4), np.float32), rng.random((4, 3), np.float32), np.float32(s)) for s in (2, 3)
    )
    ours = [lw.asarray(value, device=compiled_device) if value.ndim else value for value in primals]
    with jax.default_matmul_precision("highest"):
        results, pullback = jax.vjp(twin, *primals)
        cotangents = tuple(rng.random(result.shape, np.float32)[()] for result in results)
        expected = results, pullback(cotangents), jax.jvp(twin, primals, tangents)[1]
    results, pullback = lw.vjp(f, *ours)
    found = results, pullback(cotangents), lw.jvp(f, ours, tangents)[1]
    for place, (one, other) in enumerate(zip(sum(found, ()), sum(expected, ()), strict=True)):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6, err_msg=f"value {place}")
