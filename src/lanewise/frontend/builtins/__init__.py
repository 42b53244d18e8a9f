"""The functions that the compiler supplies. A new one is a row in a table, or a function marked with `compiles`."""

from collections.abc import Callable

from lanewise.frontend.values.classes import Term, Variables

from . import (  # noqa: F401 - each registers its own
    array_functions,
    arrays,
    atomics,
    collectives,
    containers,
    extremes,
    folds,
    iterators,
    math_module,
    numbers,
    operator_module,
    scalar_functions,
    ufuncs,
    work_items,
)
from .classes import class_handler
from .derivatives import derivative_handler
from .numba_functions import numba_handler
from .registry import BUILTINS
from .scipy_special import special_handler


def handler_for(callee: Term, args: tuple[Term, ...], keywords: Variables) -> Callable[..., Term] | None:
    """It takes the context, then the call's arguments."""
    return (
        arrays.array_form(callee, args, keywords)
        or BUILTINS.get(id(callee))
        or array_functions.ufunc_method_handler(callee)
        or class_handler(callee)
        or special_handler(callee)
        or derivative_handler(callee)
        or numba_handler(callee)
    )
