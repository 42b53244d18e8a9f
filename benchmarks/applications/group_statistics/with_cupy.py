"""One CUDA kernel, with a warp for each customer."""

from pathlib import Path

import cupy as cp
import numpy as np

from .tables import put_together, taken_apart

summarise = cp.RawKernel(Path(__file__).with_name("summarise.cu").read_text(), "summarise")


def run(table, device):
    starts, times, amounts = taken_apart(table)
    groups = len(starts) - 1
    numbers, gaps = cp.empty((5, groups)), cp.empty(groups, np.int64)
    arrays = map(cp.asarray, (starts, times, amounts))
    summarise(((groups + 3) // 4,), (128,), (*arrays, numbers, gaps, np.int32(groups)))
    return put_together(table, starts, numbers.get(), gaps.get())
