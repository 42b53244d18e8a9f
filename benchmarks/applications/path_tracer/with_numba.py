"""Vectors are tuples, so that nothing is allocated, and threads take rows as they come free."""

import math

import numba
import numpy as np
from numba import float32 as f32
from numba import uint32, uint64

MATTE, METAL, LAMP = range(3)
BOUNCES, LEAF = 6, 4
EPSILON, FAR = np.float32(1e-3), np.float32(1e30)
OPTIONS = {"fastmath": True, "error_model": "numpy", "cache": True}
helper = numba.njit(forceinline=True, **OPTIONS)


@helper
def add(a, b):
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@helper
def subtract(a, b):
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def multiply(a, b):
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@helper
def scale(a, s):
    return a[0] * s, a[1] * s, a[2] * s


@helper
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def unit(a):
    return scale(a, f32(1) / math.sqrt(dot(a, a)))


@helper
def row_of(array, index, row):
    i = uint64(index)  # An unsigned index needs no test for wrapping.
    return array[i, row, 0], array[i, row, 1], array[i, row, 2]


@helper
def uniform(seed, index, draw):
    """Philox4x32-10."""
    a, b, c, d, low, high = uint32(index), uint32(0), uint32(draw), uint32(0), uint32(seed), uint32(0)
    for _ in range(10):
        p, q = uint64(a) * uint64(0xD2511F53), uint64(c) * uint64(0xCD9E8D57)
        a, b, c, d = uint32(uint32(q >> 32) ^ b ^ low), uint32(q), uint32(uint32(p >> 32) ^ d ^ high), uint32(p)
        low, high = uint32(low + 0x9E3779B9), uint32(high + 0xBB67AE85)
    return f32(a >> 8) * f32(2**-24)


@helper
def distance_to_box(boxes, node, origin, inverse):
    a = multiply(subtract(row_of(boxes, node, 0), origin), inverse)
    b = multiply(subtract(row_of(boxes, node, 1), origin), inverse)
    enters = max(min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2]), f32(0))
    return enters if enters <= min(max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])) else FAR


@helper
def distance_to_triangle(triangles, index, origin, direction):
    offset = subtract(origin, row_of(triangles, index, 0))
    edge1, edge2 = row_of(triangles, index, 1), row_of(triangles, index, 2)
    p, q = cross(direction, edge2), cross(offset, edge1)
    factor = f32(1) / dot(p, edge1)
    u, v, distance = dot(offset, p) * factor, dot(direction, q) * factor, dot(edge2, q) * factor
    return distance if (u >= f32(0)) & (v >= f32(0)) & (u + v <= f32(1)) & (distance > EPSILON) else FAR


@helper
def first_hit(boxes, triangles, stack, origin, direction):
    inverse = f32(1) / direction[0], f32(1) / direction[1], f32(1) / direction[2]
    nearest, shortest, leaves = -1, FAR, len(boxes) // 2
    stack[0], size = 1, 1
    while size:
        size -= 1
        node = stack[uint64(size)]
        while 0 < node < leaves:
            near, far = 2 * node, 2 * node + 1
            to_near = distance_to_box(boxes, near, origin, inverse)
            to_far = distance_to_box(boxes, far, origin, inverse)
            if to_far < to_near:
                near, far, to_near, to_far = far, near, to_far, to_near
            if to_far < shortest:
                stack[uint64(size)] = far
                size += 1
            node = near if to_near < shortest else 0
        if node:
            for k in range(LEAF):
                index = (node - leaves) * LEAF + k
                distance = distance_to_triangle(triangles, index, origin, direction)
                if distance < shortest:
                    nearest, shortest = index, distance
    return nearest, shortest


@numba.njit(**OPTIONS)
def radiance(boxes, triangles, colours, materials, stack, origin, direction, sample, pixel):
    throughput = f32(1), f32(1), f32(1)
    for bounce in range(1, BOUNCES + 1):
        index, distance = first_hit(boxes, triangles, stack, origin, direction)
        if index < 0:
            return multiply(throughput, (f32(0.5), f32(0.6), f32(0.8)))
        throughput = multiply(throughput, (colours[index, 0], colours[index, 1], colours[index, 2]))
        if materials[index] == LAMP:
            return throughput
        normal = unit(cross(row_of(triangles, index, 1), row_of(triangles, index, 2)))
        if dot(normal, direction) > 0:
            normal = scale(normal, f32(-1))
        z = f32(2) * uniform(sample, pixel, 2 * bounce) - f32(1)
        angle, ring = f32(2 * math.pi) * uniform(sample, pixel, 2 * bounce + 1), math.sqrt(f32(1) - z * z)
        scatter = ring * math.cos(angle), ring * math.sin(angle), z
        origin = add(origin, scale(direction, distance))
        if materials[index] == MATTE:
            direction = unit(add(scale(normal, f32(1.001)), scatter))
        else:
            mirrored = subtract(direction, scale(normal, f32(2) * dot(direction, normal)))
            direction = unit(add(mirrored, scale(scatter, f32(0.1))))
    return f32(0), f32(0), f32(0)


@numba.njit(parallel=True, **OPTIONS)
def trace(film, boxes, triangles, colours, materials, eye, right, up, forward, samples):
    height, width, _ = film.shape
    for line in numba.prange(height):
        row, stack = np.int64(line), np.empty(32, np.int32)
        for column in range(width):
            pixel, total = row * width + column, (f32(0), f32(0), f32(0))
            for sample in range(samples):
                u = (f32(column - width // 2) + uniform(sample, pixel, 0)) / f32(height)
                v = (f32(height // 2 - row) - uniform(sample, pixel, 1)) / f32(height)
                aim = unit(add(add(scale(right, u), scale(up, v)), forward))
                total = add(total, radiance(boxes, triangles, colours, materials, stack, eye, aim, sample, pixel))
            film[row, column, 0], film[row, column, 1], film[row, column, 2] = scale(total, f32(1 / samples))


def run(scene, camera, width, height, samples, device):
    (eye, axes), film = camera, np.empty((height, width, 3), np.float32)
    mesh = scene.triangles.reshape(-1, 3, 3), scene.colours.reshape(-1, 3), scene.materials.ravel()
    with numba.parallel_chunksize(1):
        trace(film, scene.boxes, *mesh, tuple(eye), *map(tuple, axes), samples)
    return film
