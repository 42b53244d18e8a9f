"""In JAX. Its `svd` is slow and has no gradient at a rotation, so the nearest rotation is in closed form.

Particles are the last axis, and products are sums, which fuse. Each step is computed again on the way back.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.applications.elastic_body import BULK, FRAMES, ROUNDS, SHEAR, WALL

AROUND = np.indices((3, 3)).reshape(2, 9, 1)
EYE = np.eye(2, dtype=np.float32)[..., None]


def product(a, b):
    return a[:, 0, None] * b[0] + a[:, 1, None] * b[1]


def step(state, cells, gravity):
    position, velocity, flow, f = state
    corner = jnp.floor(position - 0.5)
    inside = position - corner
    weights = jnp.stack([0.5 * (1.5 - inside) ** 2, 0.75 - (inside - 1) ** 2, 0.5 * (inside - 0.5) ** 2])
    weight, offset = (weights[:, None, 0] * weights[None, :, 1]).reshape(9, -1), AROUND - inside[:, None]
    i, j = corner.astype(jnp.int32)[:, None] + AROUND
    nodes = i * cells[1] + j

    x, y = f[0, 0] + f[1, 1], f[1, 0] - f[0, 1]
    rotation = jnp.array([[x, -y], [y, x]]) * jax.lax.rsqrt(x * x + y * y)
    area = f[0, 0] * f[1, 1] - f[0, 1] * f[1, 0]
    affine = flow - 4 * (2 * SHEAR * product(f - rotation, f.swapaxes(0, 1)) + BULK * area * (area - 1) * EYE)
    shares = jnp.stack([*(weight * (velocity[:, None] + product(affine, offset))), weight], axis=-1)
    grid = jnp.zeros((cells[0] * cells[1], 3)).at[nodes].add(shares, mode="promise_in_bounds")

    has_mass, node = grid[:, 2:] > 1e-9, jnp.indices(cells).reshape(2, -1).T
    moved = grid[:, :2] / jnp.where(has_mass, grid[:, 2:], 1) - jnp.array([0, gravity])
    is_stopped = jnp.where(moved < 0, node < WALL, node >= np.array(cells) - WALL)
    moved = jnp.where(has_mass & ~is_stopped, moved, 0)

    weighted = weight * jnp.moveaxis(moved.at[nodes].get(mode="promise_in_bounds"), -1, 0)
    velocity, flow = weighted.sum(1), 4 * (weighted[:, None] * offset).sum(2)
    return position + velocity, velocity, flow, f + product(flow, f)


def released(throw, particles):
    n = len(particles)
    return particles.T, jnp.tile(throw[:, None], n), jnp.zeros((2, 2, n)), jnp.tile(EYE, n)


@partial(jax.jit, static_argnames=("cells", "steps"))
def advance(state, cells, gravity, steps):
    one = jax.checkpoint(lambda state, _: (step(state, cells, gravity), None), prevent_cse=False)
    return jax.lax.scan(one, state, length=steps)[0]


@partial(jax.jit, static_argnames=("cells", "steps"))
def improved(throw, particles, cells, gravity, steps, target):
    def miss(throw):
        return ((advance(released(throw, particles), cells, gravity, steps)[0].T - target) ** 2).sum(1).mean()

    return throw - 0.5 / steps**2 * jax.grad(miss)(throw)


def run(particles, cells, gravity, steps, target, device):
    throw, start = jnp.zeros(2), jnp.asarray(particles)
    for _ in range(ROUNDS):
        throw = improved(throw, start, cells, gravity, steps, target)
    state, path = jax.jit(released)(throw, start), [start.T]
    for _ in range(FRAMES):
        state = advance(state, cells, gravity, steps // FRAMES)
        path.append(state[0])
    return np.asarray(throw), np.array(path).swapaxes(1, 2)
