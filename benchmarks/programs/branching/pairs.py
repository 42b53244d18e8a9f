"""Each bird of a flock steers by those near it, and each sample counts its share of Kendall's tau."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats


@lw.kernel
def steer(place, velocity, out):
    i = lw.global_id(0)
    out[i] = 0
    for j in range(len(place)):
        if i == j:
            continue
        apart = place[j] - place[i]
        if apart @ apart >= 4:
            continue
        out[i] += apart + velocity[j]
        if apart @ apart < 0.5:
            out[i] -= apart / (apart @ apart)


@lw.kernel
def concordance(x, y, out):
    i = lw.global_id(0)
    total = 0
    for j in range(i + 1, len(x)):
        product = (x[i] - x[j]) * (y[i] - y[j])
        if product > 0:
            total += 1
        elif product < 0:
            total -= 1
    out[i] = total


def flock_case(n: int) -> Case:
    arrays = floats(0, (n, 2), 0, n**0.5), floats(1, (n, 2), -1, 1), np.zeros((n, 2), np.float32)
    return Case([Launch(steer, (n,), arrays)], arrays[2], __file__, ispc=[Call("steer", (*arrays, n))], tolerance=1e-3)


def kendall_case(n: int) -> Case:
    arrays = floats(0, n), floats(1, n), np.zeros(n, np.int32)
    return Case([Launch(concordance, (n,), arrays)], arrays[2], __file__, ispc=[Call("concordance", (*arrays, n))])
