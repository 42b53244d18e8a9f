"""Reads a size or a group size as the user wrote it."""

import operator
from typing import Any, cast

import numpy as np

from lanewise.errors import LaunchError
from lanewise.targets.call import Axes

from .parameters import described

MAX_AXES = 8

_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})


def read_axes(size: object) -> Axes:
    if type(size) is int and size >= 0:
        return (size,)
    return _read(size, "size", 0, _INTEGERS | {range}, "an integer or a range")


def read_group(group_size: object) -> tuple[int, ...]:
    return cast(tuple[int, ...], _read(group_size, "group_size", 1, _INTEGERS, "an integer"))


def _read(given: object, name: str, least: int, kinds: frozenset[type], wanted: str) -> Axes:
    parts: tuple[Any, ...] = (given,)
    # Any other array is more likely an argument, where the size was left out.
    if isinstance(given, (tuple, list)) or (isinstance(given, np.ndarray) and given.shape in ((2,), (3,))):
        parts = tuple(given)
    if not least <= len(parts) <= MAX_AXES:
        raise LaunchError(
            f"{name}={given!r} has {len(parts)} dimensions, and it may have {least} to {MAX_AXES}: pass that many."
        )
    if not kinds.issuperset(map(type, parts)):
        raise LaunchError(f"{name} is {described(given)}: pass {wanted}, or a tuple of them such as an array's shape.")
    axes = tuple(part if type(part) is range else operator.index(part) for part in parts)
    if any(type(axis) is int and axis < least for axis in axes):
        raise LaunchError(f"{name}={shown(axes)} is too small: each of its numbers must be {least} or more.")
    return axes


def shown(axes: Axes) -> int | range | Axes:
    return axes[0] if len(axes) == 1 else axes
