"""`lw.Event`."""

from lanewise.errors import Error, LaunchError
from lanewise.runtime.tracebacks import hide_own_frames

from .faults import wait, wait_and_deliver
from .progress import Progress


class Event:
    """One piece of queued work."""

    __module__ = "lanewise"
    __slots__ = ("_progress", "_ticket", "_times")

    def __init__(self, progress: Progress, ticket: int, times: list[int] | None) -> None:
        self._progress = progress
        self._ticket = ticket
        self._times = times

    def wait(self) -> None:
        """Waits for the work, and delivers the faults of it and of all that it had to wait for."""
        try:
            self._progress.refuse_if_capturing("A wait")
            wait_and_deliver(self._progress, self._ticket)
        except Error as error:
            hide_own_frames(error)
            raise

    @property
    def done(self) -> bool:
        """Whether the work is over. It does not wait, and delivers no fault."""
        return self._progress.is_done(self._ticket)

    @property
    def start_ns(self) -> int:
        """When the work began, on a clock that the queues of one device share. It waits for the work."""
        return self._time(0)

    @property
    def end_ns(self) -> int:
        """When the work ended."""
        return self._time(1)

    @property
    def elapsed(self) -> float:
        """The seconds that the work took."""
        return (self._time(1) - self._time(0)) / 1e9

    def _time(self, index: int) -> int:
        if self._times is None:
            raise LaunchError("This event has no times; make its queue with lw.Queue(device, profile=True).")
        wait(self._progress, self._ticket)
        if not self._times:
            self.wait()
            raise LaunchError("This event has no times, because its work did not run to its end.")
        return self._times[index]

    def __repr__(self) -> str:
        return f"<lanewise.Event on {self._progress.name}: {'done' if self.done else 'pending'}>"
