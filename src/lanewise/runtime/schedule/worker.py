"""Runs one queue's jobs in order: on a thread of its own, or on that of a caller who would only wait."""

import _thread
import ctypes
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue

ORDER = threading.RLock()
"""Guards every history and every queue's progress. No thread waits for work while it holds this."""


@dataclass(slots=True, eq=False)
class HostJob:
    """A task that has to wait its turn on the host."""

    ticket: int
    run: Callable[["HostJob"], None]
    """If it raises, the worker's thread calls it again."""
    is_inline: bool
    """The thread that queued it runs it."""
    times: list[int] | None = None
    is_wanted: bool = False
    """Otherwise it only takes its place in the order, so that later work stays behind what it followed."""


class Worker:
    def __init__(self) -> None:
        self.jobs: deque[HostJob] = deque()
        self.turn = threading.Lock()
        """Whoever runs jobs holds it."""
        self.runner: int | None = None
        """The thread that is in a job."""
        self.stop = ctypes.c_int()
        """Turns nonzero when that job should end early."""
        self._bell: SimpleQueue[bool] | None = None

    def run_first(self) -> None:
        job = self.jobs[0]
        try:
            self.runner = threading.get_ident()
            job.run(job)
        finally:
            self.runner = None
        del self.jobs[0]

    def rouse(self) -> None:
        """Its thread starts when it is first needed."""
        with ORDER:
            if (bell := self._bell) is None:
                bell = self._bell = SimpleQueue()
                try:  # A `threading.Thread` is left broken if a signal's handler raises while it starts.
                    _thread.start_new_thread(self._serve, (bell,))
                except RuntimeError:
                    self._bell = None
                    raise
            bell.put(True)

    def drop(self, last: int) -> None:
        """Gives up the jobs up to a ticket, but for those that their own callers run."""
        for job in self.jobs.copy():
            if job.ticket <= last and not job.is_inline:
                job.is_wanted = False
                self.stop.value = 1

    def close(self) -> None:
        """The thread ends after its last job. It takes no lock, since the garbage collector calls it."""
        bell, self._bell = self._bell, None
        if bell is not None:
            bell.put(False)

    def _serve(self, bell: SimpleQueue[bool]) -> None:
        while bell.get():
            with self.turn:
                while self.jobs:
                    if self.jobs[0].is_inline:  # Its caller had the turn, and was interrupted.
                        self.jobs[0].is_inline = self.jobs[0].is_wanted = False
                    self.run_first()
