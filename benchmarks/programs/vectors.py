"""The other forms of the ray tracer and n-body, and a small factorisation, for `benchmarks.vectors`."""

import math

import numpy as np

import lanewise as lw

SUN_X, SUN_Y, SUN_Z = np.array([0.48, 0.8, -0.36], np.float32)


def unit(x, y, z):
    inverse = 1 / math.sqrt(x * x + y * y + z * z)
    return x * inverse, y * inverse, z * inverse


def first_hit(spheres, x, y, z, dx, dy, dz):
    nearest, shortest = -1, math.inf
    for k in range(len(spheres)):
        cx, cy, cz, radius, _ = spheres[k]
        ox, oy, oz = cx - x, cy - y, cz - z
        along = ox * dx + oy * dy + oz * dz
        gap = along * along - (ox * ox + oy * oy + oz * oz) + radius * radius
        if gap > 0:
            distance = along - math.sqrt(gap)
            if 0.01 < distance < shortest:
                nearest, shortest = k, distance
    return nearest, shortest


@lw.kernel
def ray_trace_with_scalars(spheres, out):
    j, i = lw.global_id()
    height, width = out.shape
    pitch = np.float32(1) / height
    x = y = z = light = 0.0
    dx, dy, dz = unit((i - width // 2) * pitch, (height // 2 - j) * pitch, 1.0)
    weight = np.float32(1)
    for _ in range(3):
        k, distance = first_hit(spheres, x, y, z, dx, dy, dz)
        if k < 0:
            light += weight * (0.5 + 0.3 * dy)
            break
        cx, cy, cz, _, albedo = spheres[k]
        x, y, z = x + dx * distance, y + dy * distance, z + dz * distance
        nx, ny, nz = unit(x - cx, y - cy, z - cz)
        facing = nx * SUN_X + ny * SUN_Y + nz * SUN_Z
        if facing > 0 and first_hit(spheres, x, y, z, SUN_X, SUN_Y, SUN_Z)[0] < 0:
            light += weight * albedo * facing
        weight *= 0.4
        twice = 2 * (dx * nx + dy * ny + dz * nz)
        dx, dy, dz = dx - nx * twice, dy - ny * twice, dz - nz * twice
    out[j, i] = light


@lw.kernel
def nbody_with_arrays(position, mass, acceleration, softening: np.float32):
    i = lw.global_id(0)
    total = np.zeros(3, np.float32)
    for j in range(len(position)):
        offset = position[j] - position[i]
        inverse = 1 / math.sqrt(offset @ offset + softening)
        total += mass[j] * inverse * inverse * inverse * offset
    acceleration[i] = total


@lw.kernel
def polar_factor(matrices, out):
    i = lw.global_id(0)
    u, _, vh = np.linalg.svd(matrices[i])
    out[i] = u @ vh
