"""The work-item that CPython is running, through which the language reaches the `debug` device."""

import contextvars
from typing import Any, Protocol

import numpy as np

from lanewise.errors import Error

from .hints import Elements, Index, Number


class WorkItem(Protocol):
    """A `width` is the scope of an operation: None for the group, else a run of that many linear ids."""

    global_id: tuple[int, ...]
    global_size: tuple[int, ...]
    group_size: tuple[int, ...]
    sub_group_size: int
    derivatives: Any
    """A `derivatives.Differentiator`."""

    def local_array(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Any: ...

    def private_array(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Any: ...

    def barrier(self, width: int | None) -> None: ...

    def collective(self, name: str, width: int | None, *arguments: object) -> Any:
        """`name` and `arguments` are those of the function in `group` or `sub_group`, with its defaults filled in."""

    def atomic(self, kind: str, array: Elements, index: Index, *values: object) -> Number:
        """`kind` is one of `ir.ATOMIC_KINDS`."""

    def fence(self) -> None: ...


current_item: contextvars.ContextVar[WorkItem | None] = contextvars.ContextVar("lanewise_item", default=None)


def running_item(caller: str) -> WorkItem:
    item = current_item.get()
    if item is None:
        raise Error(f"lw.{caller}() works only inside a kernel: run the kernel with lw.launch(kernel, size, ...).")
    return item
