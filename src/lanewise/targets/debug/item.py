"""One work-item: what the language's functions do on this device."""

import bdb
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import greenlet
import numpy as np

from lanewise import errors
from lanewise.errors import KernelError, RaceError, as_kernel_error, kernel_error
from lanewise.frontend.translation import Role
from lanewise.language.hints import Index, Number
from lanewise.language.item import current_item

from . import updates
from .arrays import KernelArray, copied
from .derivatives.calls import TapeDifferentiator
from .races import Access, Cell, ItemId, Kind, Order, Shadow
from .run import Position, Run
from .structures import mapped

_Result = TypeVar("_Result")

_PACKAGE = os.path.dirname(errors.__file__)
_ARRAY_LIBRARY = os.path.join(_PACKAGE, "language", "arrays")
_VERBS: dict[Kind, str] = {
    "read": "reads",
    "write": "writes",
    "atomic read": "atomically reads",
    "atomic write": "atomically writes",
}


@dataclass(frozen=True)
class Wait:
    """What an item waits at. Items meet if all but the arguments are equal."""

    name: str
    width: int | None
    calls: tuple[Position, ...]
    """Innermost first."""
    passes: tuple[int, ...]


class Item:
    """Implements `language.item.WorkItem`."""

    derivatives = TapeDifferentiator()

    def __init__(self, run: Run, global_id: ItemId, local_arrays: dict[Hashable, KernelArray]) -> None:
        self.run = run
        self.global_id = global_id
        self.global_size, self.group_size, self.sub_group_size = run.size, run.group_size, run.sub_group_size
        self.local_arrays = local_arrays
        self.order = Order(global_id)
        self.passes: list[int] = []  # How often each loop around the running code has gone round.
        self.updating: dict[int, bool] = {}  # For each address in the middle of an update: has it written there?
        self.is_probing = False  # Whether code runs only for the type of its result.

    def perform(self, work: Callable[[], _Result], otherwise: tuple[str, int] = ("", 0)) -> _Result:
        """An exception in `work` becomes the item's fault, at the kernel's innermost line that it passed through."""
        current_item.set(self)
        try:
            return work()
        except bdb.BdbQuit:
            raise
        except Exception as error:
            if isinstance(error, KernelError) and error.global_id is not None:
                raise
            frames = self.run.own_frames(error)
            lines = [(frame.f_code.co_filename, lineno) for frame, lineno in traceback.walk_tb(frames)]
            place = [otherwise, *lines][-1]
            fault = as_kernel_error(error, *place, self.global_id, linecache.getline(*place))
            raise fault.with_traceback(frames) from None

    def local_array(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> KernelArray:
        calls = self.calls()
        if (calls, shape, dtype) not in self.local_arrays:
            shadow = Shadow(starts_undefined=True)
            array = KernelArray(np.zeros(shape, dtype), _variable_at(calls[0], "local_array"), shadow)
            self.local_arrays[calls, shape, dtype] = array
        return self.local_arrays[calls, shape, dtype]

    def private_array(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> KernelArray:
        return KernelArray(np.zeros(shape, dtype), _variable_at(self.calls()[0], "private_array"))

    def barrier(self, width: int | None) -> None:
        self.collective("barrier", width)

    def collective(self, name: str, width: int | None, *arguments: object) -> object:
        # Each item gives and gets arrays of its own.
        result = _suspend(Wait(name, width, self.calls(), tuple(self.passes)), mapped(copied, arguments))
        return mapped(copied, result)

    def atomic(self, kind: str, array: object, index: Index, *values: Number) -> Number:
        assert isinstance(array, KernelArray)
        return updates.atomic(kind, array, index, *values)

    def fence(self) -> None:
        self.order.fence()

    def touch(self, kind: Kind, cells: list[Cell], array: str, index: tuple[int, ...], must_be_written: bool) -> None:
        """Records an access, and raises `RaceError` if it races."""
        frame = self.caller()
        if frame is None:
            return
        access = Access(kind, self.global_id, self.order.epoch, frame.f_code.co_filename, frame.f_lineno, array, index)
        for cell in cells:
            is_undefined = must_be_written and not cell.is_written
            # An atomic update of a cell does not define it for the others.
            earlier = cell.record(access._replace(kind="read") if is_undefined else access, self.order.known)
            if earlier:
                raise self.race_error(access, earlier)
            if is_undefined:
                # The others go first: if one of them writes the cell, the missing barrier is the better report.
                problem = f"{_element(access)} is read, but nothing has written that local memory; store to it first"
                _suspend(self.error(RaceError, problem, access.filename, access.lineno), ())
        if kind.startswith("atomic"):
            self.order.pass_through(cells[0], writes=kind == "atomic write")

    def counts_from_end(self, index: int, role: Role) -> bool:
        """Whether this negative index is a constant in the subscript that is running."""
        frame = self.caller(or_library=True)
        if frame is None or frame.f_code.co_filename not in self.run.filenames:
            return True
        return (*self.run.position(frame), index, role) in self.run.from_end

    def caller(self, or_library: bool = False) -> types.FrameType | None:
        """The frame of the kernel's that is accessing an array, or None if a debugger's prompt is."""
        frame: types.FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename not in self.run.filenames:
            if or_library and frame.f_code.co_filename.startswith(_ARRAY_LIBRARY):
                break
            frame = frame.f_back if frame.f_code.co_filename.startswith(_PACKAGE) else None
        return frame

    def frames(self) -> Iterator[types.FrameType]:
        """Those of the kernel's own code, innermost first."""
        frame: types.FrameType | None = sys._getframe()
        while frame and frame.f_code is not Item.perform.__code__:
            if frame.f_code.co_filename in self.run.filenames:
                yield frame
            frame = frame.f_back

    def calls(self) -> tuple[Position, ...]:
        return tuple(map(self.run.position, self.frames()))

    def error(self, kind: type[BaseException], problem: str, filename: str, lineno: int) -> KernelError:
        return kernel_error(kind, problem, filename, lineno, self.global_id, linecache.getline(filename, lineno))

    def race_error(self, access: Access, earlier: Access) -> KernelError:
        problem = (
            f"data race: work-item {item_name(earlier.item)} {_VERBS[earlier.kind]} {_element(earlier)} on line "
            f"{earlier.lineno} and work-item {item_name(access.item)} {_VERBS[access.kind]} {_element(access)} on line "
            f"{access.lineno}, in no fixed order; {self.remedy(earlier.item)}"
        )
        error = self.error(RaceError, problem, access.filename, access.lineno)
        return with_second_line(error, earlier.filename, earlier.lineno)

    def remedy(self, other: ItemId) -> str:
        places = zip(self.global_id, other, self.group_size, strict=True)
        if all(mine // size == theirs // size for mine, theirs, size in places):
            return "put lw.barrier() between the two"
        return "give each item its own element, use lw.atomic, or split the launch in two"


def item_name(item: ItemId) -> str:
    return str(item[0] if len(item) == 1 else item)


def with_second_line(error: KernelError, filename: str, lineno: int) -> KernelError:
    error.args = (f'{error}\n  File "{filename}", line {lineno}\n    {linecache.getline(filename, lineno).strip()}',)
    return error


def _suspend(reason: Wait | KernelError, arguments: tuple[object, ...]) -> object:
    """Hands control to the group's scheduler, which gives the result when the item may go on."""
    return greenlet.getcurrent().parent.switch(reason, arguments)


def _element(access: Access) -> str:
    return f"{access.array}[{', '.join(map(str, access.place))}]"


def _variable_at(position: Position, otherwise: str) -> str:
    filename, lineno, column = position
    before = linecache.getline(filename, lineno).encode()[:column].decode(errors="replace")
    name = before.strip().removesuffix("=").strip()
    return name if name.isidentifier() and name != "return" else otherwise
