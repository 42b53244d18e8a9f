"""Checks a launch's size and group size, and a kernel against a device's limits."""

import math
import operator
from collections.abc import Sequence
from typing import SupportsIndex, cast

import numpy as np

from lanewise.errors import LaunchError
from lanewise.language import round_up
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.parameters import described
from lanewise.targets.call import TypedKernel

Size = SupportsIndex | Sequence[SupportsIndex]
"""An integer, or 1 to 3 of them."""
MAX_ITEMS = 2**62

_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})


def launch_size(size: object) -> tuple[int, ...]:
    axes = _axes(size, "size", 0)
    if math.prod(filter(None, axes)) > MAX_ITEMS:
        raise LaunchError(f"size={_shown(axes)} is over the limit of 2**62 work-items: split the launch.")
    return axes


def group_shape(group_size: object, size: tuple[int, ...]) -> tuple[int, ...] | None:
    if group_size is None:
        return None
    group = _axes(group_size, "group_size", 1)
    if len(group) != len(size):
        raise LaunchError(
            f"group_size={_shown(group)} has {len(group)} dimension{'s' * (len(group) > 1)} and size={_shown(size)} "
            f"has {len(size)}: give one number for each axis of the size."
        )
    return group


def _axes(given: object, name: str, least: int) -> tuple[int, ...]:
    if type(given) is int and given >= least:
        return (given,)
    parts: tuple[object, ...] = (given,)
    if isinstance(given, (tuple, list)) or (isinstance(given, np.ndarray) and given.shape in ((2,), (3,))):
        parts = tuple(given)
    if not 1 <= len(parts) <= 3:
        raise LaunchError(
            f"{name}={given!r} has {len(parts)} dimensions, and a launch has 1 to 3: pass 1 to 3 numbers."
        )
    if not _INTEGERS.issuperset(map(type, parts)):
        raise LaunchError(
            f"{name} is {described(given)}: pass an integer, or a tuple of 1 to 3 such as an array's shape."
        )
    axes = tuple(map(operator.index, cast(Sequence[SupportsIndex], parts)))
    if min(axes) < least:
        raise LaunchError(f"{name}={_shown(axes)} is too small: each of its numbers must be {least} or more.")
    return axes


def check_divides(size: tuple[int, ...], group: tuple[int, ...]) -> None:
    if any(map(operator.mod, size, group)):
        raise LaunchError(
            f"group_size={_shown(group)} does not divide size={_shown(size)}: launch the nearest size that it does, "
            f"{_shown(round_up(size, group))} (lw.round_up gives it), and let the extra items skip their work."
        )


def check_limits(kernel: TypedKernel, device: Device) -> None:
    group = kernel.function.group_size
    if group is None:
        return
    if math.prod(group) > device.max_group_size:
        nearest = _shown(_shrunk(group, device.max_group_size))
        raise LaunchError(
            f"group_size={_shown(group)} has {math.prod(group)} items, and {device.id} runs at most "
            f"{device.max_group_size} in a group: the nearest that works is {nearest}."
        )
    if kernel.local_bytes > device.local_memory:
        raise LaunchError(
            f"Kernel {kernel.function.name} needs {kernel.local_bytes} bytes of local memory, and {device.id} has "
            f"{device.local_memory}: make its local arrays {kernel.local_bytes - device.local_memory} bytes smaller."
        )


def _shrunk(group: tuple[int, ...], limit: int) -> tuple[int, ...]:
    """A group of at most `limit` items that divides whatever `group` divides. Its longest axes give way first."""
    axes = list(group)
    while math.prod(axes) > limit:
        longest = max(axes)
        axes[axes.index(longest)] = next(part for part in range(min(longest - 1, limit), 0, -1) if longest % part == 0)
    return tuple(axes)


def _shown(axes: tuple[int, ...]) -> int | tuple[int, ...]:
    return axes[0] if len(axes) == 1 else axes
