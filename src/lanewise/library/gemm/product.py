"""One call of `gemm`, and the check that its matrices fit each other."""

from typing import NamedTuple

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.job import Operand
from lanewise.runtime.memory.layout import DType
from lanewise.runtime.memory.view import element_type

_TRANSPOSES = ("N", "T", "C")

MatrixType = tuple[tuple[int, ...], DType]
"""A matrix's shape and type."""


class Product(NamedTuple):
    """c = alpha * op(a) @ op(b) + beta * c, with k terms in each sum. The scalars have the matrices' type."""

    a: Operand
    b: Operand
    c: Operand
    alpha: np.generic
    beta: np.generic
    trans_a: str
    trans_b: str
    k: int


def sides_of(a: MatrixType, b: MatrixType, c: MatrixType | None, trans_a: str, trans_b: str) -> tuple[int, int, int]:
    """m, n and k. Raises `LaunchError` unless these make a product."""
    for name, trans in (("trans_a", trans_a), ("trans_b", trans_b)):
        if not (isinstance(trans, str) and trans in _TRANSPOSES):
            raise LaunchError(f'{name}={trans!r} must be "N", "T" or "C".')
    if element_type(a[1], "The dtype of `a`").char not in "fdFD" or not a[1].isnative:
        raise LaunchError(f"`a` has dtype {a[1]}, but gemm takes float32, float64, complex64 or complex128.")
    for name, (shape, dtype) in (("a", a), ("b", b), ("c", c or a)):
        if len(shape) != 2:
            raise LaunchError(f"{name} has shape {shape}, but gemm takes 2-D arrays; reshape it.")
        if dtype != a[1]:
            raise LaunchError(f"{name} has dtype {dtype} and a has {a[1]}; convert one of them.")
    (m, k), (rows, n) = (shape if trans == "N" else shape[::-1] for shape, trans in ((a[0], trans_a), (b[0], trans_b)))
    if k != rows:
        raise LaunchError(
            f"a has shape {a[0]} and b has shape {b[0]}: with trans_a={trans_a!r} and trans_b={trans_b!r}, "
            f"{k} columns would meet {rows} rows, and these must be equal."
        )
    if c is not None and c[0] != (m, n):
        raise LaunchError(f"c has shape {c[0]}, but must have the product's shape, {(m, n)}.")
    return m, n, k
