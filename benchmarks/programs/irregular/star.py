"""A step of a wave: a 19-point star of radius 3, which updates the older field in place."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats

RADIUS = 3


@lw.kernel
def step(now, speed, weights, other):
    z, y, x = (place + RADIUS for place in lw.global_id())
    total = weights[0] * now[z, y, x]
    for r in range(1, RADIUS + 1):
        ring = now[z, y, x - r] + now[z, y, x + r] + now[z, y - r, x] + now[z, y + r, x]
        total += weights[r] * (ring + now[z - r, y, x] + now[z + r, y, x])
    other[z, y, x] = 2 * now[z, y, x] - other[z, y, x] + speed[z, y, x] * total


def case(n: int) -> Case:
    now, speed, other = floats(0, (n, n, n)), floats(1, (n, n, n), 0.05, 0.1), floats(2, (n, n, n))
    ours = (now, speed, np.float32([-49 / 6, 3 / 2, -3 / 20, 1 / 90]), other)
    launch = Launch(step, (n - 2 * RADIUS,) * 3, ours)
    twins = [Call(name, (*ours, n)) for name in ("plane_a_task", "slab_a_thread")]
    return Case([launch], other, __file__, {"RADIUS": RADIUS}, ispc=twins, tolerance=1e-5)
