"""A forest fire's next state, and the local maxima of an image."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats, integers

EMPTY, TREE, FIRE = range(3)


@lw.kernel
def burn(forest, luck, out):
    y, x = lw.global_id()
    if not (0 < y < len(forest) - 1 and 0 < x < len(forest) - 1):
        return
    if forest[y, x] == FIRE:
        out[y, x] = EMPTY
    elif forest[y, x] == EMPTY:
        out[y, x] = TREE if luck[y, x] < 0.01 else EMPTY
    elif FIRE in (forest[y, x - 1], forest[y, x + 1], forest[y - 1, x], forest[y + 1, x]) or luck[y, x] < 0.001:
        out[y, x] = FIRE
    else:
        out[y, x] = TREE


@lw.kernel
def find_peaks(image, out):
    y, x = lw.global_id()
    for row in range(5):
        for column in range(5):
            if image[y + row, x + column] > image[y + 2, x + 2]:
                out[y, x] = 0
                return
    out[y, x] = 1


def fire_case(n: int) -> Case:
    arrays = integers(0, (n, n), 3, np.uint8), floats(1, (n, n)), np.zeros((n, n), np.uint8)
    return Case([Launch(burn, (n, n), arrays)], arrays[2], __file__, ispc=[Call("burn", (*arrays, n))])


def peaks_case(n: int) -> Case:
    arrays = floats(0, (n + 4, n + 4)), np.zeros((n, n), np.uint8)
    return Case([Launch(find_peaks, (n, n), arrays)], arrays[1], __file__, ispc=[Call("find_peaks", (*arrays, n))])
