"""Marches rays through a cloud with trilinear samples, and from each sample towards the light."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch

STEP, SHADOW_STEP = 1 / 48, 1 / 12
EXTINCTION = 12.0
EYE = (np.float32(0.5), np.float32(0.6), np.float32(-1.3))
LAMP = (np.float32(-0.6), np.float32(1.7), np.float32(0.2))


def along(origin, direction, t):
    return tuple(o + t * d for o, d in zip(origin, direction, strict=True))


def unit(v):
    scale = 1 / math.sqrt(sum(c * c for c in v))
    return tuple(c * scale for c in v)


def span(origin, direction):
    """Where a ray enters and leaves the unit cube."""
    near, far = np.float32(0), np.float32(1e30)
    for o, d in zip(origin, direction, strict=True):
        inverse = 1 / d
        a, b = -o * inverse, (1 - o) * inverse
        near, far = max(near, min(a, b)), min(far, max(a, b))
    return near, far


def cell(position, side):
    scaled = position * (side - 1)
    index = min(max(np.int32(scaled), 0), side - 2)
    return index, scaled - np.float32(index)


def blend(t, a, b):
    return a + t * (b - a)


def sample(density, point):
    (i, u), (j, v), (k, w) = (cell(position, len(density)) for position in point)

    def plane(z):
        low = blend(u, density[z, j, i], density[z, j, i + 1])
        return blend(v, low, blend(u, density[z, j + 1, i], density[z, j + 1, i + 1]))

    return blend(w, plane(k), plane(k + 1))


def lit(density, point):
    direction = unit(along(LAMP, point, -1))
    _, far = span(point, direction)
    depth, t = 0.0, np.float32(SHADOW_STEP / 2)
    while t < far:
        depth += sample(density, along(point, direction, t))
        t += SHADOW_STEP
    return math.exp(-EXTINCTION * SHADOW_STEP * depth)


@lw.kernel
def march(density, image):
    y, x = lw.global_id()
    pitch = np.float32(0.8) / len(image)
    direction = unit((x * pitch - 0.4001, 0.3501 - y * pitch, np.float32(1)))
    t, far = span(EYE, direction)
    light, clear = 0.0, np.float32(1)
    while t < far and clear > 0.005:
        point = along(EYE, direction, t)
        thickness = EXTINCTION * STEP * sample(density, point)
        light += clear * thickness * lit(density, point)
        clear *= math.exp(-thickness)
        t += STEP
    image[y, x] = light


def case(n: int) -> Case:
    side, out = n // 2, np.zeros((n, n), np.float32)
    z, y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j, -1 : 1 : side * 1j]
    cloud = 0.9 - x * x - y * y - z * z + 0.5 * np.sin(7 * x + 3 * z) * np.sin(6 * y) * np.cos(5 * z)
    density = cloud.clip(0).astype(np.float32)
    constants = {"STEP": f"{STEP}f", "SHADOW_STEP": f"{SHADOW_STEP}f", "EXTINCTION": f"{EXTINCTION}f"}
    ours, twin = Launch(march, (n, n), (density, out)), Call("march", (density, side, out, n))
    return Case([ours], out, __file__, constants, ispc=[twin], tolerance=0.01, outliers=0.002)
