"""Kernels that were written for Numba, Taichi, Warp and Triton give what NumPy gives for the same lines."""

import copy

import numpy as np
import pytest
from conformance import ports
from conformance.support import run_in_python

import lanewise as lw

RNG = np.random.default_rng(0)


def floats(*shape, dtype=np.float64):
    return RNG.uniform(0.2, 0.8, shape).astype(dtype)


LETTERS, SINGLE = np.frombuffer(b"ACGTN", np.uint8), {"dtype": np.float32}
LAUNCHES = {
    ports.smith_waterman: (5, RNG.choice(LETTERS, (5, 7)), RNG.choice(LETTERS[:4], 20), np.zeros(5, int)),
    ports.outbreak_peaks: (3, floats(3), 0.1, 0.5, np.zeros(3)),
    ports.apply_gate: (8, floats(16) + 1j * floats(16), floats(2, 2) * 1j, 2),
    ports.collide_and_stream: ((3, 4), floats(3, 4, 9), np.zeros((3, 4, 9)), 0.6),
    ports.forward_kinematics: (5, floats(5, 3), np.eye(3), floats(3, 3), np.zeros((5, 3))),
    ports.attention: (3, *floats(3, 12, 4, **SINGLE), np.zeros((12, 4), np.float32), 4),
}


@pytest.mark.needs("float64")
@pytest.mark.parametrize("function", LAUNCHES, ids=lambda function: function.__name__)
def test_port(backend_device, function):
    (size, *found), (_, *expected) = copy.deepcopy(LAUNCHES[function]), copy.deepcopy(LAUNCHES[function])
    run_in_python(function, size, *expected)
    lw.launch(lw.kernel(function), size, *found, device=backend_device)
    for actual, wanted in zip(found, expected, strict=True):
        if isinstance(actual, np.ndarray):
            np.testing.assert_allclose(actual, wanted, rtol=2e-6)
