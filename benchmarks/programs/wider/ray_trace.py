"""Records with methods, and divergent loops."""

import math
from typing import NamedTuple

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats


class Vec(NamedTuple):
    x: float
    y: float
    z: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other):
        return Vec(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor):
        return Vec(self.x * factor, self.y * factor, self.z * factor)

    def dot(self, other):
        return self.x * other.x + self.y * other.y + self.z * other.z

    def unit(self):
        return self * (1 / math.sqrt(self.dot(self)))


class Sphere(NamedTuple):
    centre: Vec
    radius: float
    albedo: float


class Hit(NamedTuple):
    sphere: int
    distance: float


SUN = Vec(np.float32(0.48), np.float32(0.8), np.float32(-0.36))


def sphere_at(spheres, k):
    x, y, z, radius, albedo = spheres[k]
    return Sphere(Vec(x, y, z), radius, albedo)


def first_hit(spheres, origin, direction):
    hit = Hit(-1, math.inf)
    for k in range(len(spheres)):
        sphere = sphere_at(spheres, k)
        offset = sphere.centre - origin
        along = offset.dot(direction)
        gap = along * along - offset.dot(offset) + sphere.radius * sphere.radius
        if gap > 0:
            distance = along - math.sqrt(gap)
            if 0.01 < distance < hit.distance:
                hit = Hit(k, distance)
    return hit


@lw.kernel
def ray_trace(spheres, out):
    """Shiny spheres under a sun, with shadows and two reflections."""
    j, i = lw.global_id()
    height, width = out.shape
    pitch = np.float32(1) / height
    origin = Vec(0.0, 0.0, 0.0)
    direction = Vec((i - width // 2) * pitch, (height // 2 - j) * pitch, 1.0).unit()
    light, weight = 0.0, np.float32(1)
    for _ in range(3):
        hit = first_hit(spheres, origin, direction)
        if hit.sphere < 0:
            light += weight * (0.5 + 0.3 * direction.y)
            break
        sphere = sphere_at(spheres, hit.sphere)
        origin = origin + direction * hit.distance
        normal = (origin - sphere.centre).unit()
        facing = normal.dot(SUN)
        if facing > 0 and first_hit(spheres, origin, SUN).sphere < 0:
            light += weight * sphere.albedo * facing
        weight *= 0.4
        direction = direction - normal * (2 * direction.dot(normal))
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
