"""Runs one launch: wraps its arguments, and visits its items or groups."""

import contextvars
import ctypes
import functools
import itertools
import operator
import types
from collections.abc import Hashable, Iterable

import numpy as np

from lanewise.compiling import default_float_mode
from lanewise.errors import KernelError, LaunchError
from lanewise.frontend import translate
from lanewise.targets.call import Call, TypedKernel
from lanewise.transforms.autodiff.step import refuse_losses

from .arguments import leaves_of, rebuilt, watched
from .arrays import KernelArray
from .derivatives.launches import run_derived
from .group import run_group
from .hooks import HOOKED, Hooks
from .item import Item
from .races import ItemId
from .run import Run


class Program:
    """What the launches of one typed kernel share."""

    def __init__(self, kernel: TypedKernel) -> None:
        function = kernel.python_function
        assert isinstance(function, types.FunctionType)
        translation = translate(function, kernel.signature)
        refuse_losses(translation.function)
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
        self.program, self.call, self.kernel = program, call, call.kernel.original
        self.leaves = leaves_of(call)

    def run(self, stop: ctypes.c_int | None, only: Iterable[ItemId] | None = None) -> None:
        """Runs all groups, or `only` those that start at these items. In a plain kernel each item is a group."""
        program, kernel, derived = self.program, self.kernel, self.call.kernel.derived
        axes = self.call.size if self.call.axes is None else self.call.axes
        size = self.call.size[: len(axes)]
        group_size = kernel.function.group_size or (1,) * len(size)
        hooks, width = program.hooks, kernel.signature.sub_group_size
        prints = derived is None or derived.prints
        run = Run(size, group_size, width, hooks.filenames, program.from_end, hooks.runnable, stop, prints)
        if only is None:
            firsts = (a if isinstance(a, range) else range(0, a, n) for a, n in zip(axes, group_size, strict=True))
            only = itertools.product(*firsts)
        program.check_unchanged()
        count = len(list(kernel.signature.leaves()))
        leaves, body = watched(self.leaves[:count], kernel.arrays), functools.partial(self._run_groups, run, only)
        work = functools.partial(run_derived, derived, leaves, self.leaves[count:], body) if derived else None
        try:
            with np.errstate(all="ignore"), default_float_mode():
                contextvars.copy_context().run(work or functools.partial(body, leaves))
        except KernelError as error:
            raise error.with_traceback(run.own_frames(error)) from None
        program.check_unchanged()

    def _run_groups(self, run: Run, firsts: Iterable[ItemId], leaves: list[object]) -> None:
        hooks, rest = self.program.hooks, iter(leaves)
        arguments = [hooks.table(rebuilt(spec, rest, hooks.runnable)) for spec in self.kernel.signature.arguments]
        body = functools.partial(self.program.function, *arguments)
        for first in firsts:
            run.poll()
            if self.kernel.function.group_size is None:
                Item(run, first, {}).perform(body)
                continue
            local_arrays: dict[Hashable, KernelArray] = {}
            ids = itertools.product(*map(range, first, map(operator.add, first, run.group_size)))
            run_group([Item(run, global_id, local_arrays) for global_id in ids], body, hooks.runnable)
