"""Runs the items of one work-group in turn, each on a greenlet, up to its next barrier or collective."""

import contextvars
import functools
from collections.abc import Callable, Sequence

import greenlet

from lanewise.errors import BarrierError, KernelError

from . import collectives, races
from .item import Item, Wait, item_name, with_second_line
from .run import Runnable


class _Task:
    """An item, and what stops it: a `Wait`, the error of an undefined read, or None once it has returned."""

    def __init__(self, item: Item, body: Callable[[], object]) -> None:
        self.item = item
        self.greenlet = greenlet.greenlet(functools.partial(_run, item, body))
        self.greenlet.gr_context = contextvars.copy_context()
        self.reason: Wait | KernelError | None = None
        self.arguments: tuple[object, ...] = ()

    def resume(self, result: object = None) -> None:
        self.reason, self.arguments = self.greenlet.switch(result)


def run_group(items: Sequence[Item], body: Callable[[], object], runnable: Runnable) -> None:
    tasks = [_Task(item, body) for item in items]
    try:
        for task in tasks:
            task.resume()
        while meetings := _complete_meetings(tasks):
            for meeting in meetings:
                _hold(meeting, runnable)
        _raise_if_stuck(tasks)
    finally:
        for task in tasks:
            if task.greenlet:
                task.greenlet.throw()


def _run(item: Item, body: Callable[[], object], _: None) -> tuple[None, tuple[()]]:
    item.perform(body)
    return None, ()


def _scope(tasks: list[_Task], place: int, wait: Wait) -> list[_Task]:
    if wait.width is None:
        return tasks
    first = place - place % wait.width
    return tasks[first : first + wait.width]


def _complete_meetings(tasks: list[_Task]) -> list[list[_Task]]:
    """The group, or those of its sub-groups, whose items all wait at one place."""
    meetings = []
    for place, task in enumerate(tasks):
        wait = task.reason
        if isinstance(wait, Wait) and place % (wait.width or len(tasks)) == 0:
            scope = _scope(tasks, place, wait)
            if all(other.reason == wait for other in scope):
                meetings.append(scope)
    return meetings


def _hold(meeting: list[_Task], runnable: Runnable) -> None:
    first, wait = meeting[0].item, meeting[0].reason
    assert isinstance(wait, Wait)
    first.run.poll()
    races.meet([task.item.order for task in meeting], is_barrier=wait.name == "barrier")
    results: Sequence[object] = [None] * len(meeting)
    if wait.name != "barrier":
        calls = [task.arguments for task in meeting]
        combine = functools.partial(collectives.results, wait.name, calls, runnable)
        results = first.perform(combine, otherwise=wait.calls[0][:2])
    for task, result in zip(meeting, results, strict=True):
        task.resume(result)


def _raise_if_stuck(tasks: list[_Task]) -> None:
    for task in tasks:
        if isinstance(task.reason, KernelError):
            raise task.reason
    waits = [(place, task.reason) for place, task in enumerate(tasks) if isinstance(task.reason, Wait)]
    if waits:
        # A stuck sub-group also holds up its group, so it is the cause.
        place, wait = min(waits, key=lambda entry: entry[1].width is None)
        absent = next(other for other in _scope(tasks, place, wait) if other.reason != wait)
        raise _barrier_error(tasks[place].item, wait, absent)


def _barrier_error(item: Item, wait: Wait, absent: _Task) -> KernelError:
    other = absent.reason
    elsewhere = None
    if not isinstance(other, Wait):
        whereabouts = "has returned"
    elif other.calls == wait.calls:
        whereabouts = "reached it in another pass of a loop"
    else:
        # The outermost place at which the two chains of calls part.
        pairs = zip(reversed(other.calls), reversed(wait.calls), strict=False)
        elsewhere = next((theirs for theirs, mine in pairs if theirs != mine), other.calls[0])
        whereabouts = f"waits at line {elsewhere[1]}"
    scope = "group" if wait.width is None else "sub-group"
    problem = (
        f"all items of a {scope} must reach this {'barrier' if wait.name == 'barrier' else 'collective'} together, "
        f"but work-item {item_name(absent.item.global_id)} {whereabouts}"
    )
    error = item.error(BarrierError, problem, *wait.calls[0][:2])
    return with_second_line(error, *elsewhere[:2]) if elsewhere else error
