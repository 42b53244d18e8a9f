"""`qr` by Householder's reflections, with LAPACK's signs."""

from typing import NamedTuple

import numpy as np

from lanewise.errors import CompileError
from lanewise.language.arrays.axes import ArrayLike
from lanewise.language.arrays.making import eye, zeros
from lanewise.language.arrays.primitives import Array, tabulate
from lanewise.language.arrays.registry import implements
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft, select

from .matrices import matrices, over_stack, unit_of
from .slopes import follow_qr


class QRResult(NamedTuple):
    Q: Array
    R: Array


def column_length(a: Array, column: int, first: int = 0) -> Number:
    """From row `first` down. No square overflows or vanishes."""
    largest = squares = a.dtype.type(0)
    for row in range(first, len(a)):
        largest = max(largest, abs(a[row, column]))
    unit = unit_of(largest)
    scale = 1 / unit
    for row in range(first, len(a)):
        part = a[row, column] * scale
        squares += part * part
    return np.sqrt(squares) * unit


def _make_reflection(a: Array, k: int) -> Number:
    """Puts the reflection's vector under the diagonal, where it clears column `k`, and gives its weight."""
    largest = squares = a.dtype.type(0)
    has_tail = False
    for row in range(k + 1, len(a)):
        largest, has_tail = max(largest, abs(a[row, k])), has_tail | bool(a[row, k] != 0)
    unit = unit_of(max(largest, abs(a[k, k])))
    scale = 1 / unit
    for row in range(k, len(a)):
        part = a[row, k] * scale
        squares += part * part
    head = a[k, k] * scale
    image = -np.copysign(np.sqrt(squares), head)
    factor = select(has_tail, 1 / (head - image), 0)
    for row in range(k + 1, len(a)):
        a[row, k] = a[row, k] * scale * factor
    a[k, k] = select(has_tail, image * unit, a[k, k])
    return select(has_tail, (image - head) / image, 0)


def _reflect(vectors: Array, k: int, weight: Number, a: Array, first_column: int) -> None:
    for column in range(first_column, a.shape[1]):
        along = a[k, column]
        for row in range(k + 1, len(a)):
            along += vectors[row, k] * a[row, column]
        along *= weight
        a[k, column] -= along
        for row in range(k + 1, len(a)):
            a[row, column] -= along * vectors[row, k]


def qr_of_matrix(a: Array, inner: int) -> tuple[Array, Array]:
    """`inner` is the number of Q's columns and of R's rows."""
    rows, columns = a.shape
    steps = max(min(rows - 1, columns), 0)
    work, weights = tabulate(a.shape, lambda index: graft(a[index], 0)), zeros(steps, a.dtype)
    for k in range(steps):
        weights[k] = _make_reflection(work, k)
        _reflect(work, k, weights[k], work, k + 1)
    q = eye(rows, inner, dtype=a.dtype)
    for k in range(steps - 1, -1, -1):
        _reflect(work, k, weights[k], q, k)
    return q, tabulate((inner, columns), lambda index: select(index[0] <= index[1], work[index], 0))


@implements(np.linalg.qr)
def qr(a: ArrayLike, mode: Const[str] = "reduced") -> QRResult | Array:
    if mode not in ("reduced", "complete", "r"):
        raise CompileError(f'In a kernel, np.linalg.qr has no mode {mode!r}: use "reduced", "complete" or "r".')
    stack = matrices(a)
    rows, columns = stack.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    q, r = over_stack(lambda one: follow_qr(one, *qr_of_matrix(one, inner)), ((rows, inner), (inner, columns)), stack)
    return r if mode == "r" else QRResult(q, r)
