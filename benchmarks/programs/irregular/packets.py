"""Rays through a BVH in packets of 4 by 4, which vote on each box and so all have the same stack."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch
from benchmarks.programs.bvh import EYE, FAR, STACK, aim, meets_box, nearer_hit, scene


@lw.kernel(sub_group_size=16)
def trace(boxes, links, triangles, eye, depth):
    y, x = lw.global_id()
    direction = aim(y, x, len(depth))
    inverse = tuple(1 / d for d in direction)
    backwards = tuple(lw.sub_group.any(d < 0) for d in direction)
    stack = lw.private_array(STACK, np.int32)
    reach, top = FAR, 1
    while top > 0:
        top -= 1
        node = stack[top]
        if lw.sub_group.any(meets_box(boxes[node], eye, inverse, reach)):
            first, count, axis = links[node]
            if count > 0:
                for k in range(first, first + count):
                    reach = nearer_hit(triangles[k], eye, direction, reach)
            else:
                near = np.int32(backwards[axis])
                stack[top], stack[top + 1] = first + 1 - near, first + near
                top += 2
    depth[y, x] = reach


def case(n: int) -> Case:
    world, out = scene(256 if n > 64 else 8), np.zeros((n, n), np.float32)
    ours, twin = Launch(trace, (n, n), (*world, EYE, out), (4, 4)), Call("trace", (*world, *EYE, out, n))
    return Case([ours], out, __file__, {"STACK": STACK}, ispc=[twin], tolerance=1e-4, outliers=0.002)
