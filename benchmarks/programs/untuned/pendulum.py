"""Swings a pendulum over three magnets from each pixel, until it rests at one."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch


@lw.kernel
def swing(magnets, steps):
    row, column = lw.global_id()
    pitch = np.float32(4) / len(steps)
    x, y, u, v = column * pitch - 2, row * pitch - 2, np.float32(0), np.float32(0)
    step = 0
    while step < 400:
        ax, ay = -0.5 * x - 0.9 * u, -0.5 * y - 0.9 * v
        for mx, my in magnets:
            squared = (mx - x) * (mx - x) + (my - y) * (my - y) + 0.1
            pull = 1 / (squared * math.sqrt(squared))
            ax, ay = ax + pull * (mx - x), ay + pull * (my - y)
        u, v = u + 0.05 * ax, v + 0.05 * ay
        x, y = x + 0.05 * u, y + 0.05 * v
        step += 1
        if u * u + v * v + 0.05 * (ax * ax + ay * ay) < 0.01:
            break
    steps[row, column] = step


def case(n: int) -> Case:
    magnets, out = np.float32([[1, 0], [-0.5, 0.87], [-0.5, -0.87]]), np.zeros((n, n), np.int32)
    ours, twin = Launch(swing, (n, n), (magnets, out)), Call("swing", (magnets, len(magnets), out, n))
    return Case([ours], out, __file__, ispc=[twin], tolerance=0.01, outliers=0.02)
