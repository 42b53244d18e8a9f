"""Finds the loads at constant offsets from the item's ids, whose cotangents their cells' own items can gather.

The offsets are guesses, which look through clamps and wrap-around. The code tests each, and else adds atomically.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lanewise.ir import Buffer, Const, Op, Value
from lanewise.ir.algebra import number, operands, split_constant
from lanewise.ir.operations import ARRAY_LOOPS
from lanewise.transforms.autodiff.levels import running

from .cells import Cells, counters_of, indexes_of

_MOST_OFFSETS, _FARTHEST = 64, 1 << 16
"""Each offset is a copy of the kernel, and the farthest makes the launch that much larger."""
_DEEPEST = 12


class Span(NamedTuple):
    """The usual values of an integer: from `low` to `high`, plus the id along a launch's axis if there is one."""

    axis: int | None
    low: int
    high: int


class Window(NamedTuple):
    """For each axis of the launch: the array's axis that its id indexes, and the offsets there."""

    axes: tuple[int, ...]
    spans: tuple[Span, ...]
    is_exact: bool

    def offsets(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*(range(span.low, span.high + 1) for span in self.spans))


def find_stencils(cells: Cells, shadowed: Collection[Buffer]) -> dict[Op, Window]:
    function = cells.function
    written = [buffer for buffer in shadowed if cells.writes_to(buffer)]
    if function.group_size or "stepped" in (function.signature.axes or ()) or not all(map(cells.can_spare, written)):
        return {}
    if any(cells.seen_by(load) for buffer in written for load in cells.loads_of(buffer)):
        return {}
    finder, loads = _Finder(cells), defaultdict(list)
    for op in running(function.body.ops):
        if op.code == "load" and op.buffer in shadowed:
            loads[op.buffer].append(op)
    found = {load: window for own in loads.values() for load, window in finder.gathered(own).items()}
    offsets = {offset for window in found.values() for offset in window.offsets()}
    return found if len(offsets) <= _MOST_OFFSETS else {}


class _Finder:
    def __init__(self, cells: Cells) -> None:
        self.cells, self.function = cells, cells.function
        self.owners = {param: op for op in cells.around for block in op.blocks[:1] for param in block.params}

    def gathered(self, loads: list[Op]) -> dict[Op, Window]:
        """Of those of one buffer."""
        buffer = loads[0].buffer
        windows = {load: window for load in loads if (window := self._window(load))}
        if writes := self.cells.writes_to(buffer):
            # A cell that the launch writes is read by that item alone, and its cotangent changes in place.
            home, *others = {self._window(write) if write.buffer is buffer else None for write in writes}
            if others or home is None or not home.is_exact:
                return {}
            return {load: w for load, w in windows.items() if w.is_exact and w.axes == home.axes and w != home}
        kinds = set(windows.values())
        return windows if len(kinds) > 1 or not all(window.is_exact for window in kinds) else {}

    def _window(self, access: Op) -> Window | None:
        indexes = indexes_of(access) or []
        spans = [self._span(index, _DEEPEST, False) for index in indexes]
        found = {span.axis: (place, span) for place, span in enumerate(spans) if span and span.axis is not None}
        if len(found) < self.function.ndim:
            return None
        axes, own = zip(*(found[axis] for axis in range(self.function.ndim)), strict=True)
        if math.prod(s.high - s.low + 1 for s in own) > _MOST_OFFSETS or any(
            max(-s.low, s.high) > _FARTHEST for s in own
        ):
            return None
        return Window(axes, own, all(self._is_id(split_constant(indexes[place])[0]) for place in axes))

    def _is_id(self, value: Value) -> bool:
        codes = [part.op and part.op.code for part in operands(value, "add") or [value]]
        return codes == ["global_id"] or (codes == ["global_id", "slot"] and self._is_start(operands(value, "add")[1]))

    def _is_start(self, value: Value) -> bool:
        return value.op is not None and value.op.code == "slot" and self.function.slots[value.op.slot].role == "start"

    def _span(self, value: Value, depth: int, wraps: bool) -> Span | None:
        """Under a remainder, a length that is added is likely to be its divisor."""
        op = value.op
        if isinstance(value, Const):
            return Span(None, value.value, value.value)
        if op is None or not depth or not value.type.is_integer:
            return self._counted(value, depth - 1) if depth and value in self.owners else None
        if op.code == "global_id":
            return Span(op.axis, 0, 0)
        if op.code == "slot":
            return Span(None, 0, 0) if wraps or self._is_start(value) else None
        if op.code == "load":
            table = op.buffer.data
            return Span(None, int(table.min()), int(table.max())) if table is not None and table.size else None
        args = [block.yields[op.results.index(value)] for block in op.blocks] if op.code == "if" else op.args[-2:]
        return _combined(op.code, [self._span(arg, depth - 1, wraps or op.code == "mod") for arg in args])

    def _counted(self, param: Value, depth: int) -> Span | None:
        loop = self.owners[param]
        body, start, stop = loop.blocks[0], Span(None, 0, 0), None
        if loop.code in ARRAY_LOOPS:
            stop = self._span(loop.shape[body.params.index(param)], depth, False)
        elif loop.code == "loop" and param in counters_of(loop):
            tests = (operands(op.args[0], "le") for op in body.ops if op.code == "break_if")
            stop = next((self._span(test[0], depth, False) for test in tests if test[1:] == [param]), None)
            first = self._span(loop.args[body.params.index(param)], depth, False)
            if first is None or number(body.yields[body.params.index(param)].op.args[1]) < 0:  # type: ignore[union-attr]
                return None
            start = first
        is_known = stop is not None and stop.axis == start.axis and stop.high > start.low
        return Span(start.axis, start.low, stop.high - 1) if stop and is_known else None


def _combined(code: str, spans: list[Span | None]) -> Span | None:
    known = [span for span in spans if span is not None]
    if code in ("min", "max", "select", "if") and known:
        axis = next((span.axis for span in known if span.axis is not None), None)
        alike = [span for span in known if span.axis == axis]
        return Span(axis, min(span.low for span in alike), max(span.high for span in alike))
    if code in ("mod", "and", "cast"):
        return spans[0] if code == "cast" or (spans[0] and spans[0].axis is not None) else None
    if code not in ("add", "sub") or len(known) < 2:
        return None
    a, b = known
    if code == "sub":
        return (
            Span(None if b.axis is not None else a.axis, a.low - b.high, a.high - b.low)
            if b.axis in (None, a.axis)
            else None
        )
    axes = [span.axis for span in known if span.axis is not None]
    return Span(next(iter(axes), None), a.low + b.low, a.high + b.high) if len(axes) < 2 else None
