"""Kernels as operations of JAX."""

import functools
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from operations.kernels import (
    BROADCASTS,
    Line,
    blurred,
    blurred_over,
    compounded,
    evaluated,
    mix_inputs,
    mixed,
    plainly_blurred_over,
    plainly_evaluated,
    plainly_mixed,
    plainly_pushed,
    plainly_swung,
    pushed,
    softmax,
    swing,
    taken,
    with_a_constant,
)

import lanewise as lw

jax = pytest.importorskip("jax")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jnp, check_grads = jax.numpy, pytest.importorskip("jax.test_util").check_grads
pytestmark = pytest.mark.skip_on("debug", "opencl", reason="JAX runs on the CPU and on CUDA")


@pytest.fixture(autouse=True)
def where(compiled_device):
    try:
        place = jax.devices(compiled_device.backend)[0]
    except RuntimeError:
        pytest.skip("this JAX has no CUDA")
    with jax.default_device(place), jax.enable_x64(True):
        yield place


def assert_close(ours, theirs):
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-6, strict=True)


def inputs_of_mix(rows=3):
    return tuple(map(jnp.asarray, mix_inputs(rows)))


def test_values_are_those_of_jax(where):
    inputs = inputs_of_mix()
    for function in (mixed, jax.jit(mixed)):
        assert_close(results := function(*inputs), plainly_mixed(jnp, *inputs))
        assert results[0].devices() == {where}
    x = jnp.arange(4.0)
    assert_close(pushed(x, x), plainly_pushed(jnp, x, x))
    assert x.tolist() == [0, 1, 2, 3]
    arguments = jnp.arange(6.0).reshape(2, 3), Line(np.array([0.5, 2]), 1.5), 2, 3
    assert_close(evaluated(*arguments), plainly_evaluated(*arguments))


@pytest.mark.parametrize("rows", [3, 0])
def test_check_grads(rows):
    x, weights, order = inputs_of_mix(rows)
    check_grads(lambda x, weights: mixed(jnp.asarray(x), weights, order)[:2], (x, weights), 1, ["rev"])
    check_grads(lambda x: mixed(jnp.asarray(x)[::-1], jnp.broadcast_to(x.sum(), 4), order)[0], (x,), 1, ["rev"])


def test_check_grads_of_copies_and_stencils():
    x, v = jnp.linspace(0, 2, 6), jnp.linspace(3, 1, 6)
    check_grads(jax.jit(pushed), (x, v), 1, ["rev"])
    check_grads(jax.jit(blurred), (x,), 1, ["rev"])


def test_transformations_nest():
    def simulate(push, x, v):
        (x, v), path = jax.lax.scan(lambda state, _: (push(*state), state[0]), (x, v), length=3)
        return (x * v).sum() + path.sum()

    def both_ways(push):
        slopes = jax.vmap(jax.value_and_grad(lambda x, v: simulate(push, x, v), (0, 1)), (0, None))
        return jax.jit(slopes)(xs, v), jax.vjp(jax.vmap(push, (1, None)), xs.T, v)[1]((xs, xs))

    xs, v = jnp.arange(12.0).reshape(2, 6), jnp.ones(6)
    assert_close(both_ways(pushed), both_ways(lambda x, v: plainly_pushed(jnp, x, v)))


def each_row(body):
    kernel = lw.kernel(lambda x, out: out[lw.global_id(0)].fill(body(x, lw.global_id(0))))
    return lambda x: lw.apply(kernel, len(x), x, lw.out(x.shape, x.dtype))


BATCHED = {
    "elements": (True, lambda x: jax.vmap(jax.vmap(lambda y: swing(y, 2.0)[0]))(x)),
    "own row": (True, each_row(lambda x, i: x[i, 0] * x[i].sum())),
    "first row": (False, each_row(lambda x, i: x[i, 0] * x[0, 1])),
    "id": (False, each_row(lambda x, i: x[i, 0] * i)),
    "length": (False, each_row(lambda x, i: x[i, 0] * len(x))),
    "fewer items": (False, lambda x: compounded(x[:, 0], 1.0, 1.0, 1, count=2)),
}


@pytest.mark.parametrize("name", BATCHED)
def test_a_batch_is_one_launch_if_items_keep_to_their_rows(name):
    (is_joined, function), xs = BATCHED[name], jnp.arange(12.0).reshape(2, 3, 2)
    slope = jax.value_and_grad(lambda x: (function(x) ** 2).sum())
    lowered = jax.jit(jax.vmap(slope)).lower(xs)
    assert ("while" not in lowered.as_text()) == is_joined
    assert_close(lowered.compile()(xs), jax.jit(functools.partial(jax.lax.map, slope))(xs))


def test_an_input_that_also_starts_a_result_is_left_alone():
    def both_ways(blur):
        return jax.jit(jax.value_and_grad(lambda x: jax.lax.fori_loop(0, 2, lambda _, y: blur(y), x / 2) @ x))(x)

    x = jnp.linspace(0, 2, 100)
    assert_close(both_ways(blurred_over), both_ways(lambda x: plainly_blurred_over(jnp, x)))


