"""An outer `prange` around plain inner loops, as Numba's users write them. The inner passes are independent."""

import numpy as np

from benchmarks.cases import Case, floats, integers
from benchmarks.programs.serial import serial_case


def doubles(seed: int, *shape: int) -> np.ndarray:
    return np.float64(floats(seed, shape))


def diffuse(plane, u, out):
    i = plane + 1
    for j in range(1, u.shape[1] - 1):
        for k in range(1, u.shape[2] - 1):
            around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k] + u[i, j, k - 1] + u[i, j, k + 1]
            out[i, j, k] = u[i, j, k] + 0.1 * (around - 6 * u[i, j, k])


def planes_case(n: int) -> Case:
    return serial_case(diffuse, n - 2, doubles(0, n, n, n), np.zeros((n, n, n)), tolerance=1e-12)


def multiply(i, a, b, c):
    for j in range(b.shape[1]):
        c[i, j] = 0
    for k in range(a.shape[1]):
        for j in range(b.shape[1]):
            c[i, j] += a[i, k] * b[k, j]


def product_case(n: int) -> Case:
    return serial_case(multiply, n, doubles(0, n, n), doubles(1, n, n), np.zeros((n, n)), tolerance=1e-12)


def combine(i, starts, columns, weights, x, out):
    for k in range(x.shape[1]):
        out[i, k] = 0
    for j in range(starts[i], starts[i + 1]):
        for k in range(x.shape[1]):
            out[i, k] += weights[j] * x[columns[j], k]


def sparse_product_case(n: int) -> Case:
    starts = np.cumsum([0, *integers(0, n, 30)])
    matrix = starts, integers(1, starts[-1], n), doubles(2, starts[-1])
    return serial_case(combine, n, *matrix, doubles(3, n, 64), np.zeros((n, 64)), tolerance=1e-12)


def rescale(i, x, out):
    low = high = x[i, 0]
    for j in range(x.shape[1]):
        low, high = min(low, x[i, j]), max(high, x[i, j])
    for j in range(x.shape[1]):
        out[i, j] = (x[i, j] - low) / (high - low)


def rescale_case(n: int) -> Case:
    return serial_case(rescale, n, doubles(0, n, 4 * n), np.zeros((n, 4 * n)), tolerance=1e-12)


def factorise(b, a, lu):
    n = a.shape[1]
    for i in range(n):
        for j in range(n):
            lu[b, i, j] = a[b, i, j]
    for k in range(n):
        for i in range(k + 1, n):
            lu[b, i, k] /= lu[b, k, k]
            for j in range(k + 1, n):
                lu[b, i, j] -= lu[b, i, k] * lu[b, k, j]


def factors_case(n: int) -> Case:
    return serial_case(factorise, 64, doubles(0, 64, n, n) + n * np.eye(n), np.zeros((64, n, n)), tolerance=1e-12)


def measure(i, points, out):
    for j in range(i + 1, len(points)):
        square = 0.0
        for k in range(points.shape[1]):
            square += (points[i, k] - points[j, k]) ** 2
        out[i, j] = np.sqrt(square)


def triangle_case(n: int) -> Case:
    return serial_case(measure, n, doubles(0, n, 8), np.zeros((n, n)), tolerance=1e-12)
