"""The operations that make a tracked number: arithmetic, and reading an element."""

from collections.abc import Sequence

from lanewise.gradients.memory.blocks import Shadows
from lanewise.gradients.memory.stores import Window
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import Operand

from .base import Cotangents, Numbers, Operation


class Arithmetic(Operation):
    """Its numbers are the result's node, and then a pair of a node and a partial derivative for each argument."""

    def __init__(self) -> None:
        super().__init__(())
        self.is_plain = False

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        if cotangent := sweep.take(numbers[0]):
            for node, partial in numbers[1:]:
                sweep.add(node, cotangent * partial)

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        numbers[0].tangent = sum((node.tangent * partial for node, partial in numbers[1:] if node.tangent), 0.0)


class Element(Operation):
    """Its number is the result's node."""

    def __init__(self, window: Window) -> None:
        super().__init__([window])
        self.is_plain = False

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        if cotangent := sweep.take(numbers[0]):
            self.add_to_shadow(sweep.shadows, 0, float(cotangent))

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        numbers[0].tangent = float(self.shadow(tangents, 0)[()])


ARITHMETIC = Arithmetic()
