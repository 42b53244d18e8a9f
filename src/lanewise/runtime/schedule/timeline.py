"""The order of work: within one queue, and between queues that touch one allocation.

Under one lock, a task takes its ticket and learns what it must follow from the history of its allocations, so it
follows only older tasks. A GPU's task goes straight to the stream if all that it follows is on a stream of that GPU
already. Any other becomes a job, which waits its turn on the host.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Sequence
from sys import getrefcount

from lanewise.drivers.base import MAX_PENDING_LAUNCHES, Stream, Turn
from lanewise.errors import DeviceError, Error
from lanewise.language.tracking import TRACES, watching
from lanewise.runtime.memory.gpu import Gpu
from lanewise.runtime.tracebacks import hide_own_frames

from . import faults, lifetimes
from .event import Event
from .history import History
from .progress import Point, Progress
from .recording import Recording
from .task import Task, nothing
from .worker import ORDER, HostJob

_STRIDE = MAX_PENDING_LAUNCHES // 4
"""Once in this many tasks, a caller that never waits is held back, and what is over is let go."""
_UNSHARED = 2
"""What `getrefcount` gives for an attribute that nothing else refers to."""


class Timeline:
    def __init__(self, name: str, gpu: Gpu | None, stream: Stream | None, profile: bool = False) -> None:
        self.gpu, self.stream, self.profile = gpu, stream, profile
        self.progress = Progress(name, gpu.backend if gpu else None, stream)
        self.inline = False
        """Jobs run on the caller's thread."""
        self.exposed = False
        """Other people's code adds to the stream too."""
        self.recording: Recording | None = None
        """During a capture, it takes the tasks instead."""
        self.borrowed, self.borrowed_bytes = set[int](), 0
        """The addresses of other libraries' arrays since it last looked for finished work, and their size."""
        self.is_plain = not profile
        """It neither times nor records its tasks."""
        self.event = Event(self.progress, 0, None)
        """The last one. If its caller has not kept it, it needs no marker."""
        self._turn = Turn(stream)
        lifetimes.register(self.progress)

    def __del__(self) -> None:
        if hasattr(self, "progress"):  # Ctrl-C may have cut `__init__` short.
            self.progress.is_abandoned = True
            self.progress.worker.close()

    def submit(self, task: Task, on_worker: bool = False) -> Event:
        if TRACES:
            for trace in watching():
                trace.note_use(task.reads, task.writes)
        if self.recording is not None:
            return self.recording.add(task)
        event = None
        if not (task.blocks or on_worker):
            with ORDER:
                event = self._put_on_stream(task)
        if event is None:
            try:
                event = self._give_to_worker(task, on_worker)
            except KeyboardInterrupt:
                self.progress.interrupt()
                raise
        if not event._ticket % _STRIDE:
            self._catch_up(event._ticket)
        return event

    def expose(self) -> None:
        """From now on, a task is on the stream when `submit` returns, as foreign work on that stream expects."""
        self.inline = self.exposed = True
        self.progress.wait_until_issued(self.progress.submitted)

    def _put_on_stream(self, task: Task) -> Event | None:
        """Unless that would take a wait on the host."""
        progress, gpu, flight = self.progress, self.gpu, self.progress.flight
        assert gpu is not None and flight is not None
        if progress.issued < progress.submitted or gpu.forked:
            return None
        after = self._prerequisites(task)
        if after is not None:
            for history in (*task.reads, *task.writes):
                if not history.is_free or (history.moves and history.is_stale(gpu)):
                    return None
            for other, ticket in after:
                if ticket > (other.issued if other.backend is gpu.backend else other.finished):
                    return None
        if getrefcount(self.event) > _UNSHARED:  # Whoever waits for that event should not wait for this task too.
            progress.mark()
        if after:
            for other, ticket in after:
                other.hold_back(flight.stream, gpu.backend, ticket)
        turn = self._turn
        turn.ticket = ticket = progress.submitted = progress.issued = progress.submitted + 1
        flight.held.append((ticket, task))
        event = self._enter(task, ticket, after)
        if after is None and not self.profile:
            task.run(turn)
        else:
            self._perform(task, ticket, event._times)
        return event

    def _give_to_worker(self, task: Task, on_worker: bool) -> Event:
        progress, worker = self.progress, self.progress.worker
        may_run = (self.inline or task.is_brief) and not (on_worker or worker.jobs)
        with worker.turn if may_run else contextlib.nullcontext():
            with ORDER:
                if self.gpu is not None:
                    self.gpu.check_process()
                    if progress.issued == progress.submitted:
                        progress.mark()  # Now, since no other thread may touch the stream while a job has it.
                after = self._prerequisites(task)
                is_inline = may_run and not worker.jobs and (self.inline or not after)
                job = HostJob(progress.submitted + 1, functools.partial(self._execute, task, after or ()), is_inline)
                progress.submitted, progress.is_quiet = job.ticket, False
                worker.jobs.append(job)
                event = self._enter(task, job.ticket, after)
                job.times, job.is_wanted = event._times, True
            if is_inline:
                worker.run_first()
                return event
        lifetimes.expect_work()
        worker.rouse()
        if self.inline:
            progress.wait_until_issued(job.ticket)
        return event

    def _prerequisites(self, task: Task) -> list[Point] | None:
        """The other queues' work that a task must follow. None if this queue has all its memory to itself."""
        progress, after = self.progress, list(task.after) if task.after else None
        for history in task.reads:
            if history.keeper is not progress:
                after = self._claim(task, history, history in task.writes, after)
        for history in task.writes:
            if history.keeper is not progress:
                after = self._claim(task, history, True, after)
        return after and [(other, ticket) for other, ticket in after if not other.is_settled(ticket)]

    def _claim(self, task: Task, history: History, written: bool, after: list[Point] | None) -> list[Point]:
        if history.opened and not task.opens:
            history.refuse_if_open()
        if history.lender is not None:
            history.lender.use(written and task.run is not nothing)
        return (after or []) + history.claim(self.progress, written)

    def _enter(self, task: Task, ticket: int, after: Sequence[Point] | None) -> Event:
        progress = self.progress
        if after is not None:
            for other, other_ticket in after:
                progress.follows.append((ticket, other, other_ticket))
            for history in task.writes:
                history.writer, history.written, history.uses = progress, ticket, {progress: ticket}
        for history in task.reads:
            history.uses[progress] = ticket
        for history in task.writes:
            history.writer = progress
            history.written = history.uses[progress] = ticket
        if self.profile or getrefcount(self.event) > _UNSHARED:
            self.event = Event(progress, ticket, [] if self.profile else None)
        else:  # Nobody can tell it from a new one.
            self.event._ticket = ticket
        return self.event

    def _execute(self, task: Task, after: Sequence[Point], job: HostJob) -> None:
        progress, ticket = self.progress, job.ticket
        try:
            self._await(task, after, ticket)
            with ORDER:
                progress.worker.stop.value = 0
                is_wanted = job.is_wanted
            if is_wanted:
                self._turn.stop = None if job.is_inline else progress.worker.stop  # There, Ctrl-C itself arrives.
                self._perform(task, ticket, job.times)
        except BaseException as error:
            if job.is_inline and not (isinstance(error, Error) and all(p.issued >= t for p, t in after)):
                raise
            if isinstance(error, Error):
                hide_own_frames(error)
            with ORDER:
                if job.is_wanted:
                    progress.faults[ticket] = error
        with ORDER:
            if progress.flight is not None:
                progress.flight.held.append((ticket, task))
                with contextlib.suppress(DeviceError):  # The next wait meets the same failure.
                    progress.flight.mark(ticket)
            progress.issue(ticket)
            progress.tidy()
            for history in (*task.reads, *task.writes) if self.stream is None else ():
                if history.uses.get(progress) == ticket:
                    history.forget_settled()

    def _await(self, task: Task, after: Sequence[Point], ticket: int) -> None:
        stream, progress, blocks = self.stream, self.progress, task.blocks
        for history in (*task.reads, *task.writes):
            while not history.is_free:
                time.sleep(1e-4)
        for other, other_ticket in after:
            if blocks or stream is None:
                other.wait(other_ticket)
            else:
                other.hold_back(stream, progress.backend, other_ticket)
        if stream is not None:
            if blocks and self.exposed:
                stream.mark().wait()
            # A task that need not wait is still held within what the stream can keep faults for.
            progress.wait(ticket - (1 if blocks else 2 * _STRIDE))

    def _perform(self, task: Task, ticket: int, times: list[int] | None) -> None:
        for histories, written in ((task.reads, False), (task.writes, True)):
            for history in histories:
                if history.moves:
                    history.bring(task.place, written)
        turn, flight = self._turn, self.progress.flight
        turn.ticket = ticket
        if times is None:
            task.run(turn)
        elif flight is not None:

            def work() -> None:
                if task.blocks:  # The device must have noted the start before the host begins.
                    flight.stream.mark().wait()
                task.run(turn)

            flight.timings.append((ticket, flight.stream.timed(work), times))
        else:
            start = time.perf_counter_ns()
            try:
                task.run(turn)
            finally:
                times += start, time.perf_counter_ns()

    def _catch_up(self, ticket: int) -> None:
        progress = self.progress
        if progress.issued >= ticket:
            progress.marker(ticket)
            faults.wait_and_deliver(progress, ticket - _STRIDE)
        else:  # Not for ever: the worker may be waiting for something that this thread has yet to do.
            progress.wait_until_issued(ticket - _STRIDE, patiently=False)
        faults.deliver(progress, progress.finished)


class _ThreadTimelines(threading.local):
    def __init__(self) -> None:
        self.by_place: dict[Gpu | None, Timeline] = {}


_thread = _ThreadTimelines()


def blocking_timeline(gpu: Gpu | None) -> Timeline:
    """This thread's own, on a GPU or the host, for calls that wait. Its work runs here, where signals arrive."""
    timeline = _thread.by_place.get(gpu)
    if timeline is None or timeline.progress.worker.jobs:  # It was interrupted, or a debugger calls from a launch.
        name, stream = ("cpu", None) if gpu is None else (gpu.backend.info.id, gpu.new_stream(profile=False))
        timeline = Timeline(name, gpu, stream)
        timeline.inline = timeline.progress.is_private = True
        earlier, _thread.by_place[gpu] = _thread.by_place.get(gpu), timeline
        if earlier is not None:
            earlier.progress.worker.rouse()
    return timeline
