"""Operators, views, stores, indexes and joins of arrays inside a kernel, against the same function under NumPy."""

from typing import NamedTuple

import numpy as np
import pytest

import lanewise as lw
from lanewise.drivers.base import Backend
from lanewise.transforms.options import Options

ITEMS = 13


@lw.kernel
def each_row(body, x, y, out):
    i = lw.global_id(0)
    body(i, x[i], y[i], out[i])


SCHEDULES = {"alone": Options(without=("teams",)), "teams": Options(forced=("teams",))}


@pytest.fixture(params=SCHEDULES)
def schedule(request, monkeypatch):
    monkeypatch.setattr(Backend, "options", SCHEDULES[request.param])


class Ray(NamedTuple):
    origin: object
    direction: object


def broadcasts(i, x, y, out):
    out[...] = ((x[:, None] * y + 1) > (y - i)[None, :]).sum(axis=0) + np.maximum(-x, abs(y)) * 2 + x[:1]


def updates_in_place(i, x, y, out):
    out[:] = x
    out += y
    out[1:] -= out[:-1]
    out[::-1] *= out
    x[:] = 2 * x + x[0]


def overlaps(i, x, y, out):
    x[1:] = x[:-1]
    y[:] = y[::-1]
    doubled = x * 2
    x[0] = 99
    out[:] = doubled + y


def names_never_copy(i, x, y, out):
    a = x + y
    b, tail = a, a[1:]
    b += 1
    tail[0] = 7
    out[:] = a


def carried_by_a_loop(i, x, y, out):
    p, v = x, y
    for _ in range(i % 4):
        v = v - p
        p = p + 2 * v
    x[:] = p
    out[:] = v


def rotated_by_a_loop(i, x, y, out):
    before, now = np.zeros_like(x), x.copy()
    for step in range(i % 5):
        before, now = now, now[::-1] + before
        if step == 2 and i > 10:
            break
        now[0] = step
    out[:] = before * 3 + now


def written_through_a_join(i, x, y, out):
    p = x
    for _ in range(i % 3):
        p += 1
        p = p * 2
    chosen = p if i % 2 else y
    chosen[0] = -5
    out[:] = p + y


def outlives_two_passes(i, x, y, out):
    a = b = c = x + 0
    for _ in range(i % 6):
        a, b, c = b, c, c + a
        b[0] += 1
    a[-1] = 3
    out[:] = a + 2 * b + 3 * c


def bounced(ray, k):
    if k % 2:
        return Ray(ray.origin + ray.direction, -ray.direction)
    return ray._replace(origin=ray.origin * 2)


def inside_records(i, x, y, out):
    ray = Ray(x, y)
    for k in range(i % 4):
        ray = bounced(ray, k + i)
    out[:] = ray.origin - ray.direction


def left_by_a_loop(i, x, y, out):
    for k in range(2):
        last = x + k
    for row in np.array([x, y])[: 1 + i % 2]:
        last = last + row
    out[:] = last + row


def clamped_slices(i, x, y, out):
    window = x[max(i % 7 - 2, 0) : i % 7 + 3]
    out[0] = window.sum() + len(window) + 10 * len(x[i:]) + 100 * len(x[-1000:2])
    out[1] = x[i:0:-2].sum() + x[1000::-1][0] + len(x[:-1000:-1])
    out[2] = (x[i % 3 : i % 3 + 2] * 3).sum()


def gathers(i, x, y, out):
    places = np.abs(y).astype(np.int64) % len(x)
    out[:] = x[places] + x[[0, -1]].sum() + (x[:, None] * y)[places, places[::-1]] + (x[:, None] + y)[1, places]


def scatters(i, x, y, out):
    places = np.abs(y).astype(np.int32) % len(x)
    out[places] = x
    out[places] += y
    mine = np.zeros_like(x)
    mine[places] -= 2
    x[places[:2]] *= 2
    y[:] = mine


def masks(i, x, y, out):
    positive = x[x > 0]
    out[: len(positive)] = positive
    x[y < 0] = 1
    y[y > 1] += 4
    out[x == 1] -= y[x == 1]
    square = x[:, None] - y
    out[0] += square[square > 0].sum() + square[x > 0, 1:].sum()


