"""Programs whose gradients other systems have had wrong, each against the derivative worked out by hand."""

import operator

import numpy as np
import pytest

import lanewise as lw


def gradient(f, device, *values):
    arrays = [lw.asarray(np.array(value, np.float32), device=device) for value in values]
    return [slope.to_numpy() for slope in lw.grad(f, range(len(arrays)))(*arrays)]


def sum_of_squares(row):
    total = np.float32(0)
    for k in range(len(row)):
        total += row[k] * row[k]
    return total


@lw.kernel
def loops(factors, square, early, terms, peaks, vector, origin, out):
    product = np.float32(1)
    for k in range(len(factors)):
        product *= factors[k]

    root = square[0]
    while abs(root * root - square[0]) > 1e-6:
        root = (root + square[0] / root) / 2

    before, count = early[0] * early[0], 0
    for k in range(len(factors)):
        count += k

    total, best = sum_of_squares(terms), np.float32(-np.inf)
    for k in range(len(peaks)):
        if peaks[k] <= best:
            continue
        best = peaks[k]

    changed = vector[:3] * 2
    changed[1] = 5
    norms = origin @ origin + np.linalg.norm(origin) ** 2
    out[0] = product + root + before * np.float32(count) + total**2 + terms[0] / total + best + changed.sum() + norms


def test_loops_of_run_time_length_and_overwritten_values(backend_device):
    def f(*arrays):
        lw.launch(loops, 1, *arrays, out := lw.zeros(1, np.float32, device=backend_device))
        return out[0]

    found = gradient(f, backend_device, [2, 3, 4], [2], [5], [1, 2], [1, 7, 3, 7], [1, 2, 3], [0, 0, 0])
    expected = [12, 8, 6], [0.35355339], [30], [20 + 3 / 25, 40 - 4 / 25], [0, 1, 0, 0], [2, 0, 2], [0, 0, 0]
    for slope, right in zip(found, expected, strict=True):
        np.testing.assert_allclose(slope, right, rtol=1e-5)


@lw.kernel
def multiply(out, a, b):
    i = lw.global_id(0)
    out[i] = a[i] * b[i]


def test_arrays_that_are_scaled_in_place_unmarked_or_changed_later(backend_device):
    def f(x):
        weights, between = np.array([1, 10], np.float32), lw.empty_like(x)
        lw.launch(multiply, 2, x, x, x)
        lw.launch(multiply, 2, between, x, weights)
        weights[:] = 3
        lw.launch(multiply, 2, x, between, weights)
        weights[:] = between[...] = 0
        return x[0] + x[1]

    np.testing.assert_array_equal(gradient(f, backend_device, [2, 3])[0], [12, 180])


@pytest.mark.parametrize("memory", [None, 100])
def test_writes_that_no_launch_makes(backend_device, memory):
    def f(x):
        weights, queue = lw.full(2, 2, np.float32, device=backend_device, memory="host"), lw.Queue(backend_device)
        with queue.capture() as graph:
            queue.fill(weights, 7)

        def open_and_write():
            with weights.host() as view:
                view[:] = 3

        for write in (open_and_write, lambda: queue.call(np.copyto, weights, 5), lambda: queue.replay(graph)):
            lw.launch(multiply, 2, x, x, weights)
            write()
        for _ in range(12):
            lw.launch(multiply, 2, x, x, x)
        np.asarray(weights)[:] = 0
        return x[0]

    x = lw.asarray(np.array([1 / 30, 0], np.float32), device=backend_device)
    np.testing.assert_allclose(lw.grad(f, memory=memory)(x), [30 * 2**12, 0], 1e-3)


def test_a_pullback_ignores_later_changes_and_may_be_called_again(backend_device):
    x, ours = (
        lw.asarray(np.array(values, np.float32), device=backend_device, copy=True) for values in ([2, 3], [5, 7])
    )
    theirs = np.array([1, 10], np.float32)

    def f(x):
        lw.launch(multiply, 2, out := lw.empty_like(x), x, ours)
        lw.launch(multiply, 2, x, out, theirs)
        lw.launch(multiply, 2, out, x, x)
        return out, x

    (out, inner), pullback = lw.vjp(f, x)
    assert out.to_numpy().tolist() == [100, 44100] and x.to_numpy().tolist() == [2, 3]
    for array in (x, ours, theirs, out, inner):
        array[...] = np.nan
    for _ in range(2):
        assert pullback((np.ones(2, np.float32), None))[0].to_numpy().tolist() == [100, 29400]


@lw.kernel
def slope_in_a_branch(x, out):
    i = lw.global_id(0)
    if x[i] > 0:
        out[i] = lw.jvp(lambda v: v + 1, (x[i],), (np.float32(1),))[1]


def test_a_forward_derivative_inside_a_branch(backend_device):
    lw.launch(
        slope_in_a_branch, 2, np.array([-1, 1], np.float32), out := np.zeros(2, np.float32), device=backend_device
    )
    assert out.tolist() == [0, 1]


@lw.kernel
def long_loop(x, passes):
    value = x[lw.global_id(0)]
    for _ in range(passes):
        value += 1e-6 * np.sin(value)
    return value


@pytest.mark.needs("float64")
def test_a_million_passes_inside_an_item(compiled_device):
    """The flow of dx/dt = sin(x) for one unit of time, whose derivative is the ratio of the sines at its ends."""
    start = np.array([0.5, 2.0])
    slope = lw.grad(lambda x: lw.launch(long_loop, 2, x, 10**6, reduce=operator.add))
    end = 2 * np.arctan(np.e * np.tan(start / 2))
    found = slope(lw.asarray(start, device=compiled_device)).to_numpy()
    np.testing.assert_allclose(found, np.sin(end) / np.sin(start), rtol=1e-5)


INNER_DERIVATIVES = {
    "jvp at it": (lambda a: lw.jvp(np.sin, (a,), (1.0,))[1], lambda a: -np.sin(a)),
    "jvp along it": (lambda a: lw.jvp(np.sin, (np.float32(1),), (a,))[1], lambda a: np.cos(1) + 0 * a),
    "jvp around it": (lambda a: lw.jvp(lambda x: x * a * a, (np.float32(1),), (1.0,))[1], lambda a: 2 * a),
    "vjp at it": (lambda a: lw.grad(np.sin)(a), lambda a: -np.sin(a)),
    "vjp along it": (lambda a: lw.vjp(np.sin, np.float32(1))[1](a)[0], lambda a: np.cos(1) + 0 * a),
    "vjp around it": (lambda a: lw.grad(lambda x: x * a * a)(np.float32(1)), lambda a: 2 * a),
}


@lw.kernel
def each(function, a, out):
    out[lw.global_id(0)] = function(a[lw.global_id(0)])


@pytest.mark.parametrize("name", INNER_DERIVATIVES)
def test_an_output_that_only_an_inner_derivative_makes_tracked(device, name):
    (inner, slope), values = INNER_DERIVATIVES[name], np.float32([0.5, 1, 2])

    def total(a):
        lw.launch(each, 3, inner, a, out := lw.zeros(3, np.float32, device=device))
        return lw.reduce(out)

    np.testing.assert_allclose(gradient(total, device, values)[0], slope(values), rtol=1e-5)
    _, pushed = lw.jvp(total, (lw.asarray(values, device=device),), (lw.full(3, 1, np.float32, device=device),))
    np.testing.assert_allclose(pushed, slope(values).sum(), rtol=1e-5)
