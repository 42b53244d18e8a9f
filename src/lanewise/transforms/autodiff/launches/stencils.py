"""Finds the loads at constant offsets from the item's ids, whose cotangents their cells' own items can gather.

The offsets are guesses, which look through clamps and wrap-around. The code tests each, and else adds atomically.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lanewise.ir import I64, Buffer, Const, Op, Value, const
from lanewise.ir.algebra import number, operands, split_constant
from lanewise.ir.operations import ARRAY_LOOPS
from lanewise.transforms.autodiff.levels import running

from .cells import Cells, counters_of, indexes_of

_MOST_OFFSETS, _FARTHEST = 256, 1 << 16
"""Each offset is another run of the kernel, and the farthest makes the launch that much larger."""
_DEEPEST = 12


class Span(NamedTuple):
    """The usual values of an integer: from `low` to `high`, plus the id along a launch's axis if there is one."""

    axis: int | None
    low: int
    high: int


class Step(NamedTuple):
    length: int
    wraps: bool


class Window(NamedTuple):
    """For each axis of the launch: the array's axis that its id indexes, the offsets there, and whether they wrap."""

    axes: tuple[int, ...]
    spans: tuple[Span, ...]
    wraps: tuple[bool, ...]
    is_exact: bool

    def offsets(self) -> Iterator[tuple[Step, ...]]:
        axes = zip(self.spans, self.wraps, strict=True)
        return itertools.product(*([Step(n, w and n != 0) for n in range(s.low, s.high + 1)] for s, w in axes))


def unclamped(index: Value) -> tuple[Value, list[Value], list[Value]]:
    """An index without its clamps, the floors of those, and their ceilings."""
    parts = operands(index, "max") or operands(index, "min")
    if len(moving := list(filter(_has_id, parts))) != 1:
        return index, [], []
    (inner, floors, ceilings), limit = unclamped(moving[0]), parts[parts[0] is moving[0]]
    (floors if operands(index, "max") else ceilings).append(limit)
    return inner, floors, ceilings


def _has_id(value: Value, depth: int = _DEEPEST) -> bool:
    op = value.op
    return op is not None and depth > 0 and (op.code == "global_id" or any(_has_id(arg, depth - 1) for arg in op.args))


def unwrapped(index: Value) -> tuple[Value, int, Value] | None:
    """An index as `(a + constant) % period`, with no period left in `a`."""
    mask = operands(index, "and")
    if mask and isinstance(mask[1], Const) and mask[1].value > 0 and (mask[1].value + 1).bit_count() == 1:
        dividend, period = mask[0], const(I64, mask[1].value + 1)
    elif parts := operands(index, "mod"):
        dividend, period = parts  # type: ignore[assignment]
    else:
        return None
    base, constant = split_constant(dividend)
    if isinstance(period, Const) and period.value > 0:
        constant = (constant + period.value // 2) % period.value - period.value // 2
    terms = operands(base, "add")
    return terms[terms[0] is period] if period in terms else base, constant, period


def find_stencils(cells: Cells, shadowed: Collection[Buffer]) -> dict[Op, Window]:
    function = cells.function
    written = [buffer for buffer in shadowed if any(write.buffer is buffer for write in cells.writes_to(buffer))]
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


def own_axes(cells: Cells, buffer: Buffer) -> tuple[int, ...]:
    """Those that the ids index, if nothing writes the array and each item reads it only at its own ids."""
    if cells.function.group_size or not cells.function.ndim or buffer.cells > 1 or cells.writes_to(buffer):
        return ()
    finder = _Finder(cells)
    windows = {finder.window(load) if load.buffer is buffer else None for load in cells.loads_of(buffer)}
    if len(windows) != 1 or (window := windows.pop()) is None or not window.is_exact:
        return ()
    return () if any(span.low or span.high for span in window.spans) else window.axes


class _Finder:
    def __init__(self, cells: Cells) -> None:
        self.cells, self.function = cells, cells.function
        self.owners = {param: op for op in cells.around for block in op.blocks[:1] for param in block.params}

    def gathered(self, loads: list[Op]) -> dict[Op, Window]:
        """Of those of one buffer."""
        buffer = loads[0].buffer
        windows = {load: window for load in loads if (window := self.window(load))}
        if writes := self.cells.writes_to(buffer):
            # A cell that the launch writes is read by that item alone, and its cotangent changes in place.
            home, *others = {self.window(write) if write.buffer is buffer else None for write in writes}
            if others or home is None or not home.is_exact:
                return {}
            return {load: w for load, w in windows.items() if w.is_exact and w.axes == home.axes and w != home}
        kinds = set(windows.values())
        return windows if len(kinds) > 1 or not all(window.is_exact for window in kinds) else {}

    def window(self, access: Op) -> Window | None:
        indexes = indexes_of(access) or []
        spans = [self._wrapping(index) or self._clamping(index) for index in indexes]
        found = {span.axis: (place, span) for place, span in enumerate(spans) if span and span.axis is not None}
        if len(found) < self.function.ndim:
            return None
        axes, own = zip(*(found[axis] for axis in range(self.function.ndim)), strict=True)
        if math.prod(s.high - s.low + 1 for s in own) > _MOST_OFFSETS or any(
            max(-s.low, s.high) > _FARTHEST for s in own
        ):
            return None
        wraps = tuple(self._wrapping(indexes[place]) is not None for place in axes)
        return Window(axes, own, wraps, all(self._is_id(split_constant(indexes[place])[0]) for place in axes))

    def _clamping(self, index: Value) -> Span | None:
        """At a border, a clamp goes as far as the item's own cell."""
        inner, floors, ceilings = unclamped(index)
        if (span := self._span(inner, _DEEPEST, False)) is None:
            return None
        return Span(span.axis, min(span.low, 0) if ceilings else span.low, max(span.high, 0) if floors else span.high)

    def _wrapping(self, index: Value) -> Span | None:
        """Before the remainder, along an axis whose ids start at 0."""
        if (parts := unwrapped(index)) is None or (span := self._span(parts[0], _DEEPEST, False)) is None:
            return None
        kinds = self.function.signature.axes
        is_plain = span.axis is not None and (kinds is None or kinds[span.axis] == "length")
        return Span(span.axis, span.low + parts[1], span.high + parts[1]) if is_plain else None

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
        own = [0] * (axis is not None and len(alike) < len(spans))  # The other choice is likely to be a border.
        return Span(axis, min(own + [span.low for span in alike]), max(own + [span.high for span in alike]))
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
