"""The structures, types and options of `lw.grad` and its kin on the host, tracked numbers, and custom rules."""

import concurrent.futures
import dataclasses
import math
import operator
from typing import NamedTuple

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import lanewise as lw


@lw.kernel
def weighted(x, scale: np.float32):
    return scale * x[lw.global_id(0)] ** 2


def energy(x, scale):
    return lw.launch(weighted, len(x), x, scale, reduce=operator.add)


X = np.array([1, 2, 3], np.float32)


def test_options_and_types():
    value, (of_x, of_scale) = lw.value_and_grad(energy, (0, -1))(X, 0.5)
    assert (value, of_scale, type(value), type(of_scale)) == (7, 14, np.float32, float)
    assert type(of_x) is np.ndarray and of_x.dtype == np.float32 and of_x.tolist() == [1, 2, 3]
    assert lw.grad(energy, 1)(X, np.float16(2)).dtype == np.float16
    assert type(lw.grad(energy)(lw.asarray(X), scale=2)) is lw.Array

    slope, aux = lw.grad(lambda x: (energy(x, 1), {"first": x[0], "rest": x[1:], "name": "a"}), has_aux=True)(X)
    assert slope.tolist() == [2, 4, 6] and type(aux["first"]) is np.float32 and aux["rest"].tolist() == [2, 3]
    assert lw.grad(lambda x: 1.0)(X).tolist() == [0, 0, 0]
    assert lw.grad(lambda x: x)(np.array(3.0)) == 1 and lw.grad(lambda x: lw.reduce(x))(X[:0]).shape == (0,)
    assert lw.jvp(energy, (X, 0.5), (np.ones(3), 2.0)) == (7, 34)


class Pair(NamedTuple):
    x: np.ndarray
    count: int


@dataclasses.dataclass(frozen=True)
class Model:
    pair: Pair
    scale: float
    name: str = "model"


@lw.kernel
def of_record(model):
    return model.scale * model.pair.x[lw.global_id(0)] * model.pair.count


def test_a_gradient_has_the_structure_of_its_argument():
    def f(given):
        return lw.launch(of_record, 3, given["model"], reduce=operator.add) * given["more"][0]

    slope = lw.grad(f)({"model": Model(Pair(X, 2), 0.5), "more": [3.0, np.arange(2)]})
    model = slope["model"]
    assert (model.scale, model.name, model.pair.count, model.pair.x.tolist()) == (36, None, None, [3, 3, 3])
    assert type(model.pair) is Pair and slope["more"] == [6, None]


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_gradients_come_back_in_the_library_of_their_arguments(library):
    x = pytest.importorskip(library).asarray(X.copy())
    slope = lw.grad(energy)(x, 0.5)
    assert type(slope) is type(x) and slope.tolist() == [1, 2, 3]


