"""An item for each small matrix."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats

SIDE = 4


@lw.kernel
def products(a, b, out):
    i = lw.global_id(0)
    out[i] = a[i] @ b[i]


def products_case(n: int) -> Case:
    shape = (n * n // SIDE**2, SIDE, SIDE)
    arrays = floats(0, shape), floats(1, shape), np.zeros(shape, np.float32)
    forms = (
        lambda torch, a, b, out: torch.bmm(a, b, out=out),
        lambda torch, a, b, out: torch.sum(a[:, :, :, None] * b[:, None], 2, out=out),
    )
    twins = [Call(form, arrays) for form in forms]
    return Case([Launch(products, shape[:1], arrays)], arrays[-1], torch=twins, tolerance=1e-5)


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
