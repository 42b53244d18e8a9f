"""Numbers of which a framework's trace knows only the type."""

from collections.abc import Callable
from typing import Any

from lanewise.runtime.binding.sizes import launch_axes
from lanewise.targets.call import Axes

SYMBOLS: dict[type, Callable[[Any], Any]] = {}
"""For each such class, what gives some number of a symbol's type. Each framework adds its own."""


def symbolic_axes(size: Any) -> Axes:
    """Like `launch_axes`. The launch will check the symbols among them."""
    axes = tuple(size) if isinstance(size, tuple | list) else (size,)
    if not any(type(axis) in SYMBOLS for axis in axes):
        return launch_axes(size)
    launch_axes(example_for(axes))
    return axes


def example_for(value: Any) -> Any:
    """With some number in place of each symbol."""
    return _replaced(value, lambda symbol: SYMBOLS[type(symbol)](symbol))


def constant_for(value: Any) -> Any:
    """With each symbol's present value, on which the trace depends from now on."""
    return _replaced(value, lambda symbol: type(example_for(symbol))(symbol))


def _replaced(value: Any, replace: Callable[[Any], object]) -> Any:
    if type(value) in SYMBOLS:
        return replace(value)
    if isinstance(value, tuple):
        items = tuple(_replaced(item, replace) for item in value)
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return value._make(items) if hasattr(value, "_make") else items
    return value
