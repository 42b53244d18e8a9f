"""The passes do their job, seen through `lw.explain`; and what they assumed of one launch is tested at the next."""

import itertools
import math

import numpy as np
import pytest
from gpu.printing import generated, ptx_of

import lanewise as lw

SIDE = 128


def explained(function, size, *args, **options):
    return lw.explain(lw.kernel(function), size, *args, device="cpu", **options)


def square():
    return np.zeros((SIDE, SIDE), np.float32)


def guarded_neighbours(a, out):
    y, x = lw.global_id()
    if 0 < y < a.shape[0] - 1 and x + 1 < a.shape[1]:
        out[y, x] = a[y - 1, x] + a[y + 1, x + 1]


def clamped_float(a, out):
    y, x = lw.global_id()
    out[y, x] = a[y, min(max(math.floor(a[y, x]), 0), a.shape[1] - 1)]


def binary_search(a, out):
    y, x = lw.global_id()
    low, high = 0, a.shape[1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if a[y, middle] < a[y, x] else (low, middle)
    out[y, x] = low


def best_column(a, out):
    y, x = lw.global_id()
    best = 0
    for k in range(a.shape[1]):
        if a[y, k] > a[x, k]:
            best = k
    out[y, x] = a[y, best]


def stepped_tiles(a, out):
    y, x = lw.global_id()
    for base in range(0, a.shape[1], 16):
        out[y, x] += a[y, base + x % 16]


def counting_down(a, out):
    y, x = lw.global_id()
    k = x
    while k > 0 and a[y, k - 1] > a[y, x]:
        k -= 1
    out[y, x] = a[y, k]


@pytest.mark.parametrize(
    "function", [guarded_neighbours, clamped_float, binary_search, best_column, stepped_tiles, counting_down]
)
def test_checks_that_cannot_fail_are_gone(function):
    assert "IndexError" not in explained(function, (SIDE, SIDE), square(), square()).ir


def test_a_check_on_data_stays():
    def take(a, places, out):
        out[lw.global_id(0)] = a[places[lw.global_id(0)]]

    assert "check stayed" in str(explained(take, SIDE, np.zeros(SIDE), np.zeros(SIDE, np.int32), np.zeros(SIDE)))


def test_rows_share_their_loads_away_from_clamped_borders():
    def blur(a, out):
        y, x = lw.global_id()
        out[y, x] = a[max(y - 1, 0), x] + a[y, x] + a[min(y + 1, a.shape[0] - 1), x]

    ir = explained(blur, (SIDE, SIDE), square(), square()).ir
    assert ir.count("load[") == ir.count("store[") + 2 > 3
    assert " max" not in ir and " min" not in ir


def test_lanes_follow_the_contiguous_axis_of_column_major_arrays():
    def copy(a, out):
        out[lw.global_id()] = a[lw.global_id()]

    text = str(explained(copy, (SIDE, SIDE), square().T, square().T))
    assert "contiguous load" in text and "contiguous store" in text


def test_python_ints_that_vary_are_narrowed():
    def digits(x, out):
        out[lw.global_id(0)] = (int(x[lw.global_id(0)]) * 3 + 1) // 10

    lines = explained(digits, SIDE, np.zeros(SIDE, np.uint16), np.zeros(SIDE, np.int32)).ir.splitlines()
    assert [line.split()[1] for line in lines if "quot" in line] == ["u32"]


@lw.kernel
def shifted_copy(a, shift, out):
    y, x = lw.global_id()
    out[y, x] = a[y, x + shift]


def test_a_later_launch_does_not_inherit_what_was_proved(compiled_device):
    base = np.arange(4 * SIDE * SIDE, dtype=np.int32).reshape(2 * SIDE, 2 * SIDE)
    views = [base, base[::2, 1:], base[:, ::-1], base.T, base[::-1, ::-1], base[:, ::2], base[:SIDE, :SIDE], base]
    for view in views:
        out = np.zeros((SIDE, SIDE - 2), np.int32)
        lw.launch(shifted_copy, out.shape, view, 2, out, device=compiled_device)
        np.testing.assert_array_equal(out, view[:SIDE, 2:SIDE])
        for shift in (-1, view.shape[1] - SIDE + 3):
            with pytest.raises(IndexError):
                lw.launch(shifted_copy, out.shape, view, shift, out, device=compiled_device)


def chained_extremes(x, out):
    i = lw.global_id(0)
    low = np.minimum(x[i, 0], x[i, 1])
    out[i] = low, np.maximum(low, x[i, 2]), x[i].max(), x[i].min()


@pytest.mark.parametrize("fast_math", [False, True])
def test_a_chain_of_extremes_keeps_nan(fast_math, compiled_device):
    x = np.float32(list(itertools.product([np.nan, -np.inf, -1, 0, 2, np.inf], repeat=3)))
    out, low = np.zeros((len(x), 4), np.float32), x[:, :2].min(1)
    lw.launch(lw.kernel(chained_extremes, fast_math=fast_math), len(x), x, out, device=compiled_device)
    np.testing.assert_array_equal(out.T, [low, np.maximum(low, x[:, 2]), x.max(1), x.min(1)])


def clamps(x, out):
    i = lw.global_id(0)
    out[i] = max(x[i], 1), min(x[i], 1), max(1, x[i]), min(1, x[i])


def test_fast_clamps_treat_nan_as_python_does(compiled_device):
    x, out = np.float32([np.nan, -np.inf, 0, 1, 2, np.inf]), np.zeros((6, 4), np.float32)
    lw.launch(lw.kernel(clamps, fast_math=True), 6, x, out, device=compiled_device)
    np.testing.assert_array_equal(out, [(max(v, 1), min(v, 1), max(1, v), min(1, v)) for v in x])


def like_terms(x, out):
    i = lw.global_id(0)
    a, b = x[i]
    out[i] = a * b * b + 2 * (b * b * a), a * b - b * a * 3, -(a * b) - b * a, a * a + a * b


def energy(apart):
    square = apart @ apart
    return (1 / square) ** 3 if square < 9 else 0


def pull(x, out):
    i = lw.global_id(0)
    out[i] -= lw.grad(energy)(x[i])


@pytest.mark.parametrize("function, results", [(like_terms, 4), (pull, 2)])
def test_collected_terms_keep_nan_infinity_and_a_derivatives_zeros(compiled_device, function, results):
    x = np.float32(list(itertools.product([np.nan, -np.inf, -1.25, 0, 0.5, 7, np.inf], repeat=2)))
    exact, fast = np.ones((2, len(x), results), np.float32)
    lw.launch(lw.kernel(function), len(x), x, exact, device="debug")
    lw.launch(lw.kernel(function, fast_math=True), len(x), x, fast, device=compiled_device)
    np.testing.assert_allclose(fast, exact, rtol=1e-5)


def test_fast_math_collects_the_terms_of_a_derivative():
    arrays = np.zeros((2, 99, 3), np.float32)
    exact, fast = (lw.explain(lw.kernel(pull, fast_math=flag), 99, *arrays, device="cpu").ir for flag in (False, True))
    assert fast.count(": f32 = add") == 2 < exact.count(": f32 = add")


def test_extremes_take_few_instructions():
    arrays = np.zeros((9999, 3), np.float32), np.zeros((9999, 4), np.float32)
    assert "0x7ff8000000000000:f32" in explained(chained_extremes, 9999, *arrays).ir  # Only a chain's end is NaN.
    assert "min.NaN.f32" in ptx_of(generated(lw.kernel(chained_extremes, fast_math=True), 9999, *arrays))


def test_the_stride_of_small_matrices_is_a_constant():
    def totals(matrices, out):
        out[lw.global_id(0)] = matrices[lw.global_id(0)][:, 1, 2].sum()

    assert "stride" not in explained(totals, 9999, np.zeros((9999, 4, 3, 3)), np.zeros(9999)).ir


def children(nodes, boxes, out):
    i = lw.global_id(0)
    node = nodes[i]
    if 0 < node < len(boxes) // 2:
        out[i] = boxes[2 * node].sum() - boxes[2 * node + 1].sum()


def test_rows_at_neighbouring_int32_indexes_are_loaded_together():
    arrays = np.zeros(9999, np.int32), np.zeros((64, 6), np.float32), np.zeros(9999, np.float32)
    assert ptx_of(generated(lw.kernel(children), 9999, *arrays)).count(".v4.") >= 3


def ragged_peaks(x, starts, out):
    i = lw.global_id(0)
    line, running, peak = x[starts[i] : starts[i + 1]], 0.0, 0.0
    for value in line:
        running = max(running + value, 0)
        peak = max(peak, running)
    out[i] = peak + line.sum() + line.max()


@pytest.mark.parametrize("items", [2000, 40_000])
def test_a_loop_over_a_slice_is_priced_by_the_average_slice(items):
    arrays = np.zeros(2_000_000), np.arange(40_001) * 50, np.zeros(40_000)
    assert 8 <= generated(lw.kernel(ragged_peaks), items, *arrays, compute_units=132).function.team <= 32
    assert "over 32 lanes" in str(explained(ragged_peaks, items, *arrays))
