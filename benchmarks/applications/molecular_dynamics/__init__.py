"""A hot crystal melts. Each twin has its forces worked out by hand."""

import numpy as np

SIZES = {"cpu": (20, 100), "gpu": (50, 200), "tiny": (6, 50)}
PEERS = {"cpu": ("numba", "taichi"), "gpu": ("cupy",)}
CUTOFF, REACH, TIME_STEP, LIFE, MOST_NEIGHBOURS, REPORT = 2.5, 2.8, 0.005, 10, 128, 50
SHIFT = 4 * (CUTOFF**-12 - CUTOFF**-6)


def inputs(size: tuple[int, int]) -> tuple[object, ...]:
    """Positions, velocities, the cube's side, and the number of steps."""
    (cubes, steps), spacing = size, (4 / 0.8442) ** (1 / 3)
    sites = np.indices((2 * cubes,) * 3).reshape(3, -1).T
    position = (sites[sites.sum(axis=1) % 2 == 0] + 0.5) * spacing / 2
    velocity = np.random.default_rng(0).normal(0, 3**0.5, position.shape)
    return position.astype(np.float32), velocity.astype(np.float32), cubes * spacing, steps


def agrees(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Each has the potential and kinetic energies at every report."""
    return np.allclose(ours, theirs, rtol=0, atol=5e-3)