def test_traced_numbers_stay_numbers():
    def both_ways(function):
        return jax.jit(jax.value_and_grad(lambda *xs: function(*xs).sum(), (1, 2)))(jnp.arange(3.0), 0.5, 2.0, 3)

    assert_close(both_ways(compounded), both_ways(lambda x, rate, gain, years: x * (1 + rate) ** years * gain))
    assert compounded(jnp.ones(3), 1.0, 1.0, 1, count=2).tolist() == [2, 2, 0]


@pytest.mark.parametrize("shapes", BROADCASTS, ids=str)
def test_vectorized_functions_broadcast(shapes):
    def both_ways(function):
        return function(x, gain), jax.jit(jax.grad(lambda *xs: (function(*xs, shift=2)[0] ** 2).sum(), (0, 1)))(x, gain)

    x, gain = (jnp.asarray(np.random.default_rng(0).normal(size=shape)) for shape in shapes)
    assert_close(both_ways(swing), both_ways(functools.partial(plainly_swung, jnp)))


def test_vectorized_functions_take_rows():
    def both_ways(function):
        return jax.vmap(jax.value_and_grad(lambda x, k: function(x, k)[:, 0].sum(), (0, 1)), (0, None))(x, 2.0)

    x = jnp.sin(jnp.arange(60.0)).reshape(2, 3, 10)
    assert_close(both_ways(softmax), both_ways(lambda x, k: jax.nn.softmax(x * k)))


@pytest.mark.skip_on("cuda", reason="it makes two devices of the CPU")
def test_gradients_are_summed_over_shards():
    code = """
import jax, lanewise as lw
jax.config.update("jax_num_cpu_devices", 2)
times = lw.vectorize(lambda x, gain: x * gain)
mesh, split = jax.make_mesh((2,), ("a",), devices=jax.devices("cpu")), jax.P("a")
with jax.set_mesh(mesh):
    x = jax.device_put(jax.numpy.arange(4.0), split)
    for function in (times, jax.shard_map(times, in_specs=(split, jax.P()), out_specs=split)):
        slopes = jax.jit(jax.grad(lambda *xs: function(*xs).sum(), (0, 1)))(x, jax.numpy.ones(1))
        assert [slope.tolist() for slope in slopes] == [[1] * 4, [6]], slopes
"""
    subprocess.run([sys.executable, "-c", f"import lanewise; lanewise.define({code!r})"], check=True)


def test_a_compiled_call_enters_no_python():
    x = jnp.linspace(0, 2, 6)
    function = jax.jit(jax.grad(lambda x: blurred(x).sum()))
    function(x).block_until_ready()
    with mock.patch("lanewise.frameworks.jax.sites._Site.prepare", side_effect=AssertionError("it asked Python")):
        function(x + 1).block_until_ready()
    assert "callback" not in function.lower(x).as_text()


def test_constants_are_those_of_the_trace():
    function, rebind = with_a_constant()
    x, compiled = jnp.arange(3.0), jax.jit(function)
    first, pullback = compiled(x), jax.vjp(function, x)[1]
    rebind(5.0)
    assert_close([first, compiled(x), pullback(jnp.ones(3)), function(x)], [2 * x**2, 2 * x**2, 4 * x, 5 * x**2])


def test_results_are_narrowed_without_x64():
    @lw.kernel
    def subtract(x, y, out):
        out[0] = x[0] - np.float64(y[0])

    with jax.enable_x64(False):
        result = lw.apply(subtract, 1, np.array([1 + 2**-40]), jnp.ones(1), lw.out(1, np.float64))
    assert result.dtype == np.float32 and result.tolist() == [2**-40]


def test_other_transformations_are_refused():
    x = jnp.linspace(0, 2, 6)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(blurred, (x,), (x,))
    with pytest.raises(lw.GradientError, match="no second derivative"):
        jax.grad(lambda x: jax.grad(lambda x: blurred(x).sum())(x).sum())(x)
    with pytest.raises(lw.LaunchError, match="both JAX and Lanewise"):
        taken(x, lw.asarray(np.arange(2)))
    with pytest.raises(lw.CompileError, match="`factor` is traced"):
        jax.grad(lambda factor: lw.vectorize(lambda value: value * factor)(x).sum())(2.0)
    with pytest.raises(lw.GradientError):
        lw.grad(lambda dt: float(pushed(x, x, dt)[0][0]))(0.5)
    with pytest.raises(lw.LaunchError, match="in a trace, use lw.apply"):
        jax.jit(lambda x: lw.launch(lw.kernel(lambda x: None), 1, x))(x)


def test_a_fault_has_our_message(where):
    x, function = jnp.ones(4), jax.jit(taken)
    with pytest.raises(jax.errors.JaxRuntimeError if where.platform == "cpu" else IndexError, match=r"x\[order\[i\]\]"):
        function(x, jnp.array([9])).tolist()
        taken(x, jnp.array([1]))
    assert function(x, jnp.array([1])).tolist() == [1]
