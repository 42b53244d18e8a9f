"""All that the rest of the package knows of gradients on the host: whether one is being traced, and whom to tell.

Each hook starts with `if TRACES`, so it costs next to nothing at any other time.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from numpy.typing import DTypeLike

from .hints import Number
from .structures import leaves

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class TrackedNumber:
    """A scalar that was computed from a gradient's arguments. A launch takes its `_value`."""

    __slots__ = ("_value",)

    _value: Number

    def astype(self, dtype: DTypeLike) -> Number:
        raise NotImplementedError


class Trace(Protocol):
    """Follows one call of a function that is being differentiated."""

    def tracks(self, value: object) -> bool:
        """Whether it is a tracked array or number."""

    def note_new(self, allocation: Any) -> None: ...

    def note_use(self, reads: Sequence[Any], writes: Sequence[Any]) -> None:
        """Comes before work on these allocations that it cannot follow. It refuses if one is tracked."""

    def note_fault(self, progress: Any, ticket: int) -> None: ...


class _Thread(threading.local):
    is_hidden = False
    """It does a trace's own work, which no hook is to report."""


class Rules:
    load: Callable[[], Any]
    """Gives `gradients.rules`, whose functions stand in for the calls of those names. The package sets it."""


TRACES: list[Trace] = []
"""Those that are open, on any thread, oldest first."""
THREAD = _Thread()


def watching() -> tuple[Trace, ...]:
    return () if THREAD.is_hidden else tuple(TRACES)


def is_tracked(*values: object) -> bool:
    """Whether any is a tracked array or number, or a tuple, list, dict or record that holds one."""
    return any(trace.tracks(leaf) for trace in watching() for leaf in leaves(values))


def followed(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """A call with a tracked argument goes to the rule of the same name, which gets the function first."""

    @functools.wraps(function)
    def call(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        if TRACES and is_tracked(args, keywords):
            return cast(_Result, getattr(Rules.load(), function.__name__)(function, *args, **keywords))
        return function(*args, **keywords)

    return call


def refuse_tracked(values: object) -> None:
    """Comes before they go to PyTorch or JAX."""
    if TRACES and is_tracked(values):
        remedy = "pass lw.asarray(...) of its arrays, or take the gradient with that library"
        Rules.load().refuse("This gives a tracked value to an operation of another library", remedy)


def plain_number(value: object) -> Number:
    return value._value if isinstance(value, TrackedNumber) else value
