"""A path tracer: small vectors, records with methods, early returns, random numbers."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from PIL import Image
from rich.progress import track

import lanewise as lw

MATTE, METAL, GLASS, LAMP = range(4)
MAX_BOUNCES = 12
EPSILON = 2e-3


def vec(*parts):
    """Python's floats are float64: this keeps the whole path in float32."""
    return np.array(parts, np.float32)


def unit(v):
    return v * (1 / np.linalg.norm(v))


class Ray(NamedTuple):
    origin: np.ndarray
    direction: np.ndarray

    def distance_to_sphere(self, centre, radius):
        offset = centre - self.origin
        middle = offset @ self.direction
        gap = middle**2 - offset @ offset + radius**2
        if gap < 0:
            return math.inf
        for distance in (middle - math.sqrt(gap), middle + math.sqrt(gap)):
            if distance > EPSILON:
                return distance
        return math.inf


class Camera(NamedTuple):
    eye: np.ndarray
    axes: np.ndarray
    """The rows point right, up and forward."""

    @classmethod
    def looking_at(cls, eye, target, zoom):
        forward = unit(target - eye)
        right = unit(np.cross(forward, vec(0, 1, 0)))
        return cls(eye, np.stack((right, np.cross(right, forward), forward * zoom)))

    def ray(self, u, v):
        return Ray(self.eye, unit(vec(u, v, 1) @ self.axes))


def table(column, dtype):
    """A kernel may read a global array that cannot change."""
    array = np.array(column, dtype)
    array.flags.writeable = False
    return array


SPHERES = (
    ((0, -100, 0), 100, MATTE, (0.55, 0.55, 0.5)),
    ((-2.1, 0.98, -0.4), 1, MATTE, (0.75, 0.2, 0.12)),
    ((0, 1, 0.3), 1, GLASS, (1, 1, 1)),
    ((2.1, 0.98, -0.4), 1, METAL, (0.85, 0.7, 0.4)),
    ((-1.1, 0.33, 1.8), 0.35, METAL, (0.8, 0.85, 0.9)),
    ((1.3, 0.33, 1.7), 0.35, MATTE, (0.1, 0.3, 0.7)),
    ((-5, 8, 3), 2.5, LAMP, (11, 10, 8)),
)
CENTRES, RADII, MATERIALS, COLOURS = map(table, zip(*SPHERES, strict=True), ("f4", "f4", "i4", "f4"))


def first_hit(ray):
    nearest, shortest = -1, math.inf
    for index, centre in enumerate(CENTRES):
        distance = ray.distance_to_sphere(centre, RADII[index])
        if distance < shortest:
            nearest, shortest = index, distance
    return nearest, shortest


def sky(direction):
    height = max(direction[1], 0)
    return vec(0.6, 0.65, 0.7) * (1 - height) + vec(0.1, 0.25, 0.6) * height


def on_unit_sphere(u, v):
    z, angle = 2 * u - 1, math.tau * v
    ring = math.sqrt(1 - z * z)
    return vec(ring * math.cos(angle), ring * math.sin(angle), z)


def reflect(direction, normal):
    return direction - normal * (2 * (direction @ normal))


def refract(direction, normal, chance):
    """Snell's law, or a reflection with the probability of Schlick's approximation."""
    ratio = np.float32(1 / 1.5)
    if direction @ normal > 0:
        normal, ratio = -normal, 1 / ratio
    cosine = -(direction @ normal)
    remainder = 1 - ratio**2 * (1 - cosine**2)
    if remainder < 0 or chance < 0.04 + 0.96 * (1 - cosine) ** 5:
        return reflect(direction, normal)
    return direction * ratio + normal * (ratio * cosine - math.sqrt(remainder))


def radiance(ray, random):
    throughput = vec(1, 1, 1)
    for bounce in range(1, MAX_BOUNCES + 1):
        index, distance = first_hit(ray)
        if index < 0:
            return throughput * sky(ray.direction)
        material = MATERIALS[index]
        throughput *= COLOURS[index]
        if material == LAMP:
            return throughput
        point = ray.origin + ray.direction * distance
        normal = unit(point - CENTRES[index])
        u, v = random(2 * bounce), random(2 * bounce + 1)
        if material == MATTE:
            direction = normal * 1.001 + on_unit_sphere(u, v)
        elif material == METAL:
            direction = reflect(ray.direction, normal) + on_unit_sphere(u, v) * 0.05
        else:
            direction = refract(ray.direction, normal, u)
        ray = Ray(point, unit(direction))
    return vec(0, 0, 0)


@lw.kernel
def add_sample(film, camera, sample):
    row, column = lw.global_id()
    height, width, _ = film.shape

    def random(draw):
        return lw.random.uniform(sample, row * width + column, draw)

    u = (column + random(0) - width // 2) / height
    v = (height // 2 - row - random(1)) / height
    film[row, column] += radiance(camera.ray(u, v), random)


def render(width, height, samples, device=None):
    camera = Camera.looking_at(vec(0, 2.2, 8), vec(0, 0.8, 0), zoom=1.9)
    film = lw.zeros((height, width, 3), np.float32, device=device)
    for sample in track(range(samples), "Tracing"):
        lw.launch(add_sample, (height, width), film, camera, sample)
    return film.to_numpy() / samples


def main(width: int = 640, samples: int = 256, out: Path = Path("path_tracer.png"), device: str = "cpu"):
    light = render(width, width * 9 // 16, samples, device)
    Image.fromarray((255 * light.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)).save(out)
    print(f"Wrote {out}")


if __name__ == "__main__":
    typer.run(main)
