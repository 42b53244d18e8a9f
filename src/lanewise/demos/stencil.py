"""A 27-point stencil: launches queued without waiting, and timed by their events."""

import hashlib
import itertools
import time

import numpy as np

import lanewise as lw
from lanewise.demos import Report

GHOST = 16
INTERIOR = (slice(GHOST, -GHOST),) * 3
OPERATIONS = 53
TOLERANCE = 1e-5
DEVICE_FIELDS = ("name", "vendor", "kind", "compute_units", "max_group_size", "sub_group_sizes", "local_memory")

# They add up to 1, so that any number of iterations stays in range.
COEFFICIENTS = np.arange(1, 28, dtype=np.float32) / 378

Outcome = tuple[np.ndarray, float, float]
"""The final interior, and the seconds that the iterations took by the wall clock and by the device's."""


@lw.kernel
def stencil(cube: np.ndarray, c: np.ndarray, out: np.ndarray) -> None:
    i, j, k = lw.global_id(0) + GHOST, lw.global_id(1) + GHOST, lw.global_id(2) + GHOST
    total = 0.0
    for di in range(-1, 2):
        for dj in range(-1, 2):
            for dk in range(-1, 2):
                total += c[(di + 1) + 3 * (dj + 1) + 9 * (dk + 1)] * cube[i + di, j + dj, k + dk]
    out[i, j, k] = total


def initial_slab(size: int, planes: range) -> np.ndarray:
    """Some interior planes of the starting cube, with ghost cells all round. Each plane has its own seed."""
    side = size + 2 * GHOST
    slab = np.empty((len(planes) + 2 * GHOST, side, side), np.float32)
    for seed, plane in enumerate(slab, planes.start):
        np.random.default_rng(seed).random(dtype=np.float32, out=plane)
    return slab


def prepare(device: lw.Device, slab: np.ndarray) -> tuple[lw.Array, lw.Array, lw.Array]:
    """The coefficients, and two copies of the slab to write in turn."""
    c, source, target = (lw.asarray(array, device=device, copy=True) for array in (COEFFICIENTS, slab, slab))
    return c, source, target


def iterate(device: lw.Device, size: int, iterations: int, group: tuple[int, ...]) -> Outcome:
    c, source, target = prepare(device, initial_slab(size, range(size)))
    events = []
    with lw.Queue(device, profile=True) as queue:
        queue.launch(stencil, (size, size, size), source, c, target, group_size=group).wait()  # compiles
        start = time.perf_counter()
        for _ in range(iterations):
            events.append(queue.launch(stencil, (size, size, size), source, c, target, group_size=group))
            source, target = target, source
        queue.wait()
        wall_seconds = time.perf_counter() - start
    return source.to_numpy()[INTERIOR], wall_seconds, (events[-1].end_ns - events[0].start_ns) / 1e9


def reference(size: int, iterations: int) -> np.ndarray:
    cube = initial_slab(size, range(size))
    for _ in range(iterations):
        total = np.zeros((size, size, size), np.float32)
        for i, j, k in itertools.product(range(3), repeat=3):
            neighbours = cube[GHOST - 1 + i :, GHOST - 1 + j :, GHOST - 1 + k :][:size, :size, :size]
            total += COEFFICIENTS[i + 3 * j + 9 * k] * neighbours
        cube[INTERIOR] = total
    return cube[INTERIOR]


def describe(device: lw.Device, outcome: Outcome, expected: np.ndarray, iterations: int) -> Report:
    interior, wall_seconds, device_seconds = outcome
    error = float(np.abs(interior - expected).max())
    return {
        "device": device.id,
        **{field: getattr(device, field) for field in DEVICE_FIELDS},
        "wall_seconds_per_iteration": wall_seconds / iterations,
        "device_seconds": device_seconds,
        "gflops": OPERATIONS * interior.size * iterations / device_seconds / 1e9,
        "sha256": hashlib.sha256(interior.astype("<f4").tobytes()).hexdigest(),
        "largest_error": error,
        "passed": error <= TOLERANCE,
    }


def run(devices: list[lw.Device], size: int, iterations: int, group: tuple[int, ...]) -> Report:
    expected = reference(size, iterations)
    results = [describe(device, iterate(device, size, iterations, group), expected, iterations) for device in devices]
    return {"size": size, "iterations": iterations, "ranks": 1, "results": results}


def show(report: Report) -> None:
    ranks = f", {report['ranks']} MPI ranks" if report["ranks"] > 1 else ""
    print(f"27-point stencil, {report['size']} cubed, {report['iterations']} iterations{ranks}")
    for result in report["results"]:
        print(f"{result['device']}: {result['name']}")
        print(f"  vendor {result['vendor']}, kind {result['kind']}, {result['compute_units']} compute units")
        print(f"  groups of up to {result['max_group_size']} items and {result['local_memory']} bytes of local memory")
        print(f"  wall time      {result['wall_seconds_per_iteration'] * 1e3:.3f} ms an iteration")
        print(f"  device time    {result['device_seconds'] * 1e3:.3f} ms in all, {result['gflops']:.2f} GFLOP/s")
        print(f"  largest error  {result['largest_error']:g}{'' if result['passed'] else '  MISMATCH'}")
        print(f"  SHA-256        {result['sha256']}")
