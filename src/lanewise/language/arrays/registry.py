"""Which function of this package stands for which of NumPy's.

Each has NumPy's names for the parameters that it supports, and any other is refused. A parameter that is annotated
`Const` takes only constants. To refuse more, raise `CompileError`; any other exception is a fault at run time.
"""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

from lanewise.language.hints import Number

Function: TypeAlias = Callable[..., Number]
_Function = TypeVar("_Function", bound=Function)

FUNCTIONS: dict[object, Function] = {}
METHODS: dict[str, Function] = {}
PROPERTIES: dict[str, Function] = {}


def implements(*functions: object, method: str = "", attribute: str = "") -> Callable[[_Function], _Function]:
    """A method or an attribute gets its array as the first argument."""

    def register(own: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(functions, own))
        if method:
            METHODS[method] = own
        if attribute:
            PROPERTIES[attribute] = own
        return own

    return register
