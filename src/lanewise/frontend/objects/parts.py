"""Reads one part of an object that is an argument, as each launch does."""

import collections
import functools
import operator
import types
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from lanewise.ir.signature import Part

from .structure import MISSING, class_member

Taken = dict[tuple[int, Part], object]
"""What one launch has read, by the `id` of the object that it read from."""

READERS: dict[str, Callable[[Any, str], object]] = {
    "attribute": getattr,
    "item": operator.getitem,
    "contains": operator.contains,
    "keys": lambda holder, _: tuple(holder) if type(holder) in DICTS else None,
}
KEYS = Part("keys", "")
DICTS: tuple[type, ...] = (dict, collections.OrderedDict)
"""A kernel may go through all the entries of these."""
_LONGEST_LIST = 64


class HeldList(tuple[object, ...]):
    """The items that a list in an object has at a launch. Each is an argument of its own."""

    __slots__ = ()


class OwnMethod(NamedTuple):
    """A method that is bound to the very object that it was read from."""

    function: object


def read_part(holder: object, part: Part) -> object:
    """`MISSING` if the object lacks it."""
    try:
        value = READERS[part.way](holder, part.name)
    except KeyError:  # A `__getattr__` that looks in a dict often lets it through.
        return MISSING
    except AttributeError:
        if isinstance(class_member(type(holder), part.name), property | functools.cached_property):
            raise
        return MISSING
    is_method = isinstance(class_member(type(value), "__func__"), types.MemberDescriptorType)
    if is_method and getattr(value, "__self__", None) is holder:
        return OwnMethod(value.__func__)  # type: ignore[attr-defined]
    return _held(value)


def _held(value: object, depth: int = 3) -> object:
    is_short_list = type(value) is list and len(value) <= _LONGEST_LIST
    return HeldList(_held(item, depth - 1) for item in cast(list[object], value)) if is_short_list and depth else value
