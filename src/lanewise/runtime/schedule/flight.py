"""The work that is on one queue's stream: the markers behind it, its times, and what it keeps alive."""

from collections import deque
from collections.abc import Callable

from lanewise.drivers.base import Marker, Stream


class Flight:
    """Each list is in the order of its tickets."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.held: deque[tuple[int, object]] = deque()
        self.timings: deque[tuple[int, Callable[[], tuple[int, int]], list[int]]] = deque()
        """What reads a task's start and end, and the list that its event has for them."""
        self._markers: deque[tuple[int, Marker]] = deque()

    def mark(self, issued: int) -> None:
        """Markers are made only on demand, since one costs half as much as a launch."""
        if not self._markers or self._markers[-1][0] < issued:
            self._markers.append((issued, self.stream.mark()))

    def marker(self, ticket: int, issued: int) -> tuple[int, Marker]:
        """The first one behind a ticket, and how far it reaches."""
        for entry in self._markers:
            if entry[0] >= ticket:
                return entry
        self.mark(issued)
        return self._markers[-1]

    def read(self, ticket: int, faults: dict[int, BaseException]) -> None:
        """Takes the faults and times of work that is over. What an exception cuts short is done by the next call."""
        for faulty, error in self.stream.faults(ticket):
            faults.setdefault(faulty, error)
        while self.timings and self.timings[0][0] <= ticket:
            _, read, times = self.timings[0]
            times[:] = read()
            self.timings.popleft()

    def release(self, ticket: int) -> None:
        for entries in (self._markers, self.held):
            while entries and entries[0][0] <= ticket:
                entries.popleft()