def test_numbers_have_the_derivatives_of_jax():
    jax = pytest.importorskip("jax")
    special = pytest.importorskip("jax.scipy.special")

    def f(xp, sp, a, b):
        unary = "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh exp expm1 exp2 log log2 log10 log1p"
        unary += " sqrt cbrt square reciprocal negative absolute floor sign deg2rad"
        binary = "hypot arctan2 maximum minimum fmax power logaddexp copysign fmod remainder"
        terms = [getattr(xp, name)(a) for name in unary.split()] + [getattr(xp, name)(a, b) for name in binary.split()]
        terms += [a + 1, 2 - b, a * b, 3 / a, a**b, 2**a, b**2, b % a, b // a, divmod(b, a)[1], -a, +b, abs(a - b)]
        terms += [sp.erf(a), sp.gammaln(b), sp.expit(a), sp.ndtr(b), np.float32(2) * a]
        return sum(term * (1 + k / 7) for k, term in enumerate(terms))

    expected = jax.jit(jax.grad(lambda *args: f(jax.numpy, special, *args), (0, 1)))(0.4, 1.3)
    np.testing.assert_allclose(lw.grad(lambda *args: f(np, scipy.special, *args), (0, 1))(0.4, 1.3), expected, 1e-5)
    np.testing.assert_allclose(lw.jvp(lambda a: f(np, scipy.special, a, 1.3), (0.4,), (1.0,))[1], expected[0], 1e-5)


def test_comparing_printing_and_rounding_are_fine():
    left_over = []

    def f(x, v):
        assert 1 < v <= 2.5 and v != 3 and v and not np.isnan(v) and (np.arange(4) < v).sum() == 3 and x[0] == 1
        assert (int(v), round(v), math.ceil(v), f"{v:.2f}", str(v)) == (2, 2, 3, "2.50", "2.5") and repr(x)
        assert float(lw.stop_gradient(v)) == 2.5 and lw.stop_gradient((x,))[0].to_numpy().tolist() == [1, 2, 3]
        left_over.extend([x, v])
        return v * lw.stop_gradient(v) + 0 * np.sqrt(v - 2.5) + sum(x)

    assert lw.grad(f, (0, 1))(X, 2.5)[1] == 2.5
    assert float(left_over[1]) == 2.5 and type(left_over[1] * 2) is float and np.asarray(left_over[0]).sum() == 6


def test_stores_convert_and_broadcast(backend_device):
    def f(x, v):
        table = lw.full((2, 3), v * v, np.float32, device=backend_device)
        table[0] = x
        table[0, 1:] = table[0, :-1]
        table[1, :2] = [table[1, 1] * x[2], 4]
        table[...] = lw.asarray([table[0], list(table[1])]).astype(np.float16)
        wide = lw.zeros((2, 2, 3), np.float16, device=backend_device)
        wide[...] = table
        x[...] = 0
        return wide, x.to_numpy()

    primals = lw.asarray(X, device=backend_device), 2.0
    (wide, _), pullback = lw.vjp(f, *primals)
    of_x, of_v = pullback((np.ones((2, 2, 3)), None))
    assert wide.to_numpy().tolist() == [[[1, 1, 2], [12, 4, 4]]] * 2
    assert (of_x.to_numpy().tolist(), of_v) == ([4, 2, 8], 32)
    assert lw.jvp(f, primals, (np.ones(3), 1.0))[1][0].to_numpy().tolist() == [[[1, 1, 1], [16, 0, 4]]] * 2


def test_a_custom_rule_may_call_any_library():
    matrix = np.array([[2.0, 1, 0], [0, 3, 1], [1, 0, 4]])

    @lw.custom_vjp
    def solve(matrix, right, scale=1.0):
        return scipy.linalg.solve(matrix, right) * scale

    def forward(matrix, right, scale):
        return (x := solve(matrix, np.asarray(right), scale)), (matrix, x / scale, scale)

    def backward(kept, cotangent):
        return None, scipy.linalg.solve(kept[0].T, cotangent) * kept[2], kept[1] @ cotangent

    def f(right, scale):
        x = solve(own := matrix.copy(), right, scale=scale)
        own[:] = 0
        return x[0] * 3

    with pytest.raises(lw.GradientError, match="defvjp"):
        lw.grad(f)(np.ones(3), 2.0)
    solve.defvjp(forward, backward)
    of_right, of_scale = lw.grad(f, (0, 1))(np.ones(3), 2.0)
    row = np.linalg.inv(matrix)[0]
    np.testing.assert_allclose([*of_right, of_scale], [*6 * row, 3 * row.sum()])
    with pytest.raises(lw.GradientError, match="no forward derivative"):
        lw.jvp(f, (np.ones(3), 2.0), (np.ones(3), 0.0))
    solve.defvjp(forward, lambda kept, cotangent: (None, np.ones(2), None))
    with pytest.raises(lw.GradientError, match=r"shape \(2,\)"):
        lw.grad(f)(np.ones(3), 2.0)


def test_threads_share_one_gradient_or_take_their_own():
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        slope = lw.grad(lambda x: sum(pool.map(lambda scale: energy(x, scale), [1.0, 2.0, 3.0])))(X)
        assert slope.tolist() == [12, 24, 36]
        slopes = pool.map(lambda scale: lw.grad(energy)(X, scale)[0], range(30))
        assert list(slopes) == list(range(0, 60, 2))


def test_a_gradient_inside_another_may_be_a_constant():
    assert lw.grad(lambda v: v * lw.grad(energy, 1)(X, lw.stop_gradient(v)))(2.0) == 14
