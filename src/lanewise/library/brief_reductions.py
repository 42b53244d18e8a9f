"""Reduces a short vector on a GPU to a number on the host. That is one launch, and planning it takes as long."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import NamedTuple, cast

import numpy as np

from lanewise.frameworks.guests import guest_on
from lanewise.frameworks.outputs import AnyArray
from lanewise.ir.forms import Leaf
from lanewise.runtime.device import Device
from lanewise.runtime.interop.outlines import current_stream_of, outline_of_vector
from lanewise.runtime.interop.readers import reader_of
from lanewise.runtime.job import ON_HOST, Job, plan_key
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.creation import empty
from lanewise.runtime.memory.layout import DType
from lanewise.runtime.memory.view import NumpyArray
from lanewise.runtime.repeats import Launch
from lanewise.runtime.schedule.queue import blocking_queue

from .arguments import Element
from .folds import Operator
from .passes import Passes, run_passes

_MOST_PLANS = 256


class _Plan(NamedTuple):
    device: Device
    launch: Launch
    """Its arguments lack the vector."""
    total: NumpyArray
    current_stream: Callable[[], int] | None
    """A tensor's library has one, and joining it is quicker than following it."""


class BriefReductions(threading.local):
    """Each thread has cells of its own for the totals."""

    def __init__(self, passes_for: Callable[[Device, Operator, DType, None, None], Passes]) -> None:
        self._passes_for, self._cell = passes_for, functools.cache(_new_cell)
        self._plans: dict[object, _Plan | None] = {}

    def run(self, x: AnyArray, op: Operator) -> Element:
        """None if `x` is no such vector."""
        key: Hashable
        if type(x) is Array:
            key = op, plan_key(x)
        elif reader_of(x.__class__) and getattr(x, "is_cuda", False):
            key = op, (x.get_device(), x.dtype), x.shape
        else:
            return None
        try:
            plan = self._plans[key]
        except KeyError:
            self._plans = self._plans if len(self._plans) < _MOST_PLANS else {}
            plan = self._plans[key] = self._plan(x, op)
        if plan is None:
            return None
        device, (kernel, size, args, group_size), total, current_stream = plan
        if current_stream is None:
            (queue := blocking_queue(device)).launch(kernel, size, *args, x, group_size=group_size)  # type: ignore[arg-type]
            queue.wait()
        else:
            (guest := guest_on(device, current_stream())).launch(kernel, size, (*args, x), group_size)
            guest.wait()
        return total[()]

    def _plan(self, x: AnyArray, op: Operator) -> _Plan | None:
        is_ours = type(x) is Array and x.memory == "device" and x.ndim == 1
        if (outline := (x.device, x.dtype, x.size) if is_ours else outline_of_vector(x)) is None:
            return None
        device, dtype, count = outline
        if device is None or device.backend in ON_HOST:
            return None
        passes = self._passes_for(device, op, dtype, None, None)
        if not 0 < count <= passes.brief_size:
            return None
        cell, total = self._cell(device, passes.reduction.results[0], is_ours)
        job = Job(device, lambda kernel, size, *args, group_size: Launch(kernel, size, args, group_size), None, True)
        launch = cast(Launch, run_passes(job, passes, (cell,), passes.reduction.start(None), count, ()))
        return _Plan(device, launch, total, None if is_ours else current_stream_of(x, device))


def _new_cell(device: Device, leaf: Leaf, is_ours: bool) -> tuple[Array, NumpyArray]:
    """Nothing orders a tensor's launch behind one of ours that was interrupted, so they share none."""
    cell = empty(leaf.shape, leaf.dtype, device=device, memory="host")
    return cell, np.asarray(cell)
