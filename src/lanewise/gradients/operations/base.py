"""What both modes know of a piece of work."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Protocol

from lanewise.gradients.memory.blocks import Pool, Shadows
from lanewise.gradients.memory.stores import Room, Shadow, Store, Window
from lanewise.gradients.refusals import OWN_ARRAY, refuse
from lanewise.language.arrays.dtypes import real_type
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.layout import DType
from lanewise.runtime.memory.view import Operand
from lanewise.runtime.schedule.queue import Queue

Numbers = Sequence[Any]
"""What differs between two runs of one operation."""
Perform = Callable[[], object]
"""Does the work as the user asked for it."""


class Node:
    """A tracked number's identity."""

    __slots__ = ("tangent",)

    def __init__(self) -> None:
        self.tangent = 0.0


class Cotangents(Protocol):
    """A backward pass."""

    shadows: Shadows
    pool: Pool
    notes: dict[Hashable, Any]
    """What an operation works out for the length of the pass."""

    def add(self, node: Node, cotangent: float) -> None: ...
    def parts(self, node: Node, key: Hashable, room: Room, shape: tuple[int, ...], dtype: DType) -> Array:
        """An array whose sum will be added."""

    def reaches(self, node: Node) -> bool: ...
    def take(self, node: Node) -> float:
        """Its whole cotangent, once all its uses have been passed."""


class Operation:
    """Its arrays go by their indexes in `windows`. It holds none of their memory."""

    is_repeatable = True
    """Whether running it again gives the same results, but for the order of atomic additions."""
    has_rows = False
    """Whether `read` and `written` can say more than `windows`."""
    holds = 0
    """The bytes that it keeps by itself."""
    spoils: Collection[int] = ()
    """Those of `needs` that `pull` writes."""

    def __init__(
        self,
        windows: Sequence[Window],
        reads: Collection[int] = (),
        writes: Collection[int] = (),
        needs: Sequence[int] = (),
        tracks: Collection[int] = (),
        fills: bool = False,
    ) -> None:
        """`pull` gets what `needs` held before the work. `tracks` are tracked after it. It `fills` what it writes."""
        self.windows, self.reads, self.writes, self.needs = windows, reads, writes, needs
        self.stores = [window.store for window in windows]
        self.needed_layouts = [windows[index].layout for index in needs]
        self.changes: dict[Store, Shadow | None] = {}
        """The shadows that start or end here."""
        self.replaced = [windows[index].store for index in writes if fills and windows[index].is_whole]
        """The stores whose earlier contents do not matter."""
        for index in tracks:
            self._track(windows[index])
        for store in self.replaced:
            if store.shadow is not None and not tracks:
                self.changes[store] = None
        self.shadows = [self.changes.get(window.store, window.store.shadow) for window in windows]
        self.outputs = [shadow for index in writes if (shadow := self.shadows[index]) is not None]
        self.is_plain = not self.outputs
        """It has no part in any derivative."""
        self.has_foreign = any(window.store.is_foreign for window in windows)

    def _track(self, window: Window) -> None:
        store = window.store
        if store.is_foreign:
            refuse("This puts a tracked value into memory that another library owns or was given", OWN_ARRAY)
        if store.shadow is None and store not in self.changes:
            self.changes[store] = Shadow(store.room, real_type(window.layout.dtype))

    def read(self, numbers: Numbers) -> Sequence[Window]:
        """The windows, down to the bytes that this run reads."""
        return self.windows

    def written(self, numbers: Numbers) -> Sequence[Window]:
        return self.windows

    def shadow(self, shadows: Shadows, index: int) -> Array:
        return shadows.view(self.shadows[index], self.windows[index].layout)

    def add_to_shadow(self, shadows: Shadows, index: int, term: Operand | float) -> None:
        shadows.add(self.shadows[index], self.windows[index].layout, term)

    def again(self, arrays: Sequence[Array], numbers: Numbers) -> None:
        """Does the work on other arrays that are laid out alike."""

    def pull(self, sweep: Cotangents, needed: Sequence[Array], numbers: Numbers) -> None:
        """Takes the cotangents from after the work to before it."""
        raise NotImplementedError

    def push(
        self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers, perform: Perform, queue: Queue | None
    ) -> object:
        """Does the work, takes the tangents from before it to after it, and gives what `perform` would."""
        self.push_before(tangents, arrays, numbers)
        return perform()

    def push_before(self, tangents: Shadows, arrays: Sequence[Operand], numbers: Numbers) -> None:
        raise NotImplementedError
