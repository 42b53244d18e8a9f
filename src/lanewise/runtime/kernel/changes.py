"""What a kernel does when the program changes around it: a global at each step, or its own text under `%autoreload`."""

import collections
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from lanewise.errors import KernelWarning
from lanewise.frontend import Capture

_Kernel = TypeVar("_Kernel")

_CHANGES_BEFORE_WARNING = 4
"""Fewer may well be someone trying values out."""
_DATA = (int, float, complex, tuple, bytes, np.generic, np.ndarray)


class Recompiles:
    """Counts, for one kernel, how often each name outside it has made it compile again."""

    def __init__(self, kernel_name: str) -> None:
        self._kernel_name = kernel_name
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()

    def note(self, stale: Iterable[Capture]) -> None:
        """Takes the captures of a translation that has been replaced. It warns once for each name."""
        changed = {(c.title, c.site.filename): c for c in stale if _is_data(c.value) and not c.holds()}
        self._counts.update(changed.keys())
        for key, capture in changed.items():
            if self._counts[key] == _CHANGES_BEFORE_WARNING:
                message = (
                    f"`{capture.title}` is a constant of kernel {self._kernel_name}, which is compiled again each time "
                    "that it changes: pass it as an argument."
                )
                warnings.warn_explicit(message, KernelWarning, capture.site.filename, capture.site.lineno)


def follow_reloads(kind: type[_Kernel], become: Callable[[_Kernel, _Kernel], None]) -> None:
    """Has IPython's `%autoreload`, if it is in use, update old kernels as it does old functions.

    Call it whenever a kernel is made: a reload makes the new one before it looks for a rule.
    """
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if rules is not None and not any(update is become for _, update in rules):
        rules.append((lambda old, new: isinstance(old, kind) and isinstance(new, kind), become))


def _is_data(value: object) -> bool:
    return isinstance(value, _DATA) or hasattr(type(value), "__dataclass_fields__")
