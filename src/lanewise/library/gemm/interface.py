"""The two functions of `lw.blas`."""

import functools
from typing import Any, NamedTuple

import numpy as np

from lanewise.errors import LaunchError
from lanewise.library.arguments import Dtype, check_output, scalar
from lanewise.library.job import job_for
from lanewise.runtime.device import Device, DeviceChoice
from lanewise.runtime.device import device as find_device
from lanewise.runtime.schedule.queue import Queue

from . import portable
from .choice import choose_vendor, names_on
from .product import Outline, Product, sides_of
from .vendor import Vendor


class Plan(NamedTuple):
    """All that a call works out from its shapes, types and options, and its device."""

    shape: tuple[int, int]
    k: int
    vendor: Vendor | None
    is_small: bool
    """Our plain kernel takes it as it is."""


def backends(device: DeviceChoice = None) -> list[str]:
    """The names that `gemm(backend=...)` takes on `device`, best first. "lanewise" is on every device."""
    return list(names_on(find_device(device)))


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
    job = job_for(queue, a, b, c)
    left, right = job.adopt("a", a), job.adopt("b", b)
    result = None if c is None else job.adopt("c", c)
    dtype, outline = left.dtype, None if result is None else (result.shape, result.dtype)
    facts = job.device, (left.shape, dtype), (right.shape, right.dtype), outline, trans_a, trans_b, backend
    try:
        shape, k, vendor, is_small = _kept_plan(*facts)
    except TypeError:  # An option has no hash, or is wrong in another way.
        shape, k, vendor, is_small = _plan(*facts)
    scale, weight = (_kept_scalars if type(alpha) is type(beta) is int else _scalars)(alpha, beta, dtype)
    if result is not None:
        check_output("c", result, "a", left)
        check_output("c", result, "b", right)
    elif weight:
        raise LaunchError(f"beta={beta!r} needs a c to scale; pass c, or leave beta at 0.")
    else:
        c = result = job.new_output(shape, dtype, a, b)

    if not (scale and k and result.size):  # As in a BLAS, a and b are then not read.
        if weight != 1:
            job.launch(portable.scale_elements, shape, result, weight)
    elif is_small:
        left, right = left if trans_a == "N" else left.T, right if trans_b == "N" else right.T
        job.launch(portable.multiply_plainly, shape, left, trans_a == "C", right, trans_b == "C", result, scale, weight)
    else:
        multiply = portable.multiply if vendor is None else vendor.multiply
        multiply(job, Product(left, right, result, scale, weight, trans_a, trans_b, k))
    job.finish()
    return c


def _plan(
    device: Device, a: Outline, b: Outline, c: Outline | None, trans_a: str, trans_b: str, backend: str | None
) -> Plan:
    m, n, k = sides_of(a, b, c, trans_a, trans_b)
    vendor = choose_vendor(device, backend, max(m, n, k))
    return Plan((m, n), k, vendor, vendor is None and m * n * k <= portable.MOST_SMALL_WORK)


def _scalars(alpha: object, beta: object, dtype: Dtype) -> tuple[np.generic, np.generic]:
    return scalar(alpha, dtype, "alpha"), scalar(beta, dtype, "beta")


_kept_plan, _kept_scalars = functools.lru_cache(_plan), functools.lru_cache(_scalars)
