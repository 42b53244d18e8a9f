"""An item for each small matrix."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats

SIDE = 4


@lw.kernel
def products(a, b, out):
    i = lw.global_id(0)
    out[i] = a[i] @ b[i]


@lw.kernel
def solves(a, b, out):
    i = lw.global_id(0)
    out[i] = np.linalg.solve(a[i], b[i])


def solves_case(n: int) -> Case:
    count = n * n // SIDE**3 + 1
    a = floats(0, (count, SIDE, SIDE), -1, 1) + SIDE * np.eye(SIDE, dtype=np.float32)[::-1]
    b, out = floats(1, (count, SIDE)), np.zeros((count, SIDE), np.float32)
    twin = Call(lambda torch, a, b: torch.linalg.solve_ex(a, b).result, (a, b))
    return Case([Launch(solves, (count,), (a, b, out))], out, torch=[twin], tolerance=1e-4)
