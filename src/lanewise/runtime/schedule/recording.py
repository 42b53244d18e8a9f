"""The tasks that a queue is given during a capture."""

from typing import NoReturn

from lanewise.errors import LaunchError

from .event import Event
from .history import History
from .progress import Progress
from .task import Task, nothing
from .worker import ORDER


class RecordedEvent(Event):
    """It stands for work that runs only in replays, each of which has an event of its own."""

    __slots__ = ()

    def refuse(self, *_: object) -> NoReturn:
        raise LaunchError("This event's work was captured and not run; wait for the event that queue.replay gives.")

    wait = _time = refuse  # type: ignore[assignment]
    done = property(refuse)

    def __repr__(self) -> str:
        return f"<lanewise.Event on {self._progress.name}: captured>"


class Recording:
    def __init__(self, progress: Progress) -> None:
        self.tasks: list[Task] = []
        self.uses: dict[History, bool] = {}
        """Whether each allocation is written."""
        self.foreign: dict[int, object] = {}
        """Other libraries' arrays on a GPU, whose streams each replay has to follow."""
        self.event = RecordedEvent(progress, 0, None)

    def add(self, task: Task) -> Event:
        with ORDER:
            for history in (*task.reads, *task.writes):
                history.refuse_if_open()
            for history in (*task.reads, *task.writes):
                history.captures += history not in self.uses
                self.uses[history] = self.uses.get(history, False) or history in task.writes
            self.tasks += [task] if task.run is not nothing else []
        return self.event

    def close(self) -> None:
        with ORDER:
            for history in self.uses:
                history.captures -= 1
