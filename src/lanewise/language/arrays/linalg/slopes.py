"""The derivatives of the factorisations, by formula: their iterations skip what is already zero, slope and all.

Each `follow_` function takes factors that have no derivative, and gives copies that follow the matrix.
"""

from collections.abc import Callable

import numpy as np

from lanewise.language.arrays.making import copy, zeros
from lanewise.language.arrays.primitives import Array, Shape, each, tabulate
from lanewise.language.derivatives import custom_vjp
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft, is_followed, is_pushed, once, select

_ROUNDINGS = 256
"""Values repeat if they are this close, in roundings of the largest. A slope's error is one over that distance."""


def follow_eigh(element: Callable[[Shape], Number], values: Array, vectors: Array) -> tuple[Array, Array]:
    results = copy(values), copy(vectors)
    if is_followed():
        change, stretch, _ = _strain(vectors.T @ _changing(vectors.shape, element) @ vectors, vectors, values, vectors)
        _attach(results[0], stretch)
        _attach(results[1], change)
    return results


def follow_svd(
    element: Callable[[Shape], Number], left: Array, values: Array, right: Array
) -> tuple[Array, Array, Array]:
    """Of a matrix that is not wide."""
    results, short = (copy(left), copy(values), copy(right)), len(values)
    if is_followed():
        moved, basis = _changing((len(left), short), element) @ right, left[:, :short]
        turned, blur = basis.T @ moved, _blur(values)
        sure = tabulate((short,), lambda at: select(values[at] > blur, values[at], 0))
        # Apart, these let the nearest rotation have a derivative where values repeat.
        change, stretch, right_change = _strain(turned, basis, values, right)
        spin = _antisymmetric(
            short,
            lambda j, k: 0.5 * (turned[j, k] - turned[k, j]) / select(sure[j] > 0, values[k] + values[j], 0),
        )
        change += basis @ spin
        if len(left) > short:
            change += (moved - basis @ turned) / sure
        _attach_basis(results[0], left, change)
        _attach(results[1], stretch)
        _attach(results[2], right_change - right @ spin)
    return results


def _blur(values: Array) -> Number:
    """They are sorted."""
    largest = max(abs(values[0]), abs(values[-1])) if len(values) else values.dtype.type(0)
    return _ROUNDINGS * np.finfo(values.dtype).eps * largest


def _strain(turned: Array, left: Array, values: Array, right: Array) -> tuple[Array, Array, Array]:
    """What the symmetric part of a change does to the three factors."""
    parts = turned, left, values, right
    return _strained(*parts) if is_pushed(turned) else _strained_with_care(*parts)


def _strained(turned: Array, left: Array, values: Array, right: Array) -> tuple[Array, Array, Array]:
    blur = _blur(values)

    def twist(j: int, k: int) -> Number:
        gap = values[k] - values[j]
        return 0.5 * (turned[j, k] + turned[k, j]) / select(abs(gap) > blur, gap, np.nan)

    shear = _antisymmetric(len(values), twist)
    return left @ shear, _diagonal(turned), right @ shear


def _pull_strain(kept: tuple[Array, ...], cotangents: tuple[Array, ...]) -> tuple[Array, None, None, None]:
    """For `u @ vh` the two twists cancel but for rounding, which must not be divided by a gap that is as small."""
    (left, values, right), (of_left, of_values, of_right) = kept, cotangents
    # Its block for a pair of vectors is zero if they count only through their share of `u @ vh`, or not at all.
    excess, size = left.T @ of_left - of_right.T @ right, abs(of_left).sum() + abs(of_right).sum()
    eps, blur = np.finfo(values.dtype).eps, _blur(values)

    def slope(j: int, k: int) -> Number:
        net, gap = excess[j, k] - excess[k, j], values[k] - values[j]
        most = max(abs(excess[j, k]), abs(excess[k, j]), abs(excess[j, j]), abs(excess[k, k]))
        # Vectors that go with different weights, as in `u * f(s) @ vh`, have a twist that the rounding hides.
        weights, unequal = abs(of_values[j]) + abs(of_values[k]), abs(of_values[j] - of_values[k])
        is_alike = unequal <= eps**0.5 * (weights + select(blur > 0, size * (_ROUNDINGS * eps / blur), 0))
        is_idle = (size == 0) | (is_alike & (most <= 4 * eps * size))
        return select(is_idle, 0, select(abs(gap) > blur, 0.5 * net / gap, np.nan))

    slopes = tabulate(excess.shape, lambda at: select(at[0] == at[1], of_values[at[0]], slope(min(at), max(at))))
    return slopes, None, None, None


_strained_with_care = custom_vjp(_strained)
_strained_with_care.defvjp(lambda *parts: (_strained(*parts), parts[1:]), _pull_strain)


def follow_qr(a: Array, q: Array, r: Array) -> tuple[Array, Array]:
    results, short = (copy(q), copy(r)), min(a.shape)
    if is_followed():
        changing, basis = _changing(a.shape, lambda index: a[index]), q[:, :short]
        steps = min(len(a) - 1, short)  # The last column of a square Q only follows the others.
        moved = zeros((len(a), short), a.dtype)
        for k in range(steps):
            moved[:, k] = (changing[:, k] - moved[:, :k] @ r[:k, k]) / r[k, k]
        turned = basis.T @ moved
        spin = _antisymmetric(short, lambda j, k: -turned[k, j])
        _attach_basis(results[0], q, moved + basis @ (spin - turned))
        change = basis.T @ changing - spin @ r[:short]
        _attach(results[1], tabulate(change.shape, lambda index: select(index[0] <= index[1], change[index], 0)))
    return results


def det_without_division(a: Array) -> Number:
    """Bird's algorithm, which has the right derivative at a singular matrix too."""
    side, work = len(a), copy(a)
    for _ in range(side - 1):
        following, trace = zeros(a.shape, a.dtype), a.dtype.type(0)
        for row in range(side - 1, -1, -1):
            for column in range(side):
                total = trace * a[row, column]
                for k in range(row + 1, side):
                    total -= work[row, k] * a[k, column]
                following[row, column] = total
            trace += work[row, row]
        work[...] = following
    return work[0, 0]


def _changing(shape: Shape, element: Callable[[Shape], Number]) -> Array:
    return tabulate(shape, lambda index: once(element(index)))


def _diagonal(a: Array) -> Array:
    return tabulate((len(a),), lambda index: a[index[0], index[0]])


def _antisymmetric(side: int, element: Callable[[int, int], Number]) -> Array:
    upper = tabulate((side, side), lambda index: select(index[0] < index[1], element(*index), 0))
    return upper - upper.T


def _attach(result: Array, follower: Array) -> None:
    """To the first rows and columns."""

    def attach(index: Shape) -> None:
        result[index] = graft(result[index], follower[index])

    each(follower.shape, attach)


def _attach_basis(result: Array, basis: Array, change: Array) -> None:
    """`change` is that of the first columns. One more stays at right angles to those; several are not determined."""
    short = change.shape[1]
    _attach(result, change)
    if basis.shape[1] > short:
        sign = select(basis.shape[1] == short + 1, basis.dtype.type(-1), np.nan)
        _attach(result[:, short:], basis[:, :short] @ (change.T @ basis[:, short:]) * sign)
