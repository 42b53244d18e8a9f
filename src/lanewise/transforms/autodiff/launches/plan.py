"""What a launch's derivatives follow, read and write, for one choice of tracked arguments."""

import dataclasses
from collections.abc import Collection, Sequence

from lanewise.analysis.access import written_buffers
from lanewise.ir import ArraySpec, Buffer, Function, Op, ScalarSpec, Space
from lanewise.ir.elements import is_inexact
from lanewise.ir.refusals import gradient_error
from lanewise.transforms.autodiff.activity import Activity
from lanewise.transforms.autodiff.step import Follower
from lanewise.transforms.scalar.simplify import Simplifier

from .cells import Cells
from .needs import find_needs
from .stencils import Window, find_stencils, own_axes


class Plan:
    """Leaves go by their places in `Signature.leaves`."""

    def __init__(self, function: Function, tracked: Collection[int], overlaps: Sequence[Collection[int]]) -> None:
        self.leaves = list(function.signature.leaves())
        arrays = (place for place, (_, spec) in enumerate(self.leaves) if isinstance(spec, ArraySpec))
        self.buffers = dict(zip(arrays, function.arguments, strict=True))
        self.scalars = {place: slot for place, slot in scalar_slots(function).items() if place in tracked}
        """The slots of those that are tracked."""
        self._refuse_types(function, tracked)
        self.function = Simplifier(dataclasses.replace(function, alias_classes=self._classes(overlaps))).run()
        self.tracked = {self.buffers[place] for place in tracked if place in self.buffers}
        self.activity = self._follow(self.function)
        self.activity.refuse_losses(self.function)
        self.shadowed = {place: buffer for place, buffer in self.buffers.items() if buffer in self.activity.buffers}
        self.written = written_buffers(self.function)
        self.cells = cells = Cells(self.function)
        self.reads, self.spoils = find_needs(self.activity, cells)
        tracked_memories = set(map(self.function.memory_of, self.tracked))
        fresh = (buffer for buffer in self.shadowed.values() if self.function.memory_of(buffer) not in tracked_memories)
        self.spared = {buffer for buffer in fresh if not cells.loads_of(buffer) and cells.can_spare(buffer)}
        """Outputs whose earlier contents have no cotangent, so that their shadows are only read."""
        self.stencils: dict[Op, Window] = {} if self.spoils else find_stencils(cells, {*self.shadowed.values()})
        self.owners = {place: axes for place, buffer in self.shadowed.items() if (axes := own_axes(cells, buffer))}

    @property
    def is_all_gathered(self) -> bool:
        """Whether the gather leaves nothing for the backward kernel to do."""
        loads = (op for op in self.cells.around if op.code == "load" and op.buffer in self.shadowed.values())
        are_read_only = self.spared >= self.written.intersection(self.shadowed.values())
        return (
            are_read_only
            and not self.scalars
            and all(op in self.stencils and self.stencils[op].is_exact for op in loads)
        )

    def _refuse_types(self, function: Function, tracked: Collection[int]) -> None:
        for name, spec in (self.leaves[place] for place in tracked):
            if not _holds_floats(spec) or (isinstance(spec, ScalarSpec) and spec.dtype.kind == "c"):
                problem = f"Argument `{name}` is tracked, and has the type {spec.dtype}, which has no derivative here"
                raise gradient_error(f"{problem}: pass real floats, or lw.stop_gradient(...) of it.", function.site)

    def _classes(self, overlaps: Sequence[Collection[int]]) -> dict[Buffer, int]:
        classes = {place: place for place in self.buffers}
        for group in overlaps:
            joined = {classes[place] for place in group}
            classes = {place: min(joined) if own in joined else own for place, own in classes.items()}
        return {self.buffers[place]: own for place, own in classes.items()}

    def refuse_forward(self) -> None:
        """The factorisations use custom rules only backwards."""
        self._follow(function := Follower(self.function, is_pushed=True).run()).refuse_losses(function, is_forward=True)

    def _follow(self, function: Function) -> Activity:
        """An argument that may hold a derivative shares it with all that overlap it."""
        buffers = self.tracked
        slots = [op.result for op in function.body.walk() if op.code == "slot" and op.slot in self.scalars.values()]
        floats = [buffer for place, buffer in self.buffers.items() if _holds_floats(self.leaves[place][1])]
        while True:
            activity = Activity(function.body.ops, buffers, slots)
            memories = {function.memory_of(buffer) for buffer in activity.buffers if buffer.space is Space.ARGUMENT}
            if buffers == (buffers := {buffer for buffer in floats if function.memory_of(buffer) in memories}):
                return activity


def _holds_floats(spec: ArraySpec | ScalarSpec) -> bool:
    return is_inexact(spec.dtype) and spec.dtype.isnative


def scalar_slots(function: Function) -> dict[int, int]:
    """The first slot of each scalar leaf."""
    slots = (index for index, slot in enumerate(function.slots) if slot.role == "scalar" and not slot.axis)
    places = (place for place, (_, spec) in enumerate(function.signature.leaves()) if isinstance(spec, ScalarSpec))
    return dict(zip(places, slots, strict=True))
