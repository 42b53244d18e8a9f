"""Kernels with next to no work, which show what a launch costs."""

import numpy as np

import lanewise as lw


@lw.kernel
def increment(a):
    a[lw.global_id(0)] += 1


@lw.kernel
def advance(values, time):
    values[lw.global_id(0)] += np.float32(time)
