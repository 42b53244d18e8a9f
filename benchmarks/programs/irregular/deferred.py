"""Deferred shading: lists the lights that reach each tile of the screen, then shades each pixel from its list."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats, integers

TILE = 16
LIGHTS = 1024


def slope(pixel, length, height):
    return (np.float32(pixel) - np.float32(length) * 0.5) / height


def outside(position, z, radius, edge):
    """Whether a sphere lies wholly beyond the plane `position == edge * z`."""
    return position - edge * z > radius * math.sqrt(1 + edge * edge)


@lw.kernel
def cull(depth, lights, lists, counts):
    row, column = lw.global_id()
    height, width = depth.shape
    near, far = np.float32(math.inf), np.float32(0)
    for y in range(row * TILE, (row + 1) * TILE):
        for x in range(column * TILE, (column + 1) * TILE):
            near, far = min(near, depth[y, x]), max(far, depth[y, x])
    left, right = slope(column * TILE, width, height), slope((column + 1) * TILE, width, height)
    top, bottom = slope(row * TILE, height, height), slope((row + 1) * TILE, height, height)
    count = 0
    for k in range(lights.shape[1]):
        x, y, z, radius = lights[:4, k]
        if z + radius < near or z - radius > far:
            continue
        if outside(x, z, radius, right) or outside(-x, z, radius, -left):
            continue
        if outside(y, z, radius, bottom) or outside(-y, z, radius, -top):
            continue
        lists[row, column, count] = k
        count += 1
    counts[row, column] = count


def unit(x, y, z):
    scale = 1 / math.sqrt(x * x + y * y + z * z)
    return x * scale, y * scale, z * scale


@lw.kernel
def shade(depth, surface, albedo, lights, lists, counts, image):
    y, x = lw.global_id()
    height, width = depth.shape
    pz = depth[y, x]
    px, py = slope(x, width, height) * pz, slope(y, height, height) * pz
    nx, ny, shine, power = map(np.float32, surface[:, y, x])
    nz = -math.sqrt(1 - nx * nx - ny * ny)
    vx, vy, vz = unit(px, py, pz)
    red = green = blue = 0.0
    for k in range(counts[y // TILE, x // TILE]):
        lx, ly, lz, radius, r, g, b = lights[:, lists[y // TILE, x // TILE, k]]
        dx, dy, dz = lx - px, ly - py, lz - pz
        squared = dx * dx + dy * dy + dz * dz
        if squared < radius * radius:
            distance = math.sqrt(squared)
            inverse = 1 / distance
            dx, dy, dz = dx * inverse, dy * inverse, dz * inverse
            facing = nx * dx + ny * dy + nz * dz
            if facing > 0:
                hx, hy, hz = unit(dx - vx, dy - vy, dz - vz)
                gloss = max(nx * hx + ny * hy + nz * hz, 0.01) ** power
                strength = facing * (1 - distance / radius) * (1 + shine * gloss)
                red, green, blue = red + strength * r, green + strength * g, blue + strength * b
    for c, light in enumerate((red, green, blue)):
        image[c, y, x] = np.uint8(255 * min(light * np.float32(albedo[c, y, x]) * (1 / 255), 1) ** (1 / 2.2))


def case(n: int) -> Case:
    shape, tiles = (n, 2 * n), (n // TILE, 2 * n // TILE)
    y, x = np.indices(shape, np.float32) / n
    depth = 10 + 2 * np.sin(5 * x) * np.cos(4 * y) + 1.5 * (np.sin(13 * x + 3 * y) > 0.6).astype(np.float32)
    surface = [0.6 * np.cos(15 * x), 0.6 * np.sin(12 * y), floats(0, shape), floats(1, shape, 4, 16)]
    ranges = [(-12, 12), (-6, 6), (6, 13), (0.8, 2.4), *[(0, 0.4)] * 3]
    lights = np.stack([floats(seed, min(2 * n, LIGHTS), *bounds) for seed, bounds in enumerate(ranges, 2)])
    inputs = (depth, np.float16(surface), integers(0, (3, *shape), 256, np.uint8), lights)
    lists, counts = np.zeros((*tiles, LIGHTS), np.int32), np.zeros(tiles, np.int32)
    out = np.zeros((3, *shape), np.uint8)
    steps = [Launch(cull, tiles, (depth, lights, lists, counts)), Launch(shade, shape, (*inputs, lists, counts, out))]
    twin = Call("render", (*inputs, out, lights.shape[1], 2 * n, n))
    return Case(steps, out, __file__, {"TILE": TILE, "LIGHTS": LIGHTS}, ispc=[twin], tolerance=0.01, outliers=0.001)
