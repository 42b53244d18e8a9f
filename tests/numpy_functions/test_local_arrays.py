"""Local arrays whose shapes come from the launch."""

import numpy as np
import pytest
from conformance.support import assert_same_bits, fault_of, random_values

import lanewise as lw


@lw.kernel(group_size=8)
def rotate(x, extra, out):
    i, own = lw.global_id(0), lw.local_id(0)
    for turn in range(2):
        rows = lw.local_array((8 + extra, x.shape[1]), x.dtype)
        if turn == 0:
            rows[own + extra] = x[i] * 2
        else:
            out[i] = rows[(own + 1) % 8 + extra] + rows[extra:].sum(axis=0)
        lw.barrier()


def test_each_launch_gets_its_own_size(backend_device):
    for length, extra in [(3, 0), (40, 25)]:
        x = random_values(np.int32, (2, 8, length))
        out = np.zeros((16, length), int)
        lw.launch(rotate, 16, x.reshape(16, -1), extra, out, device=backend_device)
        assert_same_bits(out, 2 * (np.roll(x, -1, 1) + x.sum(1, keepdims=True)).reshape(16, -1))


def test_sizes_that_cannot_be():
    x = np.zeros((8, 3), np.int32)
    fault_of(ValueError, rotate, 8, x, -9, x.copy(), device="cpu")
    with pytest.raises(MemoryError, match="bytes"):
        lw.launch(rotate, 8, x, 1 << 50, x.copy(), device="cpu")


def test_a_shape_that_differs_between_items_is_refused():
    @lw.kernel(group_size=8)
    def ragged(n):
        lw.local_array(n + lw.local_id(0), np.int32)[0] = 1

    with pytest.raises(lw.CompileError, match="which the whole group shares"):
        lw.launch(ragged, 8, 3, device="cpu")
