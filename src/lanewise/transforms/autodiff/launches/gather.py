"""The kernel in which each cell of a stencil's input collects its own cotangent, in a fixed order and with no atomic.

For each offset, an item runs the backward pass of the neighbour that reads its cell so, for those loads alone.
"""

import functools
from collections.abc import Sequence

from lanewise.ir import Op, Value

from .cells import indexes_of
from .marking import Marker
from .plan import Plan
from .stencils import unclamped

_MOST_COPIES, _MOST_OPERATIONS = 49, 12_000
"""Past either, the offsets are visited in a loop, which compiles sooner and runs slower."""


def margins(plan: Plan) -> list[range]:
    """Along each axis, the offsets from the launch's ids to the cells that it gathers for."""
    offsets = (offset for window in plan.stencils.values() for offset in window.offsets())
    axes = ([0 if step.wraps else step.length for step in steps] for steps in zip(*offsets, strict=True))
    return [range(min(lengths), max(lengths) + 1) for lengths in axes]


class Gather(Marker):
    role = " gather"

    def emit(self) -> None:
        b, pure, self.margins = self.builder, self.control.pure, margins(self.plan)
        self.sizes = [pure("sub", b.slot(axis), len(span) - 1) for axis, span in enumerate(self.margins)]
        self.cell = [pure("add", b.visible_id(axis), span.start) for axis, span in enumerate(self.margins)]
        windows = list(self.plan.stencils.values())
        offsets = sorted({offset for window in windows for offset in window.offsets()})
        if len(offsets) <= min(_MOST_COPIES, max(_MOST_OPERATIONS // len(self.plan.cells.around), 1)):
            for offset in offsets:
                self.windows = {window for window in windows if offset in window.offsets()}
                self._visit([step.wraps for step in offset], [self.control.value(step.length) for step in offset])
            return
        for wraps in sorted({window.wraps for window in windows}):
            self.windows = {window for window in windows if window.wraps == wraps}
            self._visit(wraps, [])

    def _visit(self, wraps: Sequence[bool], offset: list[Value]) -> list[Value]:
        """It loops over the axes that `offset` lacks."""
        b, pure = self.builder, self.control.pure
        if len(offset) < len(wraps):
            spans = [window.spans[len(offset)] for window in self.windows]
            low, high = min(span.low for span in spans), max(span.high for span in spans)
            return self.control.repeat(low, high + 1, lambda step, _: self._visit(wraps, [*offset, step]))
        self.offset, self.places, self.ids, tests = offset, [], [], []
        for axis, (step, size) in enumerate(zip(offset, self.sizes, strict=True)):
            place = pure("sub", pure("add", b.global_id(axis), self.margins[axis].start), step)
            inside = self.cell[axis] if wraps[axis] else place
            tests += [pure("le", 0, inside), pure("lt", inside, size)]
            self.places.append(pure("mod", place, size) if wraps[axis] else place)
            self.ids.append(self.places[-1] if wraps[axis] else pure("sub", self.cell[axis], step))
        ends = sorted({tuple((span.low, span.high) for span in window.spans) for window in self.windows})
        hits = (
            self.all_of([self.is_among(step, *pair) for step, pair in zip(offset, own, strict=True)]) for own in ends
        )
        tests.append(functools.reduce(functools.partial(pure, "or"), hits))
        return self.control.when(self.all_of(tests), self._run_neighbour)

    def _run_neighbour(self) -> list[Value]:
        written = [buffer for buffer in self.shadow_of if buffer in self.plan.written]
        self.watch(written, written)
        self.sweep_back()
        return []

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "global_id":
            return [self.places[op.axis]]
        if op.code == "slot" and op.slot < len(self.sizes):
            return [self.sizes[op.slot]]
        if op.code != "load" or op.buffer not in self.shadow_of:
            return self.copy(op)
        b, pure, value, window = self.builder, self.control.pure, self.stopped(op), self.plan.stencils.get(op)
        if window is None or window not in self.windows:
            return [value]
        *indexes, part = self.news(indexes_of(op) or ())
        tests = []
        for axis, own in enumerate(window.axes):
            distance, is_regular = self.aim(op, window, axis, self.ids[axis], self.sizes[axis])
            step, span = self.offset[axis], window.spans[axis]
            tests += [is_regular, self.is_among(distance, span.low, span.high)]
            if any(unclamped(index := (indexes_of(op) or [])[own])[1:]):
                # The first test is implied, and is there because it folds.
                tests.append(self.is_among(step, pure("min", distance, 0), pure("max", distance, 0)))
                tests.append(pure("eq", self.new(index), self.cell[axis]))
            else:
                tests.append(pure("eq", distance, step))
            indexes[own] = self.cell[axis]
            if not window.is_exact:  # No check says so, and without it two items' cells may seem to meet.
                tests += [pure("le", 0, indexes[own]), pure("lt", indexes[own], b.slot(op.buffer.slot + 1 + own))]
        offset, shadow = pure("add", b.pure("element", *indexes, attr=op.buffer), part), self.shadow_of[op.buffer]
        return self.control.when(self.all_of(tests), lambda: [self.source_of(shadow, offset, value)], lambda: [value])
