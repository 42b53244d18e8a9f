"""Plain code that NVIDIA's compilers get wrong unless the printer hides something from them."""

import itertools
import re

import numpy as np
import pytest
from conformance.support import RAGGED, assert_like_python, assert_same_bits, edges, random_values
from gpu.printing import generated, only_gpus, ptx_of

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::lanewise.KernelWarning")


@lw.kernel
def negated_extremes(x, out):
    i = lw.global_id(0)
    a, b, c = x[i]
    out[i, 0], out[i, 1] = max(abs(a), abs(b)), max(a, -b, c)
    out[i, 2], out[i, 3] = min(a, ~b + 1, c), max(a, c - (c + b), c)
    out[i, 4], out[i, 5] = max(a - b, c, 0), min(a - b, c - a, b)


@only_gpus
@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_negations_in_nested_extremes(compiled_device, dtype):
    x = np.array(list(itertools.product([np.iinfo(dtype).min, -7, 0, 3], repeat=3)), dtype)
    out, (a, b, c) = np.zeros((len(x), 6), np.int64), x.T
    lw.launch(negated_extremes, len(x), x, out, device=compiled_device)
    most, least = np.max([a, -b, c], axis=0), np.min([a, -b, c], axis=0)
    of_differences = np.max([a - b, c, 0 * c], axis=0), np.min([a - b, c - a, b], axis=0)
    assert_same_bits(out.T, [np.maximum(abs(a), abs(b)), most, least, most, *of_differences])


@lw.kernel
def mask_then_divide(x, out):
    i = lw.global_id(0)
    out[i] = x[i] ^ x[i] % ((x[i - i % 2] & 15) + 1)


@only_gpus
def test_a_16_bit_divisor(compiled_device):
    x = np.arange(0, 65_000, 1001, dtype=np.uint16)[:64]
    out = np.zeros_like(x)
    lw.launch(mask_then_divide, 64, x, out, device=compiled_device)
    assert_same_bits(out, x ^ x % ((x[::2].repeat(2) & 15) + 1))


def computed_bounds(x, out):
    i = lw.global_id(0)
    reach = min(int(x[i]) & 255, 9)
    a = b = c = d = x[i]
    for k in range(0, -2 * reach, -2):
        a = a * 3 + np.int32(k)
    for k in range(0, -1 - reach, -1):
        b = b * 3 + np.int32(k)
    for k in range(i, min(i + 4, len(x))):
        c = c * 3 + x[k]
    for k in range(max(i - reach, 0), min(i + reach + 1, len(x))):
        d = d * 3 + x[k]
    out[i] = a, b, c, d


@only_gpus
def test_loops_whose_bounds_are_negative_or_clamped(compiled_device):
    x = random_values(np.int32, high=12)
    assert_like_python(compiled_device, computed_bounds, len(x), x, np.zeros((len(x), 4), np.int32))


def count_down(x, out):
    i = lw.global_id(0)
    for _ in range(0, -2 * x[i], -2):
        out[i] += np.float32(3)


@only_gpus
def test_a_loop_down_to_a_negated_bound_of_64_bits(compiled_device):
    x, out = np.arange(600) % 20, np.zeros(600, np.float32)
    lw.launch(lw.kernel(count_down), 600, x, out, device=compiled_device)
    assert (out == 3 * x).all()


def test_ptxas_does_not_see_that_such_a_bound_is_negated():
    code = ptx_of(generated(lw.kernel(count_down), 600, np.arange(600), np.zeros(600, np.float32)))
    hidden = re.findall(r"xor\.b64\s+(%rd\d+)", code)
    assert any(re.search(rf"setp\.\w+\.s64 .*{bound}\b", code) for bound in hidden)


