"""What `lw.explain` says of a line is true of it, and in the user's own names."""

import collections
import math

import numpy as np
import pytest

import lanewise as lw

SIZE = 8192


def notes_at(explanation, code):
    [line] = [line for line in str(explanation).splitlines() if code in line]
    return line.partition("<-")[2]


def test_integers_that_need_64_bits_are_named(compiled_device):
    @lw.kernel
    def mix(x, out):
        i = lw.global_id(0)
        wide = int(x[i]) * 6364136223846793005 >> 40
        narrow = np.uint32(x[i]) * np.uint32(747796405) >> 8
        out[i] = np.uint32(wide & 0xFFFF) ^ narrow

    explanation = lw.explain(mix, SIZE, *np.zeros((2, SIZE), np.uint32), device=compiled_device)
    assert "64-bit" in notes_at(explanation, "wide =") and "64-bit" not in notes_at(explanation, "narrow =")


def test_random_loads_of_a_kernel_with_one_lane_are_not_uniform():
    @lw.kernel
    def rows(starts, columns, x, out):
        i = lw.global_id(0)
        for k in range(starts[i], starts[i + 1]):
            out[i] += x[columns[k]]

    starts, columns = np.arange(SIZE + 1) * 9, np.zeros(9 * SIZE, np.int32)
    notes = notes_at(lw.explain(rows, SIZE, starts, columns, *np.zeros((2, SIZE)), device="cpu"), "x[columns[k]]")
    assert "load of x" in notes and "uniform" not in notes


def test_local_arrays_have_their_variables_names(compiled_device):
    @lw.kernel
    def mirror(x):
        left, right = lw.local_array(64, np.float32), lw.local_array(64, np.float32)
        middle: np.ndarray = lw.local_array(64, np.float32)
        j = lw.local_id(0)
        left[j], middle[j], right[j] = x[j], -x[j], x[j] * x[j]
        lw.barrier()
        x[j] = left[63 - j] + middle[63 - j] + right[63 - j]

    notes = notes_at(lw.explain(mirror, 64, np.zeros(64, np.float32), group_size=64, device=compiled_device), "x[j] = ")
    assert all(f"load of {name}" in notes for name in ("left", "middle", "right"))


def test_the_rare_path_of_a_math_function_is_not_reported(compiled_device):
    @lw.kernel
    def wave(x):
        i = lw.global_id(0)
        v = x[i]
        w = math.cos(v)
        x[i] = w

    assert notes_at(lw.explain(wave, SIZE, np.zeros(SIZE, np.float32), device=compiled_device), "math.cos") == ""


def test_an_array_of_records_is_refused_with_a_remedy_that_works():

    Vec = collections.namedtuple("Vec", "x y")

    @lw.kernel
    def of_records(out):
        out[0] = lw.local_array(16, Vec)[0].x

    @lw.kernel
    def of_fields(out):
        x = lw.local_array(16, np.float32)
        x[0] = 3
        out[0] = x[0]

    out = np.zeros(1, np.float32)
    with pytest.raises(lw.CompileError, match=r"Vec is a record.*`x = lw.local_array\(16, np.float32\)`"):
        lw.launch(of_records, 1, out, group_size=1)
    lw.launch(of_fields, 1, out, group_size=1)
    assert out[0] == 3
