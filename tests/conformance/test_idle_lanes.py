"""A lane that is switched off, or past the end of the launch, must not load, store, divide or fault."""

import numpy as np
import pytest
from conformance.support import INTEGERS, RAGGED, assert_like_python, guarded, random_values

import lanewise as lw


def test_division_only_where_the_divisor_is_not_zero(device):
    @lw.kernel
    def divide(triples):
        i = lw.global_id(0)
        for a, b, out in triples:
            if b[i] != 0:
                out[i] = a[i] // b[i] + a[i] % b[i]

    triples = tuple((np.array([8, 9, 5], t), np.array([2, 3, 0], t), np.zeros(3, t)) for t in INTEGERS)
    lw.launch(divide, 3, triples, device=device)
    assert [out.tolist() for _, _, out in triples] == [[4, 3, 0]] * len(INTEGERS)


def test_a_ragged_tail_touches_nothing_past_the_end(device):
    @lw.kernel
    def divide(a, b, small, rgb, out):
        i = lw.global_id(0)
        out[i] = a[i] // b[i] + small[i] + rgb[i, 0] + rgb[i, 2] + a[len(a) - 1 - i]

    for n in (1, 2, 3, 7, 15, 17, 31, 33, 63, 65, RAGGED, 129):
        for flush_with_end in (True, False):
            a, b = random_values(np.int32, n), random_values(np.int64, n, low=1, seed=1)
            small, rgb = random_values(np.uint8, n), random_values(np.uint8, (n, 3))
            arrays = [guarded(array, flush_with_end) for array in (a, b, small, rgb, np.zeros(n, np.int16))]
            lw.launch(divide, n, *arrays, device=device)
            assert arrays[-1].tolist() == (a // b + small + rgb[:, 0] + rgb[:, 2] + a[::-1]).tolist()


@pytest.mark.parametrize("checked", [True, False])
def test_a_wild_index_behind_a_guard_is_not_read(device, checked):
    @lw.kernel(checked=checked)
    def probe(a, far, n, wild, out):
        i = lw.global_id(0)
        out[i, 0] = i < n and a[far[i]] > 0
        out[i, 1] = i >= n or a[far[i]] > 0
        out[i, 2] = a[far[i]] > 0 if i < n else False
        out[i, 3] = 0 <= far[i] < len(a) > a[far[i]] > 0
        if far[i] == -1:
            out[i, 0] = a[wild] > 0
        for _ in range(n - i):
            a[far[i]] += 0

    a = guarded(np.array([1, 0, 1, 0, 1], np.int32))
    far = np.array([0, 1, 2, 3, 4] + [2**40, -(2**40), 5] * 24)
    out = np.zeros((RAGGED, 4), bool)
    lw.launch(probe, RAGGED, a, far, 5, 2**45, out, device=device)
    assert out[:5].tolist() == [[bool(value)] * 4 for value in a]
    assert out[5:].tolist() == [[False, True, False, False]] * (RAGGED - 5)


def test_only_the_items_that_call_a_helper_see_its_effects(device):
    def store_four(out, i):
        out[i] = 4
        return True

    @lw.kernel
    def evens(out, count, never):
        i = lw.global_id(0)
        if i % 2 == 0:
            store_four(out[0], i)
            lw.atomic.add(count, 0, 1)
        _ = i % 2 == 0 and store_four(out[1], i)
        _ = i % 2 == 1 or store_four(out[2], i)
        _ = store_four(out[3], i) if i % 2 == 0 else False
        if out[0, i] == 9:
            store_four(never, 0)

    out, count, never = np.zeros((4, RAGGED), np.int8), np.zeros(1, np.int32), np.zeros(1, np.int32)
    lw.launch(evens, RAGGED, out, count, never, device=device)
    assert out.tolist() == [[4, 0] * (RAGGED // 2) + [4]] * 4
    assert (count[0], never[0]) == (RAGGED // 2 + 1, 0)


def test_operations_that_would_fault_in_idle_lanes(device):
    def guarded_operations(x, out):
        i = lw.global_id(0)
        v = x[i]
        if v >= 0:
            out[i, 0] = (1 << v % 8) + (1000 >> v) + 2 ** (v % 5)
        if 0 <= v < 3:
            out[i, 1] = (10, 20, 30)[v] + np.uint8(int(v) * 100)
        if v > 100:
            raise ValueError("too large")
        while v > 0:
            out[i, 2] += 100 // v
            v -= 7

    x = random_values(np.int64, low=-20, high=20)
    assert_like_python(device, guarded_operations, RAGGED, x, np.zeros((RAGGED, 3), np.int64))


@pytest.mark.parametrize(
    "sizes", [[(3, 5), (1, 1), (9, 67), (35, 2)], [(2, 3, 5), (5, 1, 33), (17, 4, 1)]], ids=["2-D", "3-D"]
)
def test_each_item_runs_once_and_none_outside(device, sizes):
    @lw.kernel
    def visit(visits, total):
        visits[lw.global_id()] += 1
        lw.atomic.add(total, 0, 1)

    for size in sizes:
        visits, total = np.zeros([extent + 3 for extent in size], np.int32), np.zeros(1, np.int32)
        lw.launch(visit, size, visits, total, device=device)
        assert (visits[tuple(map(slice, size))] == 1).all()
        assert visits.sum() == total[0] == np.prod(size)


def test_a_masked_load_stays_before_a_store_to_its_cell(device):
    @lw.kernel
    def drain(x, totals):
        i, j = lw.global_id()
        value, x[i, j] = x[i, j], 0
        totals[i] += value

    x, totals = np.ones((3, 19), np.float32), np.zeros(3, np.float32)
    lw.launch(drain, x.shape, x, totals, device=device)
    assert totals.tolist() == [19] * 3 and not x.any()