def nearly_rotated(x, out):
    i = lw.global_id(0)
    v, u = x[i], np.uint64(x[i])
    out[i, 0], out[i, 1], out[i, 2] = 2 * v - (v < 0), (v << 14) + (v >> 50), (v >> 24) - v * 2**40
    out[i, 3], out[i, 4] = np.int64((u << 32) - u // 2**32), np.int64(u << 7 | u >> 57)
    out[i, 5] = -2 * lw.global_size(0)


@only_gpus
def test_shifts_that_add_up_to_a_word_are_no_rotation(compiled_device):
    x = random_values(np.int64)
    with np.errstate(over="ignore"):
        assert_like_python(compiled_device, nearly_rotated, len(x), x, np.zeros((len(x), 6), np.int64))


def test_ptxas_sees_only_the_true_rotation():
    code = ptx_of(generated(lw.kernel(nearly_rotated), 600, np.arange(600), np.zeros((600, 6), np.int64)))
    shifts = re.findall(r"sh([lr])\.[bsu]64\s+%rd\d+, (%rd\d+), (\d+);", code)
    lefts = {(source, 64 - int(count)) for way, source, count in shifts if way == "l"}
    rights = {(source, int(count)) for way, source, count in shifts if way == "r"}
    assert len(rights) >= 4 and {count for _, count in lefts & rights} <= {57}


def every_fourth_row(a, b, pairs, out):
    i, j = lw.global_id()
    total = a[4 * i, j]
    for row in range(4 * i, 4 * i + a[0, j]):
        total = total * a[row, j] + b[row, j] - pairs[row, 2 * j]
    out[i, j] = total


@only_gpus
def test_a_scaled_row_of_three_arrays(compiled_device):
    a, b, pairs = (random_values(np.int32, (40, width), high=5, seed=width) for width in (33, 35, 70))
    assert_like_python(compiled_device, every_fourth_row, (10, 33), a, b, pairs, np.zeros((10, 33), np.int32))


def read_then_overwrite(x, state, out):
    i = lw.global_id(0)
    value = x[i // 2] if i % 3 == 0 else state[i]
    state[i] = -1
    for k in range(len(out[i])):
        out[i, k] = x[(i + 5 * k) % len(x)]
    out[i, 0] = value


def _state():
    return random_values(np.int32), random_values(np.int32, seed=1), np.zeros((RAGGED, 3), np.int32)


@only_gpus
def test_a_choice_between_a_written_and_a_read_only_array(compiled_device):
    assert_like_python(compiled_device, read_then_overwrite, RAGGED, *_state())


def test_nvrtc_reads_a_written_array_coherently():
    assert re.search(r"ld\.global\.[usb]32", ptx_of(generated(lw.kernel(read_then_overwrite), RAGGED, *_state())))


def extremes_with_zero(x, out):
    i = lw.global_id(0)
    value, zero = x[i], x.dtype.type(0)
    out[i, 0], out[i, 1], out[i, 2], out[i, 3] = min(value, zero), min(zero, value), max(value, zero), max(zero, value)
    out[i, 4], out[i, 5] = min(value, -zero), min(-zero, value)
    out[i, 6], out[i, 7] = max(value, -zero), max(-zero, value)
    least, cleared = zero, lw.private_array(2, x.dtype)
    for k in range(i, len(x)):
        least = min(least, x[k] * value)
        cleared[k % 2] = min(cleared[k % 2], value)
    out[i, 8], out[i, 9] = least, cleared[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_min_and_max_keep_the_first_zero(compiled_device, dtype):
    x = np.array([*(value for value in edges(dtype) if value == 0 or abs(value) >= 0.1), -0.0, 0], dtype)
    assert_like_python(compiled_device, extremes_with_zero, len(x), x, np.zeros((len(x), 10), dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nvrtc_sees_no_extreme_with_zero(dtype):
    x = edges(dtype)
    ptx = ptx_of(generated(lw.kernel(extremes_with_zero), len(x), x, np.zeros((len(x), 10), dtype)))
    assert re.search(r"setp\.\w+\.f(32|64)", ptx)
    assert not re.search(r"(min|max)(\.NaN)?\.f(32|64)", ptx)


@lw.kernel
def bytes_of_halves(x, small, low, tiny):
    i = lw.global_id(0)
    low[i] = np.uint8(lw.bitcast(np.float16(x[i]), np.uint16))
    tiny[i] = lw.bitcast(np.uint16(small[i]), np.float16)


@only_gpus
def test_one_byte_of_a_float16(compiled_device):
    x, small = np.linspace(1, 200, RAGGED, dtype=np.float32), np.arange(RAGGED).astype(np.uint8)
    low, tiny = np.zeros_like(small), np.zeros_like(x)
    lw.launch(bytes_of_halves, RAGGED, x, small, low, tiny, device=compiled_device)
    assert_same_bits(low, x.astype(np.float16).view(np.uint16).astype(np.uint8))
    assert_same_bits(tiny, small.astype(np.uint16).view(np.float16).astype(np.float32))


@lw.kernel
def mark_all_but_the_last(x, places, out, last):
    i = lw.global_id(0)
    place = max(min(x[i], last), 0)
    places[i] = place
    if place != last:
        out[i] = 3


@only_gpus
def test_a_clamp_that_is_compared_with_its_bound(compiled_device):
    x, places, out = np.arange(-9, 99, 3, dtype=np.int32), np.zeros(36, np.int32), np.ones(36, np.float32)
    lw.launch(mark_all_but_the_last, 36, x, places, out, np.int32(35), device=compiled_device)
    assert np.array_equal(places, x.clip(0, 35)) and np.array_equal(out, np.where(x < 35, 3, 1))
