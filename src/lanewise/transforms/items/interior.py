"""Finds the margins of a launch inside which no clamp, wrap-around or test of the border has any effect.

Away from those margins `image[max(y - 1, 0), (x + 1) % width]` is a plain contiguous load.
"""

from lanewise.analysis.intervals import Interval
from lanewise.analysis.ranges import Insets, Ranges
from lanewise.analysis.shapes import Shapes, along_axis
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Op, Value
from lanewise.transforms.loops.counting import count_from_zero
from lanewise.transforms.scalar.checks import remove_checks

_WIDE_MARGIN, _WIDEST_SHARE = 17, 12
"""A margin is no wider than the first, or than the axis over the second."""
_CODES = frozenset({"min", "max", "mod", "lt", "le", "eq", "ne"})


def specialise_interior(function: Function, assumptions: Assumptions) -> tuple[Function, Insets]:
    """The body for items that are at least the insets away from the launch's borders."""
    insets: Insets = {}
    # Behind a guard such as `x < width`, a test of the border shows its own margin only once that guard is gone.
    for is_first in (True, False):
        axes = [along_axis(function, axis) for axis in range(function.ndim)]
        tests = {op: test for op in function.body.walk() if (test := _border_test(op, axes))}
        if not tests:
            break
        wider = _widened(insets, tests, Ranges(function, assumptions, insets))
        if is_first or wider != insets:
            function, insets = count_from_zero(remove_checks(function, assumptions, wider, tests), assumptions), wider
        if not insets:
            break
    return function, insets


def _widened(given: Insets, tests: dict[Op, tuple[int, int, int]], ranges: Ranges) -> Insets:
    function, assumptions, insets = ranges.function, ranges.assumptions, dict(given)
    for op, (axis, index, stride) in tests.items():
        moving, limit = (_sampled(ranges.operands[op][i], assumptions) for i in (index, 1 - index))
        if op.code == "mod":
            overshoots = [-moving[0], moving[1] - limit[0] + 1]
        else:
            # A clamp is idle even at its limit.
            touching = int(op.code not in ("min", "max"))
            overshoots = [limit[1] - moving[0] + touching, moving[1] - limit[0] + touching]
        widest = max(_WIDE_MARGIN, assumptions.values(assumptions.size(function, axis) or 0)[-1] // _WIDEST_SHARE)
        margins = [-(-over // abs(stride)) if 0 < over <= widest else 0 for over in overshoots]
        before, after = margins if stride > 0 else margins[::-1]
        known, base = insets.get(axis, (0, 0)), given.get(axis, (0, 0))
        insets[axis] = max(base[0] + before, known[0]), max(base[1] + after, known[1])
    return {
        **given,
        **{axis: pair for axis, pair in insets.items() if _leaves_most(function, assumptions, axis, sum(pair))},
    }


def _leaves_most(function: Function, assumptions: Assumptions, axis: int, margins: int) -> bool:
    size = assumptions.size(function, axis)
    return margins > 0 and size is not None and assumptions.worthwhile(size - 4 * margins)


def _sampled(interval: Interval, assumptions: Assumptions) -> tuple[int, int]:
    return assumptions.values(interval[0])[-1], assumptions.values(interval[1])[-1]


def _border_test(op: Op, axes: list[Shapes]) -> tuple[int, int, int] | None:
    """For a test of a place along one axis against a fixed limit: the axis, the place's argument, and its stride."""
    if op.code not in _CODES or not op.args[0].type.is_integer:
        return None
    for index in (0,) if op.code == "mod" else (0, 1):
        strides = [shapes[_unclamped(op.args[index], axes)] for shapes in axes]
        moving = [(axis, stride) for axis, stride in enumerate(strides) if stride != 0]
        if len(moving) == 1 and (stride := moving[0][1]) and _is_fixed(op.args[1 - index], axes):
            return moving[0][0], index, stride
    return None


def _is_fixed(value: Value, axes: list[Shapes]) -> bool:
    return all(shapes[value] == 0 for shapes in axes)


def _unclamped(value: Value, axes: list[Shapes]) -> Value:
    while value.op is not None and value.op.code in ("min", "max", "mod"):
        moving = [arg for arg in value.op.args if not _is_fixed(arg, axes)]
        if len(moving) != 1:
            break
        value = moving[0]
    return value
