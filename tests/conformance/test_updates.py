"""`+=` and its like on an argument's element lose nothing, and other races that can be proved get a warning."""

import operator
import warnings

import numpy as np
import pytest
from conformance.support import assert_same_bits

import lanewise as lw

pytestmark = pytest.mark.needs("float64")


@pytest.fixture
def items(device):
    """Enough for threads to meet, and for tallies to pay."""
    return 300 if device.backend == "debug" else 1_000_000


def test_every_item_counts(device, items):
    @lw.kernel
    def count(total, counts, bins):
        i = lw.global_id(0)
        total[0] += 1.0
        counts[bins[i]] += 1

    for length in (items, 70):
        bins = np.random.default_rng(0).integers(0, 100, length)
        total, counts = np.full(1, 5, np.float32), np.full(100, 5, np.int32)
        lw.launch(count, length, total, counts, bins, device=device)
        assert total[0] == length + 5
        assert counts.tolist() == (np.bincount(bins, minlength=100) + 5).tolist()


@pytest.mark.filterwarnings("ignore:.*wraps at")
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64])
def test_each_operator_on_integers(device, items, dtype):
    @lw.kernel
    def combine(added, taken, ored, anded, flipped, keys, values):
        i = lw.global_id(0)
        k, v = keys[i], values[i]
        added[k] += v
        taken[k] -= v
        ored[k] |= v & 0x55
        anded[1] &= v | 0x33
        flipped[k] ^= v
        flipped[0] += v - v

    random = np.random.default_rng(1)
    keys, values = random.integers(0, 7, items // 10), random.integers(0, 2**64, items // 10, np.uint64).astype(dtype)
    arrays, expected = np.full((2, 5, 7), 43, dtype)
    lw.launch(combine, len(keys), *(arrays := [row.copy() for row in arrays]), keys, values, device=device)
    np.add.at(expected[0], keys, values)
    np.subtract.at(expected[1], keys, values)
    np.bitwise_or.at(expected[2], keys, values & 0x55)
    np.bitwise_and.at(expected[3], np.ones_like(keys), values | 0x33)
    np.bitwise_xor.at(expected[4], keys, values)
    assert np.array_equal(arrays, expected)


def test_other_kinds_of_element(device):
    @lw.kernel
    def mix(seen, every, halves, waves, whole, narrow, single):
        i = lw.global_id(0)
        seen[i % 5] |= i == 202
        every[i % 5] &= i != 203
        halves[i % 5] += 1
        waves[i % 5] -= 1 + 2j
        whole[i % 5] += 1.75
        narrow[i % 5] += np.int64(2**32 + 3)
        single[i % 5] += np.float64(0.5)

    arrays = [np.zeros(5, bool), np.ones(5, bool)]
    arrays += [np.zeros(5, dtype) for dtype in (np.float16, np.complex64, np.int32, np.int32, np.float32)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*widens the float32")
        lw.launch(mix, 1000, *arrays, device=device)
    assert [np.flatnonzero(arrays[0]).tolist(), np.flatnonzero(~arrays[1]).tolist()] == [[2], [3]]
    assert [array.tolist() for array in arrays[2:]] == [[each] * 5 for each in (200, -200 - 400j, 200, 600, 100)]


@pytest.mark.filterwarnings("ignore:.*widens the float32")
def test_an_element_with_one_updater_keeps_pythons_roundings(device, items):
    @lw.kernel
    def accumulate(once, twice, often, wide, lone, order, terms):
        i = lw.global_id(0)
        k = order[i]
        once[k] -= terms[i, 0]
        twice[k] += terms[i, 0]
        twice[k] += terms[i, 1]
        wide[k] += np.float64(terms[i, 0]) / 3
        for place in range(terms.shape[1]):
            often[k] += terms[i, place]
            if k == 7:
                lone[0] += terms[i, place]

    count, random = min(items, 5000), np.random.default_rng(2)
    order, terms = random.permutation(count), random.standard_normal((count, 20), np.float32)
    first = random.standard_normal(count, np.float32)
    arrays = [first.copy() for _ in range(5)]
    lw.launch(accumulate, count, *arrays, order, terms, device=device)
    own = terms[np.argsort(order)].T
    sums = np.cumsum([first, *own], axis=0)
    wide = (first + own[0].astype(np.float64) / 3).astype(np.float32)
    for array, expected in zip(arrays, (first - own[0], sums[2], sums[-1], wide), strict=False):
        assert_same_bits(array, expected)
    assert arrays[4][0] == np.cumsum([first[0], *own[:, 7]])[-1]


def test_sums_of_floats_in_loops_and_along_an_axis(device, items):
    @lw.kernel
    def add_up(rows, columns, cells, a):
        i, j = lw.global_id()
        rows[i] += a[i, j]
        columns[j] += a[i, j]
        for k in range(int(a[i, j])):
            cells[(j + k) % 3] += 0.5

    a = np.random.default_rng(3).integers(0, 4, (items // 100, 100)).astype(np.float32)
    rows, columns, cells = (np.ones(length, np.float32) for length in (*a.shape, 3))
    lw.launch(add_up, a.shape, rows, columns, cells, a, device=device)
    assert np.array_equal(rows, a.sum(1) + 1) and np.array_equal(columns, a.sum(0) + 1)
    assert cells.sum() == a.sum() / 2 + 3


def test_arrays_that_overlap(device, items):
    @lw.kernel
    def bump(a, b):
        i = lw.global_id(0)
        a[i] += 1
        b[i] += 2

    cells = np.zeros(items + 1, np.int32)
    lw.launch(bump, items, cells[1:], cells[1:].copy(), device=device)
    lw.launch(bump, items, cells[1:], cells[:-1], device=device)
    assert cells.tolist() == [2, *[4] * (items - 1), 2]


def test_a_group_adds_what_a_collective_gives(device):
    @lw.kernel
    def add_up(total, leaders, x):
        total[0] += lw.group.reduce(x[lw.global_id(0)], operator.add)
        lw.barrier()
        if lw.local_id(0) == 0:
            leaders[0] += 1

    total, leaders = np.zeros(1, np.int32), np.zeros(1, np.int32)
    lw.launch(add_up, 64, total, leaders, np.arange(64, dtype=np.int32), group_size=16, device=device)
    assert (total[0], leaders[0]) == (16 * 2016, 4)


def test_the_element_is_read_before_the_right_side(device):
    def meddle(a, i):
        a[i] += 100
        return 1

    @lw.kernel
    def update(own, shared):
        i = lw.global_id(0)
        own[i] += meddle(own, i)
        shared[0] += meddle(shared, 1)

    own, shared = np.zeros(200, np.int32), np.zeros(2, np.int32)
    lw.launch(update, 200, own, shared, device=device)
    assert (own.tolist(), shared.tolist()) == ([1] * 200, [200, 20_000])


def test_atomics_on_small_elements(device):
    @lw.kernel
    def operate(small, flags, waves, tickets):
        i = lw.global_id(0)
        for cells in small:
            lw.atomic.add(cells, 0, 1)
            lw.atomic.min(cells, 1, i % 50 + 3)
            lw.atomic.max(cells, 2, i)
            lw.atomic.compare_exchange(cells, 3, 9, 4)
            lw.atomic.store(cells, 4, lw.atomic.load(cells, 5) + lw.atomic.load(cells, 6) * (i < 0))
        tickets[i] = lw.atomic.exchange(flags, 0, True)
        lw.atomic.xor(flags, 1, i < 3)
        lw.atomic.max(flags, 2, i == 5)
        lw.atomic.add(waves, 0, 1j + 2)

    small = tuple(np.array([9, 9, 9, 9, 9, 7, 0], dtype) for dtype in (np.int8, np.uint8, np.int16, np.float16))
    flags, waves, tickets = np.zeros(4, bool), np.zeros(1, np.complex64), np.zeros(100, bool)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*wraps at")
        lw.launch(operate, 100, small, flags, waves, tickets, device=device)
    assert [cells.tolist() for cells in small] == [[109, 3, 99, 4, 7, 7, 0]] * 4
    assert (flags.tolist(), waves[0], tickets.sum()) == ([True, True, True, False], 200 + 100j, 99)


def launch_racing(kernel, size, *args, **options):
    with pytest.warns(lw.KernelWarning, match="Several items store to the same element of `best`.*lw.atomic.max"):
        try:
            lw.launch(kernel, size, *args, **options)
        except lw.RaceError:
            assert options["device"].backend == "debug"


def test_a_race_gets_a_warning_whose_remedy_works(device, request):
    """A translation warns once, so each device gets its own."""

    @lw.kernel
    def greatest(best, x, _: lw.Const[str] = request.node.name):
        best[0] = max(best[0], x[lw.global_id(0)])

    @lw.kernel
    def halve(best, _: lw.Const[str] = request.node.name):
        best[0] //= 2

    @lw.kernel
    def of_groups(best, x, _: lw.Const[str] = request.node.name):
        most = lw.group.reduce(x[lw.global_id(0)], max)
        if lw.local_id(0) == 0:
            best[0] = max(best[0], most)

    @lw.kernel
    def remedied(best, x):
        lw.atomic.max(best, 0, x[lw.global_id(0)])

    x, best = np.random.default_rng(4).permutation(640).astype(np.int32), np.zeros(1, np.int32)
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            lw.launch(greatest, 1, best, x, device=device)
        lw.launch(of_groups, 16, best, x, group_size=16, device=device)
        lw.launch(remedied, 640, best, x, device=device)
    assert best[0] == 639
    launch_racing(greatest, 640, best, x, device=device)
    launch_racing(halve, 4, best, device=device)
    launch_racing(of_groups, 32, best, x, group_size=16, device=device)


@pytest.mark.filterwarnings("error")
def test_what_may_be_no_race_gets_no_warning(compiled_device):
    @lw.kernel
    def harmless(flag, first, found, x):
        i = lw.global_id(0)
        flag[0] = 1
        flag[1] = len(x)
        if i == 0:
            first[0] //= 2
        if x[i] == 5:
            found[0] = i
        if lw.global_size(0) == 1:
            found[0] *= 2

    flag, first, found = np.zeros(2, np.int32), np.full(1, 8, np.int32), np.zeros(1, np.int32)
    lw.launch(harmless, 50, flag, first, found, np.arange(50), device=compiled_device)
    assert [*flag, *first, *found] == [1, 50, 4, 5]


def test_an_array_whose_elements_are_one_cell(device, items):
    @lw.kernel
    def bump(a):
        a[lw.global_id(0)] += 1

    cell = np.zeros(1, np.int32)
    lw.launch(bump, items, np.zeros(items, np.int32), device=device)
    lw.launch(bump, items, np.lib.stride_tricks.as_strided(cell, (items,), (0,)), device=device)
    assert cell[0] == items


def test_rows_of_a_sparse_matrix_scatter_into_one_vector(device, items):
    @lw.kernel
    def transposed_product(starts, columns, data, x, out):
        i = lw.global_id(0)
        for k in range(starts[i], starts[i + 1]):
            out[columns[k]] += data[k] * x[i]

    random, rows = np.random.default_rng(5), items // 10
    lengths = random.integers(0, 12, rows)
    starts = np.cumsum([0, *lengths])
    columns, data = random.integers(0, 3000, starts[-1]), random.integers(-2, 3, starts[-1]).astype(np.float32)
    x, out = random.integers(-2, 3, rows).astype(np.float32), np.ones(3000, np.float32)
    for _ in range(3):
        lw.launch(transposed_product, rows, starts, columns, data, x, out, device=device)
    assert np.array_equal(out, 1 + 3 * np.bincount(columns, data * np.repeat(x, lengths), 3000))


def test_neighbouring_updates_keep_each_item_s_order(compiled_device):
    @lw.kernel
    def splat(places, terms, own, shared):
        i = lw.global_id(0)
        at = places[i]
        for k in (0, 1, 2, 1, 0) * 3:
            own[at + k] += terms[i] * (k + 1)
        own[at ^ 1] += 0.3
        own[at + 1] += 0.7
        if i % 3:
            for y, x in np.ndindex(2, 3):
                shared[at % 7 + y, at % 5 + x] += (y + 1, x)

    n, rng = 5000, np.random.default_rng(0)
    places, terms = rng.permutation(n) * 4, rng.random(n, np.float32)
    own, shared = rng.random(4 * n, np.float32), np.zeros((8, 7, 2), np.int64)
    expected, counts, chosen = own.copy(), shared.copy(), places[np.arange(n) % 3 > 0]
    for k in (0, 1, 2, 1, 0) * 3:
        expected[places + k] += terms * (k + 1)
    expected[places + 1] += 0.3
    expected[places + 1] += 0.7
    for y, x in np.ndindex(2, 3):
        np.add.at(counts, (chosen % 7 + y, chosen % 5 + x), (y + 1, x))
    lw.launch(splat, n, places, terms, own, shared, device=compiled_device)
    np.testing.assert_array_equal(own, expected)
    np.testing.assert_array_equal(shared, counts)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_large_tallies_that_are_reached_only_in_places(dtype, compiled_device):
    @lw.kernel
    def scatter(sums, in_order, places):
        i = lw.global_id(0)
        if places[i] >= 0:
            lw.atomic.add(sums, places[i], 1)
            in_order[places[i]] += 1
            in_order[places[i] - i % 2] += 2

    places = np.random.default_rng(0).choice(np.r_[-5:0, 1:9, 32_760:32_775, 99_990:100_003], 500_000)
    sums, in_order = np.ones((2, 100_005), dtype)
    lw.launch(scatter, len(places), sums[1:-1], in_order[1:-1], places, device=compiled_device)
    hits, others = (
        np.bincount(1 + at[places >= 0], minlength=len(sums)) for at in (places, places - np.arange(500_000) % 2)
    )
    assert np.array_equal(sums, 1 + hits) and np.array_equal(in_order, 1 + hits + 2 * others)
