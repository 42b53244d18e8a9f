"""The operations of one element of a product, which every kernel of ours shares so that all give the same bits.

An element starts at zero, takes `multiply_add` for each k in order, and ends with `finish`.
"""

from typing import NamedTuple

from lanewise import language as lw
from lanewise.library.arguments import Element, Elements
from lanewise.runtime.job import Operand
from lanewise.runtime.memory.layout import DType


class Factor(NamedTuple):
    """One side of a product. `matrix` is indexed by k first, so the left side is op(a) transposed."""

    matrix: Operand
    conjugated: bool

    def element(self, k: int, place: int) -> Element:
        value = self.matrix[k, place]
        if self.matrix.dtype.kind == "c" and self.conjugated:
            return value.conjugate()
        return value


def multiply_add(a: Element, b: Element, total: Element, dtype: DType) -> Element:
    if dtype.kind != "c":
        return lw.fma(a, b, total)
    real = lw.fma(-a.imag, b.imag, lw.fma(a.real, b.real, total.real))
    imag = lw.fma(a.imag, b.real, lw.fma(a.real, b.imag, total.imag))
    return dtype.type(complex(real, imag))


def finish(c: Elements, row: int, column: int, total: Element, alpha: Element, beta: Element) -> None:
    # Padding k with zeros turns a total of -0 into +0, so the kernels that do not pad must do the same.
    value = alpha * (total + c.dtype.type(0))
    if beta != 0:
        value += beta * c[row, column]
    c[row, column] = value
