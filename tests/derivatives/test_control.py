"""Loops, branches and memory that is overwritten: the cases in which other systems give a wrong gradient."""

import dataclasses
import math
from unittest import mock

import numpy as np
import pytest
import testing_devices
from derivatives.launching import backward

import lanewise as lw
from lanewise.drivers.base import Backend
from lanewise.transforms.options import Options

pytestmark = pytest.mark.needs("float64")


def product(x, n):
    total = 1.0
    for k in range(n):
        total *= x[k]
    return total


def newton(a):
    x = a
    while abs(x * x - a) > 1e-14:
        x = (x + a / x) / 2
    return x


def made_before(x, n):
    early, count = x[0] * x[1], 0
    for _ in range(n):
        count += 1
    return early * count


def share_of_squared_sum(x, n):
    total = 0.0
    for k in range(n):
        total += x[k]
    return total**2 + x[0] / total


def running_maximum(x, n):
    best = 0.0
    for k in range(n):
        if x[k] > 3.5 or x[k] < best:
            continue
        best = x[k]
    return best


def overwritten(x, n):
    v = x * x
    v[n - 2] = 7 * x[0]
    return v.sum()


def early_return(x, n):
    stack = lw.private_array(3, np.float64)
    for k in range(n):
        stack[k] = stack[max(k - 1, 0)] + x[k] ** 2
        if stack[k] > 10:
            return stack[k] * stack[0]
    return 0.0


OF_A_VECTOR = product, made_before, share_of_squared_sum, running_maximum, overwritten, early_return


def test_loops_of_any_kind(backend_device):
    @lw.kernel
    def kernel(x, n, out):
        for row, function in enumerate(OF_A_VECTOR):
            out[row] = lw.grad(function)(x, n)
        out[6, 0] = lw.grad(newton)(x[0])
        out[6, 1] = lw.grad(lambda v: np.linalg.norm(v) ** 2)(x * 0).sum()
        if n > 1:
            out[6, 2] = lw.jvp(lambda y: y if y > 0 else 0.0, (x[0],), (1.0,))[1]

    out = np.zeros((7, 3))
    lw.launch(kernel, 1, np.array([2.0, 3, 4]), 3, out, device=backend_device)
    shares = 18 - 2 / 81 + np.array([1 / 9, 0, 0])
    wanted = [[12, 8, 6], [9, 6, 0], shares, [0, 1, 0], [11, 0, 8], [68, 24, 0], [0.5**1.5, 0, 1]]
    np.testing.assert_allclose(out, wanted, 1e-13)


@lw.kernel
def drift(x, limit, out):
    """Only the data tell when it ends."""
    i = lw.global_id(0)
    value, passes = x[i], 0
    while passes < limit[i]:
        value, passes = value - 1e-6 * value * value, passes + 1
    out[i] = value


def test_a_million_passes(compiled_device):
    x, limit = np.array([1.0, 0.5, 2]), np.array([10**6, 0, 70_001])
    wanted = np.ones(3)
    for item, value in enumerate(x.tolist()):
        for _ in range(limit[item]):
            wanted[item], value = wanted[item] * (1 - 2e-6 * value), value - 1e-6 * value * value
    (found,) = backward(drift, 3, (x, limit, 0 * x), (0,), {2: np.ones(3)}, compiled_device)
    np.testing.assert_allclose(found, wanted, 1e-10)


@lw.kernel
def pairs(x, out):
    i = lw.global_id(0)
    for j in range(len(x)):
        if j != i:
            out[i] += np.exp(-((x[i] - x[j]) ** 2).sum())


@pytest.mark.parametrize("count", [3, 11])
def test_all_pairs_summed_by_columns(compiled_device, count):
    rng = np.random.default_rng(0)
    x, cotangent = rng.normal(size=(11, 2)), rng.normal(size=count)
    gaps = x[:count, None] - x
    terms = -2 * gaps * (cotangent[:, None] * np.exp(-(gaps**2).sum(-1)))[..., None]
    wanted = np.pad(terms.sum(1), ((0, 11 - count), (0, 0))) - terms.sum(0)
    with mock.patch.object(Backend, "options", Options(forced=("columns",))), testing_devices.compiled_as_if("large"):
        (found,) = backward(pairs, count, (x, np.zeros(count)), (0,), {1: cotangent}, compiled_device)
    np.testing.assert_allclose(found, wanted, 1e-11)


@dataclasses.dataclass(frozen=True)
class Spring:
    stiffness: float
    coils: int


@lw.custom_vjp
def rounded(x, scale=2.0):
    return lw.bitcast(lw.bitcast(x, np.int64) >> 51 << 51, np.float64) * scale


