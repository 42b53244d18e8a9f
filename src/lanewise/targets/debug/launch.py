"""Runs one launch: wraps its arguments, and visits its items or groups."""

import contextvars
import ctypes
import enum
import functools
import inspect
import itertools
import operator
import types
from collections.abc import Callable, Hashable, Iterable, Iterator

import numpy as np

from lanewise.compiling import default_float_mode
from lanewise.errors import KernelError, LaunchError
from lanewise.frontend import translate
from lanewise.frontend.objects.parts import Taken
from lanewise.frontend.objects.structure import NUMBER, class_member, declared_count, parts_of
from lanewise.ir import ArraySpec, ConstSpec, RecordSpec, Spec
from lanewise.ir.signature import ObjectSpec
from lanewise.targets.call import Call, TypedKernel

from .arrays import KernelArray, Traces
from .group import run_group
from .hooks import HOOKED, Hooks
from .item import Item
from .races import ItemId, Shadow
from .run import Run
from .snapshots import Runnable, snapshot


class Program:
    """What the launches of one typed kernel share."""

    def __init__(self, kernel: TypedKernel) -> None:
        function = kernel.python_function
        assert isinstance(function, types.FunctionType)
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
        self.program, self.call = program, call
        maker = functools.partial(_maker, call.taken, program.hooks.runnable)
        self.makers = list(map(maker, call.kernel.signature.arguments, call.arguments))

    def run(self, stop: ctypes.c_int | None, only: Iterable[ItemId] | None = None) -> None:
        """Runs all groups, or `only` those that start at these items. In a plain kernel each item is a group."""
        program, kernel = self.program, self.call.kernel
        axes = self.call.size if self.call.axes is None else self.call.axes
        size = self.call.size[: len(axes)]
        group_size = kernel.function.group_size or (1,) * len(size)
        hooks, width = program.hooks, kernel.signature.sub_group_size
        run = Run(size, group_size, width, hooks.filenames, program.from_end, hooks.runnable, stop)
        if only is None:
            firsts = (a if isinstance(a, range) else range(0, a, n) for a, n in zip(axes, group_size, strict=True))
            only = itertools.product(*firsts)
        program.check_unchanged()
        arrays = iter(_kernel_arrays(self.call))
        body = functools.partial(program.function, *(program.hooks.table(make(arrays)) for make in self.makers))
        try:
            with np.errstate(all="ignore"), default_float_mode():
                contextvars.copy_context().run(self._run_groups, run, body, only)
        except KernelError as error:
            raise error.with_traceback(run.own_frames(error)) from None
        program.check_unchanged()

    def _run_groups(self, run: Run, body: Callable[[], object], firsts: Iterable[ItemId]) -> None:
        for first in firsts:
            run.poll()
            if self.call.kernel.function.group_size is None:
                Item(run, first, {}).perform(body)
                continue
            local_arrays: dict[Hashable, KernelArray] = {}
            ids = itertools.product(*map(range, first, map(operator.add, first, run.group_size)))
            run_group([Item(run, global_id, local_arrays) for global_id in ids], body, self.program.hooks.runnable)


def _kernel_arrays(call: Call) -> list[KernelArray]:
    """Arrays that may overlap a written one share a shadow. All share their traces."""
    uses = call.kernel.arrays
    written = [array for array, use in zip(call.arrays, uses, strict=True) if use.written]
    is_watched = [any(np.may_share_memory(array, other) for other in written) for array in call.arrays]
    watched = list(itertools.compress(call.arrays, is_watched))
    overlapping = [pair for pair in itertools.combinations(watched, 2) if np.may_share_memory(*pair)]
    shadow = Shadow()
    traces: Traces = {}
    shared = {id(array) for pair in overlapping for array in pair}
    arrays = []
    for array, use, needs_shadow in zip(call.arrays, uses, is_watched, strict=True):
        own = shadow if id(array) in shared else Shadow()
        arrays.append(KernelArray(array, use.name, own if needs_shadow else None, traces))
    return arrays


def _maker(taken: Taken, runnable: Runnable, spec: Spec, value: object) -> Callable[[Iterator[KernelArray]], object]:
    """Its result gives `value` as it is now, with the next of the given arrays in place of each of its own."""
    if isinstance(spec, ArraySpec):
        return next
    inner = functools.partial(_maker, taken, runnable)
    if isinstance(spec, ObjectSpec):
        parts = {p: inner(field, taken[id(value), p]) for p, field in zip(spec.parts, spec.fields, strict=True)}
        return lambda arrays: snapshot(spec.kind, {part: make(arrays) for part, make in parts.items()}, runnable)
    if not isinstance(spec, RecordSpec) or isinstance(value, enum.Enum):
        # A constant is the one that the translation read, which is equal.
        return lambda _: spec.value if isinstance(spec, ConstSpec) else value
    makers = list(map(inner, spec.fields, (parts_of(value) or {}).values()))

    def make(arrays: Iterator[KernelArray]) -> object:
        parts = [each(arrays) for each in makers]
        count = declared_count(spec.kind, spec.names)
        if spec.names[:1] == (NUMBER,):
            record = class_member(type(parts[0]), "__new__")(spec.kind, parts[0])
        elif issubclass(spec.kind, tuple):
            is_native = spec.kind.__new__ is not tuple.__new__ and inspect.isbuiltin(spec.kind.__new__)
            record = value if is_native else tuple.__new__(spec.kind, parts[:count])  # Such as a `torch.Size`.
        else:
            record, count = object.__new__(spec.kind), 0
        for name, part in zip(spec.names[count:], parts[count:], strict=True):
            object.__setattr__(record, name, part)
        return record

    return make
