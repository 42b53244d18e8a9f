"""Marches rays over a height map with bilinear samples, and halves the last step to find the ground."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch

SIDE = 512


def height(ground, x, z):
    left, near = math.floor(x), math.floor(z)
    u, v = x - np.float32(left), z - np.float32(near)

    def edge(row):
        a, b = ground[row % SIDE, left % SIDE], ground[row % SIDE, (left + 1) % SIDE]
        return a + u * (b - a)

    return edge(near) + v * (edge(near + 1) - edge(near))


@lw.kernel
def fly(ground, depth):
    y, x = lw.global_id()
    pitch = np.float32(1) / len(depth)
    across, down = x * pitch - 0.5, 0.1 - 0.6 * (y * pitch)

    def clearance(t):
        return 60 + down * t - height(ground, across * t, t)

    t, step = np.float32(1), np.float32(1)
    while t < 600:
        if (gap := clearance(t)) <= 0:
            break
        step = max(0.5 * gap, 1)
        t += step
    if t < 600:
        for _ in range(6):
            step *= 0.5
            if clearance(t - step) <= 0:
                t -= step
    depth[y, x] = min(t, 600)


def case(n: int) -> Case:
    z, x = np.indices((SIDE, SIDE)) * (2 * np.pi / SIDE)
    ground = np.float32(20 + 14 * np.sin(3 * x) * np.cos(2 * z) + 6 * np.sin(9 * x + 7 * z) + np.cos(31 * x - 23 * z))
    out = np.zeros((n, n), np.float32)
    ours, twin = Launch(fly, (n, n), (ground, out)), Call("fly", (ground, out, n))
    return Case([ours], out, __file__, {"SIDE": SIDE}, ispc=[twin], tolerance=0.002, outliers=0.005)
