"""Many items add to one cell. The numbers are whole, so that the order of the sum does not matter."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, integers


def small_numbers(seed: int, n: int) -> np.ndarray:
    return np.float32(integers(seed, n, 5, np.int8) - 2)


@lw.kernel
def dot(x, y, out):
    i = lw.global_id(0)
    out[0] += x[i] * y[i]


def dot_case(n: int) -> Case:
    arrays = small_numbers(0, n * n), small_numbers(1, n * n), np.zeros(1, np.float32)
    twin = Call(lambda torch, x, y, out: torch.dot(x, y, out=out[0]), arrays)
    return Case([Launch(dot, (n * n,), arrays)], arrays[-1], torch=[twin])


@lw.kernel
def scatter(places, values, out):
    i = lw.global_id(0)
    out[places[i]] += values[i]


def scatter_case(n: int) -> Case:
    cells = min(2**18, n * n)
    arrays = integers(0, n * n, cells, np.int64), small_numbers(1, n * n), np.zeros(cells, np.float32)
    twin = Call(lambda torch, places, values, out: out.index_add_(0, places, values), arrays)
    return Case([Launch(scatter, (n * n,), arrays)], arrays[-1], torch=[twin])
