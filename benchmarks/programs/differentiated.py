"""Five losses, each as a function that launches kernels and as its JAX twin. All are in `float32`."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import lanewise as lw


class Loss(NamedTuple):
    ours: Callable[..., Any]
    twin: Callable[[Any], Callable[..., Any]]
    """Takes the module `jax`."""
    arguments: tuple[np.ndarray, ...]
    chosen: tuple[int, ...]


def _uniform(seed: int, low: float, high: float, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


@lw.kernel
def advance(speed, now, other):
    y, x = lw.global_id()
    laplacian = now[y - 1, x] + now[y + 1, x] + now[y, x - 1] + now[y, x + 1] - 4 * now[y, x]
    other[y, x] = 2 * now[y, x] - other[y, x] + speed[y, x] ** 2 * laplacian


@lw.kernel
def squared_error(found, seen):
    y, x = lw.global_id()
    return (found[y, x] - seen[y, x]) ** 2


def wave(side: int, steps: int = 300) -> Loss:
    def ours(speed, start, seen):
        now, other = lw.asarray(start, copy=True), lw.asarray(start, copy=True)
        with lw.Queue(now.device) as queue:
            for _ in range(steps):
                queue.launch(advance, (range(1, side - 1), range(1, side - 1)), speed, now, other)
                now, other = other, now
        return lw.launch(squared_error, now.shape, now, seen, reduce=operator.add)

    def twin(jax):
        def loss(speed, start, seen):
            square = speed[1:-1, 1:-1] ** 2

            def step(state, _):
                now, other = state
                wide = jax.numpy.pad(now, 1)
                laplacian = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:] - 4 * now
                return (2 * now - other + square * laplacian, now), None

            (now, _), _ = jax.lax.scan(step, (start[1:-1, 1:-1],) * 2, length=steps, unroll=2)
            return ((jax.numpy.pad(now, 1) - seen) ** 2).sum()

        return loss

    # No field is tiny anywhere, since JAX flushes subnormal numbers to zero, and so would do other arithmetic.
    start, seen = (np.pad(_uniform(seed, -1, 1, side - 2, side - 2), 1) for seed in (1, 2))
    return Loss(ours, twin, (_uniform(0, 0.3, 0.5, side, side), start, seen), (0,))


@lw.kernel
def pair_energy(x):
    i = lw.global_id(0)
    energy = np.float32(0)
    for j in range(len(x)):
        gap = x[i] - x[j]
        energy += 1 / np.sqrt(gap @ gap + 0.01)
    return energy


def pairs(count: int) -> Loss:
    def twin(jax):
        def loss(x):
            squares = sum((axis[:, None] - axis) ** 2 for axis in x.T)
            return jax.lax.rsqrt(squares + 0.01).sum()

        return loss

    return Loss(
        lambda x: lw.launch(pair_energy, len(x), x, reduce=operator.add), twin, (_uniform(0, 0, 4, count, 3),), (0,)
    )


@lw.kernel
def call_price(spot, volatility, years, strike):
    i = lw.global_id(0)
    spread = volatility[i] * np.sqrt(years[i])
    above = (np.log(spot[i] / strike[i]) + 0.02 * years[i]) / spread + spread / 2
    discounted = strike[i] * np.exp(-0.02 * years[i])
    return spot[i] * _normal(above) - discounted * _normal(above - spread)


def _normal(x):
    return 0.5 * math.erfc(x * -(0.5**0.5))


def pricing(count: int) -> Loss:
    def twin(jax):
        def loss(spot, volatility, years, strike):
            jnp = jax.numpy
            spread = volatility * jnp.sqrt(years)
            above = (jnp.log(spot / strike) + 0.02 * years) / spread + spread / 2
            high, low = (0.5 * jax.lax.erfc(x * -(0.5**0.5)) for x in (above, above - spread))
            return (spot * high - strike * jnp.exp(-0.02 * years) * low).sum()

        return loss

    bounds = (50, 150), (0.1, 0.5), (0.25, 3), (60, 140)
    arguments = tuple(_uniform(seed, *pair, count) for seed, pair in enumerate(bounds))
    return Loss(lambda *args: lw.launch(call_price, count, *args, reduce=operator.add), twin, arguments, (0, 1, 2))


def _swing(sin, angle, rate, drag):
    """A midpoint step of a damped pendulum."""
    half_angle, half_rate = angle + 0.01 * rate, rate - 0.01 * (sin(angle) + drag * rate)
    return angle + 0.02 * half_rate, rate - 0.02 * (sin(half_angle) + drag * half_rate)


@lw.kernel
def final_energy(angles, drags, steps):
    i = lw.global_id(0)
    angle, rate = angles[i], np.float32(0)
    for _ in range(steps):
        angle, rate = _swing(np.sin, angle, rate, drags[i])
    return angle * angle + rate * rate


def odes(count: int, steps: int = 200) -> Loss:
    def twin(jax):
        def loss(angles, drags):
            def step(state, _):
                return _swing(jax.numpy.sin, *state, drags), None

            (angle, rate), _ = jax.lax.scan(step, (angles, 0 * angles), length=steps, unroll=4)
            return (angle * angle + rate * rate).sum()

        return loss

    arguments = _uniform(0, -2, 2, count), _uniform(1, 0.05, 0.5, count)
    return Loss(
        lambda *args: lw.launch(final_energy, count, *args, steps, reduce=operator.add), twin, arguments, (0, 1)
    )


@lw.kernel
def sample_error(image, places, wanted):
    i = lw.global_id(0)
    y, x = places[i]
    top, left = int(y), int(x)
    down, across = y - np.float32(top), x - np.float32(left)
    upper = image[top, left] * (1 - across) + image[top, left + 1] * across
    lower = image[top + 1, left] * (1 - across) + image[top + 1, left + 1] * across
    return (upper * (1 - down) + lower * down - wanted[i]) ** 2


def samples(side: int) -> Loss:
    """An image is warped: each pixel is taken from near its own place."""

    def twin(jax):
        def loss(image, places, wanted):
            y, x = places.T
            top, left = y.astype("int32"), x.astype("int32")
            down, across = y - top, x - left

            def at(row, column):
                return image.at[row, column].get(mode="promise_in_bounds")

            upper = at(top, left) * (1 - across) + at(top, left + 1) * across
            lower = at(top + 1, left) * (1 - across) + at(top + 1, left + 1) * across
            return ((upper * (1 - down) + lower * down - wanted) ** 2).sum()

        return loss

    grid = np.indices((side, side), np.float32).reshape(2, -1).T
    places = np.clip(grid + _uniform(0, -4, 4, *grid.shape), 0, side - 1.01).copy(order="C")
    arguments = _uniform(1, 0, 1, side, side), places, _uniform(2, 0, 1, len(places))
    return Loss(lambda *args: lw.launch(sample_error, len(places), *args, reduce=operator.add), twin, arguments, (0, 1))


LOSSES = {
    "wave": (wave, {"tiny": 16, "cpu": 512, "gpu": 2048}),
    "pairs": (pairs, {"tiny": 40, "cpu": 4096, "gpu": 32768}),
    "pricing": (pricing, {"tiny": 100, "cpu": 2**22, "gpu": 2**25}),
    "odes": (odes, {"tiny": 20, "cpu": 2**16, "gpu": 2**20}),
    "samples": (samples, {"tiny": 12, "cpu": 1024, "gpu": 4096}),
}
"""With each one's size."""
