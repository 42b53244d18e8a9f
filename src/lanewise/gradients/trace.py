"""What is tracked during one call of a function, whichever mode follows it."""

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from lanewise.errors import GradientError, LaunchError
from lanewise.language.hints import Number, RealNumber
from lanewise.language.tracking import THREAD, TRACES
from lanewise.runtime.device import Device
from lanewise.runtime.memory import layout
from lanewise.runtime.memory.allocation import Allocation
from lanewise.runtime.memory.view import Operand, View, address_of, overlap
from lanewise.runtime.schedule.progress import Progress
from lanewise.runtime.schedule.queue import Queue

from .memory.foreign import window_for_copies
from .memory.loans import Loans
from .memory.stores import Layout, Room, Shadow, Store, Window
from .operations.base import Node, Numbers, Operation, Perform
from .operations.numbers import ARITHMETIC
from .refusals import OWN_ARRAY, STOP, refuse
from .scalars import TrackedFloat

_Result = TypeVar("_Result")


class Trace:
    """Implements `language.tracking.Trace`. Tracking goes by allocation, so it covers all views alike."""

    remembers = 0
    """How many operations are worth keeping, for work that comes again."""

    def __init__(self) -> None:
        self.thread, self.lock, self.is_open = threading.get_ident(), threading.RLock(), False
        self.stores: dict[int, Store] = {}
        """By the `id` of the allocation."""
        self.operations: dict[Hashable, Operation] = {}
        self.loans = Loans()
        self._foreign: dict[Hashable, Window] = {}
        self._queues: dict[Progress, Queue] = {}
        self._has_faulted = False

    def call(self, function: Callable[[], _Result]) -> _Result:
        """With the hooks on. When it returns, all the work that it followed is over."""
        was_hidden = THREAD.is_hidden
        try:
            THREAD.is_hidden, self.is_open = False, True
            TRACES.append(self)
            result = function()
            for queue in list(self._queues.values()):
                queue.wait()
            if self._has_faulted:
                refuse(
                    "Work of this function stopped at a fault, so nothing says what it wrote",
                    "let the error out of the function, or keep the kernel from faulting",
                )
            return result
        finally:
            THREAD.is_hidden, self.is_open = was_hidden, False
            if self in TRACES:
                TRACES.remove(self)

    def clear(self) -> None:
        """A tracked number that is left over holds the trace, and should hold nothing else."""
        for store in list(self.stores.values()):
            store.watch = None
        for table in (self.stores, self.operations, self._foreign, self._queues):
            table.clear()

    def tracks(self, value: object) -> bool:
        if isinstance(value, View):
            store = self.stores.get(id(value._allocation))
            return store is not None and store.shadow is not None
        return type(value) is TrackedFloat and value._trace is self

    def track(self, array: View) -> Shadow:
        """An input."""
        store = self._store(array._allocation)
        store.shadow = Shadow(store.room, array.dtype)
        return store.shadow

    def remember(self, key: Hashable, operation: Operation) -> None:
        if self.remembers and not operation.changes:
            if len(self.operations) == self.remembers:
                self.operations.clear()
            self.operations[key] = operation

    def number(self, value: Number, node: Node) -> TrackedFloat:
        return TrackedFloat(value, self, node)

    def derive(self, value: RealNumber, terms: Sequence[tuple[Node, float]]) -> TrackedFloat:
        self.follow(ARITHMETIC, (), (node := Node(), *terms))
        return TrackedFloat(value, self, node)

    def note_new(self, allocation: Allocation) -> None:
        pass

    def note_use(self, reads: Sequence[Allocation], writes: Sequence[Allocation]) -> None:
        for allocation in (*reads, *writes):
            if (store := self.stores.get(id(allocation))) is not None and store.shadow is not None:
                refuse(
                    "This takes a tracked array where a gradient cannot follow",
                    f"work on it with kernels, lw.vectorize or lw.reduce, or {STOP}",
                )
        self.end_loans(map(id, writes))
        for allocation in writes:
            if id(allocation) in self.stores:
                with self.lock:
                    hidden(self.forget, allocation)

    def end_loans(self, keys: Iterable[int]) -> None:
        """Comes before a write to the allocations of these `id`s, and before any task takes their addresses."""
        if ending := self.loans.open.keys() & keys:
            with self.lock:
                hidden(self.loans.end, *ending)

    def note_fault(self, progress: Progress, ticket: int) -> None:
        self._has_faulted |= progress in self._queues

    def forget(self, allocation: Allocation) -> None:
        """Comes before a write that it does not follow."""
        if (store := self.stores.pop(id(allocation), None)) is not None:
            store.watch = None

    def _store(self, allocation: Allocation) -> Store:
        store = self.stores.get(key := id(allocation))
        if store is None:
            store = self.stores[key] = Store(Room(allocation.device, allocation.kind, allocation.nbytes))
            # A callback in Python would swallow Ctrl-C.
            store.watch = weakref.ref(allocation, functools.partial(self.stores.pop, key))
        return store

    def window(self, array: Operand, device: Device) -> Window:
        """`device` is the one that works on it."""
        if not (isinstance(array, View) and array._allocation.is_ours):
            place = device, isinstance(array, View) and array.device, address_of(array)
            found = self._foreign.get(like := (place, array.shape, array.strides, array.dtype))
            return found or self._foreign.setdefault(like, window_for_copies(array, device))
        store, offset, dtype = self._store(array._allocation), array._offset, array._dtype
        if store.shadow is not None and dtype != store.shadow.dtype:
            if dtype.kind != "c" or np.finfo(dtype).dtype != store.shadow.dtype:
                refuse(f"This takes the bits of a tracked {store.shadow.dtype} array for {dtype}")
        low, count = _extent(own := Layout(offset, array._shape, array._strides, dtype))
        return Window(store, own, offset + low, offset + low + count)

    def follow(
        self,
        operation: Operation,
        arrays: Sequence[Operand],
        numbers: Numbers = (),
        perform: Perform = lambda: None,
        queue: Queue | None = None,
    ) -> object:
        """Has the work done, and gives what `perform` does."""
        with self.lock:
            try:
                THREAD.is_hidden = True
                if queue is not None:
                    self._queues[queue._timeline.progress] = queue
                if operation.has_foreign and not operation.is_plain:
                    _prepare_foreign(operation, arrays, queue)
                result = self._follow(operation, arrays, numbers, perform, queue)
                for store in operation.changes:
                    store.shadow = operation.changes[store]
                return result
            except BaseException as error:
                self._has_faulted |= not isinstance(error, LaunchError | GradientError)  # Those come before any work.
                raise
            finally:
                THREAD.is_hidden = False

    def _follow(
        self, operation: Operation, arrays: Sequence[Operand], numbers: Numbers, perform: Perform, queue: Queue | None
    ) -> object:
        raise NotImplementedError


_extent = functools.lru_cache(maxsize=1024)(layout.extent)


def _prepare_foreign(operation: Operation, arrays: Sequence[Operand], queue: Queue | None) -> None:
    """Only its queue orders work on a NumPy array. And copies of two arrays would not overlap as those do."""
    if queue is not None and not all(isinstance(array, View) for array in arrays):
        queue._timeline.progress.wait(queue._timeline.progress.submitted)
    for written, other in itertools.product(operation.writes, operation.reads):
        one, two = operation.windows[written].store, operation.windows[other].store
        if one.is_foreign and two.is_foreign and one is not two and overlap(arrays[written], arrays[other]):
            refuse("This launch writes memory of another library's, and reads it under a second name", OWN_ARRAY)


def hidden(function: Callable[..., _Result], *args: object, is_hidden: bool = True) -> _Result:
    """Calls it with this thread's hooks off."""
    was_hidden = THREAD.is_hidden
    try:
        THREAD.is_hidden = is_hidden
        return function(*args)
    finally:
        THREAD.is_hidden = was_hidden
