"""The loops behind masks and index arrays."""

import operator
from collections.abc import Callable

import numpy as np

from .primitives import Array, fold, likely, tabulate

_MOST_COMPARED_IN_PAIRS = 16


def true_places(flags: Array) -> Array:
    places = tabulate(flags.shape, lambda index: 0)
    count = 0
    for place in range(len(flags)):
        places[count] = place
        count += int(flags[place])
    return places[:count]


def in_order(count: int, body: Callable[[int], None]) -> None:
    for place in range(count):
        body(place)


def are_last(keys: Array) -> Array:
    """Whether no later key is the same."""
    count = len(keys)
    if likely(count <= _MOST_COMPARED_IN_PAIRS):
        return tabulate(
            (count,), lambda at: fold(count, lambda k: (k <= at[0]) | (keys[k] != keys[at[0]]), operator.and_)
        )
    order = np.argsort(keys)
    flags = tabulate((count,), lambda at: True)
    for k in range(count - 1):
        flags[order[k]] = keys[order[k]] != keys[order[k + 1]]
    return flags
