"""The passes, in order. There are three stages, and a back end makes its own choices between them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lanewise.analysis.ranges import Insets
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Op, verify

from .items.interior import specialise_interior
from .items.tiling import Tile, best_tile
from .loops.batching import batch_loops
from .loops.hoisting import hoist_loads
from .loops.unroll import unroll
from .lower.lowering import lower
from .lower.narrow import narrow
from .scalar.checks import remove_checks
from .scalar.fast_math import relax
from .scalar.layout import specialise_layout

OPTIONAL = ("layout", "unroll", "checks", "interior", "coarsen", "loops", "narrow")
DISABLED: set[str] = set()
"""Tests name optional passes here, to show that results do not depend on them."""


@dataclass(frozen=True)
class Target:
    native: frozenset[str] = frozenset()
    """Which of `scale` and `rsqrt` it has instructions for."""
    emulated: frozenset[str] = frozenset()
    """Which of `fma` (on f32), `from_half` and `to_half` it has none for."""


def prepare(function: Function, assumptions: Assumptions, target: Target) -> Function:
    function = _run("layout", specialise_layout, _verified(function), assumptions)
    function = _run("unroll", unroll, function)
    function = _run("checks", remove_checks, function, assumptions)
    return _run("fast_math", relax, function, target.native)


def specialise_bulk(
    function: Function, assumptions: Assumptions, lane_axis: int, axes: list[int], factors: tuple[int, ...]
) -> tuple[Function, Insets, Tile | None]:
    """The body for a large launch away from its borders, how far away, and a tile of it along one of `axes`."""
    insets: Insets = {}
    if "interior" not in DISABLED:
        function, insets = specialise_interior(function, assumptions)
    tile = None if "coarsen" in DISABLED else best_tile(function, assumptions, lane_axis, axes, factors)
    return _verified(function), insets, tile


def tune_loops(
    function: Function, assumptions: Assumptions, is_slow: Callable[[Function], Callable[[Op], bool]]
) -> Function:
    """Hoists and batches the loads that `is_slow` picks out of a function."""
    function = _run("loops", hoist_loads, function, is_slow(function))
    return _run("loops", batch_loops, function, assumptions, is_slow(function))


def finish(
    function: Function,
    assumptions: Assumptions,
    target: Target,
    shapes: Shapes | None = None,
    insets: Insets | None = None,
) -> Function:
    function = _run("narrow", narrow, function, assumptions, shapes, insets)
    return _run("lower", lower, function, target.emulated | ({"scale"} - target.native))


def _run(name: str, step: Callable[..., Function], function: Function, *arguments: Any) -> Function:
    return function if name in DISABLED else _verified(step(function, *arguments))


def _verified(function: Function) -> Function:
    if os.environ.get("LANEWISE_VERIFY"):
        verify(function)
    return function
