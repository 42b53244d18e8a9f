"""Ambient occlusion of three spheres on a floor: the share of random rays from each point that reach the sky."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch
from benchmarks.programs.wider.hash_digits import scramble
from benchmarks.programs.wider.ray_trace import unit

SAMPLES = 64
RADIUS = 0.6
CENTRES = ((-1.4, 0.0, 3.6), (0.0, 0.0, 3.1), (1.2, 0.0, 2.5))
FAR = np.float32(1e30)


def vec(*parts):
    return np.array(parts, np.float32)


def nearest_hit(origin, direction):
    reach, normal = FAR, vec(0, 1, 0)
    if direction[1] < 0:
        reach = (-RADIUS - origin[1]) / direction[1]
    for centre in CENTRES:
        offset = origin - vec(*centre)
        along = -(offset @ direction)
        gap = along * along - offset @ offset + RADIUS * RADIUS
        if gap > 0:
            distance = along - math.sqrt(gap)
            if 0 < distance < reach:
                reach, normal = distance, (offset + direction * distance) * (1 / RADIUS)
    return reach, normal


def draw(state):
    state = state * 1664525 + 1013904223
    return state, np.float32(np.int32(state >> 8)) / 2**24


@lw.kernel
def occlusion(image):
    y, x = lw.global_id()
    pitch = np.float32(1.6) / len(image)
    eye = vec(0, 0.4, 0)
    direction = unit(vec(x * pitch - 0.8, 0.4001 - y * pitch, 1))
    reach, normal = nearest_hit(eye, direction)
    clear = 0
    if reach < 100:
        point = eye + direction * reach + normal * 0.001
        nx, ny, nz = normal
        sign = math.copysign(np.float32(1), nz)
        a = -1 / (sign + nz)
        b = nx * ny * a
        across = vec(1 + sign * nx * nx * a, sign * b, -sign * nx)
        up = vec(b, sign + ny * ny * a, -ny)
        state = scramble(np.uint32(y * len(image) + x))
        for _ in range(SAMPLES):
            state, u = draw(state)
            state, v = draw(state)
            spread, angle = math.sqrt(u), 2 * math.pi * v
            ray = across * (spread * math.cos(angle)) + up * (spread * math.sin(angle)) + normal * math.sqrt(1 - u)
            if nearest_hit(point, ray)[0] == FAR:
                clear += 1
    image[y, x] = np.float32(clear) / SAMPLES


def case(n: int) -> Case:
    out = np.zeros((n, n), np.float32)
    centres = ",".join(f"{{{x}f, {y}f, {z}f}}" for x, y, z in CENTRES)
    constants = {"SAMPLES": SAMPLES, "RADIUS": f"{RADIUS}f", "CENTRES": centres}
    twins = [Call("occlusion", (out, n))]
    return Case(
        [Launch(occlusion, (n, n), (out,))], out, __file__, constants, ispc=twins, tolerance=0.02, outliers=0.01
    )
