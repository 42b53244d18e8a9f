"""An item for each row or column, with a plain loop along it."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats


@lw.kernel
def row_sums(x, out):
    i = lw.global_id(0)
    total = 0.0
    for j in range(x.shape[1]):
        total += x[i, j]
    out[i] = total


@lw.kernel
def column_sums(x, out):
    j = lw.global_id(0)
    total = 0.0
    for i in range(x.shape[0]):
        total += x[i, j]
    out[j] = total


def sum_case(axis: int, n: int) -> Case:
    x, out = floats(0, (n, n)), np.zeros(n, np.float32)
    twin = Call(lambda torch, x, out: torch.sum(x, axis, out=out), (x, out))
    return Case([Launch(row_sums if axis else column_sums, (n,), (x, out))], out, torch=[twin], tolerance=1e-4)


@lw.kernel
def softmax(x, out):
    i = lw.global_id(0)
    peak = x[i, 0]
    for j in range(x.shape[1]):
        peak = max(peak, x[i, j])
    total = 0.0
    for j in range(x.shape[1]):
        out[i, j] = math.exp(x[i, j] - peak)
        total += out[i, j]
    for j in range(x.shape[1]):
        out[i, j] /= total


def softmax_case(n: int) -> Case:
    x, out = floats(0, (n, n), -3, 3), np.zeros((n, n), np.float32)
    twin = Call(lambda torch, x, out: torch.softmax(x, 1, out=out), (x, out))
    return Case([Launch(softmax, (n,), (x, out))], out, torch=[twin], tolerance=1e-4)
