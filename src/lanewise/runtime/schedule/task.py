"""A piece of work as a queue sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

from lanewise.drivers.base import Turn, Work
from lanewise.runtime.memory.gpu import Gpu

from .history import History
from .progress import Point


@dataclass(slots=True, eq=False)
class Task:
    """It holds all that its work needs, and may run again, on any queue of its device."""

    run: Work
    reads: Sequence[History] = ()
    writes: Sequence[History] = ()
    place: Gpu | None = None
    """Where it needs "shared" memory to be."""
    blocks: bool = True
    """It works on the host, so earlier work must be over. Otherwise it only adds to a stream of the GPU `place`."""
    holds: object = None
    after: Sequence[Point] = ()
    opens: bool = False
    """It starts a `host()` block, and so may touch an allocation that is open."""
    is_brief: bool = False
    """It is over sooner than another thread could take it up."""


def nothing(turn: Turn) -> None:
    """The work of a task that is there only for its order."""
