"""Generators, and the built-in functions that go through items, do what CPython does."""

import functools
import itertools
import math
import operator
from typing import NamedTuple

import numpy as np
import pytest
from conformance.support import RAGGED, assert_same_bits, assert_table, fault_of, line_of, random_values, tabulate

import lanewise as lw

ROWS, COUNTS = random_values(np.int64, (RAGGED, 6), -9, 10), random_values(np.int64, RAGGED, 0, 7, seed=1)


def digits(n):
    while n:
        yield n % 3
        n //= 3


def positive(row):
    for value in row:
        if value == -9:
            return
        if value > 0:
            yield value


def framed(row, k):
    yield k
    if k % 2:
        yield from positive(row)
    else:
        yield from digits(k * 7)
    yield from (k + 1, k + 2)


def counting(start):
    while True:
        yield start
        start += 1


def neighbours(y, x, size):
    for dy, dx in itertools.product((-1, 0, 1), repeat=2):
        if (dy, dx) != (0, 0) and 0 <= y + dy < size and x + dx in range(size):
            yield y + dy, x + dx


class Ring(NamedTuple):
    first: int
    count: int

    def members(self):
        yield from (place % 6 for place in range(self.first, self.first + self.count))


def leaving(row, k):
    total, last = 0, -1
    for place, last in enumerate(framed(row, k), 1):
        if last == 4:
            continue
        if last == 7:
            break
        total = total * 3 + place * last
    else:
        total += 1000
    return total, last


def returning(row, k):
    for a in positive(row):
        for b in digits(a * k):
            if a + b == 7:
                return a, b
    return -1, -1


def laziness(row, k):
    """A generator sees the stores and assignments that came before each of its items."""
    copy, scale, total = row.copy(), 1, 0
    scaled = (value * scale for value in copy if value)
    scale = 2
    for value in scaled:
        total += value
        scale += 1
        copy[k % 6] += 1
    return total, next(n for n in counting(k) if n * n > 20), any(60 // v < 0 for v in (-1, k))


def folds(row, k):
    return (
        sum(v * v for v in row[:k]),
        sum((j for j in range(k, 40, 3) if j % 2), start=5),
        math.prod(positive(row)),
        any(v == k for v in row),
        all(row[j] <= row[j + 1] for j in range(k % 3)),
        functools.reduce(operator.xor, framed(row, k)),
        sum(a * b for a in row[:k] for b in digits(k)),
        sum(square for v in row if (square := v * v) > 9),
        3 in positive(row),
    )


def extremes(row, k):
    return (
        max(positive(row), default=-1),
        min(row, key=abs),
        max(range(len(row)), key=lambda j: row[j] // 2),
        min(row[0], row[1], k, key=lambda v: -v),
        *max(enumerate(row[: k + 1]), key=operator.itemgetter(1)),
        *min((abs(v), j) for j, v in enumerate(row)),
        min(row[:k], default=99),
    )


def iterators(row, k):
    return (
        sum(a * b for a, b in zip(row, digits(k * 99), strict=False)),
        sum(map(operator.mul, counting(k), row)),
        sum(filter(None, digits(k * 50))) + sum(filter(lambda v: v % 2, row)),
        sum(y * 10 + x for y, x in neighbours(k % 4, k // 2, 4)),
        sum(a * b for a, b in itertools.product(range(k), row)),
        sum(row[place] for place in Ring(k, 3).members()),
        k in range(1, 9, 2),
        row[0] not in range(k, -k, -1),
    )


def collected(row, k):
    def corners():
        for sign in (1, -1):
            yield sign * k
        yield row[0]

    a, b, c = corners()
    return a, b, c, *corners(), np.array([row[j] for j in range(6) if j % 2]).sum()


def of_arrays(row, k):
    def powers(vector):
        for _ in range(k):
            vector = vector * 2 + 1
            yield vector

    total = previous = np.zeros(3, np.int64)
    for vector in powers(row[:3]):
        total, previous = total + vector * previous, vector
    return *total, *sum((row[j : j + 2] for j in range(k % 4)), np.zeros(2, np.int64))


@pytest.mark.parametrize("case", [leaving, returning, laziness, folds, extremes, iterators, collected, of_arrays])
def test_as_in_python(device, case):
    assert_table(device, case, ROWS, COUNTS)


def test_a_generator_may_hold_barriers(backend_device):
    def strides(size):
        while size > 1:
            size //= 2
            lw.barrier()
            yield size

    @lw.kernel
    def sums(x, out):
        me, shared = lw.local_id(0), lw.local_array(16, np.int64)
        shared[me] = x[lw.global_id(0)]
        for stride in strides(16):
            if me < stride:
                shared[me] += shared[me + stride]
        if me == 0:
            out[lw.group_id(0)] = shared[0]

    out = np.zeros(4, np.int64)
    lw.launch(sums, 64, COUNTS, out, group_size=16, device=backend_device)
    assert_same_bits(out, COUNTS[:64].reshape(4, 16).sum(1))


def test_faults(backend_device):
    def reciprocals(row):
        for value in row:
            yield 60 // value

    @lw.kernel
    def failing(x, out, way):
        if way == 0:
            out[0] = sum(reciprocals(x))
        elif way == 1:
            out[0] = max(value for value in x if value > 99)
        else:
            out[0] = next(value for value in x if value > 99)

    arguments = 1, np.arange(3), np.zeros(1)
    fault = fault_of(ZeroDivisionError, failing, *arguments, 0, device=backend_device)
    assert fault.lineno == line_of(reciprocals, "yield")
    fault_of(ValueError, failing, *arguments, 1, device=backend_device)
    fault_of(StopIteration, failing, *arguments, 2, device=backend_device)


def test_a_recursive_generator_is_refused_at_its_line():
    def subtree(node):
        yield node
        if node < 8:
            yield from subtree(2 * node)

    with pytest.raises(lw.CompileError, match="subtree calls itself") as caught:
        tabulate("cpu", lambda k: (sum(subtree(k)),), COUNTS, width=1, dtype=int)
    assert caught.value.lineno == line_of(subtree, "yield from")
