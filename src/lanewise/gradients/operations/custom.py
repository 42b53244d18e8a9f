"""A call of a function whose reverse derivative the user wrote."""

from collections.abc import Callable, Sequence

from lanewise.gradients.memory import moves
from lanewise.gradients.memory.blocks import Shadows
from lanewise.gradients.memory.stores import Window
from lanewise.gradients.refusals import refuse
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import Operand

from .base import Cotangents, Node, Numbers, Operation

Part = Window | Node
Derivative = Operand | float | None


class Custom(Operation):
    """It stands after the call, whose results arrive from outside as far as the record knows."""

    def __init__(
        self,
        inputs: Sequence[Part],
        results: Sequence[Part],
        pullback: Callable[[list[Derivative]], Sequence[Derivative]],
        holds: int,
    ) -> None:
        """`pullback` takes a cotangent for each result, and gives one for each input."""
        parts = [*results, *inputs]
        self._indexes = {at: k for k, at in enumerate(at for at, part in enumerate(parts) if isinstance(part, Window))}
        new = [index for at, index in self._indexes.items() if at < len(results)]
        super().__init__([part for part in parts if isinstance(part, Window)], tracks=new)
        self.holds = holds
        self._parts, self._count, self._pullback, self.is_plain = parts, len(results), pullback, False

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        results, inputs = self._parts[: self._count], self._parts[self._count :]
        if not any(
            self.shadows[index] in sweep.shadows.blocks for at, index in self._indexes.items() if at < self._count
        ):
            if not any(isinstance(part, Node) and sweep.reaches(part) for part in results):
                return
        cotangents: list[Derivative] = []
        for at, part in enumerate(results):
            if isinstance(part, Node):
                cotangents.append(sweep.take(part))
            else:
                cotangents.append(moves.copied(own := self.shadow(sweep.shadows, self._indexes[at]), own.device))
        for at, (part, gradient) in enumerate(zip(inputs, self._pullback(cotangents), strict=True), self._count):
            if isinstance(gradient, float):
                assert isinstance(part, Node)
                sweep.add(part, gradient)
            elif gradient is not None:
                self.add_to_shadow(sweep.shadows, self._indexes[at], gradient)

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        refuse("A lw.custom_vjp has no forward derivative", "use lw.vjp or lw.grad, or call the plain function")
