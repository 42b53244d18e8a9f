"""Sobel's edge strength of an 8-bit image."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, integers


@lw.kernel
def sobel(image, out):
    y, x = lw.global_id()
    across = down = 0
    for k, weight in enumerate((1, 2, 1)):
        across += weight * (int(image[y + k, x + 2]) - int(image[y + k, x]))
        down += weight * (int(image[y + 2, x + k]) - int(image[y, x + k]))
    out[y, x] = min((abs(across) + abs(down)) // 3, 255)


def case(n: int) -> Case:
    arrays = integers(0, (n + 2, n + 2), 256, np.uint8), np.zeros((n, n), np.uint8)
    return Case([Launch(sobel, (n, n), arrays)], arrays[1], __file__, ispc=[Call("sobel", (*arrays, n))])
