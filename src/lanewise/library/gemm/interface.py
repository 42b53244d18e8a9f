"""The two functions of `lw.blas`."""

from typing import Any

from lanewise.errors import LaunchError
from lanewise.library.arguments import check_output, scalar
from lanewise.library.job import Job
from lanewise.runtime.device import DeviceChoice
from lanewise.runtime.device import device as find_device
from lanewise.runtime.schedule.queue import Queue

from . import portable
from .choice import choose_vendor, names_on
from .product import Product, result_shape


def backends(device: DeviceChoice = None) -> list[str]:
    """The names that `gemm(backend=...)` takes on `device`, best first. "lanewise" is on every device."""
    return list(names_on(find_device(device)))


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: Any = 1,
    beta: Any = 0,
    trans_a: str = "N",
    trans_b: str = "N",
    backend: str | None = None,
    queue: Queue | None = None,
) -> Any:
    """Sets `c` to `alpha * op(a) @ op(b) + beta * c` and gives it; with `queue`, it does not wait.

    `op` is "N" for the matrix itself, "T" for its transpose or "C" for its conjugate transpose. With `beta=0`, `c` is
    never read. Only `backend="lanewise"` gives the same bits on every device.
    """
    job = Job(queue, a=a, b=b, c=c)
    left, right, result = job.arrays
    shape = result_shape(left, right, result, trans_a, trans_b)
    scalars = scalar(alpha, left.dtype, "alpha"), scalar(beta, left.dtype, "beta")
    if result is not None:
        check_output(result, "c", a=left, b=right)
    elif scalars[1] != 0:
        raise LaunchError(f"beta={beta!r} needs a c to scale; pass c, or leave beta at 0.")
    else:
        c = result = job.new_output(shape, left.dtype)

    product = Product(left, right, result, *scalars, trans_a, trans_b)
    vendor = choose_vendor(job.device, backend, product)
    if product.is_trivial:
        portable.scale(job, product)
    elif vendor is None:
        portable.multiply(job, product)
    else:
        vendor.multiply(job, product)
    job.finish()
    return c
