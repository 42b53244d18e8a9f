"""Exceptions that a kernel makes and raises. The host makes the real one, from the numbers that the device reports."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

from lanewise.errors import CompileError, kernel_error
from lanewise.frontend.context import FALSE, Context
from lanewise.frontend.refusals import Refusal, Unreachable, fold
from lanewise.ir import Fault, Field, Message, Value

from .classes import Record, Scalar, Term, Transient, Variables, describe, is_list, is_plain, sequence_items
from .text import Text

_Maker = Callable[[Iterator[int]], object]
"""Makes one argument, and takes the words that it needs."""


@dataclass(eq=False)
class Unraised(Transient):
    kind: type[BaseException]
    args: tuple[Term, ...]
    keywords: Variables

    description = "an exception"


def raise_exception(cx: Context, error: Term) -> NoReturn:
    if isinstance(error, type) and issubclass(error, BaseException):
        error = Unraised(error, (), {})
    if isinstance(error, BaseException):
        raise Refusal(f"This exception was made outside the kernel: make it here, as {type(error).__name__}(...).")
    if type(error) is not Unraised or not issubclass(error.kind, Exception):
        title = error.kind.__name__ if type(error) is Unraised else describe(error)
        raise Refusal(f'A kernel raises only a subclass of Exception, not {title}: use, say, ValueError("message").')
    is_numpys = cx.frame.is_library and cx.frame.function.__module__.startswith("lanewise.language.arrays")
    if cx.frame.is_library and (error.kind is CompileError or not is_numpys):
        raise Refusal(str(error.args[0]))
    fold(kernel_error, error.kind, "", "", 0, ())
    values: list[Value] = []
    shown: list[str | Field] = []
    makers = [_maker(argument, values, shown) for argument in (*error.args, *error.keywords.values())]
    is_message = len(error.args) == len(makers) == 1 and type(error.args[0]) in (str, Text)
    is_all_shown = is_message and (is_numpys or error.kind.__module__ == "builtins")
    make = None if is_all_shown else functools.partial(_make, error.kind, makers, tuple(error.keywords))
    cx.fault(FALSE, Fault(error.kind, Message(tuple(shown)), explicit=True, make=make), values)
    raise Unreachable


def _maker(argument: Term, values: list[Value], shown: list[str | Field]) -> _Maker:
    """Adds to `values` those that the device must report, and to `shown` what the IR's text shows."""
    if type(argument) is Record and argument.source is not None:
        argument = argument.source
    if is_plain(argument):
        shown += [argument] if type(argument) is str else []
        return lambda _: argument
    if type(argument) is Scalar:
        values += argument.parts
        shown.append(field := Field(argument.kind))
        return field.read
    if type(argument) is Text:
        values += argument.values
        shown += argument.parts
        return Message(argument.parts).render
    if type(argument) is not tuple and not is_list(argument):
        raise Refusal(f"An exception cannot carry {describe(argument)} out of a kernel: give it numbers or text.")
    makers = [_maker(item, values, shown) for item in sequence_items(argument) or ()]
    kind = list if is_list(argument) else tuple
    return lambda words: kind(make(words) for make in makers)


def _make(
    kind: type[BaseException], makers: list[_Maker], names: tuple[str, ...], words: Sequence[int]
) -> BaseException:
    remaining = iter(words)
    arguments = [make(remaining) for make in makers]
    count = len(arguments) - len(names)
    try:
        return kind(*arguments[:count], **dict(zip(names, arguments[count:], strict=True)))
    except Exception as error:  # As in Python, that is raised in its place.
        return error
