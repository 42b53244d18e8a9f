"""What the user hears of an OpenCL device's limits."""

import dataclasses
import warnings

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.skip_on("cpu", "debug", "cuda", reason="they are OpenCL's")


def test_an_array_over_the_limit_of_one_buffer_is_told_the_limit(backend_device):
    largest = backend_device.native.max_mem_alloc_size
    if largest >= backend_device.global_memory:
        pytest.skip("one buffer may take all of this device's memory")
    with pytest.raises(MemoryError, match=f"one array at most {largest:,} bytes.*split it"):
        lw.empty(largest + 1, np.uint8, device=backend_device)


@pytest.mark.parametrize(("fact", "words"), [("subnormals", "subnormal"), ("rounds_division", "correctly rounded")])
def test_an_inexact_device_warns_once(backend_device, fact, words):
    backend = type(backend_device._backend)(backend_device.native, 0)
    backend.limits = dataclasses.replace(backend.limits, **{"subnormals": True, "rounds_division": True, fact: False})
    device, x = lw.Device(backend), np.ones(4, np.float32)

    @lw.kernel
    def divide(x, by: lw.Const[int]):
        x[lw.global_id(0)] /= by

    with warnings.catch_warnings(record=True, action="always") as caught:
        for by in (2, 4):
            lw.launch(divide, 4, x, by, device=device)
    [message] = [str(warning.message) for warning in caught if warning.category is lw.KernelWarning]
    assert f"lacks {words}" in message and ", and " not in message.partition("in float32")[0] and x[0] == 1 / 8
