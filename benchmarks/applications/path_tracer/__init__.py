"""Paths through a hierarchy of 54,000 triangles. All get the same finished tree, and draw the same random numbers."""

import numpy as np

SIZES = {"cpu": (360, 640, 16), "gpu": (360, 1920, 64), "tiny": (20, 32, 2)}
PEERS = {"cpu": ["numba", "taichi"], "gpu": ["cupy"]}


def inputs(size: tuple[int, int, int]) -> tuple[object, ...]:
    from examples.path_tracer import still_life

    rings, width, samples = size
    return *still_life(rings), width, width * 9 // 16, samples


def agrees(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """A rounding can send one of a pixel's paths elsewhere."""
    return np.isclose(ours, theirs, atol=0.01).mean() > 0.8 and abs(ours.mean() / theirs.mean() - 1) < 0.02
