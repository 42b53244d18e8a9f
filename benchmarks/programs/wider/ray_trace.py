"""Small vectors, and divergent loops."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats

SUN = np.array([0.48, 0.8, -0.36], np.float32)
SUN.flags.writeable = False


def unit(v):
    return v * (1 / np.linalg.norm(v))


def first_hit(spheres, origin, direction):
    """A sphere is a row: its centre, its radius and its albedo."""
    nearest, shortest = -1, math.inf
    for k, sphere in enumerate(spheres):
        offset = sphere[:3] - origin
        along = offset @ direction
        gap = along * along - offset @ offset + sphere[3] * sphere[3]
        if gap > 0:
            distance = along - math.sqrt(gap)
            if 0.01 < distance < shortest:
                nearest, shortest = k, distance
    return nearest, shortest


@lw.kernel
def ray_trace(spheres, out):
    """Shiny spheres under a sun, with shadows and two reflections."""
    j, i = lw.global_id()
    height, width = out.shape
    pitch = np.float32(1) / height
    origin = np.zeros(3, np.float32)
    direction = unit(np.array([(i - width // 2) * pitch, (height // 2 - j) * pitch, 1], np.float32))
    light, weight = 0.0, np.float32(1)
    for _ in range(3):
        k, distance = first_hit(spheres, origin, direction)
        if k < 0:
            light += weight * (0.5 + 0.3 * direction[1])
            break
        origin = origin + direction * distance
        normal = unit(origin - spheres[k, :3])
        facing = normal @ SUN
        if facing > 0 and first_hit(spheres, origin, SUN)[0] < 0:
            light += weight * spheres[k, 4] * facing
        weight *= 0.4
        direction = direction - normal * (2 * (direction @ normal))
    out[j, i] = light


def case(n: int) -> Case:
    low, high = np.float32([-3, -3, 6, 0.4, 0.3]), np.float32([3, 3, 10, 1.1, 1])
    spheres, out = low + (high - low) * floats(0, (24, 5)), np.zeros((n, n), np.float32)
    theirs = (spheres, out, len(spheres), n, n)
    return Case(
        [Launch(ray_trace, (n, n), (spheres, out))],
        out,
        __file__,
        ispc=[Call("ray_trace", theirs)],
        opencl=[[Launch("ray_trace", (n, n), theirs)]],
        tolerance=0.01,
        outliers=0.01,
    )
