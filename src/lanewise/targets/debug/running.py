"""The work-item that is running, as its arrays, its arithmetic and its loops see it."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from lanewise.frontend.translation import Role
from lanewise.language.item import current_item

from .races import Cell, Kind
from .run import Run

_Result = TypeVar("_Result")


class RunningItem(Protocol):
    run: Run
    passes: list[int]
    updating: dict[int, bool]
    is_probing: bool

    def perform(self, work: Callable[[], _Result]) -> _Result: ...

    def touch(
        self, kind: Kind, cells: list[Cell], array: str, index: tuple[int, ...], must_be_written: bool
    ) -> None: ...

    def counts_from_end(self, index: int, role: Role) -> bool: ...


def running_item() -> RunningItem:
    return cast(RunningItem, current_item.get())


def call(function: Callable[..., object], /, *arguments: object, **keywords: object) -> Any:
    """Calls it as the kernel's own code would, if one is running."""
    item = running_item()
    return (function if item is None else item.run.runnable(function))(*arguments, **keywords)
