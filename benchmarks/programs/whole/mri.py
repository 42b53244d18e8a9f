"""MRI reconstruction: a Fourier sum over scattered samples, with the sine and cosine of each angle."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, floats


@lw.kernel
def fourier_sum(points, samples, out):
    i = lw.global_id(0)
    real = imaginary = 0.0
    for k in range(len(samples)):
        kx, ky, kz, weight = samples[k]
        angle = 2 * math.pi * (kx * points[0, i] + ky * points[1, i] + kz * points[2, i])
        real += weight * math.cos(angle)
        imaginary += weight * math.sin(angle)
    out[0, i], out[1, i] = real, imaginary


def case(n: int) -> Case:
    samples, out = floats(1, (512, 4), -8, 8), np.zeros((2, n), np.float32)
    ours = (floats(0, (3, n), -0.5, 0.5), samples, out)
    twins = [[Launch(name, (n,), (*ours, len(samples), n))] for name in ("together", "apart")]
    return Case([Launch(fourier_sum, (n,), ours)], out, __file__, opencl=twins, tolerance=1e-4)
