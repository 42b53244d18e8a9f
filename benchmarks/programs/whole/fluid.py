"""A lattice-Boltzmann fluid with nine velocities, which wraps at the edges and bounces off obstacles."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, floats, relay

STEPS = 4
VELOCITIES = ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHTS = (4 / 9, *[1 / 9] * 4, *[1 / 36] * 4)


@lw.kernel
def step(old, solid, new, rate: np.float32):
    y, x = lw.global_id()
    height, width = solid.shape
    f = tuple(old[k, (y - cy) % height, (x - cx) % width] for k, (cx, cy) in enumerate(VELOCITIES))
    density = sum(f)
    ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / density
    uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / density
    for k, (cx, cy) in enumerate(VELOCITIES):
        along = cx * ux + cy * uy
        settled = WEIGHTS[k] * density * (1 + 3 * along + 4.5 * along * along - 1.5 * (ux * ux + uy * uy))
        new[k, y, x] = f[OPPOSITE[k]] if solid[y, x] else f[k] + rate * (settled - f[k])


def case(n: int) -> Case:
    shape = (n, n + 64)
    fields = relay(np.float32(WEIGHTS)[:, None, None] * floats(0, (9, *shape), 0.9, 1.1), STEPS)
    solid = floats(1, shape) < 0.02
    steps = [(old, solid, new, np.float32(1.2)) for old, new in fields]
    twin = [Launch("flow", shape, (*ours, *shape)) for ours in steps]
    return Case([Launch(step, shape, ours) for ours in steps], fields[-1][1], __file__, opencl=[twin], tolerance=1e-5)
