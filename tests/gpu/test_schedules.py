"""Kernels that get one of the C target's schedules, against NumPy, and the PTX that shows that they do."""

import math
import re
import runpy

import numpy as np
import pytest
import testing_devices
from gpu.printing import generated, only_gpus, ptx_of

import lanewise as lw
from lanewise.drivers.base import Backend
from lanewise.transforms.options import Options

RANDOM = np.random.default_rng(7)


@pytest.fixture
def launch(compiled_device):
    def run(kernel, size, *arguments):
        with testing_devices.compiled_as_if("large"):
            lw.launch(lw.kernel(kernel), size, *arguments, device=compiled_device)

    return run


def ptx(kernel, size, *arguments, **limits):
    return ptx_of(generated(lw.kernel(kernel), size, *arguments, **limits))


def divide(x, divisor, out):
    i = lw.global_id(0)
    out[0, i], out[1, i] = x[i] // divisor, x[i] % divisor


@only_gpus
@pytest.mark.parametrize("dtype", [np.uint32, np.int32])
def test_division_by_a_scalar(compiled_device, dtype):
    kernel, limits = lw.kernel(divide), np.iinfo(dtype)
    near_powers = [sign * (2**power + step) for power in range(33) for step in (-1, 0, 1) for sign in (1, -1)]
    for divisor in {*near_powers, 7, 641, 1000, *RANDOM.integers(1, limits.max, 30).tolist()} - {0}:
        if limits.min <= divisor <= limits.max:
            multiples = np.array([0, 1, 2, limits.max // divisor, limits.min // divisor]) * divisor
            x = np.concatenate([multiples - 1, multiples, [limits.min, limits.max]]).astype(dtype)
            out = np.zeros((2, len(x)), dtype)
            lw.launch(kernel, len(x), x, dtype(divisor), out, device=compiled_device)
            with np.errstate(over="ignore"):
                np.testing.assert_array_equal(out, np.divmod(x, dtype(divisor)))


def test_division_by_a_scalar_is_a_multiplication():
    x = np.zeros(8, np.int32)
    assert not re.search(r"\b(div|rem)\.", ptx(divide, 8, x, np.int32(3), np.zeros((2, 8), np.int32)))


def exchange(keys, stride):
    i = lw.global_id(0)
    if i ^ stride > i:
        a, b = keys[i], keys[i ^ stride]
        if a > b:
            keys[i], keys[i ^ stride] = b, a


@only_gpus
@pytest.mark.parametrize("n", [512, 514, 638, 1000])
def test_spread_items_each_run_once(launch, n):
    def gather(x, places, out):
        row, i = lw.global_id()
        if places[i] % 3:
            out[row, i] += x[places[i]] + row

    x, places, out = RANDOM.integers(0, 99, 50), RANDOM.integers(0, 50, n), np.ones((5, n + 9), np.int64)
    expected = out.copy()
    expected[:, :n] += (x[places] + np.arange(5)[:, None]) * (places % 3 != 0)
    launch(gather, (5, n), x, places, out)
    np.testing.assert_array_equal(out, expected)


@only_gpus
def test_a_spread_item_reports_its_own_fault(launch):
    with pytest.raises(IndexError) as caught:
        launch(exchange, 1001, np.arange(1001), 1)
    assert caught.value.global_id == (1000,)


def test_short_items_are_spread_only_in_a_large_launch():
    keys = np.zeros(2**14, np.int32)
    assert generated(lw.kernel(exchange), len(keys), keys, 4).function.tile == (4,)
    assert generated(lw.kernel(exchange), len(keys), keys, 4, compute_units=100).function.tile == ()


def compare_bytes(a, b, out):
    i = lw.global_id(0)
    distance = squares = products = total = 0
    for k in range(13):
        distance += abs(np.int32(a[i, k]) - b[i + k])
    for k in range(13):
        difference = np.int32(a[i, k]) - b[i + k]
        squares += difference * difference
    for k in range(13):
        products += np.int32(a[i, k]) * b[i + k]
        total += np.int64(a[i, k])
    out[0, i], out[1, i], out[2, i], out[3, i] = distance, squares, products, total


@only_gpus
@pytest.mark.parametrize(
    "dtypes", [(np.uint8, np.uint8), (np.int8, np.int8), (np.uint8, np.int8), (np.int16, np.int16)]
)
@pytest.mark.parametrize("n", [100, 101])
def test_sums_over_bytes(launch, dtypes, n):
    a, b = (RANDOM.integers(-128, 128, shape).astype(t) for shape, t in zip([(n, 16), n + 12], dtypes, strict=True))
    out = np.zeros((4, n), np.int64)
    launch(compare_bytes, n, a, b, out)
    rows, windows = a[:, :13].astype(np.int64), np.lib.stride_tricks.sliding_window_view(b, 13)
    terms = [abs(rows - windows), (rows - windows) ** 2, rows * windows, rows]
    np.testing.assert_array_equal(out, np.sum(terms, axis=2))


def test_sums_over_bytes_take_four_at_a_time():
    n = 2**13
    code = ptx(compare_bytes, n, np.zeros((n, 16), np.uint8), np.zeros(n + 12, np.uint8), np.zeros((4, n), np.int64))
    assert "vabsdiff4" in code and code.count("dp4a") == 9


@only_gpus
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.float16])
def test_small_cells_move_as_words(launch, dtype):
    def reverse(x, out):
        i = lw.global_id(0)
        for k in range(16):
            out[i, k] = x[i, 15 - k]

    x = RANDOM.integers(-128, 128, (70, 16)).astype(dtype)
    launch(reverse, len(x), x, out := np.zeros_like(x))
    np.testing.assert_array_equal(out, x[:, ::-1])


