"""One kernel takes all of a pixel's samples, and reads the host's arrays where they are."""

import math

import numpy as np
import taichi as ti
from taichi.math import vec3

ti.init(ti.cpu, log_level=ti.ERROR)

MATTE, METAL, LAMP = range(3)
BOUNCES, LEAF = 6, 4
EPSILON, FAR = 1e-3, 1e30
Vectors = ti.types.ndarray(vec3)


@ti.func
def uniform(seed, index, draw):
    """Philox4x32-10."""
    a, b, c, d, low, high = ti.u32(index), ti.u32(0), ti.u32(draw), ti.u32(0), ti.u32(seed), ti.u32(0)
    for _ in ti.static(range(10)):
        p, q = ti.u64(a) * ti.u64(0xD2511F53), ti.u64(c) * ti.u64(0xCD9E8D57)
        a, b, c, d = ti.u32(q >> 32) ^ b ^ low, ti.u32(q), ti.u32(p >> 32) ^ d ^ high, ti.u32(p)
        low, high = low + ti.u32(0x9E3779B9), high + ti.u32(0xBB67AE85)
    return ti.f32(a >> 8) * 2.0**-24


@ti.func
def distance_to_box(low, high, origin, inverse):
    a, b = (low - origin) * inverse, (high - origin) * inverse
    enters = ti.max(ti.min(a, b).max(), 0)
    return ti.select(enters <= ti.max(a, b).min(), enters, FAR)


@ti.func
def distance_to_triangle(corner, edge1, edge2, origin, direction):
    offset = origin - corner
    p, q = direction.cross(edge2), offset.cross(edge1)
    scale = 1 / p.dot(edge1)
    u, v, distance = offset.dot(p) * scale, direction.dot(q) * scale, edge2.dot(q) * scale
    return ti.select((u >= 0) & (v >= 0) & (u + v <= 1) & (distance > EPSILON), distance, FAR)


@ti.func
def first_hit(boxes: ti.template(), triangles: ti.template(), origin, direction):
    nearest, shortest, leaves, inverse = -1, FAR, boxes.shape[0] // 4, 1 / direction
    stack, size = ti.Vector.zero(ti.i32, 32), 1
    stack[0] = 1
    while size:
        size -= 1
        node = stack[size]
        while 0 < node < leaves:
            near, far = 2 * node, 2 * node + 1
            to_near = distance_to_box(boxes[2 * near], boxes[2 * near + 1], origin, inverse)
            to_far = distance_to_box(boxes[2 * far], boxes[2 * far + 1], origin, inverse)
            if to_far < to_near:
                near, far, to_near, to_far = far, near, to_far, to_near
            if to_far < shortest:
                stack[size] = far
                size += 1
            node = ti.select(to_near < shortest, near, 0)
        if node:
            for k in ti.static(range(LEAF)):
                index = (node - leaves) * LEAF + k
                corner, edge1, edge2 = triangles[3 * index], triangles[3 * index + 1], triangles[3 * index + 2]
                distance = distance_to_triangle(corner, edge1, edge2, origin, direction)
                if distance < shortest:
                    nearest, shortest = index, distance
    return nearest, shortest


@ti.kernel
def trace(
    film: Vectors,
    boxes: Vectors,
    triangles: Vectors,
    colours: Vectors,
    materials: ti.types.ndarray(),
    camera: Vectors,
    samples: int,
):
    height, width = film.shape
    ti.loop_config(block_dim=64)
    for row, column in film:
        pixel, total = row * width + column, vec3(0)
        for sample in range(samples):
            u = (column + uniform(sample, pixel, 0) - width // 2) / height
            v = (height // 2 - row - uniform(sample, pixel, 1)) / height
            origin, direction = camera[0], (u * camera[1] + v * camera[2] + camera[3]).normalized()
            throughput = vec3(1)
            for bounce in range(1, BOUNCES + 1):
                index, distance = first_hit(boxes, triangles, origin, direction)
                if index < 0:
                    total += throughput * vec3(0.5, 0.6, 0.8)
                    break
                throughput *= colours[index]
                if materials[index] == LAMP:
                    total += throughput
                    break
                normal = triangles[3 * index + 1].cross(triangles[3 * index + 2]).normalized()
                if normal.dot(direction) > 0:
                    normal = -normal
                z = 2 * uniform(sample, pixel, 2 * bounce) - 1
                angle, ring = math.tau * uniform(sample, pixel, 2 * bounce + 1), ti.sqrt(1 - z * z)
                scatter = vec3(ring * ti.cos(angle), ring * ti.sin(angle), z)
                origin += direction * distance
                if materials[index] == MATTE:
                    direction = (normal * 1.001 + scatter).normalized()
                else:
                    direction = (ti.math.reflect(direction, normal) + scatter * 0.1).normalized()
        film[row, column] = total / samples


def run(scene, camera, width, height, samples, device):
    vectors = [array.reshape(-1, 3) for array in (scene.boxes, scene.triangles, scene.colours)]
    film = np.empty((height, width, 3), np.float32)
    trace(film, *vectors, scene.materials.ravel(), np.vstack(camera), samples)
    return film
