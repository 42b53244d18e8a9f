"""The forms that only a large launch takes: tiles, stacks, wide accesses, batches, tallies and flat grids."""

import math

import numpy as np
import pytest
from conformance.support import assert_same_bits
from gpu.printing import generated, only_gpus, ptx_of

import lanewise as lw
from lanewise.targets.c import planning

pytestmark = only_gpus
MANY = 20_003
random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _small_launches_fill_the_device(monkeypatch):
    monkeypatch.setattr(planning, "THREADS_FOR_EACH_UNIT", 8)


def launch(kernel, size, *arguments, device):
    """Runs it, and gives the C that it ran."""
    lw.launch(kernel, size, *arguments, device=device)
    return lw.explain(kernel, size, *arguments, device=device).source


@lw.kernel
def axpy(a: np.float32, x, y):
    i = lw.global_id(0)
    y[i] += a * x[i]


def test_wide_accesses_only_where_the_arrays_are_aligned(compiled_device):
    x, expected = random.random((2, MANY + 1), np.float32)
    x_there, y = (lw.asarray(array, device=compiled_device, copy=True) for array in (x, expected))
    for start, is_wide in ((1, False), (0, True), (1, False)):
        part = slice(start, start + MANY)
        assert ("f32x4" in launch(axpy, MANY, 3, x_there[part], y[part], device=compiled_device)) == is_wide
        expected[part] += 3 * x[part]
        assert_same_bits(y.to_numpy(), expected)


def test_nvrtc_keeps_them_wide():
    x = np.zeros(MANY, np.float32)
    ptx = ptx_of(generated(axpy, MANY, 3, x, x.copy()))
    assert "ld.global.nc.v4" in ptx and "st.global.v4" in ptx


@lw.kernel
def mix_rows(rows, swap):
    row = rows[lw.global_id(0)]
    first = row[0]
    row[1] = first + 1
    row[swap] = 7
    row[2] = row[1] + row[3]
    row[3] = row[swap ^ 1] + row[2]
    row[0] = first * 2


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_an_access_passes_no_other_of_the_same_cell(compiled_device, dtype):
    for swap in range(4):
        rows = random.integers(0, 99, (MANY, 4)).astype(dtype)
        expected = rows.T.copy()
        first = expected[0].copy()
        expected[1] = first + 1
        expected[swap] = 7
        expected[2] = expected[1] + expected[3]
        expected[3] = expected[swap ^ 1] + expected[2]
        expected[0] = first * 2
        lw.launch(mix_rows, MANY, rows, swap, device=compiled_device)
        assert_same_bits(rows, expected.T)


@lw.kernel
def blur(image, out):
    y, x = lw.global_id()
    total = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            total += image[min(max(y + dy, 0), len(image) - 1), (x + dx) % image.shape[1]]
    out[y, x] = total


def test_a_tile_copes_with_borders_and_a_ragged_end(compiled_device):
    image = random.integers(0, 999, (203, 131), np.int32)
    out = np.zeros_like(image)
    lw.launch(blur, image.shape, image, out, device=compiled_device)
    assert "tile=" in lw.explain(blur, image.shape, image, out, device=compiled_device).ir
    padded = np.pad(np.pad(image, ((1, 1), (0, 0)), "edge"), ((0, 0), (1, 1)), "wrap")
    assert_same_bits(out, np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).sum(axis=(2, 3)))


@lw.kernel
def fold_rows(starts, columns, x, out):
    row = lw.global_id(0)
    total = 0
    for k in range(starts[row], starts[row + 1]):
        total = 3 * total + x[columns[k]]
        out[row] = total


def test_a_batched_loop_keeps_its_order_and_its_faults(compiled_device):
    lengths = np.arange(MANY) % 11
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    columns, x = random.integers(0, 50, starts[-1], np.int32), np.arange(50)
    out = np.zeros(MANY, np.int64)
    assert launch(fold_rows, MANY, starts, columns, x, out, device=compiled_device).count("for (;;)") == 2
    powers = 3 ** np.arange(10)
    assert out.tolist() == [columns[a:b][::-1] @ powers[: b - a] for a, b in zip(starts[:-1], starts[1:], strict=True)]

    columns[starts[10] + 5 : starts[10] + 7] = 1234, -5678
    with pytest.raises(IndexError, match="1234") as fault:
        lw.launch(fold_rows, MANY, starts, columns, x, out, device=compiled_device)
    assert fault.value.global_id == (10,)


@lw.kernel
def nearest(points, sites, out):
    i = lw.global_id(0)
    best = math.inf
    for j in range(len(sites)):
        best = min(best, abs(sites[j, 0] - points[i]) + sites[j, 2])
    out[i] = best


