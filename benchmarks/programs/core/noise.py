"""Perlin turbulence: the noise demo's kernel."""

from itertools import pairwise

import numpy as np

from benchmarks.cases import Call, Case, Launch
from lanewise.demos.noise import OCTAVES, PERMUTATION, turbulence


def case(n: int) -> Case:
    out = np.zeros((n, n), np.float32)
    return Case(
        [Launch(turbulence, out.shape, (out,))],
        out,
        __file__,
        {"OCTAVES": OCTAVES, "PAIRS": ",".join(str(low | high << 8) for low, high in pairwise(PERMUTATION))},
        ispc=[Call("noise", (out, n))],
        opencl=[[Launch(name, out.shape, (out, n))] for name in ("noise_ints", "noise_shorts")],
        numba=[Call(lambda twins: twins.noise_with(np.array(PERMUTATION, np.int32)), (out, n))],
        tolerance=1e-3,
    )