def nearest_centre(features, centres, labels):
    i = lw.global_id(0)
    nearest, least = 0, 1 << 30
    for c in range(len(centres)):
        distance = 0
        for f in range(len(features)):
            distance += abs(features[f, i] - centres[c, f])
        if distance < least:
            nearest, least = c, distance
    labels[i] = nearest


@only_gpus
def test_passes_side_by_side_keep_their_order(launch):
    features, centres = RANDOM.integers(0, 2, (19, 90)), RANDOM.integers(0, 2, (23, 19))
    launch(nearest_centre, 90, features, centres, labels := np.zeros(90, np.int64))
    np.testing.assert_array_equal(labels, abs(features - centres[:, :, None]).sum(axis=1).argmin(axis=0))


@only_gpus
def test_one_huge_angle_among_ordinary_ones(launch):
    def waves(scales, angles, out):
        i = lw.global_id(0)
        for k in range(len(angles)):
            out[k, i] = math.sin(scales[i] * angles[k]) + 2 * math.cos(scales[i] * angles[k])

    scales, angles = np.float32([1, 2, 1e-9, 0.5]), RANDOM.random(43, np.float32)
    angles[::5] *= 1e9
    launch(waves, 4, scales, angles, out := np.zeros((43, 4), np.float32))
    exact = np.float64(angles[:, None] * scales)
    np.testing.assert_allclose(out, np.sin(exact) + 2 * np.cos(exact), rtol=0, atol=1e-6)


def normalise(x):
    i = lw.global_id(0)
    total = 0
    for j in range(x.shape[1]):
        total += x[i, j]
    for j in range(x.shape[1]):
        x[i, j] = 3 * x[i, j] - total


@only_gpus
@pytest.mark.parametrize("length", [1100, 1103])
def test_a_few_long_rows(compiled_device, length):
    x = RANDOM.integers(0, 99, (20, length), np.int32)
    expected = 3 * x - x.sum(axis=1, keepdims=True)
    lw.launch(lw.kernel(normalise), len(x), x, device=compiled_device)
    np.testing.assert_array_equal(x, expected)


def test_a_few_long_rows_keep_many_loads_in_flight():
    code = ptx(normalise, 1024, np.zeros((1024, 1024), np.int32), compute_units=100)
    assert code.count("ld.global.v4") == 16  # Those of the sum. A team shares the other loop.


def test_a_long_private_array_needs_no_memory_if_its_loops_are_counted():
    def lagged(x):
        i = lw.global_id(0)
        w = lw.private_array(100, np.int32)
        for t in range(100):
            w[t] = x[i] + t if t < 3 else w[t - 3] * w[t - 1] + t
        x[i] = w[99]

    assert ".local" not in ptx(lagged, 8, np.zeros(8, np.int32))


def power_sums(x, places, out):
    i = lw.global_id(0)
    sums = lw.private_array(4, np.int64)
    for j in range(len(x)):
        for k in range(4):
            sums[k] += x[j] * k
        sums[places[i]] += sums[3 - places[i]] & 7
    for k in range(4):
        out[i, k] = sums[k]


