"""Two kernels with local memory and barriers, which ISPC does not have."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, floats, integers

TREE = 256
TILE = 16
CONSTANTS = {"TREE": TREE, "TILE": TILE}


@lw.kernel
def tree_reduce(values, partial):
    scratch = lw.local_array(TREE, np.int32)
    me = lw.local_id(0)
    scratch[me] = values[lw.global_id(0)]
    lw.barrier()
    stride = TREE // 2
    while stride > 0:
        if me < stride:
            scratch[me] += scratch[me + stride]
        lw.barrier()
        stride //= 2
    if me == 0:
        partial[lw.group_id(0)] = scratch[0]


@lw.kernel
def tiled_matmul(a, b, c):
    tile_a = lw.local_array((TILE, TILE), np.float32)
    tile_b = lw.local_array((TILE, TILE), np.float32)
    row, column = lw.global_id()
    y, x = lw.local_id()
    total = 0.0
    for base in range(0, a.shape[1], TILE):
        tile_a[y, x] = a[row, base + x]
        tile_b[y, x] = b[base + y, column]
        lw.barrier()
        for k in range(TILE):
            total += tile_a[y, k] * tile_b[k, x]
        lw.barrier()
    c[row, column] = total


def tree_case(n: int) -> Case:
    out = np.zeros(n // TREE, np.int32)
    launch = (n,), (integers(0, n, 11), out), (TREE,)
    return Case(
        [Launch(tree_reduce, *launch)],
        out,
        __file__,
        CONSTANTS,
        opencl=[[Launch(name, *launch)] for name in ("tree_reduce", "tree_reduce_unrolled")],
    )


def matmul_case(n: int) -> Case:
    out = np.zeros((n, n), np.float32)
    ours, group = (floats(0, (n, n)), floats(1, (n, n)), out), (TILE, TILE)
    twin = Launch("tiled_matmul", (n, n), (*ours, n), group)
    return Case([Launch(tiled_matmul, (n, n), ours, group)], out, __file__, CONSTANTS, opencl=[[twin]], tolerance=1e-5)
