"""Python's control flow, with neighbouring items taking different paths."""

import itertools
import math

import numpy as np
import pytest
from conformance.support import RAGGED, assert_like_python, assert_table, pairs, random_values, tabulate

import lanewise as lw

COUNTS = np.arange(RAGGED) % 11


def test_a_store_before_continue_stays(device):
    @lw.kernel
    def store(take, out):
        i = lw.global_id(0)
        for k in range(3):
            if take[i, k]:
                out[i, k] = 5
                continue
            out[i, k] = 9

    take, out = random_values(int, (RAGGED, 3)) < 50, np.zeros((RAGGED, 3), np.int32)
    lw.launch(store, RAGGED, take, out, device=device)
    assert out.tolist() == np.where(take, 5, 9).tolist()


def odd_sum(n):
    total = 0
    for k in range(n):
        if k % 2 == 0:
            continue
        if k > 100:
            break
        total += k
    return total


def first_square_above(n):
    k = 0
    while True:
        if k * k > n:
            return k
        k += 1


def last_counter(n):
    k = -1
    for k in range(n):  # noqa: B007
        pass
    return k


def range_sum(start, stop, step):
    total = 0
    for k in range(start, stop, step):
        total += k
    return total


def swap_in_branch(a, b):
    if a < b:
        a, b = b, a + b
    return a, b


def test_faults_that_other_compilers_shipped(device):
    def cases(zero, five, step):
        sums = odd_sum(five + 3), range_sum(9, -1, step), range_sum(2, 7, step)
        return (
            sums + (first_square_above(five), last_counter(five), last_counter(zero)) + swap_in_branch(zero + 2, -step)
        )

    out = tabulate(device, cases, np.array([0]), np.array([5]), np.array([-3]), width=8, dtype=np.int64)
    assert out.tolist() == [[16, 18, 0, 3, 4, -1, 3, 5]]


def test_the_same_when_items_differ(device):
    def cases(n, step):
        sums = odd_sum(n), range_sum(n, -1, step), range_sum(2, n, step), range_sum(-n, n, -step)
        return sums + (first_square_above(n), last_counter(n)) + swap_in_branch(n, step)

    assert_table(device, cases, *pairs(np.arange(11), np.array([-7, -3, -1, 1, 2, 5, 100])))


def test_ranges_at_the_ends_of_int64(device):
    def count(start, stop, step):
        passes = last = 0
        for k in range(start, stop, step):
            passes, last = passes + 1, k
        return passes, last

    top = 2**63 - 1
    rows = [(top - 5, top, 2), (top - 1, top, top), (-top + 4, -top - 1, -3), (-top, top, top), (top, -top, -top - 1)]
    rows += [(2**31 - 3, 2**31 + 3, 1), (0, 2**33, 2**31), (5, 5, 1), (top, -top, 1)]
    assert_table(device, count, *np.array(rows).T.copy())


def test_loop_else_and_nested_exits(device):
    def search(n):
        for a in range(2, n):
            for b in range(a, n):
                if a * b == n:
                    return a * 100 + b
                if a * b > n:
                    break
            else:
                continue
            if a > 5:
                break
        else:
            return -1
        return -2

    def countdown(n):
        steps = 0
        while n > 0:
            n -= 3
            if n == 4:
                break
            if n % 2:
                continue
            steps += 1
        else:
            steps += 100
        return steps

    assert_table(device, lambda n: (search(n), countdown(n)), np.arange(RAGGED))


def test_a_value_that_is_uniform_in_a_loop_varies_after_it(device):
    def leave(table, limits, out):
        i = lw.global_id(0)
        k, power = 0, 1
        while table[k] < limits[i]:
            k += 1
            power *= 3
        out[i, 0], out[i, 1], out[i, 2] = k, power, table[k]
        for m in range(k):
            out[i, 3] += table[m] * k

    assert_like_python(device, leave, RAGGED, np.arange(12), COUNTS, np.zeros((RAGGED, 4), np.int64))


def test_return_anywhere_in_the_kernel(device):
    def early(n, out):
        i = lw.global_id(0)
        if n[i] == 0:
            return
        for k in range(10):
            out[i] += 1
            while k > 2:
                if k == n[i]:
                    return
                k -= 4
        out[i] = -out[i]

    assert_like_python(device, early, RAGGED, COUNTS, np.zeros(RAGGED, np.int32))


def test_what_for_runs_over(device):
    def loops(matrix, weights, out):
        i = lw.global_id(0)
        row = matrix[i]
        for v in row:
            out[i, 0] += v
        for k, v in enumerate(row, 3):
            out[i, 1] += k * v
        for v, w, k in zip(row, weights, range(100), strict=False):
            out[i, 2] += v * w - k
        for v in reversed(row[: i % 5]):
            out[i, 3] = out[i, 3] * 3 + v
        for k, (p, q) in enumerate(reversed(((1, 2), (3, i), (5, 6)))):
            if q == row[0]:
                break
            out[i, 4] += k * p + q
        for k in reversed(range(1, i % 9, 2)):
            out[i, 5] = out[i, 5] * 10 + k

    matrix, weights = random_values(np.int32, (RAGGED, 6), high=10), np.array([3, 1, 4, 1], np.int32)
    assert_like_python(device, loops, RAGGED, matrix, weights, np.zeros((RAGGED, 6), np.int64))


def test_conditions_and_assignments(device):
    def expressions(a, b):
        c: int = a
        c += b
        c *= 2
        p = q = c - 1
        (p, q), r = (q + 1, p), a
        logic = a and b, a or b, not a, (a and b) or c, a if a > b else b if b > 0 else c
        return logic + (-2 < a <= b != 3, a in (1, b, -3), a not in (0, 2), a is None, b is not None, p, q, r)

    assert_table(device, expressions, *pairs(np.arange(-4, 5), np.arange(-4, 5)))


