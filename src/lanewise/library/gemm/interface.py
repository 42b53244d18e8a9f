"""The two functions of `lw.blas`."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.errors import LaunchError
from lanewise.language.tracking import followed
from lanewise.library.arguments import check_output, scalar
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.device import device as find_device
from lanewise.runtime.job import begin
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.runtime.schedule.queue import Queue

from . import portable
from .choice import choose_vendor, names_on
from .product import MatrixType, Product, sides_of
from .vendor import Vendor

_NAMES = ("a", "b", "c")


@dataclass(frozen=True, slots=True)
class Plan:
    """All that a call works out from its shapes, types and options, and its device."""

    shape: tuple[int, int]
    k: int
    has_terms: bool
    vendor: Vendor | None
    is_small: bool
    """Our plain kernel takes it as it is."""


def backends(device: DeviceChoice = None) -> list[str]:
    """The names that `gemm(backend=...)` takes on `device`, best first. "lanewise" is on every device."""
    return list(names_on(find_device(device)))


@followed
def gemm(
    a: object,
    b: object,
    c: object = None,
    *,
    alpha: complex | np.generic = 1,
    beta: complex | np.generic = 0,
    trans_a: str = "N",
    trans_b: str = "N",
    backend: str | None = None,
    queue: Queue | None = None,
) -> Any:
    """Sets `c` to `alpha * op(a) @ op(b) + beta * c` and gives it; with `queue`, it does not wait.

    `op` is "N" for the matrix itself, "T" for its transpose or "C" for its conjugate transpose. With `beta=0`, `c` is
    never read. Only `backend="lanewise"` gives the same bits on every device.
    """
    job, arrays = begin(queue, _NAMES, (a, b) if c is None else (a, b, c))
    left, right, result = arrays[0], arrays[1], None if c is None else arrays[2]
    kind_of_c = None if result is None else (result.shape, result.dtype)
    is_hashable = type(trans_a) is type(trans_b) is str and (backend is None or type(backend) is str)
    dtype = left.dtype
    plan = (_kept_plan if is_hashable else _plan)(
        job.device, left.shape, dtype, right.shape, right.dtype, kind_of_c, trans_a, trans_b, backend
    )
    scale, weight = (_kept_scalars if type(alpha) is type(beta) is int else _scalars)(alpha, beta, dtype)
    if result is not None:
        check_output(_NAMES, arrays)
    elif weight:
        raise LaunchError(f"beta={beta!r} needs a c to scale; pass c, or leave beta at 0.")
    else:
        c = result = job.new_output(plan.shape, dtype, a, b)

    if not (scale and plan.has_terms):  # As in a BLAS, a and b are then not read.
        if weight != 1:
            job.launch(portable.scale_elements, plan.shape, result, weight)
    elif plan.is_small:
        left, right = left if trans_a == "N" else left.T, right if trans_b == "N" else right.T
        job.launch(
            portable.multiply_plainly, plan.shape, left, trans_a == "C", right, trans_b == "C", result, scale, weight
        )
    else:
        multiply = portable.multiply if plan.vendor is None else plan.vendor.multiply
        multiply(job, Product(left, right, result, scale, weight, trans_a, trans_b, plan.k))
    job.finish()
    return c


def _plan(
    device: Device,
    a: Shape,
    a_type: DType,
    b: Shape,
    b_type: DType,
    c: MatrixType | None,
    trans_a: str,
    trans_b: str,
    backend: str | None,
) -> Plan:
    m, n, k = sides_of((a, a_type), (b, b_type), c, trans_a, trans_b)
    vendor = choose_vendor(device, backend, max(m, n, k))
    return Plan((m, n), k, m * n * k > 0, vendor, vendor is None and m * n * k <= portable.MOST_SMALL_WORK)


def _scalars(alpha: object, beta: object, dtype: DType) -> tuple[np.generic, np.generic]:
    return scalar(alpha, dtype, "alpha"), scalar(beta, dtype, "beta")


_kept_plan, _kept_scalars = functools.lru_cache(_plan), functools.lru_cache(_scalars)
