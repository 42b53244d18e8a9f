"""Checks a launch's size and group size, and a kernel against a device's limits."""

import math
import operator
from collections.abc import Sequence
from typing import SupportsIndex

from lanewise.errors import LaunchError, LocalMemoryError
from lanewise.ir import I64
from lanewise.ir.signature import AxisKind
from lanewise.language import round_up
from lanewise.runtime.device import Device
from lanewise.runtime.kernel.axes import read_axes, read_group, shown
from lanewise.targets.call import Axes, TypedKernel

Size = SupportsIndex | range | Sequence[SupportsIndex | range]
"""An integer or a range, or up to 8 of them."""
MAX_ITEMS = 2**62


def launch_axes(size: object) -> Axes:
    axes = read_axes(size)
    for axis in axes:
        if type(axis) is range and not all(I64.min <= n <= I64.max for n in (axis.start, axis.stop, axis.step)):
            raise LaunchError(f"size has {axis}, and a kernel's int lies from -2**63 to 2**63 - 1: launch less.")
    has_long_range = any(type(axis) is range and axis[MAX_ITEMS:] for axis in axes)
    if has_long_range or math.prod(filter(None, lengths_of(axes))) > MAX_ITEMS:
        raise LaunchError(f"size={shown(axes)} is over the limit of 2**62 work-items: split the launch.")
    return axes


def lengths_of(axes: Axes) -> tuple[int, ...]:
    """The size that a device runs."""
    return tuple(len(axis) if isinstance(axis, range) else axis for axis in axes) or (1,)


def kinds_of(axes: Axes) -> tuple[AxisKind, ...] | None:
    """For `Signature.axes`."""
    if axes and range not in map(type, axes):
        return None
    return tuple(("range" if a.step == 1 else "stepped") if isinstance(a, range) else "length" for a in axes)


def group_shape(group_size: object, axes: Axes, declared: tuple[int, ...] | None = None) -> tuple[int, ...] | None:
    group = declared if group_size is None else read_group(group_size)
    if group is None:
        return None
    if declared not in (None, group):
        raise LaunchError(
            f"group_size={shown(group)} is not the {shown(declared or ())} that the kernel declares: leave it out, or "
            f"launch `kernel.options(group_size={shown(group)})`."
        )
    if len(group) != len(axes):
        raise LaunchError(
            f"group_size={shown(group)} has {len(group)} dimension{'s' * (len(group) > 1)} and size={shown(axes)} "
            f"has {len(axes)}: give one number for each axis of the size."
        )
    return group


def check_divides(size: tuple[int, ...], group: tuple[int, ...]) -> None:
    if any(map(operator.mod, size, group)):
        raise LaunchError(
            f"group_size={shown(group)} does not divide size={shown(size)}: launch the nearest size that it does, "
            f"{shown(round_up(size, group))} (lw.round_up gives it), and let the extra items skip their work."
        )


def check_limits(kernel: TypedKernel, device: Device) -> None:
    group = kernel.function.group_size
    if group is None:
        return
    if math.prod(group) > device.max_group_size:
        nearest = shown(_shrunk(group, device.max_group_size))
        raise LaunchError(
            f"group_size={shown(group)} has {math.prod(group)} items, and {device.id} runs at most "
            f"{device.max_group_size} in a group: the nearest that works is {nearest}."
        )
    if kernel.local_bytes > device.local_memory:
        raise LocalMemoryError(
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
