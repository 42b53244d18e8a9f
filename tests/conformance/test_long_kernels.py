"""A long kernel, whose code is shared and cut into functions, means what a short one does."""

import math
import runpy

import numpy as np
import pytest

import lanewise as lw

LINES, ITEMS = 80, 70
HEAD = "def long(x, places, out):\n    i = lw.global_id(0)\n    v = x[i]\n"


def long_kernel(tmp_path, line):
    path = tmp_path / "long.py"
    path.write_text(HEAD + "".join(f"    {line.format(k=k)}\n" for k in range(LINES)) + "    out[i] = v\n")
    return lw.kernel(runpy.run_path(str(path), {"lw": lw, "math": math})["long"])


def test_branches_and_gathers_and_the_line_of_a_fault(backend_device, tmp_path):
    kernel = long_kernel(tmp_path, "if v > 0.5: v -= x[places[i] + {k}]")
    random = np.random.default_rng(0)
    x, places, out = random.random(200, np.float32) - 0.4, random.integers(0, 120, ITEMS), np.zeros(ITEMS, np.float32)
    x[:ITEMS] *= 20
    lw.launch(kernel, ITEMS, x, places, out, device=backend_device)
    expected = x[:ITEMS].copy()
    for k in range(LINES):
        expected = np.where(expected > 0.5, expected - x[places + k], expected)
    np.testing.assert_array_equal(out, expected)
    x[69], places[69] = 1e6, 200 - 50
    with pytest.raises(IndexError, match="index 200 is out of bounds for x") as caught:
        lw.launch(kernel, ITEMS, x, places, out, device=backend_device)
    assert (caught.value.lineno, caught.value.global_id) == (4 + 50, (69,))


def test_shared_routines_have_the_bits_of_inlined_ones(compiled_device, tmp_path):
    @lw.kernel
    def short(x, places, out):
        i = lw.global_id(0)
        v = x[i]
        for _ in range(len(places)):
            v = math.sin(v * 1e9) + math.exp(v - 2) + math.cos(x[0])
        out[i] = v

    kernel = long_kernel(tmp_path, "v = math.sin(v * 1e9) + math.exp(v - 2) + math.cos(x[0])")
    x, (found, expected) = np.linspace(-1, 1, ITEMS, dtype=np.float32), np.zeros((2, ITEMS), np.float32)
    lw.launch(kernel, ITEMS, x, np.zeros(LINES), found, device=compiled_device)
    lw.launch(short, ITEMS, x, np.zeros(LINES), expected, device=compiled_device)
    np.testing.assert_array_equal(found, expected)
