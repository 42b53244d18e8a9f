"""A 27-point stencil: the stencil demo's kernel."""

import numpy as np

from benchmarks.cases import Call, Case, Launch, floats
from lanewise.demos.stencil import GHOST, stencil

PLANES = 4


def case(n: int) -> Case:
    cube = floats(0, (n + 2 * GHOST,) * 3)
    weights, out = floats(1, 27), np.zeros_like(cube)
    # The twins number their coefficients from the contiguous axis.
    theirs = (cube, weights.reshape(3, 3, 3).T.flatten(), out, n)
    return Case(
        [Launch(stencil, (n, n, n), (cube, weights, out))],
        out,
        __file__,
        {"GHOST": GHOST, "PLANES": PLANES},
        ispc=[Call("stencil27", theirs)],
        opencl=[[Launch("stencil27", (n, n, n), theirs)], [Launch("stencil27_column", (n // PLANES, n, n), theirs)]],
        numba=[Call(lambda twins: twins.stencil27, theirs)],
        tolerance=1e-5,
    )
