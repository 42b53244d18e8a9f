"""A piece of work as a queue sees it, and what it needs to know of an allocation to put that work in order."""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from lanewise.errors import LaunchError

if TYPE_CHECKING:
    from lanewise.runtime.memory.gpu import Gpu

    from .timeline import Timeline

ORDER = threading.RLock()
"""Guards every history and timeline. No thread waits for work while it holds this."""


@dataclass(slots=True)
class _Histories:
    version: int = 0
    """Changes whenever the set of timelines in any history may have."""


HISTORIES = _Histories()

Point = tuple["Timeline", int]
"""The end of one task: its queue's timeline, and its ticket there."""


class Lender(Protocol):
    """The library that owns an allocation's memory, and must hear of each use."""

    def use(self, written: bool) -> None:
        """Raises `LaunchError` if the memory may not be used now."""


class History:
    """The work that the next use of an allocation may have to wait for."""

    kind: str
    lender: Lender | None = None

    def __init__(self) -> None:
        self.writer: Timeline | None = None
        self.written = 0
        self.uses: dict[Timeline, int] = {}
        """Each timeline's last ticket, from the last write on."""
        self.opened: list[Any] = []
        """The arrays whose `host()` blocks are open."""
        self.loans: list[weakref.ref[Any]] = []
        """NumPy views that blocking CPU launches are using right now, with no ticket."""

    def refuse_if_open(self) -> None:
        if self.opened:
            raise LaunchError("This array is open in a `with array.host()` block; use its view, or leave the block.")

    def forget_settled(self) -> None:
        """Drops the work that is over and has no fault to deliver."""
        with ORDER:
            HISTORIES.version += 1
            self.uses = {timeline: ticket for timeline, ticket in self.uses.items() if not timeline.is_settled(ticket)}
            if self.writer not in self.uses:
                self.writer = None

    def is_stale(self, place: "Gpu | None") -> bool:
        """Whether it must move before that GPU, or the host, can use it."""
        return False

    def is_only_on(self, place: "Gpu | None") -> bool:
        """Whether a write there would leave no copy stale."""
        return True

    def bring(self, place: "Gpu | None", written: bool) -> None:
        """Moves it if it is stale. All earlier work that conflicts with this use is done, or is ahead on that GPU."""


@dataclass(slots=True, eq=False)
class Task:
    """It holds all that its work needs, and may be submitted again."""

    run: Callable[[int], object]
    """Takes its ticket."""
    reads: Sequence[History] = ()
    writes: Sequence[History] = ()
    place: "Gpu | None" = None
    """Where it needs "shared" memory to be."""
    blocks: bool = True
    """It works on the host, so earlier work must be over. Otherwise it only adds to the stream of the GPU `place`."""
    after: Sequence[Point] = ()
    opens: bool = False
    """It starts a `host()` block, and so may touch an allocation that is open."""
    holds: object = None
    load: Callable[..., object] | None = None
    """Gives a GPU's launch other values for its next `run`."""
    shared: Sequence[tuple[History, bool]] = ()
    """Its "shared" allocations, and whether it writes each."""
    cleared_at: int = -1
    """The version of the histories at which it was seen to follow nothing but its own stream."""

    def __post_init__(self) -> None:
        if not (self.reads or self.writes):
            return
        uses = dict.fromkeys(self.reads, False) | dict.fromkeys(self.writes, True)
        self.reads = [history for history, written in uses.items() if not written]
        self.shared = [use for use in uses.items() if use[0].kind == "shared"]

    def loaded(self, values: Sequence[Any]) -> "Task":
        """A task that loads these values when its turn comes."""
        load, work = self.load, self.run
        assert load is not None

        def run(ticket: int) -> None:
            load(*values)
            work(ticket)

        return Task(run, self.reads, self.writes, self.place, self.blocks)


def nothing(ticket: int) -> None:
    """The work of a task that is there only for its order."""
