"""Copies and fills."""

from collections.abc import Sequence

from lanewise.gradients.memory import moves
from lanewise.gradients.memory.blocks import Shadows
from lanewise.gradients.memory.stores import Window
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import Operand
from lanewise.runtime.schedule.queue import blocking_queue

from .base import Cotangents, Numbers, Operation


class Copy(Operation):
    def __init__(self, destination: Window, source: Window, stops: bool) -> None:
        self._carries = source.store.shadow is not None and not stops
        super().__init__([destination, source], reads=[1], writes=[0], tracks=[0] * self._carries, fills=True)
        if destination.store is source.store:
            self.replaced = []

    def again(self, arrays: Sequence[Array], numbers: Numbers) -> None:
        moves.copy(*arrays)

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        own = self.shadow(sweep.shadows, 0)
        if self.shadows[0] is self.shadows[1]:  # They may overlap.
            cotangent = moves.copied(own, own.device)
            moves.zero(own)
            return self.add_to_shadow(sweep.shadows, 1, cotangent)
        if self._carries:
            self.add_to_shadow(sweep.shadows, 1, own)
        if not self.changes:
            moves.zero(own)

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        if self._carries:
            moves.copy(self.shadow(tangents, 0), self.shadow(tangents, 1))
        else:
            moves.zero(self.shadow(tangents, 0))


class Fill(Operation):
    """Its number is the plain value."""

    def __init__(self, window: Window) -> None:
        super().__init__([window], writes=[0], fills=True)

    def again(self, arrays: Sequence[Array], numbers: Numbers) -> None:
        blocking_queue(arrays[0].device).fill(arrays[0], numbers[0]).wait()

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        moves.zero(self.shadow(sweep.shadows, 0))

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        moves.zero(self.shadow(tangents, 0))


class Graft(Operation):
    """Adds the derivative of a number, whose node it has, to that of each element. The values stay."""

    def __init__(self, window: Window) -> None:
        super().__init__([window], tracks=[0])
        self.outputs, self.is_plain = [shadow for shadow in self.shadows if shadow], False

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        sweep.add(numbers[0], moves.total(self.shadow(sweep.shadows, 0)))

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        self.add_to_shadow(tangents, 0, float(numbers[0].tangent))
