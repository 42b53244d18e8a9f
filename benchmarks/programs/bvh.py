"""A bumpy tunnel of triangles in a bounding volume hierarchy, and the tests of a ray against it."""

import numpy as np

LEAF = 4
STACK = 32
ONE, FAR = np.float32(1), np.float32(1e30)
EYE = (np.float32(2.9), np.float32(0.13), np.float32(-0.2))


def tunnel(rings: int) -> np.ndarray:
    """The corners of `rings**2` triangles on a torus."""
    u, v = np.meshgrid(np.linspace(0, 2 * np.pi, rings + 1), np.linspace(0, 2 * np.pi, rings // 2 + 1), indexing="ij")
    radius = 1 + 0.15 * np.sin(23 * u) * np.cos(7 * v) + 0.1 * np.sin(9 * u + 4 * v)
    ring = 3 + radius * np.cos(v)
    grid = np.stack([ring * np.cos(u), radius * np.sin(v), ring * np.sin(u)], -1).astype(np.float32)
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    return np.stack([a, b, c, a, c, d], 2).reshape(-1, 3, 3)


def scene(rings: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's box; its links, which are its first child or triangle, its number of triangles and the axis that
    splits it; and each triangle's corner and two edges. `rings` is a power of two."""
    corners, boxes, links = tunnel(rings), [], []
    for level in range((len(corners) // LEAF).bit_length()):
        count = 2**level
        nodes = corners.reshape(count, -1, 3, 3)
        low, high = nodes.min((1, 2)), nodes.max((1, 2))
        axes, numbers = (high - low).argmax(1), np.arange(count)
        corners = nodes[numbers[:, None], nodes.sum(2)[numbers, :, axes].argsort(1)].reshape(-1, 3, 3)
        leaves = nodes.shape[1] == LEAF
        first = numbers * LEAF if leaves else 2 * (count + numbers) - 1
        boxes.append(np.hstack([low, high]))
        links.append(np.column_stack([first, np.full(count, LEAF * leaves), axes]))
    triangles = np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]])
    return np.vstack(boxes), np.vstack(links).astype(np.int32), triangles


def aim(y, x, side):
    pitch = np.float32(1.5) / np.float32(side)
    return np.float32(x) * pitch - np.float32(0.9001), np.float32(0.7501) - np.float32(y) * pitch, ONE


def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def meets_box(box, eye, inverse, reach):
    near, far = np.float32(0), reach
    for axis in range(3):
        a, b = (box[axis] - eye[axis]) * inverse[axis], (box[axis + 3] - eye[axis]) * inverse[axis]
        near, far = max(near, min(a, b)), min(far, max(a, b))
    return near <= far


def nearer_hit(triangle, eye, direction, reach):
    edge1, edge2 = (triangle[3], triangle[4], triangle[5]), (triangle[6], triangle[7], triangle[8])
    offset = (eye[0] - triangle[0], eye[1] - triangle[1], eye[2] - triangle[2])
    p, q = cross(direction, edge2), cross(offset, edge1)
    scale = ONE / dot(p, edge1)
    u, v, distance = dot(offset, p) * scale, dot(direction, q) * scale, dot(edge2, q) * scale
    return distance if u >= 0 and v >= 0 and u + v <= 1 and 0 < distance < reach else reach
