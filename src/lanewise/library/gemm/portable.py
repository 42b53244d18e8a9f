"""The "lanewise" back end: chooses among our kernels, which all give the same bits."""

from lanewise import language as lw
from lanewise.library.arguments import Element, Elements
from lanewise.runtime.job import Job
from lanewise.runtime.kernel.definition import kernel

from . import packed, tiled
from .arithmetic import Factor, finish, multiply_add
from .product import Product

MIN_SIDE = 8
"""A result with fewer rows or columns would leave most of a tile empty."""
MOST_SMALL_WORK = 32**3
"""So few multiplications do not repay packing or staging."""


def multiply(job: Job, product: Product) -> None:
    a, b, c, alpha, beta, trans_a, trans_b, _ = product
    left = Factor(a.T if trans_a == "N" else a, trans_a == "C")
    right = Factor(b if trans_b == "N" else b.T, trans_b == "C")
    # Swapping the sides of a complex product would change the order in which its parts are rounded.
    if c.dtype.kind == "f" and abs(c.strides[0]) < abs(c.strides[1]):
        left, right, c = right, left, c.T
    device, worth_tiling = job.device, min(c.shape) >= MIN_SIDE
    if worth_tiling and device.backend == "cpu":
        packed.multiply(job, left, right, c, alpha, beta)
    elif worth_tiling and device.backend != "debug" and (tile := tiled.choose_tile(device, c)):
        tiled.multiply(job, left, right, c, alpha, beta, tile)
    else:
        job.launch(multiply_plainly, c.shape, left.matrix.T, left.conjugated, *right, c, alpha, beta)


@kernel(checked=False)
def multiply_plainly(
    a: Elements, conjugate_a: bool, b: Elements, conjugate_b: bool, c: Elements, alpha: Element, beta: Element
) -> None:
    row, column = lw.global_id()
    left, right = Factor(a.T, conjugate_a), Factor(b, conjugate_b)
    total = c.dtype.type(0)
    for k in range(left.matrix.shape[0]):
        total = multiply_add(left.element(k, row), right.element(k, column), total, c.dtype)
    finish(c, row, column, total, alpha, beta)


@kernel(checked=False)
def scale_elements(c: Elements, beta: Element) -> None:
    place = lw.global_id()
    c[place] = beta * c[place] if beta != 0 else 0
