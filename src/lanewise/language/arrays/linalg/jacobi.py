"""`eigh` and `svd` by Jacobi's rotations, which repeated values and a low rank do not trouble."""

import operator
from typing import NamedTuple

import numpy as np

from lanewise.language import routines
from lanewise.language.arrays.axes import ArrayLike
from lanewise.language.arrays.making import eye, zeros
from lanewise.language.arrays.primitives import Array, Shape, likely, tabulate
from lanewise.language.arrays.reductions import Combine
from lanewise.language.arrays.registry import implements
from lanewise.language.arrays.views import matrix_transpose
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft, select

from .householder import column_length, qr_of_matrix
from .matrices import matrices, over_stack, square_matrices, unit_of
from .slopes import follow_eigh, follow_svd

_MOST_SWEEPS = 60
"""Convergence is quadratic, so a side of 16 takes about ten."""


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _rescale(a: Array, problem: str) -> Number:
    """Brings the largest element near 1, and gives the factor that undoes this; NaN if an element is infinite."""
    largest = a.dtype.type(0)
    for row in range(a.shape[0]):
        for column in range(a.shape[1]):
            largest = routines.maximum(largest, abs(a[row, column]))
    if largest != largest:
        raise np.linalg.LinAlgError(problem)
    unit = unit_of(largest)
    scale = select(largest < np.inf, 1 / unit, np.nan)
    for row in range(a.shape[0]):
        for column in range(a.shape[1]):
            a[row, column] *= scale
    return unit


def _rotation(first: Number, second: Number, between: Number) -> tuple[Number, Number, Number]:
    """The cosine, sine and tangent of the smaller angle that makes a symmetric 2 by 2 matrix diagonal."""
    half_gap = (second - first) * 0.5
    tangent = between / (half_gap + np.copysign(np.sqrt(half_gap * half_gap + between * between), half_gap))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    return cosine, tangent * cosine, tangent


def _rotate_columns(a: Array, p: int, q: int, cosine: Number, sine: Number) -> None:
    for row in range(len(a)):
        x, y = a[row, p], a[row, q]
        a[row, p], a[row, q] = cosine * x - sine * y, sine * x + cosine * y


def _sort_columns(values: Array, precedes: Combine, *arrays: Array) -> None:
    for end in range(1, len(values)):
        for k in range(end, 0, -1):
            if precedes(values[k], values[k - 1]):
                values[k - 1], values[k] = values[k], values[k - 1]
                for a in arrays:
                    for row in range(len(a)):
                        a[row, k - 1], a[row, k] = a[row, k], a[row, k - 1]


def eigh_of_matrix(a: Array) -> tuple[Array, Array]:
    """Reads the lower triangle."""
    side, eps = len(a), np.finfo(a.dtype).eps

    def element(index: Shape) -> Number:
        return a[max(index), min(index)]

    work = tabulate((side, side), lambda index: graft(element(index), 0))
    unit = _rescale(work, "Eigenvalues did not converge")
    vectors = eye(side, dtype=a.dtype)
    for _ in range(_MOST_SWEEPS):
        has_rotated = False
        for p in range(side):
            for q in range(p + 1, side):
                first, second, between = work[p, p], work[q, q], work[q, p]
                if abs(between) > eps * (0.25 * min(abs(first), abs(second)) + eps):
                    cosine, sine, tangent = _rotation(first, second, between)
                    for k in range(side):
                        if k != p and k != q:
                            with_p, with_q = (max(k, p), min(k, p)), (max(k, q), min(k, q))
                            x, y = work[with_p], work[with_q]
                            work[with_p], work[with_q] = cosine * x - sine * y, sine * x + cosine * y
                    work[p, p], work[q, q], work[q, p] = first - tangent * between, second + tangent * between, 0
                    _rotate_columns(vectors, p, q, cosine, sine)
                    has_rotated = True
        if not has_rotated:
            break
    values = tabulate((side,), lambda index: work[index[0], index[0]] * unit)
    _sort_columns(values, operator.lt, vectors)
    return follow_eigh(element, values, vectors)


def _make_columns_orthogonal(a: Array) -> Array:
    """Gives the rotation that does so."""
    side, eps = a.shape[1], np.finfo(a.dtype).eps
    vectors = eye(side, dtype=a.dtype)
    for _ in range(_MOST_SWEEPS):
        has_rotated = False
        for p in range(side):
            for q in range(p + 1, side):
                first = second = between = a.dtype.type(0)
                for row in range(len(a)):
                    x, y = a[row, p], a[row, q]
                    first, second, between = first + x * x, second + y * y, between + x * y
                if between * between > eps * eps * (4 * first * second + eps * eps):
                    cosine, sine, _ = _rotation(first, second, between)
                    _rotate_columns(a, p, q, cosine, sine)
                    _rotate_columns(vectors, p, q, cosine, sine)
                    has_rotated = True
        if not has_rotated:
            break
    return vectors


