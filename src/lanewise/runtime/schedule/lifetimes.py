"""Keeps every timeline until its work is over and its faults are out, and sees them through exit and fork."""

import atexit
import contextlib
import os
import sys
from typing import TYPE_CHECKING

from lanewise.errors import DeviceError

from .task import ORDER

if TYPE_CHECKING:
    from lanewise.runtime.memory.gpu import Gpu

    from .timeline import Timeline

_live: dict["Timeline", None] = {}

INHERITED: list[object] = []
"""In a forked child, the parent's driver objects. Freeing one would call a driver whose threads are gone."""


def live() -> list["Timeline"]:
    return list(_live)


def register(timeline: "Timeline") -> None:
    sweep()
    _live[timeline] = None


def sweep() -> None:
    """Lets go of what finished work holds, and of timelines that nothing needs."""
    for timeline in live():
        if timeline.finished < timeline.issued:
            with contextlib.suppress(DeviceError):  # It is for that queue's own waits to raise.
                timeline.poll()
        if not timeline.is_needed():
            _live.pop(timeline, None)


def wait_for_device(gpu: "Gpu") -> None:
    """Waits for the work that is on that GPU's streams."""
    for timeline in live():
        if timeline.gpu is gpu:
            timeline.wait(timeline.issued)


@atexit.register
def _finish() -> None:
    """Pending work ends while the interpreter is whole, and faults that nobody collected are shown."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        for timeline in live():
            timeline.interrupt()
    for timeline in live():
        try:
            timeline.wait(timeline.submitted)
        except DeviceError as error:
            timeline.faults.add(timeline.submitted, error)
        timeline.faults.report()


def _after_fork() -> None:
    for timeline in live():
        timeline.forget_the_parent()
        if timeline.gpu is not None:
            INHERITED.append(timeline)
    ORDER.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=ORDER.acquire, after_in_parent=ORDER.release, after_in_child=_after_fork)
