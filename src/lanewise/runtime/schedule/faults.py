"""Delivers each fault of queued work once."""

import sys
import traceback

from lanewise.language.tracking import TRACES

from .progress import Progress
from .worker import ORDER


def wait(progress: Progress, ticket: int) -> None:
    """A user's wait, in which Ctrl-C also gives up the work."""
    try:
        progress.wait(ticket)
    except KeyboardInterrupt:
        progress.interrupt()
        raise


def came_from_a_wait(error: BaseException) -> bool:
    """Whether a signal's handler raised it while this thread was waiting."""
    return any(frame.f_code is Progress.wait.__code__ for frame, _ in traceback.walk_tb(error.__traceback__))


def wait_and_deliver(progress: Progress, ticket: int) -> None:
    if progress.finished < ticket:
        wait(progress, ticket)
    if progress.faults or progress.follows:
        deliver(progress, ticket)


def deliver(progress: Progress, ticket: int) -> None:
    """Hands each fault that a finished ticket covers to its queue's `on_error`. One with no handler is raised."""
    reach = progress.covered(ticket)
    for covered, last in reach.items():
        covered.wait(last)  # It is over too, but if only a stream waited for it, its faults are still unread.
    for covered, last in reach.items():
        while (error := _take(covered, last)) is not None:
            if covered.on_error is None:
                try:
                    raise error
                finally:
                    del error  # Or this frame and the traceback would keep each other, and the arrays, alive.
            covered.on_error(error)
    for covered, last in reach.items():
        covered.tidy(last)


def report(progress: Progress) -> None:
    """The last resort, where nothing can be raised."""
    while _take(progress, progress.inherited) is not None:
        pass
    while (error := _take(progress, progress.submitted)) is not None:
        if progress.on_error is not None:
            progress.on_error(error)
        else:
            print(f"lanewise: nobody collected this fault from a queue on {progress.name}:", file=sys.stderr)
            traceback.print_exception(error)


def _take(progress: Progress, last: int) -> BaseException | None:
    with ORDER:
        ticket = min(progress.faults, default=last + 1)
        if ticket > last:
            return None
        for trace in tuple(TRACES):
            trace.note_fault(progress, ticket)
        return progress.faults.pop(ticket)
