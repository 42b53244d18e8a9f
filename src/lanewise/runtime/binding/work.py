"""The last steps of a description, which make a launch's task."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from lanewise.drivers.base import Turn, Variant
from lanewise.errors import Error
from lanewise.runtime.device import Device
from lanewise.runtime.memory.gpu import Gpu
from lanewise.runtime.memory.view import Operand
from lanewise.runtime.schedule.history import History
from lanewise.runtime.schedule.task import Task
from lanewise.runtime.schedule.timeline import Timeline

from .placement import Placement

_Objects = tuple[object, ...]


class Inputs(NamedTuple):
    """A launch as it was written."""

    size: object
    args: tuple[object, ...]
    group_size: object
    device: object
    timeline: Timeline | None
    """None for a blocking launch."""


def task(
    variant: Variant,
    parcel: bytes,
    arrays: _Objects,
    arguments: _Objects,
    reads: Sequence[History],
    writes: Sequence[History],
    gpu: Gpu | None,
    holds: object,
    fault: BaseException | None,
) -> Task:
    """With a fault, the launch has run already, and what is left is to deliver that like any other."""
    if fault is None:
        return Task(variant.prepare(parcel, arrays, arguments), reads, writes, gpu, variant.blocks, holds)
    if not isinstance(fault, Error):
        raise fault
    return Task(functools.partial(_raise, fault), reads, writes, is_brief=True)


def _raise(fault: Error, turn: Turn) -> NoReturn:
    raise fault


def place(device: Device, uses: Sequence[tuple[str, bool]], *arrays: Operand) -> Placement:
    return Placement(device, [(name, array, written) for (name, written), array in zip(uses, arrays, strict=True)])


def staged_task(placement: Placement, variant: Variant, parcel: bytes, arrays: _Objects, arguments: _Objects) -> Task:
    return placement.task(variant.prepare(parcel, arrays, arguments), variant.blocks)