def test_a_wide_load_may_span_cells_that_nothing_reads(compiled_device):
    points, sites = random.random(MANY, np.float32), random.random((23, 3), np.float32)
    out = np.zeros_like(points)
    assert "f32x4" in launch(nearest, MANY, points, sites, out, device=compiled_device)
    assert_same_bits(out, (abs(sites[:, 0] - points[:, None]) + sites[:, 2]).min(axis=1))


@lw.kernel
def survey(values, counts, extremes, bits):
    v = values[lw.global_id()]
    lw.atomic.add(counts, v, 1)
    lw.atomic.max(extremes, v & 1, -v)
    lw.atomic.and_(bits, 0, ~(1 << (v & 7)))


def test_tallies_are_kept_in_local_memory(compiled_device):
    values = random.integers(2, 100, (compiled_device.compute_units * 64 + 1, 67), np.int32)
    counts, extremes, bits = np.ones(200, np.int64), np.full(3, -99, np.int32), np.array([-1], np.int32)
    assert "local_counts" in launch(survey, values.shape, values, counts[::2], extremes, bits, device=compiled_device)
    assert counts[::2].tolist() == (1 + np.bincount(values.ravel())).tolist() and (counts[1::2] == 1).all()
    assert (extremes.tolist(), bits.tolist()) == ([-2, -3, -99], [-256])

    values[5, 66] = 100
    with pytest.raises(IndexError) as fault:
        lw.launch(survey, values.shape, values, counts[::2], extremes, bits, device=compiled_device)
    assert fault.value.global_id == (5, 66)


@lw.kernel
def rotate_tiles(x, turns, out):
    tile = lw.local_array((16, 16), x.dtype)
    row, column = lw.local_id()
    v = x[lw.global_id()]
    for turn in range(turns):
        tile[row, column] = v + turn
        lw.barrier()
        v = tile[column, 15 - row]
        lw.barrier()
    if row < 11:
        out[lw.global_id()] = v * 256 + lw.local_linear_id() + 1 // x[lw.global_id()]


def test_a_thread_takes_several_items_of_a_group(compiled_device):
    x, out = random.integers(2, 99, (160, 128)), np.zeros((160, 128), np.int64)
    options = {"group_size": (16, 16), "device": compiled_device}
    lw.launch(rotate_tiles, x.shape, x, 3, out, **options)
    assert "tile=(4, 1)" in lw.explain(rotate_tiles, x.shape, x, 3, out, **options).ir
    tiles = np.rot90(x.reshape(10, 16, 8, 16) + 3, 3, axes=(1, 3)) * 256 + np.arange(256).reshape(16, 1, 16)
    tiles[:, 11:] = 0
    assert_same_bits(out, tiles.reshape(x.shape))

    x[41, 77] = 0
    with pytest.raises(ZeroDivisionError) as fault:
        lw.launch(rotate_tiles, x.shape, x, 3, out, **options)
    assert fault.value.global_id == (41, 77)


@lw.kernel
def count_visits(visits):
    visits[lw.global_id()] += 1


@lw.kernel
def name_groups(out):
    out[lw.global_id()] = lw.group_id(0) * 4 + lw.group_id(1) * 2 + lw.local_id(1)


def test_grids_past_65535(compiled_device):
    visits = np.zeros((65_536 * 64 + 5, 1, 1), np.int32)
    assert "lw_blocks0" in launch(count_visits, visits.shape, visits, device=compiled_device)
    assert (visits == 1).all()

    out = np.zeros((70_001, 4), np.int32)
    for rows in (3, len(out)):
        lw.launch(name_groups, (rows, 4), out, group_size=(1, 2), device=compiled_device)
    assert (out.ravel() == np.arange(out.size)).all()


@lw.kernel
def reciprocal_roots(first, step, out):
    i = lw.global_id(0)
    out[i] = 1 / math.sqrt(lw.bitcast(np.uint32(first) + np.uint32(i) * np.uint32(step), np.float32))


@pytest.mark.needs("exact")
@pytest.mark.parametrize(("first", "step"), [(0, 1), (0, 2**12), (0x3F800000, 17), (0x7F7F0000, 1), (0x80000000, 1)])
def test_a_reciprocal_root_rounds_twice(compiled_device, first, step):
    out = np.zeros(2**20, np.float32)
    lw.launch(reciprocal_roots, out.shape, first, step, out, device=compiled_device)
    with np.errstate(all="ignore"):
        assert_same_bits(out, 1 / np.sqrt((first + np.arange(len(out), dtype=np.uint32) * step).view(np.float32)))
