"""Throws a soft block so that it bounces onto a target: the material point method, steered by its own gradient."""

import operator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from PIL import Image, ImageDraw
from rich.progress import track

import lanewise as lw

# Lengths are in cells of the grid, times in steps, and a particle weighs 1.
SHEAR, BULK = 0.03, 0.05
WALL = 3


class Body(NamedTuple):
    position: lw.Array
    velocity: lw.Array
    flow: lw.Array  # the velocity's gradient
    deformation: lw.Array


class Scene(NamedTuple):
    particles: np.ndarray
    cells: tuple[int, int]
    gravity: float
    steps: int
    target: np.ndarray


def nodes_around(position):
    """The nine nearest nodes of the grid, each with its weight and its offset."""
    corner = np.floor(position - 0.5)
    inside = position - corner
    weights = 0.5 * (1.5 - inside) ** 2, 0.75 - (inside - 1) ** 2, 0.5 * (inside - 0.5) ** 2
    for i, j in np.ndindex(3, 3):
        yield (int(corner[0]) + i, int(corner[1]) + j), weights[i][0] * weights[j][1], np.float32([i, j]) - inside


@lw.kernel
def to_grid(body, momentum, mass):
    p = lw.global_id(0)
    deformation = body.deformation[p]
    u, stretches, vh = np.linalg.svd(deformation)
    area = stretches.prod()
    pressure = BULK * area * (area - 1) * np.eye(2, dtype=np.float32)
    stress = 2 * SHEAR * (deformation - u @ vh) @ deformation.T + pressure
    velocity, affine = body.velocity[p].copy(), body.flow[p] - 4 * stress
    for node, weight, offset in nodes_around(body.position[p]):
        momentum[node] += weight * (velocity + affine @ offset)
        mass[node] += weight


@lw.kernel
def on_grid(momentum, mass, gravity: np.float32):
    """Turns momenta into velocities, which the slippery walls stop."""
    node = lw.global_id()
    if mass[node] > 1e-9:
        velocity = momentum[node] / mass[node]
        velocity[1] -= gravity
        for axis in range(2):
            if node[axis] < WALL if velocity[axis] < 0 else node[axis] >= mass.shape[axis] - WALL:
                velocity[axis] = 0
        momentum[node] = velocity


@lw.kernel
def from_grid(body, velocities):
    p = lw.global_id(0)
    velocity, flow = np.zeros(2, np.float32), np.zeros((2, 2), np.float32)
    for node, weight, offset in nodes_around(body.position[p]):
        velocity += weight * velocities[node]
        flow += 4 * weight * np.outer(velocities[node], offset)
    body.position[p] += velocity
    body.deformation[p] += flow @ body.deformation[p]
    body.velocity[p], body.flow[p] = velocity, flow


@lw.kernel
def release(body, throw):
    p = lw.global_id(0)
    body.velocity[p], body.deformation[p] = throw, np.eye(2)


@lw.kernel
def squared_distance(position, target):
    return ((position[lw.global_id(0)] - target) ** 2).sum() / len(position)


def thrown(throw, scene, queue):
    """The body, and a function that takes it one step further."""
    n, device = len(scene.particles), throw.device
    shapes = (n, 2), (n, 2, 2), (n, 2, 2), (*scene.cells, 2), scene.cells
    *state, momentum, mass = (lw.zeros(shape, np.float32, device=device) for shape in shapes)
    body = Body(lw.asarray(scene.particles, device=device, copy=True), *state)
    queue.launch(release, n, body, throw)

    def step():
        queue.fill(momentum, 0)
        queue.fill(mass, 0)
        queue.launch(to_grid, n, body, momentum, mass)
        queue.launch(on_grid, scene.cells, momentum, mass, scene.gravity)
        queue.launch(from_grid, n, body, momentum)

    return body, step


def miss(throw, scene):
    """The mean of the particles' squared distances from the target, at the end."""
    with lw.Queue(throw.device) as queue:
        body, step = thrown(throw, scene, queue)
        for _ in range(scene.steps):
            step()
    target = lw.asarray(scene.target, device=throw.device)
    return lw.launch(squared_distance, len(body.position), body.position, target, reduce=operator.add)


slope_of_miss = lw.grad(miss)  # made once, so that it keeps its scratch memory


def aim(scene, rounds, device=None):
    """Gradient descent on the velocity of the throw."""
    throw = np.zeros(2, np.float32)
    for _ in rounds:
        slope = slope_of_miss(lw.asarray(throw, device=device), scene)
        throw = throw - 0.5 / scene.steps**2 * slope.to_numpy()
    return throw


def flight(throw, scene, frames, device=None):
    """The particles at the start, and after each of some equal times."""
    with lw.Queue(device) as queue:
        body, step = thrown(lw.asarray(throw, device=device), scene, queue)
        with queue.capture() as graph:
            step()
        path = [scene.particles]
        for _ in range(frames):
            queue.replay(graph, times=scene.steps // frames)
            path.append(body.position.to_numpy())
    return np.array(path)


def tilted_block(side, steps):
    """A block of `side` cells, with four particles in each. It would fall its own height in half of the steps."""
    lattice = (np.indices((2 * side, 2 * side)).reshape(2, -1).T + 0.5 - side) / 2
    particles = lattice @ [[0.8, 0.6], [-0.6, 0.8]] + WALL + [side, 1.6 * side]
    target = np.float32([4.5 * side, 1.2 * side]) + WALL
    return Scene(particles.astype(np.float32), (6 * side, 3 * side), 8 * side / steps**2, steps, target)


def main(side: int = 16, rounds: int = 6, out: Path = Path("elastic_body.png"), device: str = "cpu"):
    scene = tilted_block(side, 40 * side)
    throw = aim(scene, track(range(rounds), "Aiming"), device)
    path = flight(throw, scene, 4, device)
    centres, time = path.mean(axis=1), scene.steps // 4
    parabola = centres[0] + throw * time - [0, scene.gravity * time * (time + 1) / 2]
    print(
        f"Before the bounce, the centre is {np.linalg.norm(centres[1] - parabola):.4f} cells from Galileo's parabola."
    )
    print(f"It ends {np.linalg.norm(centres[-1] - scene.target):.2f} cells from the target.")

    scale = 640 / scene.cells[0]
    picture = Image.new("RGB", (640, 320), "white")
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 0, 640, (WALL - 0.5) * scale), "lightgray")
    for frame, particles in enumerate(path):
        for particle in particles:
            pen.circle(particle * scale, scale / 5, f"hsl({220 - 50 * frame}, 70%, 50%)")
    pen.circle(scene.target * scale, 7, "white", "black", 3)
    picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(out)
    print(f"Wrote {out}")


if __name__ == "__main__":
    typer.run(main)
