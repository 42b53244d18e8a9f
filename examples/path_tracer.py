"""A path tracer over a triangle mesh: small vectors, records with methods, a tree with a stack, random numbers."""

import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from PIL import Image
from rich.progress import track

import lanewise as lw

MATTE, METAL, LAMP = range(3)
BOUNCES, LEAF, BATCH = 6, 4, 16
EPSILON = 1e-3


def vec(*parts):
    """Python's floats are float64: this keeps the whole path in float32."""
    return np.array(parts, np.float32)


def unit(v):
    return v * (1 / np.linalg.norm(v))


class Ray(NamedTuple):
    origin: np.ndarray
    direction: np.ndarray

    def distance_to_box(self, low, high):
        inverse = 1 / self.direction
        a, b = (low - self.origin) * inverse, (high - self.origin) * inverse
        enters, leaves = max(np.minimum(a, b).max(), 0), np.maximum(a, b).min()
        return enters if enters <= leaves else math.inf

    def distance_to_triangle(self, corner, edge1, edge2):
        offset = self.origin - corner
        p, q = np.cross(self.direction, edge2), np.cross(offset, edge1)
        scale = 1 / (p @ edge1)
        u, v, distance = offset @ p * scale, self.direction @ q * scale, edge2 @ q * scale
        return distance if u >= 0 and v >= 0 and u + v <= 1 and distance > EPSILON else math.inf


class Scene(NamedTuple):
    """A bounding volume hierarchy. Node 1 is the root, and node n has the children 2n and 2n + 1."""

    boxes: np.ndarray
    triangles: np.ndarray
    """A few for each leaf. Each is a corner and two edges."""
    colours: np.ndarray
    materials: np.ndarray

    def first_hit(self, ray):
        nearest, shortest = (0, 0), math.inf
        leaves = len(self.triangles)
        stack, size = lw.private_array(32, np.int32), 1
        stack[0] = 1
        while size:
            size -= 1
            node = stack[size]
            while 0 < node < leaves:
                near, far = 2 * node, 2 * node + 1
                to_near, to_far = ray.distance_to_box(*self.boxes[near]), ray.distance_to_box(*self.boxes[far])
                if to_far < to_near:
                    near, far, to_near, to_far = far, near, to_far, to_near
                if to_far < shortest:
                    stack[size] = far
                    size += 1
                node = near if to_near < shortest else 0
            if node:
                for place, triangle in enumerate(self.triangles[node - leaves]):
                    distance = ray.distance_to_triangle(*triangle)
                    if distance < shortest:
                        nearest, shortest = (node - leaves, place), distance
        return nearest, shortest


def on_unit_sphere(u, v):
    z, angle = 2 * u - 1, math.tau * v
    ring = math.sqrt(1 - z * z)
    return vec(ring * math.cos(angle), ring * math.sin(angle), z)


def radiance(scene, ray, random):
    throughput = vec(1, 1, 1)
    for bounce in range(1, BOUNCES + 1):
        index, distance = scene.first_hit(ray)
        if distance == math.inf:
            return throughput * vec(0.5, 0.6, 0.8)
        throughput *= scene.colours[index]
        if scene.materials[index] == LAMP:
            return throughput
        normal = unit(np.cross(*scene.triangles[index][1:]))
        if normal @ ray.direction > 0:
            normal = -normal
        scatter = on_unit_sphere(random(2 * bounce), random(2 * bounce + 1))
        if scene.materials[index] == MATTE:
            direction = normal * 1.001 + scatter
        else:
            direction = ray.direction - normal * (2 * (ray.direction @ normal)) + scatter * 0.1
        ray = Ray(ray.origin + ray.direction * distance, unit(direction))
    return vec(0, 0, 0)