def test_operands_are_evaluated_once_and_in_order(device):
    def note(log, digit):
        log[0] = log[0] * 10 + digit
        return digit

    def order(n, logs, out):
        i = lw.global_id(0)
        log, row = logs[i], out[i]
        row[note(log, 1)] = note(log, 2) + note(log, 3)
        row[note(log, 2)] += note(log, 4)
        row[0] = note(log, 5) < note(log, n[i] % 10) < note(log, 8)
        k = 3
        k, row[k - 3] = 4, 7

    assert_like_python(device, order, RAGGED, COUNTS, np.zeros((RAGGED, 1), np.int64), np.zeros((RAGGED, 3), np.int64))


def test_the_range_is_fixed_when_the_loop_starts(device):
    def loop(n):
        total = 0
        for k in range(n):
            n -= 1
            total += k
            k *= 2
        return total, n

    assert_table(device, loop, COUNTS)


def test_print(backend_device, capfd):
    @lw.kernel
    def report(x, y):
        i = lw.global_id(0)
        if i % 2:
            print("item", i, x[i], y[i] > 1, f'{x[i]:.2f} {y[i]:03d} 100% "%s" */ \\n')

    lw.launch(report, 4, np.array([0, 0.1, 2, 1e20], np.float32), np.arange(4, dtype=np.uint8), device=backend_device)
    assert sorted(capfd.readouterr().out.splitlines()) == [
        'item 1 0.1 False 0.10 001 100% "%s" */ \\n',
        'item 3 1e+20 True 100000002004087734272.00 003 100% "%s" */ \\n',
    ]


@pytest.mark.skip_on("debug", reason="too many passes for CPython")
def test_a_long_loop_keeps_its_values(device):
    def generate(seed):
        for _ in range(3_000_000):
            seed = seed * 1664525 + 1013904223
        return (seed,)

    factor = pow(1664525, 3_000_000, 1664524 * 2**32)
    expected = [[(factor * seed + (factor - 1) // 1664524 * 1013904223) % 2**32] for seed in range(3)]
    assert tabulate(device, generate, np.arange(3, dtype=np.uint32), width=1, dtype=np.int64).tolist() == expected


def test_a_fixed_load_stays_behind_the_check_that_makes_it_safe(backend_device):
    @lw.kernel
    def spread(points, lists, counts, far, out):
        i = lw.global_id(0)
        total = np.float32(0)
        for j in lists[: counts[i], i]:
            if j + far[i] >= len(points):
                raise KeyError("too far")
            total += points[j] * points[far[i]]
        out[i] = total

    n, rng = 16 if backend_device.backend == "debug" else 5000, np.random.default_rng(0)
    points, lists, counts = np.arange(100, dtype=np.float32), rng.integers(0, 50, (9, n)), rng.integers(0, 10, n)
    far, out = np.where(counts == 0, 1 << 40, rng.integers(0, 50, n)), np.zeros(n, np.float32)
    lw.launch(spread, n, points, lists, counts, far, out, device=backend_device)
    np.testing.assert_array_equal(out, (lists * (np.arange(9)[:, None] < counts)).sum(0) * far)
    far[np.flatnonzero(counts)[-1]] = 1 << 40
    with pytest.raises(KeyError):
        lw.launch(spread, n, points, lists, counts, far, out, device=backend_device)


def test_a_count_that_a_check_bounds_is_narrow(compiled_device):
    @lw.kernel
    def gather(starts, x, found, counts):
        i, count = lw.global_id(0), 0
        for j in range(starts[i], starts[i + 1]):
            if x[j] > 0:
                found[count, i] = j
                count += 1
        counts[i] = count

    n, rng = 5000, np.random.default_rng(0)
    starts, x = np.cumsum(rng.integers(0, 9, n + 1)), rng.normal(size=8 * n + 8)
    found, counts = np.full((8, n), -1), np.zeros(n, np.int32)
    lw.launch(gather, n, starts, x, found, counts, device=compiled_device)
    np.testing.assert_array_equal(counts, np.diff(np.searchsorted(np.flatnonzero(x > 0), starts)))
    np.testing.assert_array_equal(found.T[found.T >= 0], starts[0] + np.flatnonzero(x[starts[0] : starts[-1]] > 0))
    assert "OverflowError" not in repr(lw.explain(gather, n, starts, x, found, counts, device=compiled_device))
    with pytest.raises(IndexError):
        lw.launch(gather, n, starts, x, found[:3], counts, device=compiled_device)


def test_a_long_product_of_short_tuples_is_a_loop(backend_device):
    @lw.kernel
    def around(x, out):
        i = lw.global_id(0)
        for a, b, c, d in itertools.product((-1, 0, 5), (2, 1), (0.5, 2), range(2)):
            out[i] = out[i] / 2 + x[i + 1 + a] * b + c * d
        for shift in itertools.product((-1, 0, 1), repeat=5):
            out[i] += math.sin(x[i] * shift[0] + shift[4]) > 0.1

    x, out, expected = np.arange(10.0), np.zeros(3), np.zeros(3)
    for a, b, c, d in itertools.product((-1, 0, 5), (2, 1), (0.5, 2), range(2)):
        expected = expected / 2 + x[1 + a :][:3] * b + c * d
    for shift in itertools.product((-1, 0, 1), repeat=5):
        expected += np.sin(x[:3] * shift[0] + shift[4]) > 0.1
    lw.launch(around, 3, x, out, device=backend_device)
    np.testing.assert_array_equal(out, expected)
    assert backend_device.backend == "debug" or "at most 3" in lw.explain(around, 3, x, out, device=backend_device).ir
