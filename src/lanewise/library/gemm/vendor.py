"""What every vendor's BLAS shares: putting a product in a form that it takes, so it never sees a bad argument."""

from abc import ABC, abstractmethod

import numpy as np

from lanewise.runtime.job import Job, Operand
from lanewise.runtime.schedule.host_calls import NativeWork

from .layout import ColumnMajorCall, Layout, leading_dimension, read_layout
from .product import Product

PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
"""From NumPy's letter for a type to a BLAS's."""


class Vendor(ABC):
    limit: int
    """The largest size or leading dimension that its integers hold."""

    @abstractmethod
    def prepare(self, call: ColumnMajorCall, alpha: np.generic, beta: np.generic) -> NativeWork:
        """The call of xGEMM for the type of `alpha`, on the addresses of the first, second and result matrices."""

    def multiply(self, job: Job, product: Product) -> None:
        c = product.c
        row_major = bool(leading_dimension(c, True, self.limit))
        if not (ldc := leading_dimension(c, row_major, self.limit)):
            c, ldc = job.empty(c.shape, c.dtype, "F"), c.shape[0]
            if product.beta != 0:
                job.copy(c, product.c)
        a, first = self._operand(job, product.a, product.trans_a, row_major)
        b, second = self._operand(job, product.b, product.trans_b, row_major)
        inputs, (m, n) = [("a", a, False), ("b", b, False)], c.shape
        if row_major:  # The BLAS computes c.T = op(b).T @ op(a).T.
            inputs, first, second, m, n = inputs[::-1], second, first, n, m
        work = self.prepare(ColumnMajorCall(first, second, ldc, m, n, product.k), product.alpha, product.beta)
        job.run_native(work, [*inputs, ("c", c, True)])
        if c is not product.c:
            job.copy(product.c, c)

    def _operand(self, job: Job, matrix: Operand, trans: str, flipped: bool) -> tuple[Operand, Layout]:
        if layout := read_layout(matrix, trans, flipped, self.limit):
            return matrix, layout
        # In the result's order, a matrix needs exactly the transpose that the caller asked for.
        copy = job.empty(matrix.shape, matrix.dtype, "C" if flipped else "F")
        job.copy(copy, matrix)
        return copy, Layout(trans, matrix.shape[1 if flipped else 0])
