"""The derivatives of the factorisations, by formula: their iterations skip what is already zero, slope and all.

Each `follow_` function takes factors that have no derivative, and gives copies that follow the matrix.
"""

from collections.abc import Callable

from lanewise.language.arrays.making import copy, zeros
from lanewise.language.arrays.primitives import Array, Shape, each, tabulate
from lanewise.language.hints import Number
from lanewise.language.intrinsics import graft, is_followed, once, select


def follow_eigh(element: Callable[[Shape], Number], values: Array, vectors: Array) -> tuple[Array, Array]:
    results = copy(values), copy(vectors)
    if is_followed():
        turned = vectors.T @ _changing(vectors.shape, element) @ vectors
        spin = _antisymmetric(len(values), lambda j, k: turned[j, k] / (values[k] - values[j]))
        _attach(results[0], _diagonal(turned))
        _attach(results[1], vectors @ spin)
    return results


def follow_svd(
    element: Callable[[Shape], Number], left: Array, values: Array, right: Array
) -> tuple[Array, Array, Array]:
    """Of a matrix that is not wide."""
    results, short = (copy(left), copy(values), copy(right)), len(values)
    if is_followed():
        moved, basis = _changing((len(left), short), element) @ right, left[:, :short]
        turned = basis.T @ moved
        # Apart, these let the nearest rotation have a derivative where values repeat.
        shear = _antisymmetric(short, lambda j, k: 0.5 * (turned[j, k] + turned[k, j]) / (values[k] - values[j]))
        spin = _antisymmetric(short, lambda j, k: 0.5 * (turned[j, k] - turned[k, j]) / (values[k] + values[j]))
        change = basis @ (shear + spin)
        if len(left) > short:
            change += (moved - basis @ turned) / values
        _attach_basis(results[0], left, change)
        _attach(results[1], _diagonal(turned))
        _attach(results[2], right @ (shear - spin))
    return results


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
    """`change` is that of the first columns. The rest turn only as far as it takes to stay at right angles to those."""
    short = change.shape[1]
    _attach(result, change)
    if basis.shape[1] > short:
        _attach(result[:, short:], -basis[:, :short] @ (change.T @ basis[:, short:]))
