"""What a launch must give: CPython runs the kernel on NumPy scalars, through the `debug` device."""

import functools
import math
from unittest import mock

import numpy as np

import lanewise as lw
from lanewise.ir import I64
from lanewise.targets.debug.hooks import Hooks
from lanewise.targets.debug.launch import Launch, Program

_MOST_ITEMS = 100


class _DeviceArithmetic(Hooks):
    """Adds what `debug` leaves out: a Python int wraps."""

    def __init__(self, reads):
        super().__init__(reads)
        for function in (int, divmod):
            self.stand_ins[function] = functools.partial(_wrapping, self.stand_ins[function])

    def binary(self, name, a, b):
        result = super().binary(name, a, b)
        return I64.wrap(result) if type(result) is int else result

    def unary(self, name, a):
        return _wrapping(super().unary, name, a)


def _wrapping(function, *arguments):
    result = function(*arguments)
    return I64.wrap(result) if type(result) is int else result


def program_of(kernel):
    with mock.patch("lanewise.targets.debug.launch.Hooks", _DeviceArithmetic):
        return Program(kernel)


class Oracle:
    """Runs a call in place, or of a large one only a sample of the items."""

    def __init__(self, call, every_item_counts):
        self._launch = Launch(call, program_of(call.kernel))
        self._has_groups = call.kernel.function.group_size is not None
        ids = np.indices(call.size).reshape(len(call.size), -1).T
        is_chosen = np.ones(len(ids), bool) if every_item_counts else _sample(ids, call.size)
        self.left_out = ids[~is_chosen]
        self.fault = self._run(None if every_item_counts else map(tuple, ids[is_chosen].tolist()))

    def fault_of(self, item):
        """What this item raises. In a group kernel, at most one does."""
        if self._has_groups or (self.fault and self.fault.global_id == item):
            return self.fault
        is_run = not (self.left_out == item).all(axis=1).any() and not (self.fault and self.fault.global_id < item)
        return None if is_run else self._run([item])

    def _run(self, items):
        try:
            self._launch.run(None, items)
        except lw.KernelError as error:
            return error
        return None


def _sample(ids, size):
    """The corners, the middle, and others by chance: those on a border, where tiles end, far more often."""
    borders = ((ids < 2) | (ids >= np.array(size) - 2)).sum(axis=1)
    weights = np.array([1, 4, 16, 64])[borders] * np.where(ids[:, -1] >= size[-1] - 20, 3, 1)
    chosen = np.random.default_rng(0).random(len(ids)) < _MOST_ITEMS * weights / weights.sum()
    chosen[[0, math.prod(size) // 2, -1]] = True
    return chosen | (len(ids) <= _MOST_ITEMS)
