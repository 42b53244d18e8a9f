"""A stencil's gradient is gathered: it has no atomic, and the same bits on every device."""

import numpy as np
import pytest
import testing_devices
from derivatives.launching import backward

import lanewise as lw
from lanewise.runtime.kernel.derived import derivatives_of

SHAPE = 9, 21
INSIDE = range(1, 8), range(1, 20)


@lw.kernel
def wave(speed, now, other):
    i, j = lw.global_id()
    around = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1]
    other[i, j] = 2 * now[i, j] - other[i, j] + speed[i, j] ** 2 * (around - 4 * now[i, j])


@lw.kernel
def clamped(w, x, out):
    (i, j), (n, m) = lw.global_id(), x.shape
    for a in range(-1, 2):
        out[i, j] += w[i, j] * x[min(max(i + a, 0), n - 1), max(j - 2, 0)] * x[i, min(j + 1, m - 1)]


@lw.kernel
def periodic(w, x, out):
    (i, j), (n, m) = lw.global_id(), x.shape
    out[i, j] = w[(i - 1 + n) % n, j] * x[(i + 1) % n, (j - 2) % m] ** 2 + x[i, j] * w[i, (j + 1) & 15]


@lw.kernel
def guarded(w, x, out):
    i, j = lw.global_id()
    if 0 < i < len(x) - 1 and j > 0 and w[i, j] > -1:
        out[i, j] = (x[i - 1 : i + 2, j - 1] * w[i, j]).max()


@lw.kernel
def wide(w, x, out):
    i, j = lw.global_id()
    total = np.float32(0)
    for a in range(6):
        for b in range(9):
            total += x[i + a, j + b] * w[i, j]
    out[i, j] = total


CASES = {
    "wave": (wave, INSIDE, SHAPE),
    "clamped": (clamped, SHAPE, SHAPE),
    "periodic": (periodic, (9, 16), (9, 16)),
    "guarded": (guarded, SHAPE, SHAPE),
    "wide": (wide, (4, 13), SHAPE),
}


def gradient(kernel, size, shape, device):
    *args, cotangent = np.random.default_rng(1).normal(size=(4, *shape)).astype(np.float32)
    return np.array(backward(kernel, size, args, (0, 1, 2), {2: cotangent}, device))


@pytest.mark.needs("exact")
@pytest.mark.parametrize("case", CASES)
def test_no_atomics_and_the_same_bits(compiled_device, case):
    if compiled_device.backend == "opencl" and case not in ("wave", "periodic"):
        pytest.skip("PoCL takes long to build it")
    kernel, size, shape = CASES[case]
    found = gradient(kernel, size, shape, compiled_device)
    np.testing.assert_allclose(found, gradient(kernel, size, shape, "debug"), 1e-4, 1e-5)
    assert found.tobytes() == gradient(kernel, size, shape, "cpu").tobytes()
    arrays = list(np.zeros((6, *shape), np.float32))
    derivatives = derivatives_of(testing_devices.call_of(kernel, size, *arrays[:3]).kernel, (0, 1, 2))
    for derived, own_size in derivatives.backward(size):
        explanation = lw.explain(derived, own_size, *arrays, device=compiled_device)
        assert "atomic" not in explanation.source and "cmpxchg" not in explanation.source


@pytest.mark.parametrize(
    ("kernel", "size", "shape"), [(periodic, (5, 18), SHAPE), (periodic, (1, 16), (1, 16)), (clamped, INSIDE, SHAPE)]
)
def test_borders_that_are_not_the_launchs(kernel, size, shape):
    np.testing.assert_allclose(gradient(kernel, size, shape, "cpu"), gradient(kernel, size, shape, "debug"), 1e-4, 1e-5)