rounded.defvjp(lambda x, scale: (rounded(x, scale), (x, scale)), lambda kept, g: (g * kept[1] * kept[0], None))


def test_records_aux_pullbacks_and_rules(backend_device):
    @lw.kernel
    def kernel(spring, x, out):
        energy = lw.value_and_grad(lambda s, v: (s.stiffness * s.coils * (v @ v), v[0]), (0, 1), has_aux=True)
        (value, aux), (of_spring, of_x) = energy(spring, x)
        out[0] = value, aux, of_spring.stiffness, of_spring.coils is None
        _, pullback = lw.vjp(lambda v: (np.cumprod(v), v[1]), x)
        out[1, :2], out[1, 2:] = pullback((np.ones(2), None))[0], pullback((x, 5.0))[0]
        out[2] = of_x[0], lw.grad(rounded)(x[0]), lw.grad(lw.grad(rounded))(x[0]), lw.grad(lw.grad(math.sin))(0.5)

    out = np.zeros((3, 4))
    lw.launch(kernel, 1, Spring(2.0, 3), np.array([1.25, 2]), out, device=backend_device)
    np.testing.assert_allclose(out, [[33.375, 1.25, 16.6875, 1], [3, 1.25, 5.25, 7.5], [15, 2.5, 2, -math.sin(0.5)]])


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_a_gradient_made_outside_a_kernel_is_a_function_in_it(device):
    class Well:
        def __init__(self):
            self.depth, self.slope = 3.0, lw.grad(self.energy)

        def energy(self, x):
            return self.depth * x * x

    slope, well = lw.grad(lambda x: x**3), Well()
    curve, both = lw.grad(slope), lw.value_and_grad(lambda x, a: a * x**2, (0, 1))

    @lw.kernel
    def kernel(given, well, x, out):
        out[:] = slope(x), curve(x), both(x, 5.0)[1][1], given(x), well.slope(x)

    out = np.zeros(5)
    lw.launch(kernel, 1, lw.grad(math.exp), well, 2.0, out, device=device)
    np.testing.assert_allclose(out, [12, 12, 4, math.exp(2), 12])
    slope, well.depth = lw.grad(math.sin), 4.0
    lw.launch(kernel, 1, curve, well, 2.0, out, device=device)
    np.testing.assert_allclose(out, [math.cos(2), 12, 4, 12, 16])


unruled = lw.custom_vjp(lambda x: x * x)
REFUSED = {
    "out[0] = lw.grad(lambda v: lw.bitcast(v, np.int64) * v)(x[0])": "bits of a tracked value",
    "lw.grad(lambda v: spill(out, v))(x[0])": "stores a differentiated value in `out`",
    "out[:] = lw.grad(np.sin)(x)": "result is a real number",
    "out[0] = lw.grad(abs)(x[0] + 1j).real": "Only real numbers",
    "out[0] = lw.grad(np.sin, 1)(x[0])": "argnums=1",
    "out[0] = lw.jvp(rounded, (x[0],), (1.0,))[1]": "cannot use the rule",
    "out[0] = lw.grad(unruled)(x[0])": "has no rule",
    "out[0] = lw.grad(lw.grad(lambda v: np.linalg.eigvalsh(v * np.eye(2))[0] ** 2))(x[0])": "no second derivative",
}


def spill(out, value):
    out[0] = value
    return out[0]


@pytest.mark.parametrize("device", ["cpu", "debug"])
@pytest.mark.parametrize("line", REFUSED)
def test_refusals_inside_a_kernel(line, device):
    kernel = lw.kernel(lw.define(f"def kernel(x, out):\n    {line}", globals())["kernel"])
    with pytest.raises(lw.GradientError, match=REFUSED[line]) as caught:
        lw.launch(kernel, 1, np.ones(2), np.zeros(2), device=device)
    assert ", line " in str(caught.value)


def test_explain_shows_the_backward_kernels_of_tracked_arguments():
    @lw.kernel
    def smooth(x, gain, out):
        i = lw.global_id(0)
        out[i] = gain * (x[i] + x[i + 1]) * x[0]

    def loss(x, gain):
        shown.append(lw.explain(smooth, 7, x, gain, lw.zeros(7, float, device="cpu"), device="cpu"))
        return gain

    shown = []
    lw.grad(loss, (0, 1))(lw.zeros(8, float, device="cpu"), 2.0)
    for text in (str(shown[0]), shown[0]._repr_html_()):
        assert text.index("smooth on cpu") < text.index("smooth gather on cpu") < text.index("smooth backward on cpu")
        assert "atomic update of shadow of x" in text
    assert "kernel smooth_backward(" in shown[0].ir
