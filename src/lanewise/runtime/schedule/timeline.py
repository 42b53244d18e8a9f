"""The order of work: within one queue, and between queues that touch one allocation.

Each task takes the next *ticket* of its queue's timeline. Under one lock, it learns what it must follow from the
history of its allocations, so it follows only older tasks, and queues cannot wait for each other in a circle.

A GPU's task goes straight to the stream if all that it follows is on a stream of that GPU already. Any other task
waits its turn on the timeline's worker thread, or on the caller's if the timeline is `inline`.
"""

import contextlib
import ctypes
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue
from sys import getrefcount
from typing import TYPE_CHECKING, Any, NamedTuple

from lanewise.drivers.base import MAX_PENDING_LAUNCHES, Marker, Stream
from lanewise.errors import DeviceError, LaunchError

from . import lifetimes
from .event import Event
from .faults import FaultLog, Handler
from .task import HISTORIES, ORDER, Point, Task, nothing

if TYPE_CHECKING:
    from lanewise.runtime.memory.gpu import Gpu

_STRIDE = MAX_PENDING_LAUNCHES // 4
"""Once in this many tasks, a caller that never waits is held back, and what is over is let go."""
_PATIENCE_SECONDS = 0.1
_UNSHARED = 2
"""What `getrefcount` gives for an attribute that nothing else refers to."""


class _Job(NamedTuple):
    ticket: int
    task: Task
    after: Iterable[Point]
    times: list[int] | None


