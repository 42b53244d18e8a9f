"""What a check finds."""

from typing import NamedTuple

import numpy as np
from conformance.support import differences


class Failure(NamedTuple):
    kind: str
    """What stays the same while the kernel shrinks."""
    details: str


def compare_memory(actual, expected, names, differ=differences):
    for name in names:
        for kind, arrays in (("wrong result", "arrays"), ("stray store", "allocations")):
            found, wanted = getattr(actual, arrays)[name], getattr(expected, arrays)[name]
            if failure := compare_arrays(kind, name, found, wanted, differ):
                return failure
    return None


def compare_arrays(kind, name, found, wanted, differ):
    wrong = [tuple(index) for index in np.argwhere(differ(found, wanted)).tolist()]
    lines = [f"{name}{list(index)} is {found[index]!r}, not {wanted[index]!r}" for index in wrong[:4]]
    return Failure(kind, "\n".join([*lines, f"{len(wrong)} of {found.size} differ"])) if wrong else None
