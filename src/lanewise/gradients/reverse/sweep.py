"""Takes cotangents back through recorded steps, one at a time."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from lanewise.gradients.memory import moves
from lanewise.gradients.memory.blocks import Block, Pool, Shadows
from lanewise.gradients.memory.stores import Room, Store
from lanewise.gradients.operations.base import Node, Numbers, Operation
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.layout import DType

from .versions import Step, Version


class Sweep:
    """Implements `operations.base.Cotangents`. It changes nothing that was kept, so a record can be swept again."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.shadows = pool, Shadows({}, pool)
        self.notes: dict[Hashable, Any] = {}
        self._sums: dict[Node, float] = {}
        self._parts: dict[Node, dict[Hashable, tuple[Block, Array]]] = {}

    def add(self, node: Node, cotangent: float) -> None:
        self._sums[node] = self._sums.get(node, 0.0) + cotangent

    def parts(self, node: Node, key: Hashable, room: Room, shape: tuple[int, ...], dtype: DType) -> Array:
        own = self._parts.setdefault(node, {})
        if key not in own:
            block = self.pool.zeros(room)
            own[key] = block, block.dense(shape, dtype)
        return own[key][1]

    def reaches(self, node: Node) -> bool:
        return node in self._sums or node in self._parts

    def take(self, node: Node) -> float:
        total = self._sums.pop(node, 0.0)
        for block, parts in self._parts.pop(node, {}).values():
            total += moves.total(parts)
            self.pool.give(block)
        return total

    def pull_all(self, steps: Iterable[Step]) -> None:
        for operation, numbers, versions in steps:
            self.pull(operation, numbers, versions)

    def pull(self, operation: Operation, numbers: Numbers, versions: Sequence[Version]) -> None:
        blocks = self.shadows.blocks
        if operation.is_plain or (operation.outputs and blocks.keys().isdisjoint(operation.outputs)):
            return  # No cotangent has come this far.
        scratch = self._in_scratch(operation, numbers, versions) if operation.spoils or operation.has_rows else {}
        if scratch:
            versions = list(map(scratch.get, map(operation.stores.__getitem__, operation.needs), versions))
        operation.pull(self, list(map(Version.view, versions, operation.needed_layouts)), numbers)
        if scratch or operation.changes:
            for version in scratch.values():
                self.pool.give(version.block)
            for shadow in operation.changes.values():
                if shadow is not None and shadow in blocks:
                    self.pool.give(blocks.pop(shadow))

    def _in_scratch(self, operation: Operation, numbers: Numbers, versions: Sequence[Version]) -> dict[Store, Version]:
        """Copies of the versions that the way back writes, and of those that have only some rows of their arrays."""
        windows, copies = operation.windows, {}
        needs = list(zip(operation.needs, versions, strict=True))
        for index, version in needs:
            store, _, low, high = windows[index]
            is_short = version.is_copy and (low < version.base or high > version.high)
            if (index in operation.spoils or is_short) and store not in copies:
                low = min(window.low for window in windows if window.store is store)
                high = max(window.high for window in windows if window.store is store)
                copies[store] = Version.empty(self.pool, store.room, low, high)
        read = operation.read(numbers) if operation.has_rows else windows
        for index, version in needs:
            store, _, low, high = read[index]
            if store in copies:
                moves.copy_words(copies[store].words(low, high), version.words(low, high))
        return copies

    def clear(self) -> None:
        """A traceback may hold it."""
        for table in (self.shadows.blocks, self.notes, self._sums, self._parts):
            table.clear()
