"""In Taichi, with a counting sort by atomics."""

from functools import cache

import numpy as np
import taichi as ti

from benchmarks.applications.molecular_dynamics import CUTOFF, LIFE, MOST_NEIGHBOURS, REACH, REPORT, SHIFT, TIME_STEP

ti.init(arch=ti.cpu, offline_cache=True)


@ti.data_oriented
class Atoms:
    def __init__(self, n, side):
        self.n, self.side, self.cells = n, side, int(side / REACH)
        self.position, self.velocity, self.old_position, self.old_velocity = (
            ti.math.vec3.field(shape=n) for _ in "1234"
        )
        self.cell, self.rank, self.count = (ti.field(ti.i32, n) for _ in range(3))
        self.starts, self.neighbours = ti.field(ti.i32, self.cells**3 + 1), ti.field(ti.i32, (n, MOST_NEIGHBOURS))

    @ti.func
    def apart(self, here, j):
        straight = here - self.position[j]
        return straight - self.side * ti.floor(straight * (1 / self.side) + 0.5)

    @ti.func
    def cell_at(self, here, shift):
        x, y, z = (ti.floor(here * (self.cells / self.side), ti.i32) + shift) % self.cells
        return (x * self.cells + y) * self.cells + z

    @ti.func
    def force_on(self, i):
        here, force, energy = self.position[i], ti.math.vec3(0), 0.0
        for k in range(self.count[i]):
            apart = self.apart(here, self.neighbours[i, k])
            is_near = ti.cast(apart.norm_sqr() < CUTOFF**2, ti.f32)
            inverse = is_near / apart.norm_sqr()
            sixth = inverse**3
            force += sixth * (48 * sixth - 24) * inverse * apart
            energy += 4 * sixth * (sixth - 1) - SHIFT * is_near
        return force, energy

    @ti.kernel
    def find_neighbours(self):
        for cell in self.starts:
            self.starts[cell] = 0
        for i in self.position:
            self.cell[i] = self.cell_at(self.position[i], 0)
            self.rank[i] = ti.atomic_add(self.starts[self.cell[i] + 1], 1)
            self.old_position[i], self.old_velocity[i] = self.position[i], self.velocity[i]
        ti.loop_config(serialize=True)
        for cell in range(self.cells**3):
            self.starts[cell + 1] += self.starts[cell]
        for i in self.position:
            place = self.starts[self.cell[i]] + self.rank[i]
            self.position[place], self.velocity[place] = self.old_position[i], self.old_velocity[i]
        for i in self.position:
            here, count = self.position[i], 0
            for shift in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                cell = self.cell_at(here, shift)
                for j in range(self.starts[cell], self.starts[cell + 1]):
                    self.neighbours[i, count] = j
                    count += ti.select((self.apart(here, j).norm_sqr() < REACH**2) & (j != i), 1, 0)
            self.count[i] = count

    @ti.kernel
    def step(self):
        for i in self.position:
            force, _ = self.force_on(i)
            self.velocity[i] = self.velocity[i] + force * TIME_STEP
        for i in self.position:
            self.position[i] = self.position[i] + self.velocity[i] * TIME_STEP

    @ti.kernel
    def energies(self) -> ti.types.vector(2, ti.f64):
        potential, kinetic = ti.f64(0.0), ti.f64(0.0)
        for i in self.position:
            force, energy = self.force_on(i)
            potential += energy
            kinetic += (self.velocity[i] + force * (TIME_STEP / 2)).norm_sqr()
        return ti.Vector([potential, kinetic]) / (2 * self.n)


atoms_of = cache(Atoms)


def run(position, velocity, side, steps, device):
    atoms, history = atoms_of(len(position), side), []
    atoms.position.from_numpy(position)
    atoms.velocity.from_numpy(velocity)
    for step in range(steps + 1):
        if step:
            atoms.step()
        if step % LIFE == 0:
            atoms.find_neighbours()
        if step % REPORT == 0:
            history.append(atoms.energies().to_numpy())
    return np.array(history)
