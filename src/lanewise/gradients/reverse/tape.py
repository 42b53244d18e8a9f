"""Records a function's work. It copies only what is overwritten and needed: by the way back, or to run again.

When that passes the cap, it gives up all that running again could bring back, and from then on keeps only the rest.
"""

import weakref
from collections.abc import Sequence

import numpy as np

from lanewise.gradients.memory import moves
from lanewise.gradients.memory.blocks import Block, Pool
from lanewise.gradients.memory.foreign import words_of
from lanewise.gradients.memory.stores import Room, Store, Window
from lanewise.gradients.operations.base import Numbers, Operation, Perform
from lanewise.gradients.trace import Trace
from lanewise.runtime.memory.allocation import Allocation
from lanewise.runtime.memory.view import Operand, View
from lanewise.runtime.schedule.queue import Queue, blocking_queue

from .checkpoints import too_small
from .versions import ALIGNMENT, Arrival, Step, Version

_FEW_BYTES = 1 << 16
"""Up to this, the host compares two arrays sooner than a kernel does."""
_MOST_EXCESS = 1 << 28
"""Under a cap that is too small it goes on this far, to learn the whole need."""


class Tape(Trace):
    remembers = 256

    def __init__(self, cap: int, pool: Pool) -> None:
        super().__init__()
        self.cap, self.pool = cap, pool
        pool.trim(cap)
        self.steps: list[Step] = []
        self.versions: list[Version] = []
        self.kept = 0
        """In bytes: its copies, and the arrays made during the call that it keeps alive."""
        self.has_all = True
        """Whether each step has the versions that it needs."""
        self._current: dict[Store, Version] = {}
        self._made: weakref.WeakSet[Allocation] = weakref.WeakSet()
        self._homes: dict[Store, Block] = {}
        """The user's arrays in which versions have been. It lets go of them before the user gets more memory."""

    def clear(self) -> None:
        super().clear()
        self.steps, self.versions, self.pool, self._current = [], [], Pool(), {}
        self._homes.clear()

    def note_new(self, allocation: Allocation) -> None:
        self._homes.clear()
        self._made.add(allocation)
        self._store(allocation).is_replayable = True  # Its contents are undefined.

    def forget(self, allocation: Allocation) -> None:
        if (store := self.stores.get(id(allocation))) in self._current:
            self._set_aside(store, None)
            blocking_queue(allocation.device).wait()  # Another library may be about to write it.
            self._stay_under_cap()
        super().forget(allocation)

    def _follow(
        self, operation: Operation, arrays: Sequence[Operand], numbers: Numbers, perform: Perform, queue: Queue | None
    ) -> object:
        windows, current = operation.windows, self._current
        if operation.is_plain and (operation.has_foreign or not (operation.is_repeatable and operation.writes)):
            return self._leave_out(operation, arrays, perform)
        for index, store in enumerate(operation.stores):
            if not store.is_replayable:
                self._pin(operation, index, arrays[index], queue)
        read = written = windows
        if operation.has_rows:
            read, written = operation.read(numbers), operation.written(numbers)
        versions = []
        for index in operation.needs if self.has_all else ():
            versions.append(self._keep(read[index], arrays[index]))
        for index in operation.writes:
            store, _, low, high = written[index]
            if (version := current.get(store)) is not None and low < version.high and version.low < high:
                if not store.is_foreign:
                    self._set_aside(store, queue)
        result = perform()
        self.steps.append((operation, numbers, versions if self.has_all else ()))
        for index in operation.writes:
            store = operation.stores[index]
            store.is_replayable = not store.is_foreign
            if store.is_foreign:
                current.pop(store, None)
        self.kept += operation.holds
        if self.kept > self.cap:
            self._stay_under_cap()
        return result

    def _leave_out(self, operation: Operation, arrays: Sequence[Operand], perform: Perform) -> object:
        for index in operation.writes:
            if isinstance(array := arrays[index], View):
                self.forget(array._allocation)
        return perform()

    def _keep(self, window: Window, array: Operand, is_pinned: bool = False) -> Version:
        store, _, low, high = window
        version = self._current.get(store)
        if version is None:
            home = self._homes.get(store) or self._home(store, array)
            version = self._current[store] = Version(home, low, high, is_pinned)
            self.versions.append(version)
            if store.is_new:
                version.counted = store.room.nbytes
                self.kept += version.counted
        elif low < version.low or high > version.high:
            version.low, version.high = min(low, version.low), max(high, version.high)
        return version

    def _home(self, store: Store, array: Operand) -> Block:
        assert isinstance(array, View)
        store.is_new = array._allocation in self._made
        return self._homes.setdefault(store, Block(array._allocation, store.room))

    def _pin(self, operation: Operation, index: int, array: Operand, queue: Queue | None) -> None:
        """Keeps contents that came from outside, if the work could not run again without them."""
        window = operation.windows[index]
        store, is_read = window.store, index in operation.reads or index in operation.needs
        earlier = self._current.get(store)
        if store.is_foreign:
            version = self._copy_foreign(store, array, queue) if is_read else earlier
        elif index in operation.writes and store not in operation.replaced:
            version = self._keep(window._replace(low=0, high=store.room.nbytes), array, is_pinned=True)
        else:
            version = self._keep(window, array, is_pinned=True) if is_read else earlier
        if version is not None and not store.is_foreign:
            store.is_replayable = version.high - version.low == store.room.nbytes
        if version is not None and version is not earlier:
            self.steps.append((Arrival(store, version), (), ()))

    def _set_aside(self, store: Store, queue: Queue | None) -> None:
        version = self._current.pop(store)
        if self.has_all and self.kept + version.high - version.low - version.counted > self.cap:
            self._give_up()
        if self.has_all or version.holders:
            self._move(version, queue)

    def _move(self, version: Version, queue: Queue | None) -> None:
        """Out of the user's array."""
        home, base = version.block, version.low - version.low % ALIGNMENT
        room, count = home.room, version.high - base
        if count == room.nbytes:
            source = home.words
        else:
            room, source = Room(room.device, room.kind, count), moves.words(home.allocation, base, count)
        self.kept += count - version.counted
        version.block = block = self.pool.take(room, self.cap - self.kept)
        version.counted, version.base, version.is_copy = count, base, True
        moves.copy_words(block.words, source, queue if queue is not None and queue._device is room.device else None)

    def _copy_foreign(self, store: Store, array: Operand, queue: Queue | None) -> Version:
        source, version = words_of(array), self._current.get(store)
        line = queue if queue is not None and queue._device is store.room.device else None
        if version is None or not _are_equal(version.block, source, line):
            self.kept += store.room.nbytes
            block = self.pool.take(store.room, self.cap - self.kept)
            version = Version(block, 0, store.room.nbytes, is_pinned=True, is_copy=True)
            version.counted, self._current[store] = store.room.nbytes, version
            self.versions.append(version)
            moves.copy_words(version.block.dense(source.shape, source.dtype), source, line)
            (line or blocking_queue(store.room.device)).wait()  # The source may change as soon as the call returns.
        return version

    def _stay_under_cap(self) -> None:
        if self.kept > self.cap and self.has_all:
            self._give_up()
        if self.kept > self.cap + _MOST_EXCESS:
            raise too_small(self.kept, self.cap, "at least ")

    def _give_up(self) -> None:
        self.has_all = False
        self.steps = [(operation, numbers, ()) for operation, numbers, _ in self.steps]
        for store in [store for store, version in self._current.items() if not version.holders]:
            del self._current[store]
        self._release([version for version in self.versions if not version.holders])

    def _release(self, versions: Sequence[Version]) -> None:
        for version in versions:
            self.kept -= version.counted
            if version.is_copy:
                self.pool.give(version.block)
        gone = set(versions)
        self.versions = [version for version in self.versions if version not in gone]

    def recycle(self) -> None:
        """Once nothing will be swept again."""
        for version in self.versions:
            if version.is_copy:
                self.pool.give(version.block)
        self.versions = []

    def detach(self) -> None:
        """Once the call is over, moves all that it needs out of the arrays that the user could still change."""
        self._current.clear()
        self._homes.clear()
        exposed = [version for version in self.versions if not version.is_copy and version.block.is_shared()]
        needed = {version for _, _, versions in self.steps for version in versions}
        cost = sum(v.high - v.low + v.low % ALIGNMENT - v.counted for v in exposed if v in needed)
        if self.has_all and self.kept + cost <= self.cap:
            self.steps = [step for step in self.steps if type(step[0]) is not Arrival]
            self._release([version for version in self.versions if version not in needed])
        else:
            self._give_up()
        for version in set(exposed).intersection(self.versions):
            self._move(version, None)
        for device in {version.block.room.device for version in self.versions}:
            blocking_queue(device).wait()


def _are_equal(block: Block, words: Operand, queue: Queue | None) -> bool:
    host = block.allocation.host
    if host is not None and isinstance(words, np.ndarray) and words.nbytes <= _FEW_BYTES:
        return words.tobytes() == host.tobytes()
    return moves.are_equal(block.dense(words.shape, words.dtype), words, queue)
