"""In Taichi, whose gradients need a field for each step. The nearest rotation is its closed form for two dimensions."""

from functools import cache

import numpy as np
import taichi as ti

from benchmarks.applications.elastic_body import BULK, FRAMES, ROUNDS, SHEAR, WALL

ti.init(arch=ti.cpu, offline_cache=True)


@ti.func
def stencil(position):
    corner = ti.cast(position - 0.5, ti.i32)
    inside = position - corner
    return (
        corner,
        inside,
        ti.Matrix.rows([0.5 * (1.5 - inside) ** 2, 0.75 - (inside - 1) ** 2, 0.5 * (inside - 0.5) ** 2]),
    )


@ti.data_oriented
class Simulation:
    def __init__(self, n, cells, gravity, steps):
        self.n, self.cells, self.gravity, self.steps = n, cells, gravity, steps
        shapes = (steps + 1, n), (steps, *cells)
        self.position, self.velocity = (ti.Vector.field(2, ti.f32, shapes[0], needs_grad=True) for _ in range(2))
        self.flow, self.deformation = (ti.Matrix.field(2, 2, ti.f32, shapes[0], needs_grad=True) for _ in range(2))
        self.gathered, self.moved = (ti.Vector.field(k, ti.f32, shapes[1], needs_grad=True) for k in (3, 2))
        self.throw, self.loss = ti.Vector.field(2, ti.f32, (), needs_grad=True), ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def place(self, particles: ti.types.ndarray(ti.math.vec2, 1)):
        for p in particles:
            self.position[0, p], self.deformation[0, p] = particles[p], ti.Matrix.identity(ti.f32, 2)

    @ti.kernel
    def read(self, t: ti.i32, particles: ti.types.ndarray(ti.math.vec2, 1)):
        for p in particles:
            particles[p] = self.position[t, p]

    @ti.kernel
    def release(self):
        for p in range(self.n):
            self.velocity[0, p] = self.throw[None]

    @ti.kernel
    def step(self, t: ti.i32):
        for p in range(self.n):
            f = self.deformation[t, p]
            x, y, area = f[0, 0] + f[1, 1], f[1, 0] - f[0, 1], f.determinant()
            rotation = ti.Matrix([[x, -y], [y, x]]) / ti.sqrt(x * x + y * y)
            stress = 2 * SHEAR * (f - rotation) @ f.transpose() + BULK * area * (area - 1) * ti.Matrix.identity(
                float, 2
            )
            velocity, affine = self.velocity[t, p], self.flow[t, p] - 4 * stress
            corner, inside, weights = stencil(self.position[t, p])
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = ti.math.vec3(velocity + affine @ (ti.Vector([i, j]) - inside), 1)
                self.gathered[t, corner[0] + i, corner[1] + j] += weights[i, 0] * weights[j, 1] * share
        for i, j in ti.ndrange(*self.cells):
            total, velocity = self.gathered[t, i, j], ti.math.vec2(0)
            if total[2] > 1e-9:
                free, node = total.xy / total[2] - ti.Vector([0, self.gravity]), ti.Vector([i, j])
                velocity = ti.select(ti.select(free < 0, node < WALL, node >= ti.Vector(self.cells) - WALL), 0, free)
            self.moved[t, i, j] = velocity
        for p in range(self.n):
            corner, inside, weights = stencil(self.position[t, p])
            velocity, flow = ti.math.vec2(0), ti.math.mat2(0)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i, 0] * weights[j, 1] * self.moved[t, corner[0] + i, corner[1] + j]
                velocity += share
                flow += 4 * share.outer_product(ti.Vector([i, j]) - inside)
            self.position[t + 1, p] = self.position[t, p] + velocity
            self.deformation[t + 1, p] = self.deformation[t, p] + flow @ self.deformation[t, p]
            self.velocity[t + 1, p], self.flow[t + 1, p] = velocity, flow

    @ti.kernel
    def miss(self, target: ti.math.vec2):
        for p in range(self.n):
            self.loss[None] += (self.position[self.steps, p] - target).norm_sqr() / self.n

    def fly(self):
        self.release()
        for t in range(self.steps):
            self.step(t)


simulation_of = cache(Simulation)


def run(particles, cells, gravity, steps, target, device):
    simulation = simulation_of(len(particles), cells, gravity, steps)
    simulation.place(particles)
    simulation.throw[None] = throw = np.zeros(2, np.float32)
    for _ in range(ROUNDS):
        simulation.gathered.fill(0)
        with ti.ad.Tape(simulation.loss):
            simulation.fly()
            simulation.miss(ti.math.vec2(target))
        simulation.throw[None] = throw = throw - 0.5 / steps**2 * simulation.throw.grad.to_numpy()
    simulation.gathered.fill(0)
    simulation.fly()
    path = np.empty((FRAMES + 1, *particles.shape), np.float32)
    for frame, positions in enumerate(path):
        simulation.read(frame * (steps // FRAMES), positions)
    return throw, path
