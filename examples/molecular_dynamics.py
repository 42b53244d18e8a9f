"""A crystal of argon melts: cell lists by a sort and a scan, methods as kernels, and forces by `lw.grad`."""

import itertools
import operator
from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageDraw
from rich.progress import track

import lanewise as lw

# The units are Lennard-Jones's.
DENSITY, CUTOFF, TIME_STEP = 0.8442, 2.5, 0.005
REACH, LIFE = CUTOFF + 0.3, 10  # a list of neighbours reaches further than the force, so that it lasts some steps
MOST_NEIGHBOURS = 128


def lennard_jones(square):
    sixth = (1 / square) ** 3
    return 4 * sixth * (sixth - 1)


def pair_energy(apart):
    square = apart @ apart
    return lennard_jones(square) - lennard_jones(CUTOFF**2) if square < CUTOFF**2 else 0


class Atoms:
    """In a periodic cube. The velocities are half a step behind the positions."""

    def __init__(self, position, velocity, side, device=None):
        self.n, self.side, self.cells = len(position), np.float32(side), int(side / REACH)
        if self.cells < 3:
            raise ValueError(f"The cube's side must be at least {3 * REACH:.1f}.")
        self.position, self.velocity = (lw.asarray(a, device=device, copy=True) for a in (position, velocity))
        self.spares = self.position.copy(), self.velocity.copy()
        self.cell, self.count = (lw.zeros(self.n, np.int32, device=device) for _ in range(2))
        self.crowd, self.starts = (lw.zeros(self.cells**3 + 1, np.int32, device=device) for _ in range(2))
        self.neighbours = lw.zeros((MOST_NEIGHBOURS, self.n), np.int32, device=device)  # a column for each atom
        self.queue = lw.Queue(device)
        self.find_neighbours()

    def apart(self, i, j):
        """To the nearest image."""
        straight = self.position[i] - self.position[j]
        return straight - self.side * np.rint(straight * (1 / self.side))

    def cell_of(self, i):
        return np.floor(self.position[i] * (self.cells / self.side)).astype(np.int32)

    def number_of(self, cell):
        x, y, z = cell % self.cells
        return (x * self.cells + y) * self.cells + z

    @lw.kernel
    def count_cells(self):
        i = lw.global_id(0)
        self.cell[i] = self.number_of(self.cell_of(i))
        self.crowd[self.cell[i] + 1] += 1

    @lw.kernel
    def take(self, order, position, velocity):
        i = lw.global_id(0)
        self.position[i], self.velocity[i] = position[order[i]], velocity[order[i]]

    @lw.kernel(fast_math=True)
    def list_neighbours(self):
        i = lw.global_id(0)
        home, count = self.cell_of(i), 0
        for shift in itertools.product((-1, 0, 1), repeat=3):
            cell = self.number_of(home + shift)
            for j in range(self.starts[cell], self.starts[cell + 1]):
                apart = self.apart(i, j)
                if apart @ apart < REACH**2 and j != i:
                    self.neighbours[count, i] = j
                    count += 1
        self.count[i] = count

    @lw.kernel(fast_math=True)
    def kick(self):
        i = lw.global_id(0)
        force = np.zeros(3, np.float32)
        for j in self.neighbours[: self.count[i], i]:
            force -= lw.grad(pair_energy)(self.apart(i, j))
        self.velocity[i] += force * TIME_STEP

    @lw.kernel
    def drift(self):
        i = lw.global_id(0)
        self.position[i] += self.velocity[i] * TIME_STEP

    def find_neighbours(self):
        """Sorts the atoms by cell, so that each cell is a range of them."""
        queue = self.queue
        queue.fill(self.crowd, 0)
        queue.launch(self.count_cells, self.n)
        lw.scan(self.crowd, out=self.starts, queue=queue)
        (self.position, self.velocity), self.spares = self.spares, (self.position, self.velocity)
        queue.launch(self.take, self.n, lw.argsort(self.cell, queue=queue), *self.spares)
        queue.launch(self.list_neighbours, self.n)

    def advance(self):
        for _ in range(LIFE):
            self.queue.launch(self.kick, self.n)
            self.queue.launch(self.drift, self.n)
        self.find_neighbours()

    @lw.kernel
    def energies_of_one(self):
        i = lw.global_id(0)
        potential, force = np.float32(0), np.zeros(3, np.float32)
        for j in self.neighbours[: self.count[i], i]:
            energy, slope = lw.value_and_grad(pair_energy)(self.apart(i, j))
            potential, force = potential + energy, force - slope
        velocity = self.velocity[i] + force * (TIME_STEP / 2)
        return np.array([potential, velocity @ velocity]) / (2 * self.n)

    def energies(self):
        """Potential and kinetic, for each atom."""
        return lw.launch(self.energies_of_one, self.n, reduce=operator.add)


def hot_crystal(cubes, temperature=3.0):
    """Positions on a face-centred lattice of `cubes` a side, velocities, and the length of the side."""
    spacing, sites = (4 / DENSITY) ** (1 / 3), np.indices((2 * cubes,) * 3).reshape(3, -1).T
    position = (sites[sites.sum(axis=1) % 2 == 0] + 0.5) * spacing / 2
    velocity = np.random.default_rng(0).normal(0, temperature**0.5, position.shape)
    return position.astype(np.float32), (velocity - velocity.mean(axis=0)).astype(np.float32), cubes * spacing


def melt(atoms, reports):
    """The energies at the start, and then a report after every 50 steps."""
    history = [atoms.energies()]
    for _ in reports:
        for _ in range(50 // LIFE):
            atoms.advance()
        history.append(atoms.energies())
    return np.array(history)


def draw(atoms):
    """The atoms near one face, from the back."""
    picture = Image.new("RGB", (320, 320), "white")
    pen, scale, position = ImageDraw.Draw(picture), 320 / atoms.side, atoms.position.to_numpy() % atoms.side
    for x, y, z in sorted(position[position[:, 2] < 2], key=lambda atom: atom[2]):
        pen.circle((x * scale, y * scale), scale / 2, f"hsl(210, 70%, {20 + int(z * 4) * 7}%)", "black")
    return np.asarray(picture)


def main(cubes: int = 12, steps: int = 1000, out: Path = Path("molecular_dynamics.png"), device: str = "cpu"):
    atoms = Atoms(*hot_crystal(cubes), device)
    before, history = draw(atoms), melt(atoms, track(range(steps // 50), "Melting"))
    totals = history.sum(axis=1)
    print(f"{atoms.n:,} atoms cooled from {history[0, 1] / 1.5:.2f} to {history[-1, 1] / 1.5:.2f} as they melted.")
    print(f"The energy of each stayed within {np.ptp(totals):.4f} of {totals[0]:.4f}.")
    Image.fromarray(np.hstack([before, draw(atoms)])).save(out)
    print(f"Wrote {out}")


if __name__ == "__main__":
    typer.run(main)
