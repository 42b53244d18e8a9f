"""What the order of work needs to know of one allocation."""

from typing import Protocol

from lanewise.errors import LaunchError
from lanewise.runtime.memory.gpu import Gpu

from .progress import Point, Progress
from .worker import ORDER


class Lender(Protocol):
    """Another library's array, whose memory an allocation uses."""

    def use(self, written: bool) -> None:
        """Comes before each use. Raises `LaunchError` if the memory has gone."""


class History:
    """The work that the next use of an allocation may have to wait for."""

    moves = False
    """It has a copy in each place that uses it."""
    lender: Lender | None = None
    writer: Progress | None = None
    written = 0
    keeper: Progress | None = None
    """A queue that alone has work on it, and may add more with nothing to look at first."""
    opened: tuple[object, ...] = ()
    """The arrays whose `host()` blocks are open."""
    captures = 0
    """The open captures that have recorded work on it."""

    def __init__(self) -> None:
        self.uses: dict[Progress, int] = {}
        """Each queue's last ticket, from the last write on."""
        self.is_quiet = not self.moves
        """The host may use it at once, with no ticket: for as long as it keeps the GIL, or if it takes it."""
        self.is_free = True
        """No such launch has taken it. Only native code changes this, so no signal can leave it taken."""

    def refuse_if_open(self) -> None:
        if self.opened:
            raise LaunchError("This array is open in a `with array.host()` block; use its view, or leave the block.")

    def claim(self, progress: Progress, written: bool) -> list[Point]:
        """The work of other queues that a use by this one must follow."""
        if len(self.uses) > (progress in self.uses):
            self.forget_settled()
        self.is_quiet = False  # From now on, nothing can take it.
        others = [point for point in self.uses.items() if point[0] is not progress]
        is_alone = self.is_free and not (others or self.moves or self.opened or self.lender)
        self.keeper = progress if is_alone else None
        return others if written else [(other, self.written) for other, _ in others if other is self.writer]

    def forget_settled(self) -> None:
        """Drops the work that is over and has no fault to deliver."""
        with ORDER:
            self.uses = {progress: ticket for progress, ticket in self.uses.items() if not progress.is_settled(ticket)}
            if self.writer not in self.uses:
                self.writer = None
            self.keeper = None
            self.is_quiet = not (self.uses or self.opened) and self.is_only_on(None)

    def is_stale(self, place: Gpu | None) -> bool:
        """Whether it must move before that GPU, or the host, can use it."""
        return False

    def is_only_on(self, place: Gpu | None) -> bool:
        """Whether a write there would leave no copy stale."""
        return True

    def bring(self, place: Gpu | None, written: bool) -> None:
        """Moves it if it is stale. All earlier work that conflicts with this use is done, or is ahead on that GPU."""
