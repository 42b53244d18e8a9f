"""A flat launch finds its rows, and what only a border needs stays there. Later launches may have other shapes."""

import numpy as np
import pytest
from conformance.support import assert_like_python
from testing_devices import compiled_as_if

import lanewise as lw

pytestmark = pytest.mark.skip_on("debug", reason="it has no passes")


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def explained(kernel, size, *arguments):
    return lw.explain(kernel, size, *arguments, device="cpu")


@lw.kernel
def by_divmod(x, out):
    rest, column = divmod(lw.global_id(0), x.shape[2])
    plane, row = divmod(rest, x.shape[1])
    out[plane, row, column] = x[plane, row, max(column - 1, 0)] - x[plane, (row + 1) % x.shape[1], column]


@lw.kernel
def by_products(x, out):
    i, (_, height, width) = lw.global_id(0), x.shape
    plane, row, column = i // (height * width), i // width % height, i % width
    out[plane, row, column] = x[plane, row, max(column - 1, 0)] - x[plane, (row + 1) % height, column]


@lw.kernel
def by_subtraction(x, out):
    i, (_, height, width) = lw.global_id(0), x.shape
    plane = i // (height * width)
    rest = i - plane * height * width
    row = rest // width
    column = rest - row * width
    out[plane, row, column] = x[plane, row, max(column - 1, 0)] - x[plane, (row + 1) % height, column]


@pytest.mark.parametrize("kernel", [by_divmod, by_products, by_subtraction])
def test_a_flat_id_becomes_the_axes_that_it_is_cut_into(device, kernel):
    x = floats(20, 30, 100)
    explanation = explained(kernel, x.size, x, x.copy())
    assert "ndim=3" in explanation.ir and "gather" not in str(explanation)
    for shape, missing in [((20, 30, 100), 0), ((20, 30, 100), 7), ((20, 30, 100), 100), ((1, 1, 5000), 0)]:
        x, out = floats(*shape), np.zeros(shape, np.float32)
        expected = np.concatenate([x[..., :1], x[..., :-1]], 2) - np.roll(x, -1, 1)
        expected.ravel()[x.size - missing :] = 0
        lw.launch(kernel, x.size - missing, x, out, device=device)
        np.testing.assert_array_equal(out, expected)


def test_a_fault_in_a_flat_launch_names_its_flat_id(device):
    @lw.kernel
    def pick(places, x, out, width):
        row, column = divmod(lw.global_id(0), width)
        out[row, column] = x[places[row, column]]

    places = np.zeros((90, 100), np.int32)
    places[61, 23] = 5
    assert "ndim=2" in explained(pick, 9000, places, floats(5), floats(90, 100), 100).ir
    with pytest.raises(IndexError, match="6123"):
        lw.launch(pick, 9000, places, floats(5), floats(90, 100), 100, device=device)
    with pytest.raises(ZeroDivisionError):
        lw.launch(pick, 9000, places, floats(6), floats(90, 100), 0, device=device)


def test_the_spans_of_a_transform_are_left_to_aligned_runs():
    @lw.kernel
    def butterfly(x, span, out):
        group, place = divmod(lw.global_id(0), span)
        out[lw.global_id(0)] = x[2 * span * group + place] + x[2 * span * group + place + span]

    explanation = explained(butterfly, 8192, floats(16384), 64, floats(8192))
    assert "ndim=1" in explanation.ir and "gather" not in str(explanation)


def mirrored(place, length):
    while place < 0 or place >= length:
        place = -place - 1 if place < 0 else 2 * length - 1 - place
    return place


@lw.kernel
def corners(x, out):
    row, column = lw.global_id()
    for step in range(-3, 4, 6):
        out[row, column] += x[mirrored(row + step, len(x)), mirrored(column - step, x.shape[1])]


def test_a_loop_that_mirrors_a_place_is_left_to_the_border(device):
    assert "gather" not in str(explained(corners, (90, 200), floats(90, 200), floats(90, 200)))
    for shape in [(90, 200), (2, 1), (40, 70)]:
        x, out = floats(*shape), np.zeros((90, 200), np.float32)
        padded = np.pad(x, [(3, 93 - shape[0]), (3, 203 - shape[1])], "symmetric")
        with compiled_as_if("large"):
            lw.launch(corners, out.shape, x, out, device=device)
        np.testing.assert_array_equal(out, padded[:90, 6:] + padded[6:, :200])


def spelled_borders(x, out):
    i = lw.global_id(0)
    out[i] = x[(i + len(x) - 1) % len(x)] + 2 * x[(i + 2) & 511] + 4 * x[abs(i - 3)] + 8 * x[511 - abs(509 - i)]


def test_masks_absolute_values_and_added_lengths_are_left_to_the_border(device):
    with compiled_as_if("large"):
        assert "gather" not in str(explained(lw.kernel(spelled_borders), 512, floats(512), floats(512)))
        assert_like_python(device, spelled_borders, 512, floats(512), floats(512))


@pytest.mark.parametrize("shift", [0, -1, 1003, -(2**61), 2**61, 2**63 - 100, -(2**63)])
def test_a_shift_of_any_size_is_reduced_before_the_lanes_add_it(device, shift):
    @lw.kernel
    def roll(x, shifts, out):
        i = lw.global_id(0)
        out[0, i], out[1, i] = x[(i + shifts[0] + 1) % len(x)], x[(shifts[0] - i) % len(x)]

    x, shifts, out, ids = floats(5000), np.int64([shift]), floats(2, 5000), np.arange(5000)
    lw.launch(roll, 5000, x, shifts, out, device=device)
    np.testing.assert_array_equal(out, [x[(ids + shifts + 1) % 5000], x[(shifts - ids) % 5000]])


@lw.kernel
def statistics(x, radius, out):
    row, column = lw.global_id()
    window = x[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1]
    out[row, column] = window.sum(), np.median(window)


def test_whole_windows_have_one_length_and_the_others_their_own(device):
    x, out = np.floor(floats(40, 120) * 100), floats(40, 120, 2)
    assert "gather" not in str(explained(statistics, x.shape, x, 1, out))
    lw.launch(statistics, x.shape, x, 1, out, device=device)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, constant_values=np.nan), (3, 3))
    np.testing.assert_array_equal(out, np.stack([f(windows, (2, 3)) for f in (np.nansum, np.nanmedian)], -1))


def shortened(x, out):
    row, column = lw.global_id()
    height, reach = min(3, len(x) - row), min(2, column, x.shape[1] - 1 - column)
    out[row, column] = x[row : row + height, column - reach : column + reach + 1].max()


def test_a_window_whose_length_is_clamped_is_whole_where_the_clamp_bites(device):
    with compiled_as_if("large"):
        assert "gather" not in str(explained(lw.kernel(shortened), (30, 70), floats(30, 70), floats(30, 70)))
        assert_like_python(device, shortened, (30, 70), floats(30, 70), floats(30, 70))
        assert_like_python(device, shortened, (2, 4), floats(2, 4), floats(2, 4))


def test_a_window_longer_than_its_array_is_never_whole(device):
    @lw.kernel
    def totals(x, length, out):
        i = lw.global_id(0)
        out[i] = x[i : i + length].sum()

    for size, length in [(5000, 30), (5000, 31), (20, 30), (5000, 0)]:
        x, out = np.arange(size), np.ones(5000, int)
        lw.launch(totals, 5000, x, length, out, device=device)
        assert out.tolist() == [x[i : i + length].sum() for i in range(5000)]
