"""Reads a matrix's strides as a BLAS would. Every BLAS is column-major, so it sees a row-major matrix transposed."""

from typing import NamedTuple

from lanewise.runtime.job import Operand
from lanewise.runtime.memory.view import address_of, grain_of


class Layout(NamedTuple):
    trans: str
    leading_dimension: int


class ColumnMajorCall(NamedTuple):
    """The arguments of xGEMM other than scalars and addresses."""

    first: Layout
    second: Layout
    ldc: int
    m: int
    n: int
    k: int


def read_layout(matrix: Operand, trans: str, flipped: bool, limit: int) -> Layout | None:
    """What gives a BLAS op(matrix), transposed once more if `flipped`, with no copy. None if nothing does."""
    conjugated = trans == "C" and matrix.dtype.kind == "c"
    for row_major in (False, True):
        transposed = (trans != "N") ^ flipped ^ row_major
        # A BLAS cannot conjugate without transposing.
        if (transposed or not conjugated) and (step := leading_dimension(matrix, row_major, limit)):
            return Layout("C" if conjugated else "T" if transposed else "N", step)
    return None


def leading_dimension(matrix: Operand, row_major: bool, limit: int) -> int | None:
    """In elements, if a matrix that is not empty lies in that order. An axis of one element may have any stride."""
    axes = slice(None, None, -1 if row_major else 1)
    (length, lines), (along, across), itemsize = matrix.shape[axes], matrix.strides[axes], matrix.dtype.itemsize
    # NumPy aligns a complex number like its parts, and a BLAS may load it whole.
    is_unaligned = address_of(matrix) % itemsize if matrix.dtype.kind == "c" else grain_of(matrix)
    if is_unaligned or (length > 1 and along != itemsize):
        return None
    if lines == 1:
        return int(length)
    step, remainder = divmod(across, itemsize)
    return step if remainder == 0 and length <= step <= limit else None
