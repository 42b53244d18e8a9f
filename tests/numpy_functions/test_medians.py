"""Medians of ragged slices, on both sides of the lengths at which their method changes."""

import warnings

import numpy as np
import pytest
from gpu.printing import generated

import lanewise as lw
from lanewise.ir import Space

pytestmark = pytest.mark.needs("float64")


@lw.kernel
def medians(median, x, starts, out):
    i = lw.global_id(0)
    out[i] = median(x[starts[i] : starts[i + 1]])


def lines_of(dtype):
    random = np.random.default_rng(0)
    if dtype.kind == "f":
        tiny, large = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max / 4
        odd = [0.0, -0.0, tiny, -tiny, -2 * tiny, large, -large, np.inf, -np.inf]
    else:
        odd = [0, -1, 2**61, -(2**61)]
    missing = {"f": np.nan, "m": -(2**63)}.get(dtype.kind, 0)
    for count in (1, 2, 9, 10, 33, 96, 97, 98, 301, 1000):
        spread = random.normal(0, 1000, count)
        gaps = np.where(random.random(count) < 0.3, missing, spread.astype(int))
        ties = [random.choice(random.choice(odd, 3), count) for _ in range(8)]
        powers = 2.0 ** (np.arange(count) % 60)
        for line in (spread, np.sort(spread), spread // 900, gaps, powers, np.full(count, missing), *ties):
            yield line.astype(np.int64 if dtype.kind == "m" else dtype).astype(dtype)


@pytest.mark.skip_on("opencl", reason="its compiler takes too long")
@pytest.mark.parametrize(("median", "dtype"), [(np.median, "f8"), (np.nanmedian, "f4"), (np.nanmedian, "m8[s]")])
def test_they_are_those_of_numpy(median, dtype, compiled_device):
    lines = list(lines_of(np.dtype(dtype)))
    with warnings.catch_warnings(action="ignore"):
        expected = np.array([median(line) for line in lines])
    out, starts = np.zeros_like(expected), np.cumsum([0, *map(len, lines)])
    lw.launch(medians, len(lines), median, np.concatenate(lines), starts, out, device=compiled_device)
    np.testing.assert_array_equal(out, expected)


def test_a_gpu_keeps_no_copy_of_a_slice():
    kernel = generated(medians, 1000, np.median, np.zeros(10**6), np.arange(1001) * 1000, np.zeros(1000))
    assert not kernel.function.buffers(Space.SCRATCH)


@pytest.mark.skip_on("opencl", reason="its compiler takes too long")
def test_the_middle_elements_of_a_long_line_get_the_gradient(compiled_device):
    count = 200
    x = np.random.default_rng(1).normal(size=(3, count))
    median = lw.vectorize(lambda row: np.median(row), signature="(n)->()")
    slope = lw.grad(lambda x: lw.reduce(median(x)))(lw.asarray(x, device=compiled_device)).to_numpy()
    ranks = x.argsort().argsort()
    np.testing.assert_array_equal(slope, 0.5 * (ranks == count // 2) + 0.5 * (ranks == (count - 1) // 2))
