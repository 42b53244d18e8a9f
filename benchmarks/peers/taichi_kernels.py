"""Taichi twins, for the latency benchmark."""

import taichi as ti

ti.init(arch=ti.cpu, offline_cache=True)


@ti.func
def fade(t):
    t3 = t * t * t
    t4 = t3 * t
    return 6 * t4 * t - 15 * t4 + 10 * t3


@ti.func
def blend(t, a, b):
    return (1 - t) * a + t * b


@ti.func
def corner(p: ti.template(), i, j, k, x, y, z):
    h = p[p[p[i] + j] + k] & 15
    extra = h == 12 or h == 13
    u = ti.select(h < 8 or extra, x, y)
    v = ti.select(h < 4 or extra, y, z)
    return ti.select(h & 1, -u, u) + ti.select(h & 2, -v, v)


@ti.func
def face(p: ti.template(), i, j, k, x, y, z):
    u = fade(x)
    low = blend(u, corner(p, i, j, k, x, y, z), corner(p, i + 1, j, k, x - 1, y, z))
    high = blend(u, corner(p, i, j + 1, k, x, y - 1, z), corner(p, i + 1, j + 1, k, x - 1, y - 1, z))
    return blend(fade(y), low, high)


@ti.func
def perlin(p: ti.template(), point):
    cell = ti.floor(point)
    i, j, k = ti.cast(cell, ti.i32) & 255
    x, y, z = point - cell
    return blend(fade(z), face(p, i, j, k, x, y, z), face(p, i, j, k + 1, x, y, z - 1))


@ti.kernel
def noise(p: ti.types.ndarray(ti.i32, 1), out: ti.types.ndarray(ti.f32, 2), n: ti.i32):
    for j, i in out:
        point = ti.Vector([-10 + i * (20 / n), -10 + j * (20 / n), 0.6])
        total, frequency, amplitude = 0.0, 1.0, 1.0
        for _ in range(8):
            total += abs(amplitude * perlin(p, frequency * point))
            frequency *= 1.99
            amplitude *= 0.6
        out[j, i] = total * 0.5


@ti.kernel
def increment(a: ti.types.ndarray(ti.f32, 1)):
    ti.loop_config(serialize=True)
    for i in range(a.shape[0]):
        a[i] = a[i] + 1


@ti.kernel
def increment_in_parallel(a: ti.types.ndarray(ti.f32, 1)):
    for i in a:
        a[i] = a[i] + 1
