"""`tuple(row)` and `f(*row)`, for rows whose lengths come from the arguments."""

import math

import numpy as np
import pytest
from conformance.support import assert_like_python, random_values

import lanewise as lw


def test_a_cell_indexes_the_first_axes(backend_device):
    def gather(points, grid, out):
        i = lw.global_id(0)
        cell = (points[i] * 4).astype(int)
        out[i] = grid[tuple(cell)] + grid[(*cell + 1, 0)]

    points = random_values(np.float32, (9, 2), 0, 1)
    assert_like_python(backend_device, gather, 9, points, random_values(np.int32, (5, 5, 3)), np.zeros((9, 3), int))


def test_a_row_that_a_loop_carries(backend_device):
    def walk(cells, step, grid, out):
        i = lw.global_id(0)
        cell = cells[i]
        while cell.max() < len(grid):
            out[i] += grid[tuple(cell)]
            cell = cell + step

    cells, grid = random_values(np.int64, (9, 2), 0, 6), random_values(np.int32, (6, 6))
    assert_like_python(backend_device, walk, 9, cells, np.array([1, 2]), grid, np.zeros(9, int))


@pytest.mark.parametrize("wrap", [np.asarray, lw.asarray])
def test_each_length_gets_its_own_code(wrap):
    @lw.kernel
    def count(x, out):
        out[0] = (lambda *numbers: len(numbers) + math.prod(numbers))(*x[0])

    out = np.zeros(1)
    for length in (2, 3, 2, 0, 3):
        lw.launch(count, 1, wrap(np.full((length + 1, length), 2.0)), out, device="cpu")
        assert out[0] == length + 2**length
    with pytest.raises(lw.CompileError, match="is long or known only at run time") as caught:
        lw.launch(count, 1, wrap(np.ones((1, 65))), out, device="cpu")
    assert caught.type is lw.CompileError