class Timeline:
    def __init__(
        self, name: str, gpu: "Gpu | None", stream: Stream | None, profile: bool, on_error: Handler | None
    ) -> None:
        self.name, self.gpu, self.stream, self.profile = name, gpu, stream, profile
        self.faults = FaultLog(name, on_error)
        self.inline = False
        """Jobs run on the caller's thread."""
        self.exposed = False
        """Other people's code adds to the stream too."""
        self.submitted = self.issued = self.finished = 0
        """The last ticket given out, the last that has run or is on the stream, and the last known to be over."""
        self.running_on: int | None = None
        self._abandoned = False
        self._cancelled = 0
        self.stop = ctypes.c_int()
        """Turns nonzero when the running task should end early."""
        self._progress = threading.Condition(ORDER)
        self._jobs: SimpleQueue[_Job | None] | None = None
        self._held: dict[object, int] = {}
        """What work on the stream needs, tasks above all, with the last ticket that needs each."""
        self._markers: deque[tuple[int, Marker]] = deque()
        self._timings: deque[tuple[int, Callable[[], tuple[int, int]], list[int]]] = deque()
        self._event = Event(self, 0, None)
        """The last one. If its caller has not kept it, it needs no marker, and can serve again."""
        lifetimes.register(self)

    def submit(self, task: Task, on_worker: bool = False) -> Event:
        times: list[int] | None = [] if self.profile else None
        on_worker = on_worker or not self.inline
        job = None
        for history in (*task.reads, *task.writes):
            if history.lender is not None:
                history.lender.use(written=history in task.writes and task.run is not nothing)
        try:
            with ORDER:
                ticket = self.submitted + 1
                if not task.blocks and self.issued + 1 == ticket and self._clear_the_way(task, ticket):
                    self._enter(task, ticket)
                    self._held[task] = self.issued = ticket
                    self._perform(task, ticket, times)
                else:
                    jobs = self._worker() if on_worker else None
                    job = self._line_up(task, ticket, times, on_worker)
                    self._enter(task, ticket)
                    if jobs is not None:
                        jobs.put(job)
                event = self._event = Event(self, ticket, times)
            if job is not None and not on_worker:
                self._execute(job, on_worker)
            elif job is not None and self.exposed:
                self._wait_until_issued(ticket)
        except KeyboardInterrupt:
            if job is not None and self.issued < job.ticket <= self.submitted:
                self.interrupt()
                self._worker().put(job)  # It is skipped in its turn, so that later work stays behind what it followed.
            raise
        if not ticket % _STRIDE:
            self._catch_up(ticket)
        return event

    def repeat(self, task: Task, values: Sequence[Any] = ()) -> Event:
        """`submit` for a GPU's task that it has had before. It is written flat, since calls are most of its cost."""
        try:
            ORDER.acquire()  # Half the cost of `with`.
            ticket = self.submitted + 1
            if ticket % _STRIDE and (task.cleared_at == HISTORIES.version or self._needs_only_this_stream(task)):
                if getrefcount(self._event) > _UNSHARED:
                    self._mark()
                    self._event = Event(self, ticket, None)
                event = self._event
                self.submitted = self.issued = event._ticket = ticket
                for history in task.reads:
                    history.uses[self] = ticket
                for history in task.writes:
                    history.uses[self] = history.written = ticket
                self._held[task] = ticket
                if values:
                    task.load(*values)  # type: ignore[misc]
                task.run(ticket)
                return event
        finally:
            ORDER.release()
        return self.submit(task.loaded(values) if values else task)

    def hold(self, thing: object) -> None:
        """Keeps it alive until the work so far is over."""
        with ORDER:
            if self.finished < self.submitted:
                self._held[thing] = self.submitted

    def wait(self, ticket: int) -> None:
        try:
            self._wait(ticket)
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def deliver(self, ticket: int) -> None:
        """The ticket is over."""
        if self.faults.follows:
            for timeline, last in self._covered(ticket):
                timeline._wait(last)  # It is over too, but if only a stream waited for it, its faults are still unread.
        if self.faults.found or self.faults.follows:
            self.faults.deliver(ticket)

    def is_done(self, ticket: int) -> bool:
        if self.finished < ticket <= self.issued:
            reached, marker = self._marker(ticket)
            if marker is not None and marker.is_done():
                self._retire(reached)
        return self.finished >= ticket

    def is_settled(self, ticket: int) -> bool:
        """Whether it is known to be over, with nothing left to deliver."""
        return self.finished >= ticket and not self.faults.may_have(ticket)

    def poll(self) -> None:
        """Lets go of what finished work held."""
        with ORDER:
            while self.finished < self.issued and self.is_done(self.finished + 1):
                pass
            if self.finished < self.issued == self.submitted:
                self._mark()

    def hold_back(self, stream: Stream, gpu: "Gpu | None", ticket: int) -> None:
        """Keeps what is added to a stream of `gpu` from now on behind this ticket."""
        if gpu is not self.gpu:
            self._wait(ticket)
        elif (marker := self._marker(ticket)[1]) is not None:
            stream.wait_for(marker)

    def expose(self) -> None:
        """From now on, a task is on the stream when `submit` returns, as foreign work on that stream expects."""
        self.inline = self.exposed = True
        self._wait_until_issued(self.submitted)

    def interrupt(self) -> None:
        """Stops the host's running work and drops what has not started, here and wherever this timeline waits."""
        with ORDER:
            for timeline, last in self._covered(self.submitted):
                if timeline.issued < last:
                    timeline._cancelled = last
                    timeline.stop.value = 1

    def close(self, abandon: bool = False) -> None:
        """The worker ends after its last job. It takes no lock, since the garbage collector calls it."""
        self._abandoned = abandon
        jobs, self._jobs = self._jobs, None
        if jobs is not None:
            jobs.put(None)

    def is_needed(self) -> bool:
        """Whether a queue, pending work or an uncollected fault still has a use for it."""
        if not self._abandoned or self.finished < self.submitted or self.faults.found:
            return True
        vars(self).pop("_event", None)  # The two refer to each other, which would keep the stream open.
        return False

    def forget_the_parent(self) -> None:
        """A forked child has neither the worker nor the driver."""
        self.faults.clear()
        if self.finished < self.submitted:
            problem = f"Work was pending on {self.name} when this process was forked; wait for the queue before a fork."
            self.faults.add(self.finished + 1, DeviceError(problem))
        self.faults.inherited = self.finished = self.issued = self.submitted
        self._jobs = self.running_on = None
        HISTORIES.version += 1

    def _covered(self, ticket: int) -> list[Point]:
        """The last ticket of each timeline that this one follows."""
        with ORDER:
            reach = self.faults.covered(ticket)
            return [(timeline, reach[timeline.faults]) for timeline in lifetimes.live() if timeline.faults in reach]

    def _needs_only_this_stream(self, task: Task) -> bool:
        """Whether no other timeline has touched its arrays since this one did. Repeats leave that true."""
        is_clear = (
            self.issued == self.submitted
            and not (self.profile or self.gpu is None or self.gpu.forked)
            and all(self in history.uses for history in task.reads)
            and all(history.writer is self and len(history.uses) == 1 for history in task.writes)
            and all(
                history.is_only_on(self.gpu) if written else not history.is_stale(self.gpu)
                for history, written in task.shared
            )
        )
        if is_clear:
            task.cleared_at = HISTORIES.version
        return is_clear

    def _clear_the_way(self, task: Task, ticket: int) -> bool:
        """Puts the stream behind all that the task follows, unless that would take a wait on the host."""
        assert self.gpu is not None and self.stream is not None
        if self.gpu.forked:
            return False
        if getrefcount(self._event) > _UNSHARED:  # Whoever waits for that event should not wait for this task too.
            self._mark()
        if task.shared and any(history.is_stale(self.gpu) for history, _ in task.shared):
            return False
        after = self._prerequisites(task)
        if any(t > (other.issued if other.gpu is self.gpu else other.finished) for other, t in after):
            return False
        if any(history.loans for history in (*task.reads, *task.writes)):
            return False
        for other, other_ticket in after:
            other.hold_back(self.stream, self.gpu, other_ticket)
            self.faults.follow(ticket, other.faults, other_ticket)
        return True

    def _prerequisites(self, task: Task) -> list[Point]:
        points = list(task.after)
        for history in (*task.reads, *task.writes):
            if not task.opens:
                history.refuse_if_open()
            if len(history.uses) > 1:
                history.forget_settled()
        points += [(history.writer, history.written) for history in task.reads if history.writer is not None]
        points += [point for history in task.writes for point in history.uses.items()]
        return [(other, ticket) for other, ticket in points if other is not self and not other.is_settled(ticket)]

    def _enter(self, task: Task, ticket: int) -> None:
        self.submitted = ticket
        HISTORIES.version += 1
        for history in task.reads:
            history.uses[self] = ticket
        for history in task.writes:
            history.writer, history.written, history.uses = self, ticket, {self: ticket}

    def _line_up(self, task: Task, ticket: int, times: list[int] | None, on_worker: bool) -> _Job:
        if self.gpu is not None:
            self.gpu.check_process()
            if self.issued == self.submitted:
                self._mark()  # Now, since no other thread may touch the stream while a job has it.
        after = self._prerequisites(task)
        for other, other_ticket in () if on_worker else after:
            other._refuse_to_wait_for_itself(other_ticket)
        for other, other_ticket in after:
            self.faults.follow(ticket, other.faults, other_ticket)
        return _Job(ticket, task, after, times)

    def _worker(self) -> "SimpleQueue[_Job | None]":
        """Where the worker takes its jobs from. It starts when it is first needed."""
        with ORDER:
            jobs = self._jobs
            if jobs is None:
                jobs = SimpleQueue()
                threading.Thread(target=self._work, args=(jobs,), name=f"lanewise {self.name}", daemon=True).start()
                self._jobs = jobs
            return jobs

    def _work(self, jobs: "SimpleQueue[_Job | None]") -> None:
        while (job := jobs.get()) is not None:
            self._execute(job, on_worker=True)
            del job

    def _execute(self, job: _Job, on_worker: bool) -> None:
        ticket, task = job.ticket, job.task
        self._wait_until_issued(ticket - 1)
        if self.issued >= ticket:
            return
        try:
            self.running_on = threading.get_ident()
            self._await_prerequisites(job)
            with ORDER:
                self.stop.value = 0
                wanted = ticket > self._cancelled
            if wanted:
                self._perform(task, ticket, job.times)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and not on_worker:
                raise
            if ticket > self._cancelled:
                self.faults.add(ticket, error)
        finally:
            self.running_on = None
        with ORDER:
            if self.stream is None:
                self.finished = self.issued = ticket
            else:
                self._held[task] = ticket
                self.issued = ticket
                with contextlib.suppress(DeviceError):  # The next wait meets the same failure.
                    self._mark()
            self._progress.notify_all()

    def _await_prerequisites(self, job: _Job) -> None:
        task, stream = job.task, self.stream
        for other, ticket in job.after:
            if task.blocks or stream is None:
                other._wait(ticket)
            else:
                other.hold_back(stream, self.gpu, ticket)
        while any(history.loans for history in (*task.reads, *task.writes)):
            time.sleep(1e-4)
        if stream is not None:
            if task.blocks and self.exposed:
                stream.mark().wait()
            # A task that need not wait is still held within what the stream can keep faults for.
            self._wait(job.ticket - (1 if task.blocks else 2 * _STRIDE))

    def _perform(self, task: Task, ticket: int, times: list[int] | None) -> None:
        for history, written in task.shared:
            history.bring(task.place, written)
        if times is None:
            task.run(ticket)
        elif (stream := self.stream) is not None:

            def work() -> None:
                if task.blocks:  # The device must have noted the start before the host begins.
                    stream.mark().wait()
                task.run(ticket)

            self._timings.append((ticket, stream.timed(work), times))
        else:
            start = time.perf_counter_ns()
            try:
                task.run(ticket)
            finally:
                times += start, time.perf_counter_ns()

    def _catch_up(self, ticket: int) -> None:
        if self.issued >= ticket:
            self._marker(ticket)
            self.wait(ticket - _STRIDE)
        else:  # Not for ever: the worker may be waiting for something that this thread has yet to do.
            with ORDER:
                self._progress.wait_for(lambda: self.issued >= ticket - _STRIDE, _PATIENCE_SECONDS)
        self.deliver(self.finished)

    def _wait(self, ticket: int) -> None:
        if self.finished < ticket:
            reached, marker = self._marker(ticket)
            if marker is not None:
                marker.wait()
                self._retire(reached)

    def _wait_until_issued(self, ticket: int) -> None:
        if self.issued < ticket:
            self._refuse_to_wait_for_itself(ticket)
            with ORDER:
                # NVRTC makes the system restart waits after a signal, so an endless one would never see Ctrl-C.
                while self.issued < ticket:
                    self._progress.wait(_PATIENCE_SECONDS)

    def _refuse_to_wait_for_itself(self, ticket: int) -> None:
        if self.issued < ticket and self.running_on == threading.get_ident():
            raise LaunchError(
                "Queued work cannot wait for itself; inside q.call, use the NumPy views that it is given."
            )

    def _marker(self, ticket: int) -> tuple[int, Marker | None]:
        """The first marker behind a ticket, once that is issued, and how far it reaches. None if the ticket is over."""
        self._wait_until_issued(ticket)
        with ORDER:
            if self.finished >= ticket:
                return self.finished, None
            if not self._markers or self._markers[-1][0] < ticket:
                self._mark()
            return next(entry for entry in self._markers if entry[0] >= ticket)

    def _mark(self) -> None:
        """Markers are made only on demand, since one costs half as much as a launch."""
        if self.stream is not None and self.issued > (self._markers[-1][0] if self._markers else self.finished):
            self._markers.append((self.issued, self.stream.mark()))

    def _retire(self, ticket: int) -> None:
        assert self.stream is not None
        with ORDER:
            for faulty, error in self.stream.faults(ticket):
                self.faults.add(faulty, error)
            while self._timings and self._timings[0][0] <= ticket:
                _, read, times = self._timings.popleft()
                times += read()
            while self._markers and self._markers[0][0] <= ticket:
                self._markers.popleft()
            self.finished = max(ticket, self.finished)
            self._held = {task: last for task, last in self._held.items() if last > ticket}
