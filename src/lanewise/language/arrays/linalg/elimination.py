"""`det`, `inv` and `solve` by Gaussian elimination with partial pivoting, and `cholesky`."""

import numpy as np

from lanewise.language.arrays.axes import ArrayLike, common_shape
from lanewise.language.arrays.making import astype, copy, eye, zeros
from lanewise.language.arrays.primitives import Array, broadcast, same_length
from lanewise.language.arrays.registry import implements
from lanewise.language.arrays.views import matrix_transpose
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft, is_followed, select

from .matrices import as_floats, over_stack, square_matrices, swap_rows
from .slopes import det_without_division


def _eliminate(a: Array, b: Array | None) -> bool:
    """Makes `a` triangular, but leaves what lies under its diagonal. Says whether the exchanges change the sign."""
    side, is_odd = len(a), False
    for k in range(side):
        for row in range(k + 1, side):
            if abs(a[row, k]) > abs(a[k, k]):
                is_odd = not is_odd
                swap_rows(a, k, row)
                if b is not None:
                    swap_rows(b, k, row)
        pivot = select(a[k, k] == 0, 1, a[k, k])
        for row in range(k + 1, side):
            factor = a[row, k] / pivot  # With a reciprocal, equal rows might not cancel.
            for column in range(k + 1, side):
                a[row, column] -= factor * a[k, column]
            if b is not None:
                for column in range(b.shape[1]):
                    b[row, column] -= factor * b[k, column]
    return is_odd


def det_of_matrix(a: Array) -> Number:
    upper = copy(a)
    product = a.dtype.type(select(_eliminate(upper, None), -1, 1))
    for k in range(len(a)):
        product = select(upper[k, k] == 0, 0, product) * upper[k, k]
    if is_followed() and product == 0:
        product = graft(product, det_without_division(a))
    return product + 0


def solve_of_matrix(a: Array, b: Array) -> Array:
    upper, x = copy(a), copy(b)
    _eliminate(upper, x)
    is_singular = False
    for k in range(len(a)):
        is_singular |= bool(upper[k, k] == 0)
    if is_singular:
        raise np.linalg.LinAlgError("Singular matrix")
    for row in range(len(a) - 1, -1, -1):
        for column in range(x.shape[1]):
            rest = x[row, column]
            for k in range(row + 1, len(a)):
                rest -= upper[row, k] * x[k, column]
            x[row, column] = rest / upper[row, row]
    return x


def inv_of_matrix(a: Array) -> Array:
    return solve_of_matrix(a, eye(len(a), dtype=a.dtype))


def cholesky_of_matrix(a: Array) -> Array:
    """Reads the lower triangle."""
    lower = zeros(a.shape, a.dtype)
    for row in range(len(a)):
        for column in range(row + 1):
            rest = a[row, column]
            for k in range(column):
                rest -= lower[row, k] * lower[column, k]
            if column < row:
                lower[row, column] = rest / lower[column, column]
            elif rest <= 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            else:
                lower[row, row] = np.sqrt(rest)
    return lower


@implements(np.linalg.det)
def det(a: ArrayLike) -> Number:
    return over_stack(lambda matrix: (det_of_matrix(matrix),), ((),), square_matrices(a))[0]


@implements(np.linalg.inv)
def inv(a: ArrayLike) -> Array:
    stack = square_matrices(a)
    return over_stack(lambda matrix: (inv_of_matrix(matrix),), (stack.shape[-2:],), stack)[0]


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    stack, given = square_matrices(a), as_floats(b)
    if given.ndim == 0:
        raise ValueError("solve: Input operand 1 does not have enough dimensions")
    if given.ndim == 1:
        return solve(stack, given[:, None])[..., 0]
    n, m = stack.shape[-1], given.shape[-2]
    same_length(n, m, "solve: a matrix of side ", n, " meets a right-hand side of ", m, " rows")
    batch, dtype = common_shape(stack.shape[:-2], given.shape[:-2]), np.promote_types(stack.dtype, given.dtype)
    left, right = (broadcast(astype(x, dtype, copy=False), batch + x.shape[-2:]) for x in (stack, given))
    return over_stack(lambda matrix, side: (solve_of_matrix(matrix, side),), (given.shape[-2:],), left, right)[0]


@implements(np.linalg.cholesky)
def cholesky(a: ArrayLike, /, *, upper: Const[bool] = False) -> Array:
    stack = square_matrices(a)
    if upper:
        return matrix_transpose(cholesky(matrix_transpose(stack)))
    return over_stack(lambda matrix: (cholesky_of_matrix(matrix),), (stack.shape[-2:],), stack)[0]
