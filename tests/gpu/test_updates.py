"""The forms that updates and small atomics take in C."""

import numpy as np
import pytest
from gpu.printing import generated, only_gpus, ptx_of

import lanewise as lw


@lw.kernel
def summarise(x, keys, sums, bins, small):
    i = lw.global_id(0)
    sums[0] += x[i]
    sums[2] -= x[i] * x[i]
    bins[keys[i]] += x[i]
    lw.atomic.max(small, keys[i] % 3, keys[i])


def arguments(items):
    random = np.random.default_rng(0)
    x, keys = random.integers(0, 3, items).astype(np.float32), random.integers(0, 50, items, np.int8)
    return x, keys, np.ones(3, np.float32), np.ones(50, np.float32), np.zeros(3, np.int8)


@only_gpus
def test_sums_stay_in_registers_and_floats_in_local_memory(compiled_device):
    items = compiled_device.compute_units * 4096 + 77
    x, keys, sums, bins, small = arrays = arguments(items)
    source = lw.explain(summarise, items, *arrays, device=compiled_device).source
    assert "own_sums" in source and "local_bins" in source
    lw.launch(summarise, items, *arrays, device=compiled_device)
    assert sums.tolist() == [1 + x.sum(), 1, 1 - x @ x]
    assert bins.tolist() == (1 + np.bincount(keys, x)).tolist()
    assert small.tolist() == [48, 49, 47]


@pytest.mark.parametrize("items", [100, 1 << 20])
def test_a_warp_adds_to_one_cell_once(items):
    ptx = ptx_of(generated(summarise, items, *arguments(items)))
    assert "shfl.sync.bfly" in ptx and ".cas.b32" in ptx


def test_without_wide_atomics_an_update_stays_plain_and_warns():
    @lw.kernel
    def count(own, shared):
        own[lw.global_id(0)] += 1
        shared[0] += 1

    with pytest.warns(lw.KernelWarning, match="`shared`.*no 64-bit atomics") as caught:
        kernel = generated(count, 4, np.zeros(4, np.int64), np.zeros(1, np.int64), dialect="opencl", atomics64=False)
    assert len(caught) == 1 and "atom_" not in kernel.source
    narrow = generated(count, 4, np.zeros(4, np.int64), np.zeros(1, np.int32), dialect="opencl", atomics64=False)
    assert "atomic_add" in narrow.source
