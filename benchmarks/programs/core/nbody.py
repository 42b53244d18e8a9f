"""Gravity between all pairs of bodies."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats


@lw.kernel
def nbody(x, y, z, mass, acceleration, softening: np.float32):
    i = lw.global_id(0)
    ax = ay = az = 0.0
    for j in range(len(x)):
        dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
        inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
        pull = mass[j] * inverse * inverse * inverse
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    acceleration[0, i] = ax
    acceleration[1, i] = ay
    acceleration[2, i] = az


def case(n: int) -> Case:
    out = np.zeros((3, n), np.float32)
    ours = (*(floats(seed, n) for seed in range(4)), out, np.float32(0.01))
    theirs = (*ours, n)
    return Case(
        [Launch(nbody, (n,), ours)],
        out,
        __file__,
        ispc=[Call("nbody", theirs)],
        opencl=[[Launch("nbody", (n,), theirs)]],
        numba=[Call(lambda twins: twins.nbody, theirs)],
        tolerance=1e-3,
    )
