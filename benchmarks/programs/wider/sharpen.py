"""Arithmetic on interleaved bytes."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch


def sharpened(image, y, x, c):
    around = np.int32(image[y, x - 1, c]) + image[y, x + 1, c] + image[y - 1, x, c] + image[y + 1, x, c]
    return 5 * np.int32(image[y, x, c]) - around


@lw.kernel
def sharpen(image, out):
    """Sharpens an 8-bit RGB image that has a border of one pixel, and raises its saturation by half."""
    y, x = lw.global_id()
    r, g, b = sharpened(image, y + 1, x + 1, 0), sharpened(image, y + 1, x + 1, 1), sharpened(image, y + 1, x + 1, 2)
    luma = (77 * r + 150 * g + 29 * b) >> 8
    for c, value in enumerate((r, g, b)):
        out[y, x, c] = min(max(luma + ((value - luma) * 3 >> 1), 0), 255)


def case(n: int) -> Case:
    out = np.zeros((n, n, 3), np.uint8)
    ours = (np.random.default_rng(0).integers(64, 192, (n + 2, n + 2, 3), np.uint8), out)
    theirs = (*ours, n, n)
    return Case(
        [Launch(sharpen, (n, n), ours)],
        out,
        __file__,
        ispc=[Call("sharpen", theirs)],
        opencl=[[Launch("sharpen", (n, n), theirs)]],
    )
