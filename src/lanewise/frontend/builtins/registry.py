"""Which handler compiles a call of which Python object."""

from collections.abc import Callable
from typing import TypeVar

from lanewise.frontend.values.classes import Term

_Handler = TypeVar("_Handler", bound=Callable[..., Term])

BUILTINS: dict[int, Callable[..., Term]] = {}
"""By the object's id, since not all callees can be hashed. A handler takes the context, then the call's arguments.

One that serves several functions is a `functools.partial`, whose own arguments come before the context.
"""


def compiles(*functions: Term) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        BUILTINS.update((id(function), handler) for function in functions)
        return handler

    return register