@only_gpus
def test_a_short_private_array_with_an_index_from_memory(launch):
    x, places, expected = RANDOM.integers(0, 99, 30), np.arange(4), np.zeros((4, 4), np.int64)
    for value in x:
        expected += value * places
        expected[places, places] += expected[places, 3 - places] & 7
    launch(power_sums, 4, x, places, out := np.zeros_like(expected))
    np.testing.assert_array_equal(out, expected)


def test_a_short_private_array_stays_in_registers():
    assert ".local" not in ptx(power_sums, 4, np.arange(30), np.arange(4), np.zeros((4, 4), np.int64))


def test_a_kernel_of_lookups_takes_large_blocks():
    def look_up(table, rows, out):
        i = lw.global_id(0)
        total = 0
        for k in range(32):
            total += table[rows[i], k]
        out[i] = total

    rows = np.zeros(2**13, np.int32)
    kernel = generated(lw.kernel(look_up), len(rows), np.zeros((99, 32), np.int32), rows, rows.copy())
    assert kernel.schedule == "1 work-item on each thread, in blocks of up to 1024"


def test_a_cpu_that_puts_items_in_lanes_gets_no_tile():
    keys = np.zeros(2**14, np.int32)
    assert generated(lw.kernel(exchange), len(keys), keys, 4, dialect="opencl", items_in_lanes=True).function.tile == ()


@only_gpus
def test_a_kernel_with_many_checks_names_the_one_that_fails(compiled_device, tmp_path):
    lines = "".join(f"    x[0] += x[places[i] + {k}]\n" for k in range(70))
    (path := tmp_path / "many.py").write_text(f"def many(x, places):\n    i = lw.global_id(0)\n{lines}")
    kernel = lw.kernel(runpy.run_path(str(path), {"lw": lw})["many"])
    with pytest.raises(IndexError, match="index 70 is out of bounds") as caught:
        lw.launch(kernel, 1, np.zeros(70), np.int32([3]), device=compiled_device)
    assert caught.value.lineno == 3 + 67


def scatter_photons(start, out):
    i = lw.global_id(0)
    draws = 0
    for photon in range(9):
        depth = np.float32(start(photon))
        while 0 <= depth < 3:
            depth += np.float32(lw.random.normal(photon, i, draws))
            draws += 1
    out[i] = draws


def test_threads_do_not_wait_in_nested_loops_with_long_passes(launch):
    def at_the_surface(photon):
        return 0.5

    found, expected = np.zeros((2, 300), int)
    assert "not wait" in generated(lw.kernel(scatter_photons), 300, at_the_surface, found).schedule
    launch(scatter_photons, 300, at_the_surface, found)
    lw.launch(lw.kernel(scatter_photons), 300, at_the_surface, expected, device="debug")
    np.testing.assert_array_equal(found, expected)


def test_threads_stay_in_step_for_short_passes_and_for_shared_loads():
    def longest_run(out):
        i = lw.global_id(0)
        for k in range(len(out)):
            n = i + k
            while n & 1:
                n >>= 1
            out[i] = max(out[i], n)

    out, depths = np.zeros(300, int), np.broadcast_to(RANDOM.random(9), 9)
    assert "not wait" not in generated(lw.kernel(longest_run), 300, out).schedule
    assert "not wait" not in generated(lw.kernel(scatter_photons), 300, lambda photon: depths[photon], out).schedule


def window_means(x, radius, out):
    row, column = lw.global_id()
    out[row, column] = x[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1].mean()


def test_a_window_that_only_its_array_bounds_gets_no_team_and_no_scratch():
    x = np.zeros((512, 512), np.float32)
    assert not generated(lw.kernel(window_means), x.shape, x, np.int32(2), x.copy()).function.group_size


@only_gpus
def test_sums_that_go_a_column_at_a_time_have_the_same_bits(compiled_device, monkeypatch):
    monkeypatch.setattr(Backend, "options", Options(without=("teams",)))
    x, (found, expected) = RANDOM.random((50, 60)), np.zeros((2, 50, 60))
    for out, device in ((found, compiled_device), (expected, "cpu")):
        lw.launch(lw.kernel(window_means), x.shape, x, np.int32(20), out, device=device)
    np.testing.assert_array_equal(found, expected)
