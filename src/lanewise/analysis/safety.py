"""Which loads may be made ahead of the branches that guard them, since they stay inside their argument anyway."""

from collections.abc import Container

from lanewise.ir import Buffer, Function, Op, Value
from lanewise.ir.bounds import Bound

from .intervals import Interval
from .ranges import Ranges
from .speculation import Assumptions


def is_safe(access: Op, guarded: Container[Value], ranges: Ranges) -> bool:
    """`guarded` are the values whose ranges may owe something to those branches. The offset needs only pure ones."""
    function, assumptions, buffer = ranges.function, ranges.assumptions, access.buffer
    known: dict[Value, Interval | None] = {}

    def interval(value: Value) -> Interval | None:
        op = value.op
        if op is None or value not in guarded or not op.args:
            return ranges.here(value) if value.type.is_integer else None
        if value not in known:
            args = [own for arg in op.args if (own := interval(arg)) is not None]
            is_known = len(args) == len(op.args) and value.type.is_integer
            known[value] = ranges.fit(ranges.unwrapped(op, args), value.type) if is_known else None
        return known[value]

    offsets, span = interval(access.args[0]), extent(function, assumptions, buffer)
    lengths = (assumptions.slot(function, buffer.slot + 1 + axis) or 0 for axis in range(buffer.ndim))
    if offsets is None or span is None:
        return False
    return assumptions.suppose(offsets[0] - span[0], span[1] - offsets[1], *(length - 1 for length in lengths))


def extent(function: Function, assumptions: Assumptions, buffer: Buffer) -> tuple[Bound, Bound] | None:
    """The least and greatest offsets in an argument, or None if they are too large to reason about."""
    low: Bound = 0
    high: Bound = buffer.cells - 1
    for axis in range(buffer.ndim):
        length = assumptions.slot(function, buffer.slot + 1 + axis)
        stride = assumptions.slot(function, buffer.slot + 1 + buffer.ndim + axis)
        span = None if length is None or stride is None else assumptions.product(length - 1, stride)
        if span is None or stride is None:
            return None
        if assumptions.suppose(stride):
            high += span
        else:
            low, high = low + assumptions.minimum(span, 0), high + assumptions.maximum(span, 0)
    return low, high
