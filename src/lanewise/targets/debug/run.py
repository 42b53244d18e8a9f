"""What the work-items of one run of a launch share."""

import ctypes
import traceback
import types
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from lanewise.frontend.translation import FromEnd

Position = tuple[str, int, int]
"""A file, line and column."""
Runnable = Callable[[object], Callable[..., Any]]
"""Gives what to call in place of a function."""


@dataclass
class Run:
    size: tuple[int, ...]
    group_size: tuple[int, ...]
    sub_group_size: int
    filenames: Container[str]
    """The files of the kernel's own code."""
    from_end: Container[FromEnd]
    runnable: Runnable
    stop: ctypes.c_int | None
    prints: bool = True
    """An adjoint runs the kernel again, in silence."""
    _positions: dict[int, tuple[types.CodeType, list[tuple[int | None, ...]]]] = field(default_factory=dict)

    def poll(self) -> None:
        if self.stop is not None and self.stop.value:
            raise KeyboardInterrupt

    def own_frames(self, error: BaseException) -> types.TracebackType | None:
        """The traceback of `error` within the kernel's own code, for a post-mortem."""
        kept = None
        for frame, lineno in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_code.co_filename in self.filenames:
                kept = types.TracebackType(kept, frame, frame.f_lasti, lineno)
        return kept

    def position(self, frame: types.FrameType) -> Position:
        code = frame.f_code
        if id(code) not in self._positions:
            self._positions[id(code)] = code, list(code.co_positions())
        lineno, _, column, _ = self._positions[id(code)][1][frame.f_lasti // 2]
        return code.co_filename, lineno or 0, column or 0
