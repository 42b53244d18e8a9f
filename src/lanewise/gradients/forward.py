"""Forward mode, which works out each tangent with its value, and keeps no record."""

import weakref
from collections.abc import Sequence

from lanewise.runtime.memory.view import Operand
from lanewise.runtime.schedule.queue import Queue

from .memory.blocks import Pool, Shadows
from .operations.base import Numbers, Operation, Perform
from .trace import Trace


class Tangents(Trace):
    def __init__(self) -> None:
        super().__init__()
        self.shadows = Shadows(weakref.WeakKeyDictionary(), Pool())

    def clear(self) -> None:
        super().clear()
        self.shadows.blocks.clear()

    def _follow(
        self, operation: Operation, arrays: Sequence[Operand], numbers: Numbers, perform: Perform, queue: Queue | None
    ) -> object:
        return perform() if operation.is_plain else operation.push(self.shadows, arrays, numbers, perform, queue)
