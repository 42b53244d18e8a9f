"""Runs one launch: wraps its arguments, visits its items or groups, and turns exceptions into `KernelError`s."""

import bdb
import contextvars
import ctypes
import enum
import functools
import inspect
import itertools
import operator
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from lanewise.compiling import default_float_mode
from lanewise.errors import KernelError, LaunchError
from lanewise.frontend import translate
from lanewise.frontend.objects.structure import NUMBER, declared_count, parts_of
from lanewise.ir import ArraySpec, ConstSpec, RecordSpec, Spec
from lanewise.language.item import current_item
from lanewise.targets.call import Call, TypedKernel

from .arrays import KernelArray
from .group import run_group
from .hooks import HOOKED, Hooks
from .item import Item, Position
from .races import ItemId, Shadow

_Result = TypeVar("_Result")


class Program:
    """What the launches of one typed kernel share."""

    def __init__(self, kernel: TypedKernel) -> None:
        function: Any = kernel.python_function
        translation = translate(function, kernel.signature)
        reads = translation.reads
        self.from_end = translation.from_end
        self.hooks = Hooks(reads)
        self.function = self.hooks.runnable(function)
        # CPython runs a special method that has no hook on the globals and objects as they are by then.
        self.unkept = reads.unkept if reads.special_methods <= HOOKED else translation.captures

    def check_unchanged(self) -> None:
        for capture in self.unkept:
            if not capture.holds():
                raise LaunchError(
                    f"`{capture.title}` changed while a launch waited on the debug device, which cannot keep its old "
                    "value: wait for the launch first, or pass the value as an argument."
                )


class Launch:
    def __init__(self, call: Call, program: Program) -> None:
        kernel = call.kernel
        self.program, self.hooks = program, program.hooks
        self.call, self.size = call, call.size
        self.group_size = kernel.function.group_size or (1,) * len(call.size)
        self.sub_group_size = kernel.signature.sub_group_size
        self.positions: dict[int, tuple[types.CodeType, list[Any]]] = {}
        self.makers = list(map(_maker, kernel.signature.arguments, call.arguments))
        self.arguments: list[Any] = []
        self.stop: ctypes.c_int | None = None

    def run(self, stop: ctypes.c_int | None, only: Iterable[ItemId] | None = None) -> None:
        """Runs all groups, or `only` those that start at these items. In a plain kernel each item is a group."""
        self.stop = stop
        if only is None:
            only = itertools.product(*map(range, itertools.repeat(0), self.size, self.group_size))
        arrays = iter(_kernel_arrays(self.call))
        self.program.check_unchanged()
        self.arguments = [self.hooks.table(make(arrays)) for make in self.makers]
        try:
            with np.errstate(all="ignore"), default_float_mode():
                contextvars.copy_context().run(self.run_groups, only)
        except KernelError as error:
            raise error.with_traceback(self.own_frames(error)) from None
        finally:
            self.arguments = []
        self.program.check_unchanged()

    def run_groups(self, firsts: Iterable[ItemId]) -> None:
        for first in firsts:
            self.poll()
            if self.call.kernel.function.group_size is None:
                self.run_item(Item(self, first, {}))
                continue
            local_arrays: dict[Any, KernelArray] = {}
            ids = itertools.product(*map(range, first, map(operator.add, first, self.group_size)))
            run_group([Item(self, global_id, local_arrays) for global_id in ids])

    def run_item(self, item: Item) -> None:
        self.as_item(item, functools.partial(self.program.function, *self.arguments))

    def poll(self) -> None:
        if self.stop is not None and self.stop.value:
            raise KeyboardInterrupt

    def as_item(self, item: Item, work: Callable[[], _Result], otherwise: tuple[str, int] = ("", 0)) -> _Result:
        """An exception in `work` becomes the item's fault, at the kernel's innermost line that it passed through."""
        current_item.set(item)
        try:
            return work()
        except bdb.BdbQuit:
            raise
        except Exception as error:
            if isinstance(error, KernelError) and error.global_id is not None:
                raise
            frames = self.own_frames(error)
            lines = [(frame.f_code.co_filename, lineno) for frame, lineno in traceback.walk_tb(frames)]
            raise item.error(type(error), _problem(error), *[otherwise, *lines][-1]).with_traceback(frames) from None

    def own_frames(self, error: BaseException) -> types.TracebackType | None:
        """The traceback of `error` within the kernel's own code, for a post-mortem."""
        kept = None
        for frame, lineno in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_code.co_filename in self.hooks.filenames:
                kept = types.TracebackType(kept, frame, frame.f_lasti, lineno)
        return kept

    def position(self, frame: types.FrameType) -> Position:
        code = frame.f_code
        if id(code) not in self.positions:
            self.positions[id(code)] = code, list(code.co_positions())
        lineno, _, column, _ = self.positions[id(code)][1][frame.f_lasti // 2]
        return code.co_filename, lineno, column or 0


def _problem(error: Exception) -> str:
    if error.args:
        return str(error.args[0]) if len(error.args) == 1 else str(error)
    return "assertion failed" if isinstance(error, AssertionError) else f"the kernel raised {type(error).__name__}"


def _kernel_arrays(call: Call) -> list[KernelArray]:
    """Arrays that may overlap a written one share a shadow, whose cells are as fine as the finest of them needs."""
    uses = call.kernel.arrays
    written = [array for array, use in zip(call.arrays, uses, strict=True) if use.written]
    is_watched = [any(np.may_share_memory(array, other) for other in written) for array in call.arrays]
    watched = list(itertools.compress(call.arrays, is_watched))
    overlapping = [pair for pair in itertools.combinations(watched, 2) if np.may_share_memory(*pair)]
    shadow = Shadow(min((array.dtype.alignment for pair in overlapping for array in pair), default=1))
    shared = {id(array) for pair in overlapping for array in pair}
    arrays = []
    for array, use, needs_shadow in zip(call.arrays, uses, is_watched, strict=True):
        own = shadow if id(array) in shared else Shadow(array.dtype.alignment)
        arrays.append(KernelArray(array, use.name, own if needs_shadow else None))
    return arrays


def _maker(spec: Spec, value: object) -> Callable[[Iterator[KernelArray]], object]:
    """Its result gives `value` as it is now, with the next of the given arrays in place of each of its own."""
    if isinstance(spec, ArraySpec):
        return next
    if not isinstance(spec, RecordSpec) or isinstance(value, enum.Enum):
        # A constant is the one that the translation read, which is equal.
        return lambda _: spec.value if isinstance(spec, ConstSpec) else value
    makers = list(map(_maker, spec.fields, (parts_of(value) or {}).values()))

    def make(arrays: Iterator[KernelArray]) -> object:
        parts = [inner(arrays) for inner in makers]
        count = declared_count(spec.kind, spec.names)
        if spec.names[:1] == (NUMBER,):
            record = type(parts[0]).__new__(spec.kind, parts[0])  # type: ignore[call-overload]
        elif issubclass(spec.kind, tuple):
            is_native = spec.kind.__new__ is not tuple.__new__ and inspect.isbuiltin(spec.kind.__new__)
            record = value if is_native else tuple.__new__(spec.kind, parts[:count])  # Such as a `torch.Size`.
        else:
            record, count = object.__new__(spec.kind), 0
        for name, part in zip(spec.names[count:], parts[count:], strict=True):
            object.__setattr__(record, name, part)
        return record

    return make