def _factors(work: Array, inner: int) -> tuple[Array, Array, Array]:
    """Of a tall matrix, which is used up. `inner` is the number of left vectors."""
    long, short = work.shape
    right = _make_columns_orthogonal(work)
    lengths = tabulate((short,), lambda index: column_length(work, index[0]))
    _sort_columns(lengths, operator.gt, work, right)
    # Dividing the columns by their lengths would leave those of a singular matrix without a direction.
    left, triangle = qr_of_matrix(work, inner)
    for k in range(short):
        for row in range(long):
            left[row, k] = select(triangle[k, k] < 0, -left[row, k], left[row, k])
    return left, lengths, right


def _direction(x: Number, y: Number) -> tuple[Number, Number, Number]:
    """The cosine, the sine and the length of a vector that is not long."""
    square = x * x + y * y
    length, is_lost = np.sqrt(square), square < np.finfo(x.dtype).eps ** 4
    scale = 1 / length
    return select(is_lost, 1, x * scale), select(is_lost, 0, y * scale), length


def _factors_in_plane(work: Array) -> tuple[Array, Array, Array]:
    """A 2 by 2 matrix is a rotation plus a reflection, each scaled. It stretches most where the two agree."""
    a, b, c, d = work[0, 0], work[0, 1], work[1, 0], work[1, 1]
    turn_x, turn_y, turn = _direction(a + d, c - b)
    flip_x, flip_y, flip = _direction(a - d, c + b)
    x, y = turn_x * flip_x - turn_y * flip_y, turn_x * flip_y + turn_y * flip_x
    ux, uy, _ = _direction(select(x < 0, y, 1 + x), select(x < 0, 1 - x, y))  # At half the angle.
    vx, vy = ux * turn_x + uy * turn_y, uy * turn_x - ux * turn_y
    area, most = a * d - b * c, 0.5 * (turn + flip)
    least, sign = select(most == 0, 0, min(abs(area) / most, most)), select(area < 0, -1, a.dtype.type(1))
    return np.array(((ux, -uy * sign), (uy, ux * sign))), np.array((most, least)), np.array(((vx, -vy), (vy, vx)))


def svd_of_matrix(a: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    """Works on the matrix or its transpose, whichever is tall."""
    rows, columns = a.shape
    is_tall, long, short = likely(rows >= columns), max(rows, columns), min(rows, columns)

    def element(index: Shape) -> Number:
        return a[index] if is_tall else a[index[::-1]]

    work = tabulate((long, short), lambda index: graft(element(index), 0))
    unit = _rescale(work, "SVD did not converge")
    inner = long if full_matrices else short
    left, lengths, right = zeros((long, inner), a.dtype), zeros(short, a.dtype), zeros((short, short), a.dtype)
    if long == 2 and short == 2:
        left[...], lengths[...], right[...] = _factors_in_plane(work)
    else:
        left[...], lengths[...], right[...] = _factors(work, inner)
    left, values, right = follow_svd(element, left, tabulate((short,), lambda index: lengths[index] * unit), right)
    u_shape, vh_shape = _shapes_of_vectors(rows, columns, full_matrices)
    return (
        tabulate(u_shape, lambda index: left[index] if is_tall else right[index]),
        values,
        tabulate(vh_shape, lambda index: right[index[::-1]] if is_tall else left[index[::-1]]),
    )


def _shapes_of_vectors(rows: int, columns: int, full_matrices: bool) -> tuple[tuple[int, int], tuple[int, int]]:
    short = min(rows, columns)
    return ((rows, rows), (columns, columns)) if full_matrices else ((rows, short), (short, columns))


@implements(np.linalg.eigh)
def eigh(a: ArrayLike, UPLO: Const[str] = "L") -> EighResult:
    if UPLO not in ("L", "l", "U", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    stack = square_matrices(a)
    lower = stack if UPLO in ("L", "l") else matrix_transpose(stack)
    return EighResult(*over_stack(eigh_of_matrix, (stack.shape[-1:], stack.shape[-2:]), lower))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: ArrayLike, UPLO: Const[str] = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


@implements(np.linalg.svd)
def svd(a: ArrayLike, full_matrices: Const[bool] = True, compute_uv: Const[bool] = True) -> SVDResult | Array:
    stack = matrices(a)
    rows, columns = stack.shape[-2:]
    if not compute_uv:
        return over_stack(lambda matrix: svd_of_matrix(matrix, False)[1:2], ((min(rows, columns),),), stack)[0]
    u_shape, vh_shape = _shapes_of_vectors(rows, columns, full_matrices)
    shapes = u_shape, (min(rows, columns),), vh_shape
    return SVDResult(*over_stack(lambda matrix: svd_of_matrix(matrix, full_matrices), shapes, stack))
