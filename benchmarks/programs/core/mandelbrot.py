"""A loop whose length differs from item to item."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch


@lw.kernel
def mandelbrot(out, dx: np.float32, dy: np.float32, limit):
    j, i = lw.global_id()
    cr, ci = -2 + i * dx, -1 + j * dy
    a, b, steps = cr, ci, 0
    while steps < limit and a * a + b * b <= 4:
        a, b = a * a - b * b + cr, 2 * a * b + ci
        steps += 1
    out[j, i] = steps


def case(n: int) -> Case:
    width, limit = n * 3 // 2, 256
    out = np.zeros((n, width), np.int32)
    ours = (out, np.float32(3) / width, np.float32(2) / n, limit)
    theirs = (*ours, width, n)
    return Case(
        [Launch(mandelbrot, out.shape, ours)],
        out,
        __file__,
        ispc=[Call(name, theirs) for name in ("two_gangs", "four_gangs")],
        opencl=[[Launch("mandelbrot", out.shape, theirs)]],
        numba=[Call(lambda twins: twins.mandelbrot, theirs)],
        outliers=0.01,
    )
