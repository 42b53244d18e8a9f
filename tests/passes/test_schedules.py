"""Each schedule of the CPU is chosen where it should be, and gives NumPy's result, also when a later launch differs."""

import itertools
import math
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from conformance.support import assert_like_python
from testing_devices import compiled_as_if

import lanewise as lw
from lanewise.drivers.base import Backend
from lanewise.transforms.options import Options

pytestmark = pytest.mark.skip_on("debug", "opencl", "cuda", reason="these are the CPU's schedules")


def forced(*schedules):
    return mock.patch.object(Backend, "options", Options(forced=schedules))


def floats(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def explained(kernel, size, *arguments, **options):
    return str(lw.explain(kernel, size, *arguments, device="cpu", **options))


@lw.kernel(sub_group_size=16)
def search_together(children, limits, x, out):
    i = lw.global_id(0)
    stack = lw.private_array(40, np.int32)
    top, total = 1, 0
    while top > 0:
        top -= 1
        node = stack[top]
        total += x[i] < limits[node]
        if lw.sub_group.any(x[i] < limits[node]) and children[node] > 0:
            stack[top], stack[top + 1] = children[node], children[node] + 1
            top += 2
    out[i] = total + stack[i % 3]


def test_a_stack_that_follows_votes_is_uniform(device):
    children, limits, x = np.int32([*range(1, 63, 2), *[0] * 32]), floats(63) + 0.3, floats(1024, seed=1) + 0.6
    found, expected = np.zeros((2, 1024), np.int32)
    lw.launch(search_together, 1024, children, limits, x, found, group_size=32, device=device)
    lw.launch(search_together, 1024, children, limits, x, expected, group_size=32, device="debug")
    np.testing.assert_array_equal(found, expected)
    text = explained(search_together, 1024, children, limits, x, found, group_size=32)
    assert "uniform load of limits" in text and "divergent loop" not in text


@lw.kernel
def butterflies(x, span, out):
    j = lw.global_id(0)
    out[2 * j - j % span] = x[j ^ span] + x[j // span] + x[j & span - 1] + x[j >> 6]


def test_an_index_that_is_contiguous_in_runs(device):
    x, j = floats(3 * 8192), np.arange(8192)
    for span in (64, 3, 16, 1, 96, 4096, 8):
        found, expected = np.zeros((2, 2 * 8192), np.float32)
        lw.launch(butterflies, 8192, x, span, found, device=device)
        expected[2 * j - j % span] = x[j ^ span] + x[j // span] + x[j & span - 1] + x[j >> 6]
        np.testing.assert_array_equal(found, expected)
    text = explained(lw.kernel(butterflies.__wrapped__), 8192, x, 64, found)
    assert "gather" not in text and "scatter" not in text


@lw.kernel
def halvings(out):
    y, x = lw.global_id()
    n, steps = y * x + y + x, 0
    while n > 0:
        n, steps = n // 2 - 1, steps + 1
        if n % 7 == 3:
            n -= np.int32(math.sqrt(np.float32(n)))
    out[y, x] = steps


def test_a_divergent_image_runs_in_patches_up_to_its_ragged_edges(device):
    found, expected = np.zeros((2, 37, 43), np.int32)
    lw.launch(halvings, found.shape, found, device=device)
    lw.launch(halvings, found.shape, expected, device="debug")
    np.testing.assert_array_equal(found, expected)
    assert " by " in explained(halvings, found.shape, found)


@lw.kernel
def there_and_back(x, out):
    i = lw.global_id(0)
    level = x.dtype.type(0)
    for k in range(x.shape[1]):
        level = level // 2 + x[i, k]
        out[i, k] = level
    for k in range(x.shape[1] - 2, -1, -1):
        out[i, k] -= out[i, k + 1]


@pytest.mark.filterwarnings("ignore::lanewise.KernelWarning")
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_rows_are_read_and_written_in_transposed_blocks(device, dtype):
    x = (floats(531, 71) * 100).astype(dtype)
    found, expected = np.zeros((2, *x.shape), dtype)
    lw.launch(there_and_back, len(x), x, found, device=device)
    for k in range(71):
        expected[:, k] = expected[:, k - 1] // 2 + x[:, k]
    for k in range(69, -1, -1):
        expected[:, k] -= expected[:, k + 1]
    np.testing.assert_array_equal(found, expected)


@lw.kernel
def take(x, places, out):
    i = lw.global_id(0)
    if i % 5:
        out[places[i]] = x[places[i]] ^ x[places[i] // 2] ^ x[places[i] // 2 + 1]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64])
def test_gather_instructions_at_any_alignment(device, dtype):
    places = np.random.default_rng(0).permutation(5000).astype(np.int32)
    for skipped in range(4):
        x = np.random.default_rng(1).integers(0, 128, 5000 + skipped, dtype)[skipped:]
        found, expected, chosen = *np.zeros((2, 5000), dtype), places[np.arange(5000) % 5 > 0]
        with forced("gather instructions"):
            lw.launch(take, 5000, x, places, found, device=device)
        expected[chosen] = x[chosen] ^ x[chosen // 2] ^ x[chosen // 2 + 1]
        np.testing.assert_array_equal(found, expected)


@lw.kernel
def chase(following, out):
    i = lw.global_id(0)
    place = np.int32(i)
    while following[place] >= 0:
        place = following[place]
    out[i] = out[i] + place


def test_a_race_runs_each_item_once_and_loses_no_fault(device):
    following, out = np.int32(np.where(np.arange(20_000) % 50 == 49, -1, np.arange(20_000) + 1)), np.zeros(20_000, int)
    with forced("race"):
        for _ in range(30):
            lw.launch(chase, len(out), following, out, device=device)
        np.testing.assert_array_equal(out, 30 * (np.arange(20_000) // 50 * 50 + 49))
        for culprit in (0, 50, 10_000, 19_950):
            following[culprit] = 20_000
            with pytest.raises(IndexError) as caught:
                lw.launch(chase, len(out), following, out, device=device)
            assert caught.value.global_id == (culprit,)
            following[culprit] = culprit + 1
    assert "measured" in explained(chase, len(out), following, out)


@lw.kernel
def wander(steps, trail, ends):
    i = lw.global_id(0)
    place = i
    for trip in range(trail.shape[1]):
        start = trail[i, trip]
        trail[i, trip] = -1
        for leg in range(1 + place % 3):
            if (place + leg) % 5:
                while steps[place] % 4:
                    place = steps[place]
            place = (place * 7 + start) % len(steps)
            if place % 11 == 0:
                break
        trail[i, trip] += place
        if place % 29 == 0:
            return
    ends[i] = place


def wanderings(items=203):
    random = np.random.default_rng(0)
    steps = np.maximum(np.arange(5000) - random.integers(1, 9, 5000), 0)
    return items, steps, random.integers(100, size=(items, 20)), np.zeros(items, int)


@pytest.mark.parametrize("schedule", ["resume", "race"])
def test_lanes_that_do_not_wait_in_nested_loops_take_the_same_steps(device, schedule):
    with forced(schedule):
        assert_like_python(device, wander.__wrapped__, *wanderings())
        items, steps, *outputs = wanderings()
        steps[150] = 5001
        with pytest.raises(IndexError, match="5001"):
            lw.launch(wander, items, steps, *outputs, device=device)


def test_ragged_inner_loops_race_unless_the_outer_counter_is_worth_sharing():
    @lw.kernel
    def rank(rows, out):
        i, best = lw.global_id(0), lw.private_array(48, np.float32)
        for k in range(48):
            place = k
            while place > 0 and best[place - 1] > rows[i, k]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = rows[i, k]
        out[i] = best[24]

    assert "do not wait" in explained(wander, *wanderings(5000))
    assert "do not wait" not in explained(rank, 5000, floats(5000, 48), floats(5000))


def list_the_near(x, reach, starts, near, totals):
    i = lw.global_id(0)
    found, total = 0, np.float32(0)
    for j in range(starts[i // 20], starts[i // 20 + 3]):
        if j == i:
            continue
        if abs(x[j] - x[i]) < reach:
            near[i, found] = j
            found += 1
            total = total * 0.5 + x[j]
    totals[i] = total


def lists_of_near(reach, last=450, room=100):
    starts = np.r_[0:440:20, last]
    return 400, floats(450), np.float32(reach), starts, np.zeros((400, room), np.int32), np.zeros(400, np.float32)


@pytest.mark.parametrize("reach", [0, 0.05, 0.3, 2])
def test_sifted_passes_keep_their_order_however_many_act(device, reach):
    with forced("sift"):
        assert_like_python(device, list_the_near, *lists_of_near(reach))
    with compiled_as_if("large"):
        assert_like_python(device, list_the_near, *lists_of_near(reach))


def test_a_sifted_loop_races_the_plain_one():
    with compiled_as_if("large"):
        assert "or with idle passes sifted out" in explained(lw.kernel(list_the_near), *lists_of_near(0.3))


@pytest.mark.parametrize(("room", "culprit"), [(100, "index 450 is out of bounds for x"), (65, "for near")])
def test_a_sifted_loop_raises_its_first_fault(device, room, culprit):
    with forced("sift"), pytest.raises(IndexError, match=culprit):
        lw.launch(lw.kernel(list_the_near), *lists_of_near(2, 455, room), device=device)


def test_a_sifted_loop_may_end_with_the_largest_integer(device):
    def count(starts, stops, out):
        i = lw.global_id(0)
        for j in range(starts[i], stops[i]):
            if (j ^ i) & 3 == 0:
                out[i] += j & 255

    starts, stops = 2**63 - 1 - np.random.default_rng(0).integers(100, size=(2, 99))
    with forced("sift"):
        assert_like_python(device, count, 99, starts, stops, np.zeros(99, np.int64))


def test_a_few_long_items_take_a_core_each():
    x = np.zeros((2, 5000), np.int32)
    assert " 1 work-item at a time" in explained(there_and_back, 2, x, x.copy())


@lw.kernel
def window_sums(x, out):
    i = lw.global_id(0)
    total = 0
    for k in range(3 * (i // 7), 3 * (i // 7 + 1)):
        total += x[k]
    out[i] = total


def test_a_range_between_two_multiples_is_unrolled(device):
    x, out = np.arange(3000, dtype=np.int32), np.zeros(7000, np.int32)
    lw.launch(window_sums, len(out), x, out, device=device)
    np.testing.assert_array_equal(out, x.reshape(-1, 3).sum(1).repeat(7))
    assert "loop" not in lw.explain(window_sums, len(out), x, out, device=device).ir


@lw.kernel
def quotients(dividends, divisors, out):
    i = lw.global_id(0)
    divisor = divisors[i]
    for k in range(len(dividends)):
        out[k, i] = dividends[k, i] / divisor


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_division_through_a_reciprocal_has_the_bits_of_division(device, dtype, monkeypatch):
    monkeypatch.setattr(Backend, "options", Options(forced=("reciprocals",)))
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    edges = dtype([0, limits.smallest_subnormal, limits.tiny, 1e-30, 1, 2 - limits.eps, limits.max, math.inf, math.nan])
    edges = np.concatenate([edges, -edges])
    divisors = np.concatenate([edges, dtype(2 ** random.uniform(-22, 22, 2030))])
    dividends = dtype(2 ** random.uniform(limits.minexp - 20, limits.maxexp - 1, (300, len(divisors))))
    dividends[: len(edges)], out = edges[:, None], np.zeros_like(dividends)
    lw.launch(quotients, len(divisors), dividends, divisors, out, device=device)
    with np.errstate(all="ignore"):
        expected = dividends / divisors
    np.testing.assert_array_equal(out, expected)
    assert (np.signbit(out) == np.signbit(expected))[out == 0].all()


def test_the_reciprocal_s_correction_is_right_for_every_pair_of_short_floats():
    def rounded(number, bits=7):
        unit = Fraction(2) ** (math.frexp(number)[1] - bits)
        return round(number / unit) * unit

    for a, d in itertools.product(map(Fraction, range(64, 128)), repeat=2):
        reciprocal = rounded(1 / d)
        estimate = rounded(a * reciprocal)
        assert rounded(estimate - rounded(estimate * d - a) * reciprocal) == rounded(a / d)


@lw.kernel
def compare_windows(image, out):
    y, x = lw.global_id()
    squares = differences = 0
    for row in range(y, y + len(image) - len(out) + 1):
        for k in range(6):
            step = np.int32(image[row, x + k]) - image[row, x + k + 1]
            differences += abs(step) // 3
            squares += step * step - 100 * step
    out[y, x] = differences * 1000 + squares


@pytest.mark.parametrize("rows", [1, 300])
def test_bytes_are_worked_in_16_bits_and_no_sum_wraps(device, rows):
    image = np.random.default_rng(0).choice(np.uint8([0, 1, 128, 254, 255]), (39 + rows, 206))
    out = np.zeros((40, 200), np.int64)
    with forced("short lanes"):
        lw.launch(compare_windows, out.shape, image, out, device=device)
        explanation = lw.explain(compare_windows, out.shape, image, out, device=device)
    assert "i16" in explanation.ir or "serial" in str(explanation)
    steps = -np.diff(image.astype(np.int64))
    terms = abs(steps) // 3 * 1000 + steps * steps - 100 * steps
    np.testing.assert_array_equal(out, np.lib.stride_tricks.sliding_window_view(terms, (rows, 6)).sum((2, 3)))
