"""Rays that each go their own way: through a BVH with a stack, and through voxels."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, floats
from benchmarks.programs.bvh import EYE, FAR, ONE, STACK, aim, meets_box, nearer_hit, scene
from benchmarks.programs.serial import serial_case


def trace(i, boxes, links, triangles, eye, depth):
    y, x = divmod(i, len(depth))
    direction = aim(y, x, len(depth))
    inverse = (ONE / direction[0], ONE / direction[1], ONE / direction[2])
    stack = lw.private_array(STACK, np.int32)
    reach, top = FAR, 1
    while top > 0:
        top -= 1
        node = stack[top]
        if meets_box(boxes[node], eye, inverse, reach):
            first, count = links[node, 0], links[node, 1]
            if count > 0:
                for k in range(first, first + count):
                    reach = nearer_hit(triangles[k], eye, direction, reach)
            else:
                near = np.int32(direction[links[node, 2]] < 0)
                stack[top], stack[top + 1] = first + 1 - near, first + near
                top += 2
    depth[y, x] = reach


def bvh_case(n: int) -> Case:
    out = np.zeros((n, n), np.float32)
    return serial_case(
        trace, n * n, *scene(256 if n > 64 else 16), np.float32(EYE), out, tolerance=1e-4, outliers=0.002
    )


def crossings(position, direction):
    """Along one axis: the first cell, the step, the distance to the next wall and that between walls."""
    cell, gap = math.floor(position), ONE / abs(direction)
    inside = position - np.float32(cell)
    return cell, 1 if direction > 0 else -1, (ONE - inside if direction > 0 else inside) * gap, gap


def walk(i, solid, origins, directions, reach):
    x, step_x, next_x, gap_x = crossings(origins[i, 0], directions[i, 0])
    y, step_y, next_y, gap_y = crossings(origins[i, 1], directions[i, 1])
    z, step_z, next_z, gap_z = crossings(origins[i, 2], directions[i, 2])
    side, t = len(solid), np.float32(0)
    while 0 <= x < side and 0 <= y < side and 0 <= z < side and not solid[z, y, x]:
        if next_x < next_y and next_x < next_z:
            x, t, next_x = x + step_x, next_x, next_x + gap_x
        elif next_y < next_z:
            y, t, next_y = y + step_y, next_y, next_y + gap_y
        else:
            z, t, next_z = z + step_z, next_z, next_z + gap_z
    reach[i] = t


def voxels_case(n: int) -> Case:
    side = 128
    solid, directions = floats(0, (side,) * 3) < 0.01, floats(2, (n, 3), -1, 1)
    return serial_case(walk, n, solid, floats(1, (n, 3), 0, side - 1), directions, np.zeros(n, np.float32))
