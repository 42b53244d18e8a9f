"""What JAX was given does not change when the array that it came from does."""

import os

import numpy as np
import pytest

import lanewise as lw

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")


@lw.kernel
def stamp(out, value):
    out[lw.global_id(0)] = value


@pytest.mark.skip_on("debug", "opencl", reason="JAX runs on the CPU and on CUDA")
@pytest.mark.parametrize("take", [jax.numpy.from_dlpack, jax.numpy.asarray])
def test_an_output_may_be_used_again(backend_device, take):
    out, results = lw.empty(1024, np.float32, device=backend_device), []
    for step in range(3):
        lw.launch(stamp, 1024, out, step)
        results.append(take(out))
    assert [set(result.tolist()) for result in results] == [{0}, {1}, {2}]
