"""What differs between NVIDIA's generations compiles for each. tools/cuda_architectures.py does this for the suite."""

import math

import numpy as np
import pytest
from gpu.printing import generated

import lanewise as lw

pytest.importorskip("cuda.bindings")
from lanewise.drivers.cuda import nvrtc, versions  # noqa: E402


@lw.kernel
def medley(halves, counts, totals, wide):
    i = lw.global_id(0)
    shared = lw.local_array(64, np.int32)
    shared[lw.local_id(0)] = lw.sub_group.reduce(counts[i], max) + lw.sub_group.scan(counts[i])
    lw.barrier()
    if lw.sub_group.any(halves[i] > 0):
        halves[i] = lw.fma(np.float32(halves[i]), np.float32(2), math.sqrt(np.float32(shared[63 - lw.local_id(0)])))
    lw.atomic.add(totals, counts[i], 0.5)
    lw.atomic.max(wide, counts[i], i)
    lw.atomic.fence()


def test_every_architecture_from_turing_on():
    arrays = (np.zeros(64, dtype) for dtype in (np.float16, np.int32, np.float64, np.int64))
    kernel = generated(medley, 64, *arrays, group_size=64)
    assert {"sm_75", "sm_80", "sm_90"} <= set(versions.architectures())
    for architecture in versions.architectures():
        assert nvrtc.compile_source(kernel.source.encode(), kernel.options, architecture).startswith(b"\x7fELF")
