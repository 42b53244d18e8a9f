"""Launches that are large enough for tiles, interiors, wide gangs and tables, at ragged sizes, against NumPy."""

import math

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.skip_on("debug", reason="it runs no passes")
HEIGHT, WIDTH = 71, 211


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def random_bytes(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def launched(kernel, size, *args, out, device, **options):
    lw.launch(kernel, size, *args, out, device=device, **options)
    return out


@lw.kernel
def clamped_filter(image, weights, out):
    y, x = lw.global_id()
    height, width = image.shape
    total = 0.0
    for dy in range(weights.shape[0]):
        for dx in range(weights.shape[1]):
            row, column = min(max(y + dy - 2, 0), height - 1), min(max(x + dx - 1, 0), width - 1)
            total += weights[dy, dx] * image[row, column]
    out[y, x] = total


def test_a_filter_with_clamped_borders(device):
    image, weights = random_floats(HEIGHT, WIDTH), random_floats(5, 3, seed=1)
    padded, expected = np.pad(image, ((2, 2), (1, 1)), "edge"), np.zeros_like(image)
    for (dy, dx), weight in np.ndenumerate(weights):
        expected += weight * padded[dy : dy + HEIGHT, dx : dx + WIDTH]
    out = launched(clamped_filter, image.shape, image, weights, out=np.zeros_like(image), device=device)
    np.testing.assert_array_equal(out, expected)


@lw.kernel
def wrapped_difference(cells, out):
    y, x = lw.global_id()
    height, width = cells.shape
    above, below = int(cells[(y - 1) % height, x]), int(cells[(y + 1) % height, x])
    out[y, x] = above + below - int(cells[y, (x - 2) % width]) - int(cells[y, (x + 1) % width])


def test_neighbours_that_wrap_round(device):
    cells = random_bytes(HEIGHT, WIDTH)
    wide = cells.astype(np.int16)
    expected = np.roll(wide, 1, 0) + np.roll(wide, -1, 0) - np.roll(wide, 2, 1) - np.roll(wide, -1, 1)
    out = launched(wrapped_difference, cells.shape, cells, out=np.zeros_like(wide), device=device)
    np.testing.assert_array_equal(out, expected)


@lw.kernel
def recolour(image, table, out):
    y, x, channel = lw.global_id()
    out[y, x, channel] = table[image[y, x, channel]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_a_small_array_as_a_table_for_interleaved_channels(device, dtype):
    image, table = random_bytes(HEIGHT, WIDTH, 3), (random_floats(256) * 256).astype(dtype)
    out = launched(recolour, image.shape, image, table, out=np.zeros(image.shape, dtype), device=device)
    np.testing.assert_array_equal(out, table[image])


@lw.kernel
def transpose(a, out):
    i, j = lw.global_id()
    out[i, j] = a[j, i]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_transposition(device, dtype):
    a = random_bytes(WIDTH, HEIGHT).astype(dtype)
    out = launched(transpose, a.T.shape, a, out=np.zeros(a.T.shape, dtype), device=device)
    np.testing.assert_array_equal(out, a.T)


@lw.kernel
def distances(points, centres, out):
    i = lw.global_id(0)
    for k in range(len(centres)):
        total = 0.0
        for j in range(points.shape[1]):
            total += abs(points[i, j] - centres[k, j])
        out[k, i] = total


@pytest.mark.parametrize("length", [11, 39])
def test_each_item_walks_its_own_row(device, length):
    points, centres = random_floats(613, length), random_floats(19, length, seed=1)
    expected = np.abs(points - centres[:, None]).cumsum(axis=2)[..., -1]
    out = launched(distances, len(points), points, centres, out=np.zeros_like(expected), device=device)
    np.testing.assert_array_equal(out, expected)


@lw.kernel
def scaled_by_far_cell(table, far, passes, out):
    i = lw.global_id(0)
    for _ in range(passes[i]):
        out[i] += table[far[i]]


def test_a_load_in_a_loop_that_makes_no_pass_is_not_made(device):
    table, passes = np.arange(5000), np.arange(999) % 3
    far = np.where(passes > 0, np.arange(999) * 5, 2**40)
    out = launched(scaled_by_far_cell, 999, table, far, passes, out=np.zeros(999, np.int64), device=device)
    np.testing.assert_array_equal(out, passes * np.arange(999) * 5)


@lw.kernel
def flat_shift(a, out):
    y, x = divmod(lw.global_id(0), out.shape[1])
    out[y, x] = a[y + 1, x + 2] + a[y, 0]


def test_rows_and_columns_from_a_flat_id(device):
    a, out = random_floats(HEIGHT + 1, WIDTH + 2), np.zeros((HEIGHT, WIDTH), np.float32)
    launched(flat_shift, out.size, a, out=out, device=device)
    np.testing.assert_array_equal(out, a[1:, 2:] + a[:-1, :1])


@lw.kernel
def cell_of(x, out):
    i = lw.global_id(0)
    cell = math.floor(x[i])
    out[0, i], out[1, i] = cell & 255, min(max(cell, -3), out.shape[1])


def test_a_float_far_outside_32_bits_keeps_its_low_bits(device):
    x = (random_floats(4099) - 0.5) * 2.0 ** (np.arange(4099) // 70)
    cells = np.floor(x).astype(np.int64)
    out = launched(cell_of, len(x), x, out=np.zeros((2, len(x)), np.int64), device=device)
    np.testing.assert_array_equal(out, [cells & 255, cells.clip(-3, len(x))])


@lw.kernel
def divide(x, y, shared, out):
    i = lw.global_id(0)
    out[0, i], out[1, i] = divmod(x[i], y[i])
    out[2, i], out[3, i] = divmod(x[i], shared)


@pytest.mark.parametrize("dtype", [np.uint32, np.int64, np.uint64])
def test_division_at_and_beside_exact_multiples(device, dtype):
    random, limits, count = np.random.default_rng(0), np.iinfo(dtype), 4500
    shifts = random.integers(0, limits.bits - 1, count).astype(dtype)
    y = random.integers(limits.min, limits.max, count, dtype) >> shifts | dtype(1)
    for shared in (dtype(1), dtype(3), dtype(1_000_003), dtype(limits.max)):
        x = random.integers(limits.min, limits.max, count, dtype, endpoint=True)
        divisors = np.where(np.arange(count) % 2, y, shared)
        x = x // divisors * divisors - (np.arange(count) % 3 == 0).astype(dtype)
        out = launched(divide, count, x, y, shared, out=np.zeros((4, count), dtype), device=device)
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(out, [*np.divmod(x, y), *np.divmod(x, shared)])


@lw.kernel
def double(x, out):
    out[lw.global_id(0)] = 2 * x[lw.global_id(0)]


@pytest.mark.parametrize("skipped", [0, 1])
def test_an_output_too_large_for_the_caches(device, skipped):
    x = np.arange(2**23 + 5, dtype=np.int32)
    whole = np.full(len(x) + 2, -1, np.int32)
    out = launched(double, len(x), x, out=whole[skipped : skipped + len(x)], device=device)
    assert (out == 2 * x).all() and (whole == -1).sum() == 2


@lw.kernel
def last_scratch(passes, out):
    i = lw.global_id(0)
    step = 0
    while True:
        scratch = lw.private_array(3, np.int32)
        scratch[step % 3] = step + 1
        if step >= passes[i]:
            break
        step += 1
    out[i] = scratch[0] + scratch[1] + scratch[2]


def test_a_private_array_outlives_the_loop_that_others_stay_in(device):
    passes = np.arange(70) % 7
    out = launched(last_scratch, 70, passes, out=np.zeros(70, np.int32), device=device)
    np.testing.assert_array_equal(out, passes + 1)
