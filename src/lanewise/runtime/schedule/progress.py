"""How far one queue's work has come, and the waits for it.

Each task has the next *ticket* of its queue. A signal's handler may raise between any two calls on the main thread, so
nothing here counts on reaching its end: locks are only held by `with`, and whoever waits also mends.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from lanewise.drivers.base import Backend, Marker, Stream
from lanewise.errors import LaunchError

from .flight import Flight
from .worker import ORDER, Worker

PATIENCE_SECONDS = 0.05
"""Signals do not end a wait on Windows, nor anywhere once NVRTC has run, so waits come in slices."""

Point = tuple["Progress", int]
"""The end of one task: its queue's progress, and its ticket there."""

_awaited: dict[int | None, Point] = {}
"""What each thread is waiting for."""


class Progress:
    def __init__(self, name: str, backend: Backend | None, stream: Stream | None) -> None:
        self.name, self.backend = name, backend
        self.submitted = self.issued = self.finished = 0
        """The last ticket given out, the last that has run or is on the stream, and the last known to be over."""
        self.faults: dict[int, BaseException] = {}
        """Those that are not delivered yet, by ticket."""
        self.follows: deque[tuple[int, Progress, int]] = deque()
        """A ticket of ours that waits for one of another queue. A wait for the first covers the second."""
        self.on_error: Callable[[Any], object] | None = None
        self.is_quiet = stream is None
        """Nothing is pending or undelivered, so brief work on the host need not take a ticket."""
        self.is_abandoned = False
        """Its queue is gone."""
        self.is_private = False
        """It serves one thread's blocking calls."""
        self.is_capturing = False
        self.inherited = 0
        """Tickets up to this one are the parent process's to report."""
        self.worker = Worker()
        self.flight = None if stream is None else Flight(stream)
        self._sleepers: list[tuple[int, threading.Lock]] = []

    def is_done(self, ticket: int) -> bool:
        if self.finished < ticket <= self.issued:
            reached, marker = self.marker(ticket)
            if marker is not None and marker.is_done():
                self._retire(reached)
        return self.finished >= ticket

    def is_settled(self, ticket: int) -> bool:
        """Whether it is known to be over, with nothing left to deliver."""
        with ORDER:
            is_clear = min(self.faults, default=ticket + 1) > ticket if self.faults else True
            return self.finished >= ticket and is_clear and not (self.follows and self.follows[0][0] <= ticket)

    def covered(self, ticket: int) -> dict["Progress", int]:
        """How far a wait for this ticket reaches into each queue, this one first."""
        reach, unvisited = {self: ticket}, [self]
        with ORDER:
            while unvisited:
                progress = unvisited.pop()
                for own, other, other_ticket in progress.follows:
                    if own <= reach[progress] and other_ticket > reach.get(other, 0):
                        reach[other] = other_ticket
                        if other not in unvisited:
                            unvisited.append(other)
        return reach

    def tidy(self, delivered: int = 0) -> None:
        """Forgets the order of work that has nothing left to deliver."""
        with ORDER:
            follows = self.follows
            while follows and (follows[0][0] <= delivered or follows[0][1].is_settled(follows[0][2])):
                follows.popleft()
            self.is_quiet = self.flight is None and self.finished == self.submitted and not (self.faults or follows)

    def issue(self, ticket: int) -> None:
        """A job has had its turn."""
        with ORDER:
            self.issued = max(ticket, self.issued)
            if self.flight is None:
                self.finished = self.issued
            while self._sleepers and self._sleepers[0][0] <= ticket:
                self._sleepers.pop(0)[1].release()

    def poll(self) -> None:
        """Lets go of what finished work held."""
        with ORDER:
            while self.finished < self.issued and self.is_done(self.finished + 1):
                pass
            if self.finished < self.issued == self.submitted:
                self.mark()

    def mark(self) -> None:
        """Puts a marker behind the work on the stream, which no job may be using."""
        if self.flight is not None and self.finished < self.issued:
            self.flight.mark(self.issued)

    def marker(self, ticket: int, is_for_host: bool = False) -> tuple[int, Marker | None]:
        """The first marker behind a ticket, once that is issued, and how far it reaches. None if the ticket is over."""
        if self.issued < ticket:
            self.wait_until_issued(ticket)
        with ORDER:
            if self.flight is None or self.finished >= ticket:
                return self.finished, None
            if is_for_host and self.is_private and ticket == self.submitted:  # Its thread adds nothing meanwhile.
                return ticket, self.flight.stream.end()
            return self.flight.marker(ticket, self.issued)

    def hold_back(self, stream: Stream, backend: Backend | None, ticket: int) -> None:
        """Keeps what is added from now on to a stream of `backend` behind this ticket."""
        if backend is not self.backend:
            self.wait(ticket)
        elif (marker := self.marker(ticket)[1]) is not None:
            stream.wait_for(marker)

    def wait(self, ticket: int) -> None:
        if self.finished < ticket:
            reached, marker = self.marker(ticket, is_for_host=True)
            if marker is not None:
                marker.wait()
                self._retire(reached)

    def wait_until_issued(self, ticket: int, patiently: bool = True) -> None:
        if self.issued >= ticket:
            return
        thread, alarm = threading.get_ident(), threading.Lock()
        alarm.acquire()
        try:
            with ORDER:
                if patiently:
                    self._refuse_a_circle(ticket, thread)
                    _awaited[thread] = self, ticket
                self._sleepers = sorted([*self._sleepers, (ticket, alarm)], key=lambda sleeper: sleeper[0])
            while self.issued < ticket:
                if not self.worker.turn.locked():  # The thread that queued the job may have been interrupted.
                    self.worker.rouse()
                if not (alarm.acquire(timeout=PATIENCE_SECONDS) or patiently):
                    break
        finally:
            _awaited.pop(thread, None)

    def refuse_if_capturing(self, what: str) -> None:
        if self.is_capturing:
            raise LaunchError(f"{what} cannot be captured; do it before or after the `with queue.capture()` block.")

    def interrupt(self) -> None:
        """Stops the host's running work and drops what has not started, here and wherever this queue waits."""
        with ORDER:
            for progress, last in self.covered(self.submitted).items():
                progress.worker.drop(last)

    def _refuse_a_circle(self, ticket: int, thread: int) -> None:
        """Tasks follow only older ones, so a circle needs host work that waits, and its wait is what closes it."""
        reach: dict[Progress, int] = {}
        unvisited = [(self, ticket)]
        while unvisited:
            progress, last = unvisited.pop()
            if last <= max(progress.issued, reach.get(progress, 0)):
                continue
            reach[progress], runner = last, progress.worker.runner
            if runner == thread:
                raise LaunchError(
                    "Queued work cannot wait for itself, or for work that is queued behind it; pass q.call the arrays "
                    "that its function needs, and use the NumPy views that it is given."
                )
            unvisited += [(other, theirs) for own, other, theirs in progress.follows if progress.issued < own <= last]
            unvisited += [_awaited[runner]] if runner in _awaited else []

    def _retire(self, ticket: int) -> None:
        assert self.flight is not None
        with ORDER:
            self.flight.read(ticket, self.faults)
            self.finished = max(ticket, self.finished)
            self.flight.release(ticket)
            if self.follows:
                self.tidy()
