"""The derivative of a whole launch: all its items share one tape."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise.ir.elements import is_float
from lanewise.language.hints import Number
from lanewise.targets.call import Derived
from lanewise.targets.debug.arrays import KernelArray
from lanewise.targets.debug.indexes import Place

from .tape import Tape

Body = Callable[[list[object]], None]
"""Runs the user's kernel on these leaves."""
_Cell = tuple[KernelArray, NDArray[np.floating], Place]
"""One real number of an argument: its array, the array that holds its derivative, and its place in both."""


def run_derived(derived: Derived, leaves: list[Any], shadows: Sequence[Any], body: Body) -> None:
    if derived.role == "again":
        body(leaves)
    elif derived.role != "gather":  # The backward kernel does that part too.
        _differentiate(derived.role == "forward", leaves, dict(zip(derived.shadowed, shadows, strict=True)), body)


def _differentiate(is_forward: bool, leaves: list[Any], shadows: dict[int, Any], body: Body) -> None:
    tape = Tape(is_forward)
    scalars = {place: tape.record(leaves[place]) for place in shadows if not isinstance(leaves[place], KernelArray)}
    cells = _cells((leaves[place], shadow) for place, shadow in shadows.items() if place not in scalars)
    before = [tape.record(array.peek(place)) for array, _, place in cells]
    for (array, _, place), number in zip(cells, before, strict=True):
        array.traces[array.address_of(place)] = number
    body([scalars.get(place, leaf) for place, leaf in enumerate(leaves)])
    after = [array.peek(place) for array, _, place in cells]
    given = [shadow[place] for _, shadow, place in cells]
    if is_forward:
        tangents = [(number, shadows[place]) for place, number in scalars.items()]
        _store(cells, tape.forward([*zip(before, given, strict=True), *tangents], after))
        return
    slopes = tape.backward(zip(after, given, strict=True), [*scalars.values(), *before])
    _store(cells, slopes[len(scalars) :])
    for leaf, slope in zip(scalars, slopes, strict=False):
        shadows[leaf][(0,) * shadows[leaf].ndim] += slope


def _cells(pairs: Iterator[tuple[KernelArray, NDArray[np.floating]]]) -> list[_Cell]:
    """Each once, however the arrays overlap."""
    cells: dict[int, _Cell] = {}
    for whole, shadow in pairs:
        for part in (np.real, np.imag) if whole.dtype.kind == "c" else (np.real,) * is_float(whole.dtype):
            array, own = whole.viewed(part(whole.memory)), part(shadow)
            cells |= {array.address_of(place): (array, own, place) for place in array.places()}
    return list(cells.values())


def _store(cells: list[_Cell], derivatives: list[Number]) -> None:
    """A shadow that does not change may be read-only."""
    for (_, shadow, place), derivative in zip(cells, derivatives, strict=True):
        if derivative != shadow[place] and (derivative == derivative or shadow[place] == shadow[place]):
            shadow[place] = derivative
