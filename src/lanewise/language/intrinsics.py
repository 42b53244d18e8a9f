"""Private operations for the library code under `language`. The front end compiles each; its body is its meaning."""

import functools
from collections.abc import Callable

import numpy as np

from lanewise.ir.elements import number_class

from .hints import Elements, Number, Shared
from .item import running_item


def scale(x: Number, n: Number) -> Number:
    """`x * 2**n` for a whole float `n` of `x`'s type, within the limits of the IR's `scale`."""
    with np.errstate(all="ignore"):
        return x.dtype.type(np.ldexp(x, int(n) if abs(n) < 2**15 else 0))


def fast_math() -> bool:
    """Whether the kernel allows approximate functions: a constant."""
    return False


def select(condition: object, a: Number, b: Number) -> Number:
    """`a if condition else b`, with both computed, in their combined type."""
    chosen = a if condition else b
    if isinstance(a, np.generic) or isinstance(b, np.generic):
        return number_class(np.result_type(a, b))(chosen)
    return chosen


def routine(name: str, x: Number) -> Number:
    """The math library's function of this name, where NumPy has none. Only compiled code calls it."""
    raise NotImplementedError


def graft(value: Shared, follower: object) -> Shared:
    """`value`, with the derivative of the number `follower`."""
    return value


def is_followed() -> bool:
    """Whether a derivative may be taken of this code: a constant."""
    return False


def is_pushed(a: object) -> bool:
    """Whether forward mode, which no `custom_vjp` has, may follow this array: a constant. Ask under `is_followed`."""
    return False


def once(x: Shared) -> Shared:
    """`x`, for a formula that has the right first derivative and no more."""
    return x


def shuffle(value: Shared, place: int, width: int) -> Shared:
    """`value` as the item at `place` has it, in this item's run of `width` linear ids. The last run may be short."""
    return running_item("shuffle").collective("shuffle", width, value, place)


def local_like(value: object, length: int) -> Elements:
    """Local memory for `length` values of the type of `value`, which may be a record. It takes one integer index."""
    return running_item("local_like").local_array((length,), np.dtype(object))


def as_item(place: tuple[int, ...], size: tuple[int, ...], work: Callable[[], Shared]) -> Shared:
    """`work()`, whose ids, sizes and faults are those of the item at `place` in a launch of `size`, without groups."""
    item = running_item("as_item")
    own, item.global_id, item.global_size = (item.global_id, item.global_size), place, size
    result = work()  # A fault leaves the ids in place, for its message.
    item.global_id, item.global_size = own
    return result


def announce(value: object) -> None:
    """Makes the form of `value` known to the host, when the kernel is translated."""


def item_id(place: int, length: int, axis: int) -> int:
    """`place`, with a promise: it is below `length`, and no other `as_item` of the launch has all the same ones."""
    return place


def keywords_apart(keywords: dict[str, Shared]) -> tuple[tuple[str, ...], tuple[Shared, ...]]:
    """The names and the values of a function's `**keywords`."""
    return tuple(keywords), tuple(keywords.values())


def with_keywords(
    function: Callable[..., Shared], names: tuple[str, ...], values: tuple[object, ...]
) -> Callable[..., Shared]:
    """`functools.partial`, for keywords whose names are constants."""
    return functools.partial(function, **dict(zip(names, values, strict=True)))
