"""Atomic adds into a few cells."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch

BINS = 256
STRIP = 2**14


@lw.kernel
def histogram(samples, counts):
    position = int(samples[lw.global_id(0)] * len(counts))
    lw.atomic.add(counts, min(max(position, 0), len(counts) - 1), 1)


def case(n: int, naive: bool = False) -> Case:
    out = np.zeros(BINS, np.int32)
    ours = (np.random.default_rng(0).normal(0.5, 0.1, n).astype(np.float32), out)
    theirs, strips = (*ours, n), -(-n // STRIP)
    if naive:
        ispc, opencl = ["histogram_naive"], [Launch("histogram_naive", (n,), theirs)]
    else:
        ispc = ["tally_a_task", "tally_a_lane"]
        opencl = [
            Launch("tally_an_item", (strips,), theirs, (1,)),
            Launch("tally_a_group", (strips * BINS,), theirs, (BINS,)),
        ]
    return Case(
        [Launch(histogram, (n,), ours)],
        out,
        __file__,
        {"BINS": BINS, "STRIP": STRIP},
        ispc=[Call(name, theirs) for name in ispc],
        opencl=[[twin] for twin in opencl],
    )
