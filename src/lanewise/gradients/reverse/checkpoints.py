"""Sweeps back under a cap on memory, by running steps again from checkpoints, which Griewank's binomial rule places.

A *state* has a version of each store. A checkpoint shares its versions with the state that goes on from it, which
copies each before it first writes it.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from lanewise.errors import DeviceMemoryError
from lanewise.gradients.memory import moves
from lanewise.gradients.memory.blocks import Pool
from lanewise.gradients.memory.stores import Store

from .sweep import Sweep
from .versions import Arrival, Step, Version

_MOST_REPEATS = 64
"""A cap under which a step would have to run more often counts as too small."""

State = dict[Store, Version]


class Schedule:
    """What the steps say of their stores. A *stop* is a step whose way back needs a state."""

    def __init__(self, steps: Sequence[Step], cap: int, pinned: int) -> None:
        """`pinned` bytes are kept already."""
        self.steps, self.room = steps, cap - pinned
        self.stops = [at for at, (operation, _, _) in enumerate(steps) if operation.needs and not operation.is_plain]
        self.first_reads: dict[Store, int] = {}
        first_writes: dict[Store, int] = {}
        last_uses: dict[Store, int] = {}
        arrived: set[Store] = set()
        for at, (operation, _, _) in enumerate(steps[: self.stops[-1] + 1 if self.stops else 0]):
            for index, window in enumerate(operation.windows):
                last_uses[window.store] = at
                if index in operation.reads or index in operation.needs:
                    self.first_reads.setdefault(window.store, at)
                if index in operation.writes or window.store not in arrived:
                    first_writes.setdefault(window.store, at)
            if type(operation) is Arrival:
                arrived.add(operation.store)
        self.endings: defaultdict[int, list[Store]] = defaultdict(list)
        changes = [0] * (len(steps) + 1)
        for store, at in last_uses.items():
            self.endings[at].append(store)
            if store in first_writes:
                changes[first_writes[store]] += store.room.nbytes
                changes[at + 1] -= store.room.nbytes
        self.state_bytes = max(itertools.accumulate(changes))
        """The most that one state can add to what is kept."""
        states = next(count for count in itertools.count(1) if _reach(count, _MOST_REPEATS) >= len(self.stops))
        if (need := pinned + states * self.state_bytes) > cap:
            raise too_small(need, cap)


def too_small(need: int, cap: int, bound: str = "") -> DeviceMemoryError:
    return DeviceMemoryError(
        f"This gradient needs {bound}{need:,} bytes even with checkpoints, and may keep {cap:,}: pass memory={need} "
        "or more."
    )


class Replay:
    def __init__(self, schedule: Schedule, pool: Pool, sweep: Sweep) -> None:
        self._schedule, self._pool, self._sweep = schedule, pool, sweep
        self._free = schedule.room

    def run(self) -> None:
        steps, stops, size = self._schedule.steps, self._schedule.stops, self._schedule.state_bytes
        end, pending = len(steps), [(0, len(stops), 0, State())] if stops else []
        while pending:
            first, last, at, state = pending.pop()  # These stops, from the state before step `at`.
            while last - first > 1:
                middle = first + _first_part(last - first, self._free // size if size else last - first)
                pending.append((first, middle, at, self._checkpoint(state, stops[middle - 1])))
                self._advance(state, at, stops[middle])
                first, at = middle, stops[middle]
            self._advance(state, at, at := stops[first])
            self._sweep.pull_all(reversed(steps[at + 1 : end]))
            (operation, numbers, _), end = steps[at], at
            stores = [operation.windows[index].store for index in operation.needs]
            self._sweep.pull(operation, numbers, [state.get(store) or self._new(state, store) for store in stores])
            for version in state.values():
                self._release(version)
        self._sweep.pull_all(reversed(steps[:end]))

    def _checkpoint(self, state: State, last: int) -> State:
        """With only what the steps up to `last` can read."""
        first_reads = self._schedule.first_reads
        kept = {store: version for store, version in state.items() if first_reads.get(store, math.inf) <= last}
        for version in kept.values():
            version.holders += 1
        return kept

    def _advance(self, state: State, start: int, stop: int) -> None:
        steps, endings = self._schedule.steps, self._schedule.endings
        for at in range(start, stop):
            operation, numbers, _ = steps[at]
            if operation.writes:
                windows = operation.windows
                for index in operation.writes:
                    store = windows[index].store
                    if (version := state.get(store)) is not None and version.holders > 1:
                        own = self._new(state, store)
                        if store not in operation.replaced:
                            moves.copy_words(own.block.words, version.block.words)
                        version.holders -= 1
                arrays = [(state.get(store) or self._new(state, store)).view(own) for store, own, _, _ in windows]
                operation.again(arrays, numbers)
            elif type(operation) is Arrival:
                self._release(state.get(operation.store))
                state[operation.store] = operation.version
            for store in endings.get(at, ()):
                self._release(state.pop(store, None))

    def _new(self, state: State, store: Store) -> Version:
        self._free -= store.room.nbytes
        version = state[store] = Version(self._pool.take(store.room, self._free), 0, store.room.nbytes, False, True)
        version.holders = 1
        return version

    def _release(self, version: Version | None) -> None:
        if version is not None:
            version.holders -= 1
            if not version.holders:
                self._free += version.block.room.nbytes
                self._pool.give(version.block)


def _reach(states: int, repeats: int) -> int:
    """How many stops can be reversed with this many states, if no step runs more often than that."""
    return math.comb(states + repeats, states) if repeats >= 0 else 0


def _first_part(stops: int, states: int) -> int:
    """How many stops to pass before the next checkpoint."""
    if states <= 1:
        return stops - 1
    if states >= stops:
        return 1
    repeats = next(count for count in itertools.count(1) if _reach(states, count) >= stops)
    return max(1, min(_reach(states, repeats - 1), stops - _reach(states - 1, repeats - 1)))
