"""Each item works along a row of its own, and each pass needs the one before."""

import numpy as np

from benchmarks.cases import Case, floats, integers
from benchmarks.programs.serial import serial_case


def smooth(i, signal, out):
    level = 0.0
    for k in range(signal.shape[1]):
        level = 0.9 * level + 0.1 * signal[i, k]
        out[i, k] = level


def recurrence_case(n: int) -> Case:
    return serial_case(smooth, 2, np.float64(floats(0, (2, n))), np.zeros((2, n)), tolerance=1e-12)


def solve(i, below, diagonal, above, right, scratch, x):
    n = x.shape[1]
    scratch[i, 0], x[i, 0] = above[i, 0] / diagonal[i, 0], right[i, 0] / diagonal[i, 0]
    for k in range(1, n):
        pivot = diagonal[i, k] - below[i, k] * scratch[i, k - 1]
        scratch[i, k] = above[i, k] / pivot
        x[i, k] = (right[i, k] - below[i, k] * x[i, k - 1]) / pivot
    for k in range(n - 2, -1, -1):
        x[i, k] -= scratch[i, k] * x[i, k + 1]


def tridiagonal_case(n: int) -> Case:
    shape = (n, 256)
    system = map(np.float64, (floats(0, shape), floats(1, shape, 3, 4), floats(2, shape), floats(3, shape)))
    return serial_case(solve, n, *system, np.zeros(shape), np.zeros(shape), tolerance=1e-12)


def match(i, lines, lengths, moves, accepting, out):
    state, found = 0, 0
    for k in range(lengths[i]):
        state = moves[state, lines[i, k]]
        found += accepting[state]
    out[i] = found


def automaton_case(n: int) -> Case:
    lines, lengths = integers(0, (n, 200), 128, np.uint8), integers(1, n, 180) + 20
    machine = integers(2, (64, 128), 64), integers(3, 64, 2)
    return serial_case(match, n, lines, lengths, *machine, np.zeros(n, np.int32))