def literals(i, x, y, out):
    m = np.array([[1, i], [x[0], 4]])
    m[1][0] = 8
    m = m @ m
    m.T[0] += (1, 2)
    out[:2] = m @ [x[1], 1] + divmod(y[:2], 3)[1]


BODIES = [
    broadcasts, updates_in_place, overlaps, names_never_copy, carried_by_a_loop, rotated_by_a_loop,
    written_through_a_join, outlives_two_passes, inside_records, left_by_a_loop, clamped_slices, gathers, scatters,
    masks, literals,
]  # fmt: skip


@pytest.mark.parametrize(("schedule", "length"), [("alone", 3), ("teams", 37)], indirect=["schedule"])
@pytest.mark.parametrize("body", BODIES)
def test_it_means_what_numpy_means(backend_device, schedule, body, length):
    if backend_device.backend == "debug" and length > 3:
        pytest.skip("debug has one schedule")
    arrays = [*np.random.default_rng(length).integers(-5, 6, (2, ITEMS, length)), np.zeros((ITEMS, length), np.int64)]
    expected = [array.copy() for array in arrays]
    for i in range(ITEMS):
        body(i, *(array[i] for array in expected))
    lw.launch(each_row, ITEMS, body, *arrays, device=backend_device)
    np.testing.assert_array_equal(arrays, expected)


@pytest.mark.parametrize("length", [5, 32, 100, 1024, 300_007])
def test_a_sum_has_the_bits_of_reduce(compiled_device, schedule, length):
    def summed(i, x, y, out):
        out[0] = x.sum()
        out[1] = x[: length - i].sum()

    x = np.random.default_rng(1).standard_normal((min(length, 3), length), np.float32)
    out = np.zeros((len(x), 2), np.float32)
    lw.launch(each_row, len(x), summed, x, x, out, device=compiled_device)
    assert out.tolist() == [[lw.reduce(row), lw.reduce(row[: length - i])] for i, row in enumerate(x)]


@lw.kernel
def centre_columns(x, sums, peaks, picks):
    j = lw.global_id(0)
    sums[j] += x[:, j].sum()
    peaks[j] = x[:, j].argmax()
    x[:, j] -= x[picks[j], j]


