"""A soft block on the floor: some rounds of gradient descent on its throw, and then the flight."""

import numpy as np

SIZES = {"cpu": (128, 60), "gpu": (512, 100), "tiny": (6, 20)}
PEERS = {"cpu": ("taichi",), "gpu": ("jax",)}  # On a CPU, JAX is far behind Taichi.
ROUNDS, FRAMES = 3, 4
SHEAR, BULK, WALL = 0.03, 0.05, 3


def inputs(size: tuple[int, int]) -> tuple[object, ...]:
    """The particles, the grid's shape, gravity, the number of steps, and the target."""
    side, steps = size
    lattice = (np.indices((2 * side, 2 * side)).reshape(2, -1).T + 0.5) / 2
    particles = lattice + WALL + np.random.default_rng(0).uniform(-0.2, 0.2, lattice.shape)
    target = particles.mean(axis=0) + np.array([0.1, -0.03]) * steps
    return particles.astype(np.float32), (2 * side + 8, side * 3 // 2 + 8), 2e-4, steps, target.astype(np.float32)


def agrees(ours: tuple[np.ndarray, np.ndarray], theirs: tuple[np.ndarray, np.ndarray]) -> bool:
    """Each has the throw, and the particles at each frame."""
    return np.allclose(ours[0], theirs[0], rtol=0, atol=1e-4) and np.allclose(ours[1], theirs[1], rtol=0, atol=0.05)
