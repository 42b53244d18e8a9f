"""Kernels for `lw.apply`, and what each computes in any library's own operations."""

import math
from typing import NamedTuple

import numpy as np

import lanewise as lw


@lw.kernel
def mix(x, weights, order, scale, y, totals, signs):
    """Several results, one of integers; an input of integers; and reads that many items share."""
    i, j = lw.global_id()
    y[i, j] = math.sin(x[i, order[j]]) * weights[j] * scale
    totals[i] += x[i, j] ** 2
    signs[i, j] = x[i, j] > 0


def mixed(x, weights, order, scale=2.0):
    results = lw.out(x.shape, x.dtype), lw.out(len(x), x.dtype), lw.out(x.shape, order.dtype)
    return lw.apply(mix, x.shape, x, weights, order, scale, *results)


def plainly_mixed(library, x, weights, order, scale=2.0):
    return library.sin(x[:, order]) * weights * scale, (x**2).sum(1), (x > 0) * (order * 0 + 1)


def mix_inputs(rows=3, dtype=np.float64):
    random = np.random.default_rng(rows)
    return random.normal(size=(rows, 4)).astype(dtype), random.normal(size=4).astype(dtype), np.int32([2, 0, 0, 3])


@lw.kernel
def push(x, v, dt):
    i = lw.global_id(0)
    v[i] -= math.sin(x[i]) * dt
    x[i] += v[i] * dt


def pushed(x, v, dt=0.25):
    return lw.apply(push, len(x), lw.out(x), lw.out(v), dt)


def plainly_pushed(library, x, v, dt=0.25):
    v = v - library.sin(x) * dt
    return x + v * dt, v


@lw.kernel
def blur(x, out):
    i = lw.global_id(0)
    out[i] = x[i - 1] * x[i] + x[i + 1]


def blurred(x):
    return lw.apply(blur, range(1, len(x) - 1), x, lw.out(x.shape, x.dtype))


@lw.kernel
def take(x, order, out):
    i = lw.global_id(0)
    out[i] = x[order[i]]


def taken(x, order):
    return lw.apply(take, len(order), x, order, lw.out(order.shape, x.dtype))


class Line(NamedTuple):
    slope: object
    offset: float


@lw.kernel
def evaluate(points, line, power: lw.Const, gain: np.float32, out):
    i = lw.global_id(0)
    x, y, z = points[i]
    out[i] = (x * line.slope[0] + y * line.slope[1] + line.offset) ** power * np.float64(gain) + z


def evaluated(points, line, power, gain):
    return lw.apply(evaluate, len(points), points, line, power, gain, lw.out(len(points), points.dtype))


def plainly_evaluated(points, line, power, gain):
    return ((points[:, :2] * line.slope).sum(1) + line.offset) ** power * gain + points[:, 2]


def blurred_over(x):
    """One array is both an input and the start of the result."""
    return lw.apply(blur, range(1, len(x) - 1), x, lw.out(x))


def plainly_blurred_over(library, x):
    return library.concatenate([x[:1], x[:-2] * x[1:-1] + x[2:], x[-1:]])


@lw.kernel
def compound(x, rate: np.float64, gain: float, years, out):
    i = lw.global_id(0)
    total = x[i]
    for _ in range(years):
        total += total * rate
    out[i] = total * gain


def compounded(x, rate, gain, years, count=None):
    return lw.apply(compound, len(x) if count is None else count, x, rate, gain, years, lw.out(x.shape, x.dtype))


def with_a_constant():
    """A function that multiplies squares by a constant of its kernel, and one that changes the constant."""

    def rebind(value):
        nonlocal factor
        factor = value

    factor = 2.0

    @lw.kernel
    def scale(x, out):
        i = lw.global_id(0)
        out[i] = factor * x[i] ** 2

    return lambda x: lw.apply(scale, len(x), x, lw.out(x.shape, x.dtype)), rebind


@lw.vectorize
def swing(x, gain, shift=0.5):
    return math.sin(x) * gain + shift, x > 0


def plainly_swung(library, x, gain, shift=0.5):
    y = library.sin(x) * gain + shift
    return y, library.broadcast_to(x > 0, y.shape)


@lw.vectorize(signature="(n),()->(n)")
def softmax(x, sharpness):
    e = np.exp((x - x.max()) * sharpness)
    return e / e.sum()


BROADCASTS = [((2, 3, 4), (4,)), ((2, 1, 4), (3, 1)), ((), ()), ((0, 3), (1,))]
