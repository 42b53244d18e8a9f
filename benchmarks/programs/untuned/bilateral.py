"""Smooths an image but not its edges: a neighbour weighs less the further it is, in place and in brightness."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats

REACH = 3


@lw.kernel
def smooth(image, out):
    y, x = lw.global_id()
    total = weights = 0.0
    for j in range(-REACH, REACH + 1):
        for i in range(-REACH, REACH + 1):
            value = image[y + REACH + j, x + REACH + i]
            difference = value - image[y + REACH, x + REACH]
            weight = math.exp(-0.1 * (i * i + j * j) - 20 * difference * difference)
            total, weights = total + weight * value, weights + weight
    out[y, x] = total / weights


def case(n: int) -> Case:
    arrays = floats(0, (n + 2 * REACH,) * 2), np.zeros((n, n), np.float32)
    twin = Call("smooth", (*arrays, n))
    return Case([Launch(smooth, (n, n), arrays)], arrays[1], __file__, {"REACH": REACH}, ispc=[twin], tolerance=1e-4)
