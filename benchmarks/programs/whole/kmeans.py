"""The step of k-means that gives each point its nearest centre."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, floats


@lw.kernel
def assign(features, centres, labels):
    i = lw.global_id(0)
    nearest, least = 0, math.inf
    for c in range(len(centres)):
        squared = 0.0
        for f in range(len(features)):
            difference = features[f, i] - centres[c, f]
            squared += difference * difference
        if squared < least:
            nearest, least = c, squared
    labels[i] = nearest


def case(n: int) -> Case:
    centres, labels = floats(1, (16, 34)), np.zeros(n, np.int32)
    ours = (floats(0, (34, n)), centres, labels)
    twin = Launch("assign", (n,), (*ours, *centres.shape, n))
    return Case([Launch(assign, (n,), ours)], labels, __file__, opencl=[[twin]], outliers=0.001)
