"""The printed C: what a reader sees, and what NVRTC makes of it."""

import re
import runpy
import sys

import numpy as np
import pytest
from gpu.printing import generated, only_gpus, ptx_of

import lanewise as lw


@lw.kernel
def damp(velocity, out, friction: np.float32):
    place = lw.global_id(0)
    slowed = velocity[place] * friction + 1
    out[place] = slowed


def numbered_lines(source):
    """Each line of C after the first directive, with the line number that a compiler gives it."""
    number = None
    for text in source.splitlines():
        if directive := re.match(r"#line (\d+)", text):
            number = int(directive[1])
        elif number is not None:
            yield number, text
            number += 1


@pytest.mark.parametrize("dialect", ["cuda", "opencl"])
def test_it_keeps_the_users_names_and_lines(dialect):
    x = np.zeros(8, np.float32)
    source = generated(damp, 8, x, x.copy(), 0.5, dialect=dialect).source
    first = damp.__wrapped__.__code__.co_firstlineno
    assert "#include" not in source and "test_source.py" in source
    assert [number for number, text in numbered_lines(source) if re.search(r"slowed_\d+ =", text)] == [first + 3]
    assert [number for number, text in numbered_lines(source) if re.search(r"out_\d+\[", text)] == [first + 4]
    assert all(name in source for name in ("damp", "velocity", "friction", "place"))


def test_only_fast_math_fuses():
    x = np.zeros(8, np.float32)
    assert "fma." not in ptx_of(generated(damp, 8, x, x.copy(), 0.5))
    assert "fma." in ptx_of(generated(damp.options(fast_math=True), 8, x, x.copy(), 0.5))


def test_only_an_argument_that_nothing_writes_is_read_through_the_constant_cache():
    x = np.zeros(8, np.float32)
    assert "ld.global.nc" in ptx_of(generated(damp, 8, x, x.copy(), 0.5))

    @lw.kernel
    def double(x):
        x[lw.global_id(0)] *= 2

    assert "ld.global.nc" not in ptx_of(generated(double, 8, x))


AWKWARD = """
import lanewise as lw

@lw.kernel
def main(__global, float4, größe, M_PI):
    int, threadIdx, lw_fault, t1 = lw.global_id(0), größe + 1, M_PI * 2, 3
    _ = 数 = __global[int] + threadIdx
    if int == 1:
        print(f'"%s */ {数} \\\\ ??/')
    float4[int] = _ + lw_fault + t1
"""


@pytest.fixture
def awkward(tmp_path):
    path = tmp_path / ("a'b %d ! é.py" if sys.platform == "win32" else 'a"b\\ %d ??! é.py')  # Windows allows less.
    path.write_text(AWKWARD, encoding="utf-8")
    return runpy.run_path(str(path))["main"]


@only_gpus
def test_names_and_strings_stay_text(awkward, compiled_device, capsys):
    out = np.zeros(3, np.int64)
    lw.launch(awkward, 3, np.arange(3), out, 10, 100, device=compiled_device)
    assert out.tolist() == [214, 215, 216]
    assert capsys.readouterr().out == '"%s */ 12 \\ ??/\n'


def test_names_and_strings_stay_text_for_nvrtc(awkward):
    assert ".entry lanewise_main" in ptx_of(generated(awkward, 3, np.arange(3), np.arange(3), 10, 100))


@lw.kernel
def wander(x, places, out):
    i = lw.global_id(0)
    if x[i] > x[0]:
        out[i] = np.float64(x[places[i]]) * np.float64(x[2 * i])


def test_notes_describe_a_warp():
    x = np.zeros(64, np.float32)
    notes = {note for _, note in generated(wander, 32, x, np.zeros(32, np.int32), np.zeros(32)).notes()}
    assert notes >= {
        *(f"{pattern} of x" for pattern in ("contiguous load", "uniform load", "strided load", "gather load")),
        *("divergent branch", "float64 arithmetic", "check stayed (IndexError)", "contiguous store of out"),
    }


@lw.kernel
def rotations(x, out, count: lw.Const[int]):
    i = lw.global_id(0)
    cells = lw.private_array(300, np.float32)
    for _ in (0,) * count:
        for k in range(300):
            cells[k] = cells[299 - k] * x[i] + 1
    out[i] = cells[7]


def test_a_kernel_asks_to_unroll_only_so_much():
    x = np.zeros(64, np.float32)
    few, many = (generated(rotations, 64, x, x.copy(), count).source.count('"unroll"') for count in (2, 12))
    assert few == 2 and 2 < many < 6


@lw.kernel
def sum_of_neighbours(lists, counts, x, out):
    i = lw.global_id(0)
    total = np.float32(0)
    for j in lists[: counts[i], i]:
        total += x[j]
    out[i] = total


def test_a_list_of_indexes_is_followed_several_at_a_time():
    lists, x = np.zeros((40, 1 << 17), np.int32), np.zeros(1 << 17, np.float32)
    source = generated(sum_of_neighbours, len(x), lists, lists[0].copy(), x, x.copy()).source
    assert len(re.findall(r"= lists_\d+\[", source)) == 4 + 1