@lw.kernel(fast_math=True)
def add_samples(film, scene, eye, axes, first, samples):
    row, column = lw.global_id()
    height, width, _ = film.shape
    for sample in range(first, min(first + BATCH, samples)):
        random = partial(lw.random.uniform, sample, row * width + column)
        u = (column + random(0) - width // 2) / height
        v = (height // 2 - row - random(1)) / height
        film[row, column] += radiance(scene, Ray(eye, unit(vec(u, v, 1) @ axes)), random) * (1 / samples)


def render(scene, camera, width, height, samples, device=None):
    scene = Scene(*(lw.asarray(array, device=device) for array in scene))
    film = lw.zeros((height, width, 3), np.float32, device=device)
    for first in track(range(0, samples, BATCH), "Tracing", transient=True):
        lw.launch(add_samples, (height, width), film, scene, *camera, first, samples)
    return film.to_numpy()


def looking_at(eye, target, zoom):
    """The eye, and rows that point right, up and forward."""
    forward = unit(target - eye)
    right = unit(np.cross(forward, vec(0, 1, 0)))
    return eye, np.stack((right, np.cross(right, forward), forward * zoom))


def build(*parts):
    """A part is a grid of points, a colour and a material. Each level halves its nodes along their longest side."""
    meshes = [np.stack([g[:-1, :-1], g[1:, :-1], g[1:, 1:], g[:-1, 1:]], 2).reshape(-1, 4, 3) for g, _, _ in parts]
    corners = np.concatenate(meshes, dtype=np.float32)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3)
    owners = np.repeat(range(len(parts)), [2 * len(mesh) for mesh in meshes])
    levels = ((len(corners) - 1) // LEAF).bit_length()
    order, boxes = np.arange(LEAF << levels) % len(corners), [np.zeros((1, 2, 3), np.float32)]
    for level in range(levels + 1):
        order, each = order.reshape(2**level, -1), np.arange(2**level)
        nodes = corners[order]
        boxes.append(np.stack([nodes.min((1, 2)), nodes.max((1, 2))], 1))
        centres = nodes.mean(2)
        order = np.take_along_axis(order, centres[each, :, np.ptp(centres, 1).argmax(1)].argsort(1), 1)
    corners[:, 1:] -= corners[:, :1]
    _, colours, materials = zip(*parts, strict=True)
    owners = owners[order]
    return Scene(np.concatenate(boxes), corners[order], np.float32(colours)[owners], np.int32(materials)[owners])


def square(centre, side, pieces=1):
    x, z = np.meshgrid(*[np.linspace(-side / 2, side / 2, pieces + 1)] * 2)
    return np.stack([x, 0 * x, z], -1) + centre


def knot(centre, p, q, rings):
    """A tube that winds p times round a torus's axis, and q times through its hole."""
    t, turn = np.linspace(0, math.tau, rings + 1)[:, None, None], np.linspace(0, math.tau, rings // 10 + 1)[:, None]
    outward, axis = np.cos(p * t) * [1, 0, 0] + np.sin(p * t) * [0, 1, 0], np.array([0, 0, 1])
    normal = np.cos(q * t) * outward + np.sin(q * t) * axis
    line = 0.8 * outward + 0.36 * normal
    side = np.cross(np.gradient(line, axis=0, edge_order=2), normal)
    side /= np.linalg.norm(side, axis=-1, keepdims=True)
    return centre + line + 0.2 * (np.cos(turn) * normal + np.sin(turn) * side)


def still_life(rings=360):
    scene = build(
        (square((0, 0, 0), 16, 32), (0.45, 0.45, 0.42), MATTE),
        (square((-5, 8, 4), 8), (4, 3.5, 2.6), LAMP),
        (knot((-1.45, 1.36, 0), 2, 3, rings), (0.75, 0.2, 0.12), MATTE),
        (knot((1.45, 1.36, 0), 2, 5, rings), (0.9, 0.7, 0.35), METAL),
    )
    return scene, looking_at(vec(0, 6, 7), vec(0, 1.1, 0), zoom=2.5)


def light_under_a_lamp(samples, device=None):
    """What a white floor shows straight under a square that glows, and what the square's form factor says."""
    scene = build((square((0, 0, 0), 2, 8), (1, 1, 1), MATTE), (square((0, 1, 0), 2, 8), (2, 2, 2), LAMP))
    seen = render(scene, looking_at(vec(0, 0.5, 0.5), vec(0, 0, 0), zoom=100), 64, 64, samples, device)
    covered = 4 / math.pi * math.sqrt(0.5) * math.atan(math.sqrt(0.5))
    return seen[..., 0].mean(), 2 * covered + 0.5 * (1 - covered)


def main(width: int = 640, samples: int = 128, out: Path = Path("path_tracer.png"), device: str = "cpu"):
    light = render(*still_life(), width, width * 9 // 16, samples, device)
    Image.fromarray((255 * light.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)).save(out)
    print(f"Wrote {out}")
    seen, expected = light_under_a_lamp(samples, device)
    print(f"Light under a square lamp: {seen:.3f}, and by its form factor {expected:.3f}")


if __name__ == "__main__":
    typer.run(main)
