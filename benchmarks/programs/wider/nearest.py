"""An insertion sort in a private array."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats

NEIGHBOURS = 8


@lw.kernel
def nearest(x, y, sites, out):
    """The mean distance to the nearest sites, which an insertion sort keeps in a private array."""
    i = lw.global_id(0)
    best = lw.private_array(NEIGHBOURS, np.float32)
    for k in range(NEIGHBOURS):
        best[k] = math.inf
    for j in range(len(sites)):
        dx, dy = sites[j, 0] - x[i], sites[j, 1] - y[i]
        squared = dx * dx + dy * dy
        if squared < best[-1]:
            k = NEIGHBOURS - 1
            while k > 0 and best[k - 1] > squared:
                best[k] = best[k - 1]
                k -= 1
            best[k] = squared
    total = 0.0
    for squared in best:
        total += math.sqrt(squared)
    out[i] = total / NEIGHBOURS


def case(n: int, twin: str = "nearest") -> Case:
    sites, out = floats(2, (256, 2)), np.zeros(n, np.float32)
    ours = (floats(0, n), floats(1, n), sites, out)
    theirs = (*ours, len(sites), n)
    return Case(
        [Launch(nearest, (n,), ours)],
        out,
        __file__,
        {"NEIGHBOURS": NEIGHBOURS},
        ispc=[Call(twin, theirs)],
        opencl=[[Launch(twin, (n,), theirs)]],
        tolerance=1e-4,
    )
