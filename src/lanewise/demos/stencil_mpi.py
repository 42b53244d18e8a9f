"""The stencil under mpiexec: each rank has a slab of the cube, and trades its outer planes with its neighbours."""

import os
import time
from typing import TYPE_CHECKING

import numpy as np

import lanewise as lw
from lanewise.demos import Report
from lanewise.drivers.host.cores import given

from .stencil import GHOST, INTERIOR, Outcome, describe, initial_slab, prepare, reference, stencil

if TYPE_CHECKING:
    from mpi4py import MPI


class SharedError(lw.LaunchError):
    """A mistake that every rank knows of, so that all of them can stop in good order."""


def share_cores(node: "MPI.Comm") -> None:
    """Divides the cores among the ranks that may run on them, unless the user has set a thread count."""
    cores = given()
    sharers = sum(bool(cores & theirs) for theirs in node.allgather(cores))
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("LANEWISE_THREADS", str(max(len(cores) // sharers, 1)))


def own_device(name: str, rank_on_node: int) -> lw.Device:
    """A full id such as "cuda:1" is taken as it is. For "gpu" or "cuda", a node's ranks take its devices in turn."""
    best = lw.device(name)
    if name == best.id:
        return best
    alike = [d for d in lw.devices() if (d.backend, d.platform, d.kind) == (best.backend, best.platform, best.kind)]
    return alike[rank_on_node % len(alike)]


def iterate(world: "MPI.Intracomm", device: lw.Device, size: int, iterations: int, group: tuple[int, ...]) -> Outcome:
    """This rank's final planes, and the seconds that the slowest rank took by the wall clock and by its device's."""
    from mpi4py import MPI

    planes = range(size * world.rank // world.size, size * (world.rank + 1) // world.size)
    depth = len(planes)
    c, source, target = prepare(device, initial_slab(size, planes))
    # For each neighbour: the plane that it needs from this rank, and the ghost plane that it fills.
    sides = [(world.rank - 1, GHOST, GHOST - 1), (world.rank + 1, GHOST + depth - 1, GHOST + depth)]
    sides = [side for side in sides if 0 <= side[0] < world.size]
    outgoing, incoming = np.empty((2, len(sides), *source.shape[1:]), np.float32)

    def update(first: int, stop: int) -> lw.Event:
        part = slice(first, stop + 2 * GHOST)
        return queue.launch(stencil, (stop - first, size, size), source[part], c, target[part], group_size=group)

    def step() -> lw.Event:
        started = update(0, 1)
        update(depth - 1, depth)
        for buffer, (_, edge, _) in zip(outgoing, sides, strict=True):
            queue.copy(buffer, target[edge])
        edges_done = queue.mark()
        update(1, max(depth - 1, 1))  # the device works on these planes while the messages travel
        edges_done.wait()
        receives = [world.Irecv(buffer, rank) for buffer, (rank, _, _) in zip(incoming, sides, strict=True)]
        sends = [world.Isend(buffer, rank) for buffer, (rank, _, _) in zip(outgoing, sides, strict=True)]
        MPI.Request.Waitall(receives + sends)
        for buffer, (_, _, ghost) in zip(incoming, sides, strict=True):
            queue.copy(target[ghost], buffer)
        return started

    with lw.Queue(device, profile=True) as queue:
        step()  # compiles
        queue.wait()
        world.Barrier()
        start, events = time.perf_counter(), []
        for _ in range(iterations):
            events.append(step())
            source, target = target, source
        last = queue.mark()
        queue.wait()
        times = time.perf_counter() - start, (last.end_ns - events[0].start_ns) / 1e9
    wall_seconds, device_seconds = (world.allreduce(seconds, MPI.MAX) for seconds in times)
    return source.to_numpy()[INTERIOR], wall_seconds, device_seconds


def choose_devices(world: "MPI.Intracomm", name: str | None) -> list[lw.Device]:
    """This rank's device for each run: the one named, or one of each back end that rank 0 has."""
    from mpi4py import MPI

    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    share_cores(node)
    names = [name] if name else list(dict.fromkeys(d.backend for d in lw.devices() if d.id != "debug"))
    names, devices, problem = world.bcast(names), [], None
    try:
        devices = [own_device(name, node.rank) for name in names]
    except lw.DeviceError as error:
        problem = f"rank {world.rank}: {error}"
    if problems := [problem for problem in world.allgather(problem) if problem]:
        raise SharedError(problems[0])
    return devices


def run(
    world: "MPI.Intracomm", device_name: str | None, size: int, iterations: int, group: tuple[int, ...]
) -> Report | None:
    """The report on rank 0, and None on the others."""
    if size < world.size:
        raise SharedError(f"a cube of {size} planes is too small for {world.size} ranks: raise --size or use fewer")
    outcomes = []
    for device in choose_devices(world, device_name):
        slab, *times = iterate(world, device, size, iterations, group)
        outcomes.append((device, world.gather(slab) or [], times))
    if world.rank != 0:
        return None
    expected = reference(size, iterations)
    results = [
        describe(device, (np.concatenate(slabs), wall_seconds, device_seconds), expected, iterations)
        for device, slabs, (wall_seconds, device_seconds) in outcomes
    ]
    return {"size": size, "iterations": iterations, "ranks": world.size, "results": results}
