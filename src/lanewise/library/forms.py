"""Refuses what a function returns if no array can hold it."""

from collections.abc import Callable
from typing import cast

from lanewise.errors import CompileError
from lanewise.ir.forms import Form, Group, Leaf, Unfit, ends_of


def fit_form(form: Form, function: Callable[..., object], wanted: str) -> Leaf | Group:
    for end in ends_of(form):
        if isinstance(end, Unfit):
            code = function.__code__
            raise CompileError(
                f"{function.__name__} returns {end.description}, and {wanted} numbers, arrays, and tuples of them: "
                f'return such a value on every path.\n  File "{code.co_filename}", line {code.co_firstlineno}',
                code.co_filename,
                code.co_firstlineno,
            )
    return cast(Leaf | Group, form)
