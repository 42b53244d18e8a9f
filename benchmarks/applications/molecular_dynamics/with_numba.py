"""In Numba, with a counting sort, a row for each coordinate, and inner loops without branches."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from benchmarks.applications.molecular_dynamics import CUTOFF, LIFE, MOST_NEIGHBOURS, REACH, REPORT, SHIFT, TIME_STEP

OPTIONS = {"fastmath": True, "cache": True, "error_model": "numpy"}
CANDIDATES = 2048
"""Room for the atoms of 27 cells, which are copied so that their distances are one vectorised loop."""


@njit(inline="always", **OPTIONS)
def apart(position, i, others, j, side):
    x, y, z = position[0, i] - others[0, j], position[1, i] - others[1, j], position[2, i] - others[2, j]
    over = f32(1) / side
    x, y, z = x - side * np.rint(x * over), y - side * np.rint(y * over), z - side * np.rint(z * over)
    return x, y, z, x * x + y * y + z * z


@njit(parallel=True, **OPTIONS)
def sort_by_cell(position, velocity, side, cells):
    n = position.shape[1]
    cell, order, starts = np.zeros(n, np.int32), np.empty(n, np.uint32), np.zeros(cells**3 + 1, np.uint32)
    for i in prange(n):
        for axis in range(3):
            cell[i] = cell[i] * cells + int(np.floor(position[axis, i] * (f32(cells) / side))) % cells
    for i in range(n):
        starts[cell[i] + 1] += 1
    starts[:] = np.cumsum(starts)
    ends = starts.copy()
    for i in range(n):
        order[ends[cell[i]]] = i
        ends[cell[i]] += 1
    new_position, new_velocity = np.empty_like(position), np.empty_like(velocity)
    for i in prange(n):
        for axis in range(3):
            new_position[axis, i], new_velocity[axis, i] = position[axis, order[i]], velocity[axis, order[i]]
    return new_position, new_velocity, starts


@njit(parallel=True, **OPTIONS)
def list_neighbours(position, side, cells, starts, neighbours, count):
    for home in prange(cells**3):
        x, y, z = np.int64(home) // cells**2, np.int64(home) // cells % cells, np.int64(home) % cells
        near, points, size = np.empty(CANDIDATES, np.uint32), np.empty((3, CANDIDATES), np.float32), np.uint64(0)
        is_near = np.empty(CANDIDATES, np.uint32)
        for k in range(27):
            cell = ((x + k // 9 - 1) % cells * cells + (y + k // 3 % 3 - 1) % cells) * cells + (z + k % 3 - 1) % cells
            for j in range(starts[cell], starts[cell + 1]):
                near[size] = j
                for axis in range(3):
                    points[axis, size] = position[axis, j]
                size += np.uint64(1)
        for i in range(starts[home], starts[home + 1]):
            for k in range(size):
                is_near[k] = (apart(position, i, points, k, side)[3] < f32(REACH**2)) & (near[k] != i)
            found = np.uint64(0)
            for k in range(size):
                neighbours[i, found] = near[k]
                found += is_near[k]
            count[i] = found


@njit(inline="always", **OPTIONS)
def force_on(i, position, side, neighbours, count):
    fx = fy = fz = energy = f32(0)
    for k in range(count[i]):
        x, y, z, square = apart(position, i, position, neighbours[i, k], side)
        is_near = f32(square < f32(CUTOFF**2))
        inverse = is_near / square
        sixth = inverse * inverse * inverse
        push = sixth * (f32(48) * sixth - f32(24)) * inverse
        fx, fy, fz = fx + push * x, fy + push * y, fz + push * z
        energy += f32(4) * sixth * (sixth - f32(1)) - f32(SHIFT) * is_near
    return fx, fy, fz, energy


@njit(parallel=True, **OPTIONS)
def advance(position, velocity, side, neighbours, count):
    for _ in range(LIFE):
        for i in prange(len(count)):
            fx, fy, fz, _ = force_on(i, position, side, neighbours, count)
            velocity[0, i] += fx * f32(TIME_STEP)
            velocity[1, i] += fy * f32(TIME_STEP)
            velocity[2, i] += fz * f32(TIME_STEP)
        x, v = position.ravel(), velocity.ravel()
        for k in prange(len(x)):
            x[k] += v[k] * f32(TIME_STEP)


@njit(parallel=True, **OPTIONS)
def energies(position, velocity, side, neighbours, count):
    potential = kinetic = 0.0
    for i in prange(len(count)):
        fx, fy, fz, energy = force_on(i, position, side, neighbours, count)
        half = TIME_STEP / 2
        potential += energy
        kinetic += (
            (velocity[0, i] + fx * half) ** 2 + (velocity[1, i] + fy * half) ** 2 + (velocity[2, i] + fz * half) ** 2
        )
    return potential / (2 * len(count)), kinetic / (2 * len(count))


def run(position, velocity, side, steps, device):
    n, cells, side, history = len(position), int(side / REACH), np.float32(side), []
    position, velocity = position.T.copy(), velocity.T.copy()
    lists = np.empty((n, MOST_NEIGHBOURS), np.uint32), np.empty(n, np.int32)
    for step in range(0, steps + 1, LIFE):
        if step:
            advance(position, velocity, side, *lists)
        position, velocity, starts = sort_by_cell(position, velocity, side, cells)
        list_neighbours(position, side, cells, starts, *lists)
        if step % REPORT == 0:
            history.append(energies(position, velocity, side, *lists))
    return np.array(history)
