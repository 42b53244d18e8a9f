"""Motion search: the sum of absolute differences of each block of a frame, at each shift in the frame before."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, integers

BLOCK = 16
SEARCH = 16


@lw.kernel
def differences(frame, before, out):
    row, column, shift = lw.global_id()
    dy, dx = divmod(shift, SEARCH)
    total = 0
    for y in range(BLOCK * row, BLOCK * (row + 1)):
        for x in range(BLOCK * column, BLOCK * (column + 1)):
            total += abs(np.int32(frame[y, x]) - before[y + dy, x + dx])
    out[row, column, shift] = total


def case(n: int) -> Case:
    out = np.zeros((n // BLOCK, 2 * n // BLOCK, SEARCH * SEARCH), np.int32)
    ours = (integers(0, (n, 2 * n), 256, np.uint8), integers(1, (n + SEARCH, 2 * n + SEARCH), 256, np.uint8), out)
    twins = [
        [Launch(name, (out[..., 0].size, SEARCH, SEARCH), (*ours, 2 * n))]
        for name in ("in_32_bits", "in_16_bits", "by_words")
    ]
    return Case([Launch(differences, out.shape, ours)], out, __file__, {"BLOCK": BLOCK, "SEARCH": SEARCH}, opencl=twins)
