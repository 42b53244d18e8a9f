"""Numbers of which a framework's trace knows only the type."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from lanewise.runtime.binding.sizes import launch_axes
from lanewise.targets.call import Axes

_Value = TypeVar("_Value")

SYMBOLS: dict[type, Callable[[Any], object]] = {}
"""For each such class, what gives some number of a symbol's type. Each framework adds its own."""


def symbolic_axes(size: object) -> Axes:
    """Like `launch_axes`. The launch will check the symbols among them."""
    axes = tuple(size) if isinstance(size, tuple | list) else (size,)
    if not any(type(axis) in SYMBOLS for axis in axes):
        return launch_axes(size)
    launch_axes(example_for(axes))
    return cast(Axes, axes)


def example_for(value: _Value) -> _Value:
    """With some number in place of each symbol."""
    return _replaced(value, lambda symbol: SYMBOLS[type(symbol)](symbol))


def constant_for(value: _Value) -> _Value:
    """With each symbol's present value, on which the trace depends from now on."""
    return _replaced(value, lambda symbol: type(example_for(symbol))(symbol))


def _replaced(value: _Value, replace: Callable[[Any], object]) -> _Value:
    if type(value) in SYMBOLS:
        return cast(_Value, replace(value))
    if isinstance(value, tuple):
        items = tuple(_replaced(item, replace) for item in value)
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return cast(_Value, value._make(items) if hasattr(value, "_make") else items)
    return value
