"""Numba twins of the core suite, tuned: forced inlining, unsigned indexes and row views let LLVM vectorise."""

import math
import os

import numba
import numpy as np
from numba import float32 as f32
from numba import int32 as i32
from numba import prange
from numba import uint32 as u32
from numba import uint64 as u64
from numba.core import cgutils
from numba.extending import intrinsic

GHOST = 16
STRIP = 256
OPTIONS = {"fastmath": os.environ.get("BENCHMARK_FAST") == "1", "error_model": "numpy"}
inline = numba.njit(forceinline=True, **OPTIONS)
serial = numba.njit(cache="NUMBA_CACHE_DIR" in os.environ, **OPTIONS)
parallel = numba.njit(parallel=True, cache="NUMBA_CACHE_DIR" in os.environ, **OPTIONS)


@inline
def fade(t):
    t3 = t * t * t
    t4 = t3 * t
    return f32(6) * t4 * t - f32(15) * t4 + f32(10) * t3


@inline
def blend(t, a, b):
    return (f32(1) - t) * a + t * b


@inline
def corner(p, i, j, k, x, y, z):
    h = i32(p[u32(p[u32(p[u32(i)] + j)] + k)] & 15)
    extra = (h == 12) | (h == 13)
    u = x if (h < 8) | extra else y
    v = y if (h < 4) | extra else z
    return (-u if h & 1 else u) + (-v if h & 2 else v)


@inline
def face(p, i, j, k, x, y, z):
    u, one = fade(x), f32(1)
    low = blend(u, corner(p, i, j, k, x, y, z), corner(p, i + 1, j, k, x - one, y, z))
    high = blend(u, corner(p, i, j + 1, k, x, y - one, z), corner(p, i + 1, j + 1, k, x - one, y - one, z))
    return blend(fade(y), low, high)


@inline
def perlin(p, x, y, z):
    fx, fy, fz = np.floor(x), np.floor(y), np.floor(z)
    i, j, k = i32(fx) & 255, i32(fy) & 255, i32(fz) & 255
    x, y, z = x - fx, y - fy, z - fz
    return blend(fade(z), face(p, i, j, k, x, y, z), face(p, i, j, k + 1, x, y, z - f32(1)))


@intrinsic
def stack_floats(typing_context):
    """LLVM vectorises a loop that gathers only if it can see that what the loop writes is not the table."""

    def generate(context, builder, signature, arguments):
        return cgutils.alloca_once(builder, context.get_value_type(numba.float32), size=STRIP)

    return numba.types.CPointer(numba.float32)(), generate


def noise_with(p):
    """The permutation is a constant of the twin."""

    @parallel
    def noise(out, n):
        pitch = f32(20) / f32(n)
        for j in prange(n):
            row, y = out[j], f32(-10) + f32(j) * pitch
            total = stack_floats()
            for first in range(0, n, STRIP):
                frequency, amplitude = f32(1), f32(1)
                for i in range(STRIP):
                    total[i] = 0
                for _ in range(8):
                    for i in range(STRIP):
                        x = f32(-10) + f32(i32(first + i)) * pitch
                        total[i] += abs(amplitude * perlin(p, frequency * x, frequency * y, frequency * f32(0.6)))
                    frequency *= f32(1.99)
                    amplitude *= f32(0.6)
                for i in range(min(STRIP, n - first)):
                    row[u64(first + i)] = total[i] * f32(0.5)

    return noise


@parallel
def mandelbrot(out, dx, dy, limit, w, h):
    for j in prange(h):
        row, ci = out[j], f32(-1) + f32(j) * dy
        for i in range(w):
            cr = f32(-2) + f32(i) * dx
            a, b, k = cr, ci, 0
            while k < limit and a * a + b * b <= f32(4):
                a, b = a * a - b * b + cr, f32(2) * a * b + ci
                k += 1
            row[u64(i)] = k


@inline
def cnd(d):
    k = f32(1) / (f32(1) + f32(0.2316419) * abs(d))
    inner = f32(1.781477937) + k * (f32(-1.821255978) + k * f32(1.330274429))
    poly = k * (f32(0.31938153) + k * (f32(-0.356563782) + k * inner))
    tail = f32(0.39894228) * math.exp(f32(-0.5) * d * d) * poly
    return f32(1) - tail if d > 0 else tail


@parallel
def black_scholes(s, x, t, out, r, v, n):
    for i in prange(n):
        vt = v * math.sqrt(t[i])
        d1 = (math.log(s[i] / x[i]) + (r + f32(0.5) * v * v) * t[i]) / vt
        out[i] = s[i] * cnd(d1) - x[i] * math.exp(-r * t[i]) * cnd(d1 - vt)


@inline
def taps(total, c, q, row, x):
    return total + c[q] * row[u64(x - 1)] + c[q + 1] * row[u64(x)] + c[q + 2] * row[u64(x + 1)]


@parallel
def stencil27(a, c, out, n):
    for plane in prange(n):
        z = np.int64(plane) + GHOST
        for y in range(GHOST, GHOST + n):
            r0, r1, r2 = a[z - 1, y - 1], a[z - 1, y], a[z - 1, y + 1]
            r3, r4, r5 = a[z, y - 1], a[z, y], a[z, y + 1]
            r6, r7, r8 = a[z + 1, y - 1], a[z + 1, y], a[z + 1, y + 1]
            row = out[z, y]
            for x in range(GHOST, GHOST + n):
                total = taps(taps(taps(f32(0), c, 0, r0, x), c, 3, r1, x), c, 6, r2, x)
                total = taps(taps(taps(total, c, 9, r3, x), c, 12, r4, x), c, 15, r5, x)
                row[u64(x)] = taps(taps(taps(total, c, 18, r6, x), c, 21, r7, x), c, 24, r8, x)


@parallel
def nbody(x, y, z, m, acc, soften2, n):
    for i in prange(n):
        px, py, pz = x[i], y[i], z[i]
        ax = ay = az = f32(0)
        for j in range(u64(n)):
            dx, dy, dz = x[j] - px, y[j] - py, z[j] - pz
            inv = f32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + soften2)
            s = m[j] * inv * inv * inv
            ax += s * dx
            ay += s * dy
            az += s * dz
        acc[0, i], acc[1, i], acc[2, i] = ax, ay, az


@serial
def increment(a):
    for i in range(a.size):
        a[i] += f32(1)


@parallel
def increment_in_parallel(a):
    for i in prange(a.size):
        a[i] += f32(1)
