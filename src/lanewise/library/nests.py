"""Merges the axes that several arrays step through together, so that a launch over them has as few as can be."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from lanewise.runtime.kernel.axes import MAX_AXES
from lanewise.runtime.memory.layout import Shape, merge_axes


class Nest(NamedTuple):
    lengths: Shape
    """At least one."""
    axes: tuple[tuple[int, ...], ...]
    """For each array, the axes along which it moves."""

    def shape_of(self, array: int) -> Shape:
        """That array can take it with no copy."""
        return tuple(self.lengths[axis] for axis in self.axes[array]) or (1,)


@functools.lru_cache(maxsize=256)
def nest_of(shape: Shape, *strides: Shape) -> Nest:
    """An array has a stride of 0 where it is broadcast."""
    merged = merge_axes(shape, *strides) or [(1, (0,) * len(strides))]
    axes = (tuple(axis for axis, (_, steps) in enumerate(merged) if steps[k]) for k in range(len(strides)))
    return Nest(tuple(length for length, _ in merged), tuple(axes))


def size_of(lengths: Sequence[int]) -> Shape:
    """The size of a launch over these lengths. Its first axis stands for as many of them as it must."""
    joined = max(len(lengths) - MAX_AXES, 0) + 1
    return (math.prod(lengths[:joined]), *lengths[joined:])
