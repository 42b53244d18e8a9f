"""Reads one part of an object that is an argument, as each launch does."""

import functools
import operator
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from lanewise.ir.signature import Part

from .structure import MISSING, class_member

Taken = dict[tuple[int, Part], object]
"""What one launch has read, by the `id` of the object that it read from."""

READERS: dict[str, Callable[[Any, str], object]] = {
    "attribute": getattr,
    "item": operator.getitem,
    "contains": operator.contains,
}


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
    return value
