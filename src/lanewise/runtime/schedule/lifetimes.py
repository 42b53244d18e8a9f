"""Keeps every queue's progress until its work is over and its faults are out, and sees them through exit and fork."""

import atexit
import contextlib
import functools
import os
import sys

from lanewise.drivers.base import GpuBackend
from lanewise.errors import DeviceError

from . import faults
from .progress import Progress
from .worker import ORDER, Worker

_live: dict[Progress, None] = {}

INHERITED: list[object] = []
"""In a forked child, the parent's driver objects. Freeing one would call a driver whose threads are gone."""


def register(progress: Progress) -> None:
    sweep()
    _live[progress] = None
    expect_work()


def sweep() -> None:
    """Lets go of what finished work holds, and of queues that nothing needs."""
    for progress in list(_live):
        if progress.finished < progress.issued:
            with contextlib.suppress(DeviceError):  # It is for that queue's own waits to raise.
                progress.poll()
        if progress.is_abandoned and progress.finished == progress.submitted and not progress.faults:
            _live.pop(progress, None)


def wait_for_device(backend: GpuBackend) -> None:
    """Waits for the work that is on that GPU's streams."""
    for progress in list(_live):
        if progress.backend is backend:
            progress.wait(progress.issued)


@functools.cache
def expect_work() -> None:
    """A child of `multiprocessing` that was forked ends without `atexit`, and has dropped its parent's finalisers."""
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        util.Finalize(None, _finish, exitpriority=sys.maxsize)


@atexit.register
def _finish() -> None:
    """Pending work ends while the interpreter is whole, and faults that nobody collected are shown."""
    live = list(_live)
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        for progress in live:
            progress.interrupt()
    for progress in live:
        try:
            if not progress.is_private:  # Only a daemon thread can still be in a blocking call, and it may never leave.
                progress.wait(progress.submitted)
        except DeviceError as error:
            progress.faults.setdefault(progress.submitted, error)
        faults.report(progress)


def _after_fork() -> None:
    """The child has neither the workers nor the drivers."""
    for progress in list(_live):
        progress.faults.clear()
        progress.follows.clear()
        if progress.finished < progress.submitted:
            progress.faults[progress.finished + 1] = DeviceError(
                f"Work was pending on {progress.name} when this process was forked; wait for the queue before a fork."
            )
        progress.inherited = progress.finished = progress.issued = progress.submitted
        INHERITED.append((progress.worker, progress.flight))
        progress.worker = Worker()
    expect_work.cache_clear()
    ORDER.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=ORDER.acquire, after_in_parent=ORDER.release, after_in_child=_after_fork)
