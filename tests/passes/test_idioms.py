"""Loops and look-ups that have a pass of their own get it, and give what NumPy gives, at their edges too."""

import math
import re

import numpy as np
import pytest
from conformance.support import assert_like_python, assert_same_bits, guarded, run_in_python
from testing_devices import compiled_as_if

import lanewise as lw

pytestmark = pytest.mark.skip_on("debug", reason="it has no passes")
only_cpu = pytest.mark.skip_on("debug", "opencl", "cuda", reason="these are the CPU's passes")


def floats(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def explained(kernel, size, *arguments):
    return lw.explain(kernel, size, *arguments, device="cpu")


@lw.kernel
def products(a, b, c):
    i = lw.global_id(0)
    for k in range(a.shape[1]):
        for j in range(b.shape[1]):
            c[i, j] += a[i, k] * b[k, j]


def test_lanes_share_a_plain_loop_along_a_row(compiled_device):
    a, b, c = floats(90, 20), floats(20, 301, seed=1), np.zeros((90, 301), np.float32)
    assert "spread over" in str(explained(products, 90, a, b, c))
    lw.launch(products, 90, a, b, c, device=compiled_device)
    assert_same_bits(c, sum(a[:, k, None] * b[k] for k in range(20)))


@lw.kernel
def shift(x, out):
    i = lw.global_id(0)
    for j in range(1, x.shape[1]):
        out[i, j] = x[i, j - 1] + 1


def test_passes_that_meet_through_another_argument_stay_in_order(compiled_device):
    x, out = np.zeros((2, 100, 200), np.int32)
    assert "spread over" in str(explained(shift, 100, x, out))
    lw.launch(shift, 100, x, out, device=compiled_device)
    assert (out[:, 1:] == 1).all()
    lw.launch(shift, 100, x, x, device=compiled_device)
    assert (x == np.arange(200)).all()


@lw.kernel
def running_shares(x, out):
    i = lw.global_id(0)
    total = np.float32(0)
    for j in range(x.shape[1]):
        total += x[i, j]
        out[i, j] = total
    for j in range(x.shape[1]):
        out[i, j] /= total


def test_an_item_keeps_one_lane_where_a_long_loop_must_store_in_order(compiled_device):
    x, out = floats(90, 301), np.zeros((90, 301), np.float32)
    assert "spread over" not in str(explained(running_shares, 90, x, out))
    lw.launch(running_shares, 90, x, out, device=compiled_device)
    assert_same_bits(out, x.cumsum(1) / x.cumsum(1)[:, -1:])


@lw.kernel
def label(starts, x, out):
    i = lw.global_id(0)
    for j in range(starts[i], starts[i + 1]):
        value = x[j + 1]
        out[j] = value + np.float32(i)


def test_a_shared_loop_faults_where_python_does(compiled_device):
    lengths = np.arange(600) % 150
    starts = np.cumsum([0, *lengths])
    x, out = floats(starts[-1] + 1), np.zeros(starts[-1], np.float32)
    assert "spread over" in str(explained(label, 600, starts, x, out))
    lw.launch(label, 600, starts, x, out, device=compiled_device)
    assert_same_bits(out, x[1:] + np.repeat(np.arange(600), lengths).astype(np.float32))
    with pytest.raises(IndexError, match=f"index {len(out) - 9} is out of bounds for out") as caught:
        lw.launch(label, 600, starts, x[:-5], guarded(out[:-9]), device=compiled_device)
    assert caught.value.global_id == (599,)


def clamp(k, length):
    return min(max(k, 0), length - 1)


@lw.kernel
def sample(image, places, totals):
    y, x = lw.global_id()
    row, column = (math.floor(place) for place in places[y, x])
    left, right = clamp(column, image.shape[1]), clamp(column + 1, image.shape[1])
    for k in range(y % 3 + x % 2):
        line = image[clamp(row + k, len(image))]
        totals[0, y, x] = line[left] - 2 * line[right]
    totals[1, y, x] = column % 1000


@only_cpu
def test_a_huge_place_starts_again_in_the_general_body(device):
    image, places = guarded(floats(50, 60)), floats(41, 43, 2, seed=1) * 70 - 5
    places[::7, ::5, 1], places[3, :, 0] = 3e12, -(2.0**30)
    found, expected = np.zeros((2, 2, 41, 43), np.float32)
    assert "near zero" in explained(sample, (41, 43), image, places, found).ir
    lw.launch(sample, (41, 43), image, places, found, device=device)
    run_in_python(sample.__wrapped__, (41, 43), image, places, expected)
    assert_same_bits(found, expected)


@lw.kernel
def count_twice(x, counts):
    i = lw.global_id(0)
    counts[i] += int(x[i]) % 7
    counts[i] += int(x[i] * 1e9) % 5


@only_cpu
def test_no_item_starts_again_after_it_has_changed_what_it_reads(device):
    x, counts = floats(5000) * 9, np.ones(5000, np.int64)
    lw.launch(count_twice, 5000, x, counts, device=device)
    assert (counts == 1 + np.int64(x) % 7 + np.int64(x * np.float32(1e9)) % 5).all()


@lw.kernel
def resize(x, scale, out):
    i = lw.global_id(0)
    out[i] = x[min(int(np.float32(i) * scale), len(x) - 1)]


@only_cpu
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_near_lanes_read_nothing_past_the_last_page(device, dtype):
    x, out = guarded((floats(3000) * 255).astype(dtype)), np.zeros(5000, dtype)
    for scale in np.float32([0.7, 2, 2.2]):
        lw.launch(resize, 5000, x, scale, out, device=device)
        assert_same_bits(out, x[np.minimum(np.int64(np.arange(5000, dtype=np.float32) * scale), 2999)])


@lw.kernel
def own_cell(cells, starts, x, out):
    i = lw.global_id(0)
    total = np.float32(0)
    for j in range(starts[cells[i]], starts[cells[i] + 1]):
        total += abs(x[j] - x[i])
    out[i] = total


@only_cpu
def test_lanes_in_one_cell_share_its_loads(device):
    sizes = np.random.default_rng(0).choice([0, 1, 1, 2, 9, 40], 90)
    cells, starts = np.repeat(np.arange(90), sizes), np.cumsum([0, *sizes])
    x, (found, expected) = floats(len(cells)), np.zeros((2, len(cells)), np.float32)
    assert "uniform load of x" in str(explained(own_cell, len(x), cells, starts, x, found))
    lw.launch(own_cell, len(x), cells, starts, x, found, device=device)
    run_in_python(own_cell.__wrapped__, len(x), cells, starts, x, expected)
    assert_same_bits(found, expected)


@lw.kernel
def matches(words, letters, out):
    i = lw.global_id(0)
    total = 0
    for letter in letters:
        for k in range(words.shape[1]):
            total = total * 3 % 1009 + (words[i, k] == letter)
    out[i] = total


@only_cpu
@pytest.mark.parametrize("length", [27, 40])
def test_a_row_that_is_read_again_is_copied_once(device, length):
    words, letters = np.uint8(floats(600, length) * 20), np.arange(20, dtype=np.uint8)
    found, expected = np.zeros((2, 600), np.int64)
    assert "private @row" in explained(matches, 600, words, letters, found).ir
    lw.launch(matches, 600, words, letters, found, device=device)
    for letter in letters:
        for column in words.T:
            expected = expected * 3 % 1009 + (column == letter)
    assert (found == expected).all()


@lw.kernel
def standardise(x, out):
    i = lw.global_id(0)
    out[i] = (x[i] - x[i].mean()) / x[i].std()


@only_cpu
@pytest.mark.parametrize("columns", [slice(None), slice(1, None)])
def test_a_whole_plane_is_one_run_of_cells(device, columns):
    x = floats(70, 40, 50)[..., columns]
    out = np.zeros_like(x)
    assert ("gather" in str(explained(standardise, 70, x, out))) == (not x.flags.c_contiguous)
    lw.launch(standardise, 70, x, out, device=device)
    np.testing.assert_allclose(out, (x - x.mean((1, 2), keepdims=True)) / x.std((1, 2), keepdims=True), atol=1e-5)


@lw.kernel
def sum_twice(x, y, out):
    i = lw.global_id(0)
    first = x[i].sum()
    y[i, 0] += 1
    out[i] = x[i].sum() - first


def test_a_sum_is_made_again_after_a_store_that_may_change_it(compiled_device):
    x, y, out = np.ones((600, 40), np.int32), np.ones((600, 40), np.int32), np.zeros(600, np.int32)
    for other, difference in (y, 0), (x, 1):
        lw.launch(sum_twice, 600, x, other, out, device=compiled_device)
        assert (out == difference).all()


@lw.kernel
def window_sums(x, n, out):
    i, j = lw.global_id()
    out[i, j] = (x[i : i + n, j : j + n] * 2).sum()


def test_a_window_has_one_length_only_where_it_stays_inside(compiled_device):
    x, out = np.int32(floats(90, 90) * 99), np.zeros((70, 70), np.int32)
    assert "gather" not in str(explained(window_sums, out.shape, x, 19, out))
    for n in 19, 21, 22, 0:
        lw.launch(window_sums, out.shape, x, n, out, device=compiled_device)
        assert out.tolist() == [[2 * x[i : i + n, j : j + n].sum() for j in range(70)] for i in range(70)]


@lw.kernel
def powers(m, x, steps, out):
    i = lw.global_id(0)
    v = m @ x[i]
    for _ in range(steps):
        v = m @ v
    out[i] = v


@pytest.mark.parametrize("length", [24, 130])
def test_products_with_an_items_own_row_and_a_loops_state(compiled_device, length):
    m, x = np.int64(floats(length, length) * 9), np.int64(floats(600, length, seed=1) * 9)
    for steps in 0, 3:
        lw.launch(powers, 600, m, x, steps, out := np.zeros_like(x), device=compiled_device)
        assert (out == x @ np.linalg.matrix_power(m, steps + 1).T).all()


@lw.kernel
def add_rows(x, out):
    k, width = lw.global_id(0), out.shape[1]
    out[k // width, k % width] += x[k].sum()


def test_an_update_at_a_flat_place(compiled_device):
    x, out = np.int32(floats(600, 40) * 9), np.ones((20, 30), np.int64)
    lw.launch(add_rows, 600, x, out, device=compiled_device)
    assert (out.ravel() == 1 + x.sum(axis=1)).all()


@lw.kernel
def classify(x, before, out):
    i = lw.global_id(0)
    if x[i] > 0.7:
        out[i] = before[i]
    elif x[i] > 0.4:
        out[i] = before[i] // 2
    elif x[i] > 0.1:
        out[i] += 1


def test_the_sides_of_a_branch_share_one_store(compiled_device):
    arguments = floats(5000), np.arange(5000, dtype=np.int32), np.full(5000, 7, np.int32)
    assert explained(classify, 5000, *arguments).ir.count("store[@out]") == 1
    assert_like_python(compiled_device, classify.__wrapped__, 5000, *arguments)


@lw.kernel
def shifted_where(x, wanted, out):
    i = lw.global_id(0)
    total = np.float32(0)
    for k in range(len(out) // 1000):
        if wanted[i] and i + 3 < len(x):
            total += x[i + 3] * k
            out[i] += total


@pytest.mark.parametrize("spare", [3, 2, -60])
@pytest.mark.parametrize("at_end", [False, True])
def test_a_guarded_load_stays_inside_its_array(compiled_device, spare, at_end):
    x, wanted = guarded(floats(4096 + spare), at_end), floats(4096, seed=1) < 0.5
    assert_like_python(compiled_device, shifted_where.__wrapped__, 4096, x, wanted, floats(4096, seed=2))


@lw.kernel
def pulls(x, out):
    i = lw.global_id(0)
    total = np.float32(0)
    for j in range(len(x)):
        if i == j:
            continue
        gap = x[j] - x[i]
        if abs(gap) >= 0.01:
            continue
        total += 1 / gap
    out[i] = total


def test_a_loop_over_the_others_loads_its_own_element_once(compiled_device):
    x, out = floats(530), np.zeros(530, np.float32)
    before, loop = explained(pulls, 530, x, out).ir.split(" = loop")
    assert before.count("load[@x]") == loop.count("load[@x]") == 1
    assert_like_python(compiled_device, pulls.__wrapped__, 530, x, out)


@lw.kernel
def inversions(x, out):
    i = lw.global_id(0)
    later = earlier = np.float32(0)
    for j in range(i + 1, len(x) - 9):
        later += x[j] * x[i]
    for j in range(5, i):
        earlier -= x[j] * x[i]
    out[i] = later, earlier


def test_triangular_loops_keep_their_order(compiled_device):
    x, out = floats(531), np.zeros((531, 2), np.float32)
    assert explained(inversions, 531, x, out).ir.count("leader") == 2
    assert_like_python(compiled_device, inversions.__wrapped__, 531, x, out)


@lw.kernel
def keep_the_near(lists, counts, x, kept, totals):
    i = lw.global_id(0)
    found, total = 0, np.float32(0)
    for j in lists[: counts[i], i]:
        total = total * np.float32(0.5) + x[j]
        if x[j] < x[i]:
            kept[i, found] = j
            found += 1
    totals[i] = total + np.float32(found)


def padded_lists(shortest, room=40):
    random = np.random.default_rng(0)
    lists, counts = random.integers(531, size=(40, 531), dtype=np.int32), random.integers(shortest, 41, 531)
    return lists, counts, floats(531), np.zeros((531, room), np.int32), np.zeros(531, np.float32)


@pytest.mark.parametrize("shortest", [0, 30, 40])
def test_padded_lists_keep_their_order(compiled_device, shortest):
    with compiled_as_if("large"):
        assert_like_python(compiled_device, keep_the_near.__wrapped__, 531, *padded_lists(shortest))
        with pytest.raises(IndexError, match=r"index \(\d+, 35\)"):
            lw.launch(keep_the_near, 531, *padded_lists(shortest, room=35), device=compiled_device)


def test_padded_lists_share_their_first_passes_and_count_in_32_bits():
    lists, counts, *rest = padded_lists(30)
    arguments = np.tile(lists, 200), np.tile(counts, 200), *(np.concatenate([each] * 200) for each in rest)
    ir = explained(keep_the_near, 200 * 531, *arguments).ir
    assert ir.count("least") == 1 and set(re.findall(r" as \(.*%found\.\d+: (\w+)", ir)) == {"i32"}


def shift_then_store(x, out):
    i, best = lw.global_id(0), lw.private_array(6, np.float32)
    for value in x[:, i]:
        if value > best[-1]:
            place = 4
            while place >= 0 and best[place] < value:
                best[place + 1] = best[place]
                place -= 1
            best[place + 1] = value
    for place in range(6):
        out[i, place] = best[place]


def swap_upwards(x, out):
    i, best = lw.global_id(0), lw.private_array(6, np.float32)
    for value in x[:, i]:
        if value > best[-1]:
            best[-1], place = value, 5
            while place > 0 and best[place - 1] < best[place]:
                best[place - 1], best[place] = best[place], best[place - 1]
                place -= 1
    for place in range(6):
        out[i, place] = best[place]


@only_cpu
@pytest.mark.parametrize("function", [shift_then_store, swap_upwards])
def test_an_insertion_into_a_short_list_is_selects_of_registers(device, function):
    kernel, x, out = lw.kernel(function), np.round(floats(50, 1000), 2), floats(1000, 6)
    lw.launch(kernel, 1000, x, out, device=device)
    np.testing.assert_array_equal(out, np.sort(x.T)[:, :-7:-1])
    ir = explained(kernel, 1000, x, out).ir
    assert "private" not in ir and "at most 0" not in ir


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("limit", [2.0, 0.1, 3.0, 12345.678])
def test_a_root_is_compared_by_its_square(compiled_device, dtype, limit):
    @lw.kernel
    def compare(x, out):
        i = lw.global_id(0)
        root = np.sqrt(x[i])
        out[i] = root < limit, root <= limit, root > limit, root >= limit, abs(x[i] ** 0.5 * 1j) < limit

    square = dtype(limit) * dtype(limit)
    x = np.r_[square + np.arange(-9, 10) * np.spacing(square) / 2, 0, -0.0, -1, np.inf, -np.inf, np.nan].astype(dtype)
    out = np.zeros((len(x), 5), bool)
    lw.launch(compare, len(x), x, out, device=compiled_device)
    with np.errstate(invalid="ignore"):
        root = np.sqrt(x)
    assert_same_bits(out[:, :4], np.c_[root < limit, root <= limit, root > limit, root >= limit])
    assert_same_bits(out[:, 4], root < limit)


def test_the_escape_test_of_a_fractal_takes_no_root():
    @lw.kernel
    def is_inside(z, out):
        i = lw.global_id(0)
        out[i] = abs(z[i]) < 2

    z = np.array([0, 2, 2j, 1.9999999999999998, 1e-200j, 1e200, complex(np.inf, np.nan), complex(np.nan, 1), 1 + 1j])
    out = np.zeros(len(z), bool)
    assert not re.search(r"^  \S.* = sqrt", explained(is_inside, len(z), z, out).ir, re.MULTILINE)
    lw.launch(is_inside, len(z), z, out)
    assert_same_bits(out, abs(z) < 2)


@lw.kernel
def corners(points, chosen, out):
    i = lw.global_id(0)
    out[i] = points[chosen[i]].sum()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_gather_of_three_cells_takes_a_fourth_only_from_the_same_page(compiled_device, dtype):
    chosen, out = np.arange(5000) % 700, np.zeros(5000, dtype)
    points = guarded(np.arange(2103, dtype=dtype).reshape(-1, 3), True)
    for rows in (points[:-1], points[1:], points[:-1][::-1], points[:0:-1]):
        lw.launch(corners, 5000, rows, chosen, out, device=compiled_device)
        assert_same_bits(out, rows[chosen].sum(1))


@lw.kernel
def brightness(pixels, out):
    i = lw.global_id(0)
    out[i] = np.float32(pixels[i, 0]) + np.float32(pixels[i, -1]) / 2


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 4), (np.int8, 2), (np.int16, 2)])
@pytest.mark.parametrize("at_end", [False, True])
def test_channels_that_fill_a_word_are_read_within_their_array(compiled_device, dtype, channels, at_end):
    pixels = guarded(np.random.default_rng(0).integers(-999, 999, (4096, channels)).astype(dtype), at_end)
    assert_like_python(compiled_device, brightness.__wrapped__, 4096, pixels, np.zeros(4096, np.float32))


@lw.kernel
def bracket(limits, x, out):
    i = lw.global_id(0)
    for k in range(6):
        if x[i + k] < limits[k]:
            out[i] = k
            return
    out[i] = -1


@only_cpu
def test_a_short_search_is_straight_only_where_all_its_loads_exist(compiled_device):
    limits, x, out = np.float32([0.1, 0.2, 0.3, 0.4, 2, 2]), floats(4096 + 5), np.zeros(4096, np.int32)
    assert "loop" not in explained(bracket, 4096, limits, x, out).ir
    for own in ((limits, x), (guarded(limits[:5], True), guarded(x[:-1], True))):
        assert_like_python(compiled_device, bracket.__wrapped__, 4096, *own, out)
