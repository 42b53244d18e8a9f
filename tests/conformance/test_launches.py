"""Sizes of 0 to 8 dimensions, ranges, a declared group size, and keywords."""

import itertools
import pickle

import numpy as np
import pytest
from conformance.support import fault_of

import lanewise as lw


@lw.kernel
def note_ids(x, out):
    place = lw.global_id()
    out[place] += x[place] * 10 + lw.global_size(0) + lw.global_id(-2)


@pytest.mark.parametrize("shape", [(3, 2, 5, 37), (2, 3, 1, 4, 3), (2, 1, 3, 2, 2, 3, 2, 5)], ids=str)
def test_each_point_of_many_dimensions_runs_once(device, shape):
    x, out = np.arange(np.prod(shape)).reshape(shape[::-1]).T, np.zeros(shape, int)
    lw.launch(note_ids, shape, x, out, device=device)
    assert np.array_equal(out, x * 10 + shape[0] + np.indices(shape)[-2])


@lw.kernel
def smooth(x, out):
    b, c, i, j = lw.global_id()
    out[b, c, i, j] = x[b, c, i, j] + x[b, c, i + 1, j] + x[b, c + 1, i, j] + x[b, c, i + 2, j] + x[b + 1, c, i, j + 1]


def test_a_large_stencil_in_four_dimensions(device):
    shape = (2, 3, 5, 7) if device.backend == "debug" else (5, 19, 67, 131)
    x, out = np.random.default_rng(0).integers(0, 99, np.add(shape, 2), np.int32), np.zeros(shape, np.int32)
    lw.launch(smooth, shape, x, out, device=device)
    shifts = (0, 0, 0, 0), (0, 0, 1, 0), (0, 1, 0, 0), (0, 0, 2, 0), (1, 0, 0, 1)
    assert np.array_equal(out, sum(x[tuple(map(slice, shift, np.add(shift, shape)))] for shift in shifts))


def test_more_planes_than_a_grid_has(device):
    if device.backend == "debug":
        pytest.skip("CPython has no grid, and takes long")
    shape = (2100, 2100, 1, 1)
    x, out = np.arange(2100**2, dtype=np.int32).reshape(shape), np.zeros(shape, np.int32)
    lw.launch(note_ids, shape, x, out, device=device)
    assert np.array_equal(out, x * 10 + 2100)


@lw.kernel
def centre_rows(x, out, counts):
    place = lw.global_id()
    out[place] = x[place] - x[place].max()
    counts[0] += 1


@pytest.mark.parametrize("shape", [(2, 3, 2, 5), (3, 1, 2, 2, 3)])
@pytest.mark.parametrize("length", [5, 300, 5000])
def test_items_of_many_dimensions_that_each_take_a_row(device, shape, length):
    x = np.random.default_rng(0).random((*shape, length), np.float32)
    out, counts = np.zeros_like(x), np.zeros(1, np.int32)
    lw.launch(centre_rows, shape, x, out, counts, device=device)
    assert np.array_equal(out, x - x.max(axis=-1, keepdims=True)) and counts[0] == np.prod(shape)


def test_no_dimensions_are_one_item(device):
    @lw.kernel
    def once(x, out, divisor):
        out[lw.global_id()] += x[()] // divisor + len(lw.global_size()) + x.ndim + x.size

    x, out = np.array(7), np.array(0.5)
    for _ in range(2):
        lw.launch(once, x.shape, x, out, 2, device=device)
    assert out == 8.5
    assert fault_of(AssertionError, lw.kernel(_fails), (), x, device=device).global_id == ()
    with pytest.raises(lw.CompileError, match="0-D, so lw.global_id has no axis 0"):
        lw.launch(visit, (), out, out, device=device)


def _fails(x):
    assert x[()] < 0


@lw.kernel
def visit(seen, sizes):
    i = lw.global_id(0)
    seen[i + 100] += 1
    sizes[i + 100] = lw.global_size(0)


def test_ids_run_over_a_range(device):
    for ids in (range(1, 99), range(-7, 3), range(5, 5), range(3, 90, 7), range(90, -90, -1), range(4, 50), range(0)):
        seen, sizes = np.zeros((2, 200), int)
        lw.launch(visit, ids, seen, sizes, device=device)
        assert [place - 100 for place in np.flatnonzero(seen)] == sorted(ids)
        assert np.array_equal(sizes, seen * len(ids))


