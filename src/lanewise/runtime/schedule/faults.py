"""The faults of one queue, from when they are found until each is delivered once."""

import bisect
import sys
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any

from lanewise.errors import Error
from lanewise.runtime.tracebacks import hide_own_frames

from .task import ORDER

Handler = Callable[[Any], object]
"""Takes an exception."""


class FaultLog:
    def __init__(self, name: str, on_error: Handler | None) -> None:
        self.name = name
        self.on_error = on_error
        self.found: list[tuple[int, BaseException]] = []
        """In the order of their tickets."""
        self.follows: deque[tuple[int, FaultLog, int]] = deque()
        """A ticket of ours that waited for one of another queue. A wait for the first covers the second."""
        self.inherited = 0
        """Tickets up to this one are the parent process's to report."""

    def add(self, ticket: int, error: BaseException) -> None:
        if isinstance(error, Error):
            hide_own_frames(error)
        with ORDER:
            bisect.insort(self.found, (ticket, error), key=lambda fault: fault[0])

    def follow(self, ticket: int, other: "FaultLog", other_ticket: int) -> None:
        self.follows.append((ticket, other, other_ticket))

    def may_have(self, ticket: int) -> bool:
        """Whether a wait for this ticket may have something to deliver."""
        with ORDER:
            return bool(self.found and self.found[0][0] <= ticket or self.follows and self.follows[0][0] <= ticket)

    def covered(self, ticket: int) -> dict["FaultLog", int]:
        """How far a wait for this ticket reaches into each queue, this one first."""
        reach, unvisited = {self: ticket}, [self]
        while unvisited:
            log = unvisited.pop()
            for own, other, other_ticket in log.follows:
                if own <= reach[log] and other_ticket > reach.get(other, 0):
                    reach[other] = other_ticket
                    if other not in unvisited:
                        unvisited.append(other)
        return reach

    def deliver(self, ticket: int) -> None:
        """Hands each fault that the ticket covers to its queue's `on_error`. One with no handler is raised."""
        with ORDER:
            reach = self.covered(ticket)
            self._drop_follows(ticket)
        for log, last in reach.items():
            while (error := log._take(last)) is not None:
                if log.on_error is None:
                    try:
                        raise error
                    finally:
                        del error  # Or this frame and the traceback would keep each other, and the arrays, alive.
                log.on_error(error)
        with ORDER:
            for log, last in reach.items():
                log._drop_follows(last)

    def report(self) -> None:
        """The last resort, where nothing can be raised."""
        with ORDER:
            faults, self.found = [error for ticket, error in self.found if ticket > self.inherited], []
        for error in faults:
            if self.on_error is not None:
                self.on_error(error)
            else:
                print(f"lanewise: nobody collected this fault from a queue on {self.name}:", file=sys.stderr)
                traceback.print_exception(error)

    def clear(self) -> None:
        self.found.clear()
        self.follows.clear()

    def _take(self, ticket: int) -> BaseException | None:
        with ORDER:
            return self.found.pop(0)[1] if self.found and self.found[0][0] <= ticket else None

    def _drop_follows(self, ticket: int) -> None:
        while self.follows and self.follows[0][0] <= ticket:
            self.follows.popleft()
