"""Each load's place comes from memory: neighbour lists, a hash table and decision trees."""

import numpy as np
from scipy.spatial import KDTree

from benchmarks.cases import Case, floats, integers
from benchmarks.programs.serial import serial_case

CUTOFF = 2.0
GOLDEN, HIGH_HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


def force(i, positions, starts, neighbours, out):
    fx = fy = fz = 0.0
    for k in range(starts[i], starts[i + 1]):
        j = neighbours[k]
        dx, dy, dz = (
            positions[i, 0] - positions[j, 0],
            positions[i, 1] - positions[j, 1],
            positions[i, 2] - positions[j, 2],
        )
        squared = dx * dx + dy * dy + dz * dz
        if squared < CUTOFF * CUTOFF:
            inverse = 1 / squared
            sixth = inverse * inverse * inverse
            push = 48 * sixth * (sixth - 0.5) * inverse
            fx, fy, fz = fx + push * dx, fy + push * dy, fz + push * dz
    out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz


def neighbours_case(side: int) -> Case:
    positions = np.indices((side,) * 3).reshape(3, -1).T + np.float64(floats(0, (side**3, 3), -0.15, 0.15))
    positions = np.ascontiguousarray(positions)
    pairs = KDTree(positions).query_pairs(1.15 * CUTOFF, output_type="ndarray")
    owners, others = np.divmod(np.sort(np.concatenate([pairs @ [side**3, 1], pairs @ [1, side**3]])), side**3)
    starts = np.int32(np.searchsorted(owners, np.arange(side**3 + 1)))
    return serial_case(force, side**3, positions, starts, np.int32(others), np.zeros_like(positions), tolerance=1e-9)


def home(key):
    return np.int64(np.uint64(key) * GOLDEN >> HIGH_HALF)


def look_up(i, heads, chain, keys, queries, out):
    entry = heads[home(queries[i]) & (len(heads) - 1)]
    while entry >= 0 and keys[entry] != queries[i]:
        entry = chain[entry]
    out[i] = entry


def hash_chains_case(n: int) -> Case:
    """`n` is a power of two. A chain has four keys on average, and half of the queries are missing."""
    keys = np.random.default_rng(0).permutation(n // 2)[: n // 4]
    heads, chain = np.full(n // 16, -1, np.int32), np.empty(len(keys), np.int32)
    for entry, bucket in enumerate((home(keys) & (len(heads) - 1)).tolist()):
        chain[entry], heads[bucket] = heads[bucket], entry
    return serial_case(look_up, n, heads, chain, keys, integers(1, n, n // 2, np.int64), np.zeros(n, np.int32))


def predict(i, children, feature, threshold, roots, samples, out):
    total = np.float32(0)
    for root in roots:
        node = root
        while children[node, 0] >= 0:
            node = children[node, 0] if samples[i, feature[node]] < threshold[node] else children[node, 1]
        total += threshold[node]
    out[i] = total


def forest_case(n: int) -> Case:
    """Decision trees that grew by splitting random leaves. A leaf's threshold is its value."""
    random, trees, splits, features = np.random.default_rng(0), 16, 1000, 16
    children = np.full((trees * (2 * splits + 1), 2), -1, np.int32)
    roots = np.arange(trees, dtype=np.int32) * (2 * splits + 1)
    for root in roots.tolist():
        leaves = [root]
        for split, choice in enumerate(random.integers(0, np.arange(splits) + 1).tolist()):
            pair = [root + 2 * split + 1, root + 2 * split + 2]
            children[leaves[choice]] = leaves[choice : choice + 1] = pair
    nodes = (children, integers(1, len(children), features), floats(2, len(children), 0.25, 0.75), roots)
    return serial_case(predict, n, *nodes, floats(3, (n, features)), np.zeros(n, np.float32), tolerance=1e-6)
