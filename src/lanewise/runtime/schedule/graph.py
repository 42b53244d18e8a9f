"""`lw.Graph`."""

import functools
from typing import NoReturn, Self

from lanewise.drivers.base import Replay
from lanewise.errors import LaunchError
from lanewise.runtime.device import Device

from .history import History
from .recording import Recording
from .task import Task

_BRIEF_CYCLES = 200_000
"""About as long as it takes to hand work to another thread and to hear back."""


class Graph:
    """Work that `Queue.capture` recorded, for `Queue.replay`. It keeps its arrays alive."""

    __module__ = "lanewise"

    _device: Device
    _recording: Recording
    _replay: Replay | None

    def __init__(self, *_: object) -> None:
        raise LaunchError("A Graph cannot be made directly; record one in a block `with queue.capture() as graph:`.")

    @classmethod
    def _open(cls, device: Device, recording: Recording) -> Self:
        graph = object.__new__(cls)
        graph._device, graph._recording, graph._replay = device, recording, None
        return graph

    def _finish(self) -> None:
        tasks, uses = self._recording.tasks, self._recording.uses
        works = [task.run for task in tasks]
        self._blocks = self._device._gpu is None or any(task.blocks for task in tasks)
        self._reads = [history for history, written in uses.items() if not written]
        # Its replays share scratch and a fault buffer, so they follow each other as if they wrote one array.
        self._writes = [History(), *(history for history, written in uses.items() if written)]
        self._replay = Replay(works) if self._blocks and self._device._gpu else self._device._backend.replay_of(works)
        self._calls = self._replay.calls

    def _task(self, times: int) -> Task:
        if self._replay is None:
            raise LaunchError("This graph's capture has not come to its end; replay one whose `with` block has.")
        run, gpu = functools.partial(self._replay.run, times), self._device._gpu
        is_brief = self._replay.cycles * times < _BRIEF_CYCLES
        return Task(run, self._reads, self._writes, gpu, self._blocks, self, is_brief=is_brief)

    def __reduce__(self) -> NoReturn:
        raise LaunchError("A Graph cannot be copied or pickled; capture a new one where it is needed.")

    def __repr__(self) -> str:
        count = len(self._recording.tasks)
        return f"<lanewise.Graph on {self._device.id}: {count} step{'s' * (count != 1)}>"
