"""The temperature of a chip over some steps, with clamped edges."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, floats, relay

STEPS = 8


@lw.kernel
def step(old, power, new, across: np.float32, down: np.float32, loss: np.float32):
    y, x = lw.global_id()
    height, width = old.shape
    here = old[y, x]
    sideways = old[y, max(x - 1, 0)] + old[y, min(x + 1, width - 1)] - 2 * here
    upright = old[max(y - 1, 0), x] + old[min(y + 1, height - 1), x] - 2 * here
    new[y, x] = here + power[y, x] + across * sideways + down * upright + loss * (80 - here)


def case(n: int) -> Case:
    fields, power = relay(floats(0, (n, n), 60, 90), STEPS), floats(1, (n, n))
    steps = [(old, power, new, *np.float32([0.2, 0.15, 0.01])) for old, new in fields]
    twin = [Launch("diffuse", (n, n), (*ours, n, n)) for ours in steps]
    return Case([Launch(step, (n, n), ours) for ours in steps], fields[-1][1], __file__, opencl=[twin], tolerance=1e-5)