@lw.kernel
def relax(x, out):
    i, j = lw.global_id()
    out[i, j] += x[i - 1, j] + x[i + 1, j] + x[i, j]


@pytest.mark.parametrize("columns", [83, range(1, 82), range(82, 0, -2)], ids=str)
def test_ranges_mix_with_lengths(device, columns):
    rows = 9 if device.backend == "debug" else 130
    x, out = np.random.default_rng(0).random((rows, 83)), np.zeros((rows, 83))
    with lw.Queue(device) as queue:
        queue.launch(relax, (range(1, rows - 1), columns), x, out)
    expected = np.zeros_like(x)
    for i, j in itertools.product(range(1, rows - 1), range(columns) if columns == 83 else columns):
        expected[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j]
    assert np.array_equal(out, expected)


def test_a_fault_names_the_id_in_its_range(device):
    x = np.zeros((9, 9))
    error = fault_of(IndexError, relax, (range(2, 9, 3), range(4, 5)), x, x.copy(), device=device)
    assert error.global_id == (8, 4)


def test_a_range_may_reach_the_end_of_the_integers(device):
    @lw.kernel
    def note(out):
        out[lw.global_id(0) % 3] = lw.global_id(0)

    for ids in (range(2**63 - 4, 2**63 - 1), range(-(2**63), 2**63 - 1, 2**63 - 1)):
        out = np.zeros(3, np.int64)
        lw.launch(note, ids, out, device=device)
        assert sorted(out.tolist()) == list(ids)


def test_a_range_needs_no_checks_and_no_atomics():
    x = np.zeros((200, 200))
    text = lw.explain(relax, (range(1, 199), range(1, 199, 2)), x, x.copy(), device="cpu").ir
    assert "check" not in text and "atomic" not in text
    assert lw.explain(relax, (range(1, 1), 0), x, x.copy(), device="cpu").ir


@lw.kernel(group_size=4)
def number_groups(out):
    out[lw.global_id(0)] = lw.group_id(0)


def test_a_declared_group_size_is_the_default(device):
    for kernel, given, size in (
        (number_groups, None, 4),
        (number_groups, (4,), 4),
        (number_groups.options(group_size=2), None, 2),
        (number_groups.options(group_size=None), 8, 8),
        (pickle.loads(pickle.dumps(number_groups)), None, 4),
    ):
        out = np.zeros(8, int)
        lw.launch(kernel, 8, out, group_size=given, device=device)
        assert np.array_equal(out, np.arange(8) // size)
    with pytest.raises(lw.LaunchError, match="group_size=2 is not the 4 that the kernel declares"):
        lw.launch(number_groups, 8, out, group_size=2, device=device)


@pytest.mark.parametrize(
    ("kernel", "size", "problem"),
    [
        (number_groups, range(4, 8), "uses work-groups .* its size is 1 to 3 lengths"),
        (number_groups.options(group_size=(1, 1, 1, 1)), (1, 1, 1, 1), "its size is 1 to 3 lengths"),
        (number_groups, (4, 4), r"group_size=4 has 1 dimension and size=\(4, 4\) has 2"),
        (number_groups, 6, "does not divide"),
        (visit, (1,) * 9, "has 9 dimensions, and it may have 0 to 8"),
        (visit, range(2**63), "a kernel's int lies"),
        (visit, range(-(2**63), 2**63 - 1), "over the limit"),
        (visit, slice(1, 3), "pass an integer or a range"),
    ],
)
def test_sizes_that_are_refused(kernel, size, problem):
    with pytest.raises(lw.LaunchError, match=problem):
        lw.launch(kernel, size, *[np.zeros(8)] * (2 if kernel is visit else 1))


def test_a_declared_group_size_is_checked_at_once():
    with pytest.raises(lw.LaunchError, match="group_size=0 is too small"):
        lw.kernel(group_size=0)


@pytest.mark.parametrize("launch", [lw.launch, lambda *args, **keywords: lw.Queue("cpu").launch(*args, **keywords)])
def test_a_keyword_is_told_that_arguments_are_positional(launch):
    with pytest.raises(TypeError, match="no option `sizes`, and a kernel's arguments are positional") as caught:
        launch(visit, 1, np.zeros(200), sizes=np.zeros(200))
    assert isinstance(caught.value, lw.LaunchError)
