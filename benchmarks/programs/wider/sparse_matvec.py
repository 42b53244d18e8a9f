"""Gathers, in loops of unlike lengths."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats


@lw.kernel
def sparse_matvec(starts, columns, values, x, out):
    """A matrix in compressed rows, times a vector."""
    row = lw.global_id(0)
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    out[row] = total


def case(n: int) -> Case:
    random = np.random.default_rng(0)
    starts = np.concatenate([[0], random.integers(4, 29, n).cumsum()]).astype(np.int32)
    entries, out = int(starts[-1]), np.zeros(n, np.float32)
    ours = (starts, random.integers(0, n, entries, np.int32), floats(1, entries), floats(2, n), out)
    theirs = (*ours, n)
    return Case(
        [Launch(sparse_matvec, (n,), ours)],
        out,
        __file__,
        ispc=[Call(name, theirs) for name in ("row_a_lane", "row_a_gang", "scalar")],
        opencl=[[Launch(name, (n,), theirs)] for name in ("sparse_matvec", "scalar")],
        tolerance=1e-5,
    )
