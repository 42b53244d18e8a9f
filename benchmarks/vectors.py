"""Small vectors against the same kernels in scalars, and the cold compile of an SVD: python -m benchmarks.vectors"""

import math
import os
import tempfile
import time

import numpy as np
import typer

import lanewise as lw
from benchmarks.cases import Launch, floats
from benchmarks.programs import vectors
from benchmarks.programs.core import nbody, noise
from benchmarks.programs.wider import ray_trace
from benchmarks.tables import print_table

TURNS, COLD_TURNS = 30, 3


def forms(side: int, bodies: int, device: str) -> dict[str, tuple[lw.Array, Launch, Launch]]:
    """Each program's result, and its launches with scalars and with arrays."""
    scene = tuple(lw.asarray(array, device=device) for array in ray_trace.case(side).launches[0].arguments)
    points, mass, pull = (
        lw.asarray(floats(k, shape), device=device) for k, shape in enumerate([(bodies, 3), bodies, (bodies, 3)])
    )
    columns = points[:, 0], points[:, 1], points[:, 2]
    return {
        "ray_trace": (
            scene[1],
            Launch(vectors.ray_trace_with_scalars, (side, side), scene),
            Launch(ray_trace.ray_trace, (side, side), scene),
        ),
        "nbody": (
            pull,
            Launch(nbody.nbody, (bodies,), (*columns, mass, pull.T, 0.01)),
            Launch(vectors.nbody_with_arrays, (bodies,), (points, mass, pull, 0.01)),
        ),
    }


def seconds(launch: Launch, device: str) -> float:
    start = time.perf_counter()
    launch(device)
    return time.perf_counter() - start


def best_in_turns(launches: list[Launch], device: str) -> np.ndarray:
    return np.min([[seconds(launch, device) for launch in launches] for _ in range(TURNS)], axis=0)


def cold_seconds(launch: Launch, device: str) -> float:
    """What a first launch takes over a second, with an empty cache."""
    best = math.inf
    for _ in range(COLD_TURNS):
        with tempfile.TemporaryDirectory() as os.environ["LANEWISE_CACHE"]:
            fresh = Launch(lw.kernel(launch.kernel.__wrapped__), launch.size, launch.arguments)
            best = min(best, seconds(fresh, device) - seconds(fresh, device))
    return best


def main(device: str = "cpu") -> None:
    scale, rows = 1 if device == "cpu" else 4, []
    for name, (_, *launches) in forms(1024 * scale, 8192 * scale, device).items():
        cold = [cold_seconds(launch, device) for launch in launches]
        for measure, (scalars, arrays) in {"run": best_in_turns(launches, device), "cold compile": cold}.items():
            rows.append(
                [f"{name}, {measure}", f"{scalars * 1e3:.2f}", f"{arrays * 1e3:.2f}", f"{arrays / scalars:.2f}"]
            )
    print_table(f"Milliseconds on {device}", ["", "Scalars", "Arrays", "Ratio"], rows)
    matrices = floats(0, (1 << 16, 3, 3))
    svd = Launch(vectors.polar_factor, matrices.shape[:1], (matrices, np.zeros_like(matrices)))
    ours, plain = (cold_seconds(launch, device) for launch in (svd, noise.case(768).launches[0]))
    print(f"Cold compile: a 3 by 3 svd {ours * 1e3:.0f} ms, noise {plain * 1e3:.0f} ms, ratio {ours / plain:.2f}")


if __name__ == "__main__":
    typer.run(main)