@pytest.mark.parametrize("shape", [(70, 21), (200_003, 5)])
def test_columns_that_do_not_fill_their_groups(compiled_device, shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    sums, peaks, picks = np.ones(shape[1], np.float32), np.zeros(shape[1], np.int64), np.full(shape[1], 7)
    expected = x - x[7], [1 + lw.reduce(column) for column in x.T], x.argmax(axis=0)
    lw.launch(centre_columns, shape[1], x, sums, peaks, picks, device=compiled_device)
    for actual, right in zip((x, sums, peaks), expected, strict=True):
        np.testing.assert_array_equal(actual, right)
    picks[-1] = len(x)
    with pytest.raises(IndexError) as caught:
        lw.launch(centre_columns, shape[1], x, sums, peaks, picks, device=compiled_device)
    assert caught.value.global_id == (shape[1] - 1,)


def test_a_few_very_long_rows_share_temporaries_and_faults(compiled_device):
    def shuffled(i, x, y, out):
        doubled = x * 2
        doubled[i] = doubled.max()
        out[:] = doubled[y]

    x, y = np.random.default_rng(0).integers(0, 270_000, (2, 3, 270_000), np.int32)
    out, doubled = np.zeros_like(x), x * 2
    np.fill_diagonal(doubled, doubled.max(axis=1))
    lw.launch(each_row, 3, shuffled, x, y, out, device=compiled_device)
    np.testing.assert_array_equal(out, np.take_along_axis(doubled, y, 1))
    y[2, 200_000] = 270_000
    with pytest.raises(IndexError, match="index 270000"):
        lw.launch(each_row, 3, shuffled, x, y, out, device=compiled_device)


@pytest.mark.parametrize("usual", [4, 12, 60])
def test_ragged_sums_have_the_bits_of_reduce(compiled_device, schedule, usual):
    @lw.kernel
    def ragged(starts, x, out):
        i = lw.global_id(0)
        out[i] = x[starts[i] : starts[i + 1]].sum()

    generator = np.random.default_rng(usual)
    starts = np.cumsum([0, *range(34), 289, 1000, *generator.integers(0, 2 * usual, 400)])
    x, out = generator.standard_normal(starts[-1], np.float32), np.zeros(len(starts) - 1, np.float32)
    lw.launch(ragged, len(out), starts, x, out, device=compiled_device)
    assert out.tolist() == [lw.reduce(part) for part in np.split(x, starts[1:-1])]


@lw.kernel
def mirrored(x, out):
    i = lw.global_id(0)
    row = x[i] * 2
    for _ in range(i % 3):
        row = row[::-1] + row
    out[i] = row + x[i, i // 40 * x.shape[1]]


def test_arrays_too_large_for_fast_memory_survive_a_fault(compiled_device, schedule):
    x = np.random.default_rng(0).integers(0, 100, (41, 50_000), np.int32)
    out = np.zeros_like(x)
    for _ in range(3):
        with pytest.raises(IndexError):
            lw.launch(mirrored, 41, x, out, device=compiled_device)
    lw.launch(mirrored, 40, x, out, device=compiled_device)
    passes = np.arange(40)[:, None] % 3
    expected = np.where(passes, (x + x[:, ::-1])[:40] << passes, 2 * x[:40]) + x[:40, :1]
    np.testing.assert_array_equal(out[:40], expected)


def test_an_array_beyond_all_memory_says_what_it_needs(backend_device):
    @lw.kernel
    def huge(length, out):
        cells = np.zeros(length)
        cells[lw.global_id(0)] = 1
        out[0] = cells.sum()

    with pytest.raises(MemoryError, match=r"needs [\d,]{15,} bytes"):
        lw.launch(huge, 1, 2**42, np.zeros(1), device=backend_device)


def mismatched(i, x, y, out):
    out[0] = (x + y[i:]).sum()


def stored_too_long(i, x, y, out):
    out[i:] = x


def unused_gather(i, x, y, out):
    out[0] = x[np.arange(4) * i][0]


def computed_negative_bound(i, x, y, out):
    out[0] = x[1 - i :].sum()


def short_constant_slice(i, x, y, out):
    out[0] = sum(tuple(x[i : i + 4]))


@pytest.mark.parametrize(
    ("body", "kind", "message", "item"),
    [
        (mismatched, ValueError, r"broadcast together with shapes \(5,\) \(4,\)", 1),
        (stored_too_long, ValueError, r"from shape \(5,\) into shape \(4,\)", 1),
        (unused_gather, IndexError, "index 6 is out of bounds", 2),
        (computed_negative_bound, IndexError, "out of bounds", 2),
        (short_constant_slice, IndexError, "out of bounds", 2),
    ],
)
def test_faults(compiled_device, schedule, body, kind, message, item):
    x = np.ones((item + 1, 5), np.float32)
    with pytest.raises(kind, match=message) as caught:
        lw.launch(each_row, len(x), body, x, x.copy(), x.copy(), device=compiled_device)
    assert (caught.value.lineno, caught.value.global_id) == (body.__code__.co_firstlineno + 1, (item,))


def length_from_an_array(i, x, y, out):
    out[0] = np.zeros(x[0]).sum()


def growing(i, x, y, out):
    for _ in range(i):
        x = np.concatenate((x, y))
    out[0] = x.sum()


def two_dtypes(i, x, y, out):
    out[:] = x if i else x / 2


def literal_mismatch(i, x, y, out):
    out[0] = (np.zeros(2) + np.ones(3)).sum()


def floats_into_integers(i, x, y, out):
    out += x / 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (length_from_an_array, r"np.zeros\(most\)\[: counts\[i\]\]"),
        (growing, "grows in a loop"),
        (two_dtypes, "int64 array on one path and a 1-D float64"),
        (literal_mismatch, r"shapes \(2,\) \(3,\)"),
        (floats_into_integers, "cannot cast the float64 result"),
    ],
)
def test_refusals(body, message):
    x = np.ones((2, 5), np.int64)
    with pytest.raises(lw.CompileError, match=message):
        lw.launch(each_row, len(x), body, x, x, x.copy(), device="cpu")
