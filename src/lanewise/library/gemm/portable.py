"""The "lanewise" back end: chooses among our kernels, which all give the same bits."""

from typing import Any

from lanewise import language as lw
from lanewise.library.job import Job
from lanewise.runtime.kernel.definition import kernel

from . import packed, tiled
from .arithmetic import Factor, finish, multiply_add
from .product import Product

MIN_SIDE = 8
"""A result with fewer rows or columns would leave most of a tile empty."""
MIN_WORK = 32**3
"""Fewer multiplications than this do not repay packing or staging."""


def multiply(job: Job, product: Product) -> None:
    a, b, c, alpha, beta, trans_a, trans_b = product
    left = Factor(a.T if trans_a == "N" else a, trans_a == "C")
    right = Factor(b if trans_b == "N" else b.T, trans_b == "C")
    # Swapping the sides of a complex product would change the order in which its parts are rounded.
    if c.dtype.kind == "f" and abs(c.strides[0]) < abs(c.strides[1]):
        left, right, c = right, left, c.T
    device = job.device
    worth_tiling = min(c.shape) >= MIN_SIDE and c.size * product.k >= MIN_WORK
    if worth_tiling and device.backend == "cpu":
        packed.multiply(job, left, right, c, alpha, beta)
    elif worth_tiling and device.backend != "debug" and (tile := tiled.choose_tile(device, c)):
        tiled.multiply(job, left, right, c, alpha, beta, tile)
    else:
        job.launch(multiply_plainly, c.shape, left, right, c, alpha, beta)


def scale(job: Job, product: Product) -> None:
    """A product with nothing to add, whichever back end was asked for."""
    if product.beta != 1:
        job.launch(scale_elements, product.c.shape, product.c, product.beta)


@kernel(checked=False)
def multiply_plainly(left: Factor, right: Factor, c: Any, alpha: Any, beta: Any) -> None:
    row, column = lw.global_id()
    total = c.dtype.type(0)
    for k in range(left.matrix.shape[0]):
        total = multiply_add(left.element(k, row), right.element(k, column), total, c.dtype)
    finish(c, row, column, total, alpha, beta)


@kernel(checked=False)
def scale_elements(c: Any, beta: Any) -> None:
    place = lw.global_id()
    c[place] = beta * c[place] if beta != 0 else 0
