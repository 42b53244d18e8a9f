"""How translation stops, and the `CompileError` that the user sees."""

import linecache
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lanewise.errors import CompileError
from lanewise.ir import Site

_Result = TypeVar("_Result")

_CALLERS_SHOWN = 12


class Refusal(Exception):
    """The construct at the current site is outside the language. The translator adds the place."""


class NeedsLengths(CompileError):
    """A refusal that may not stand if the signature has the lengths of these axes of arguments."""

    def __init__(self, error: CompileError, axes: set[tuple[str, int]]) -> None:
        super().__init__(str(error))
        self.error, self.axes = error, axes


class Unreachable(Exception):
    """The expression at hand never gives a value: every path through it raises, or loops for ever."""


def fold(function: Callable[..., _Result], *args: object, **keywords: object) -> _Result:
    """Runs one of Python's or NumPy's own functions on constants."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **keywords)
    except (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise Refusal(f"Python raises {type(error).__name__} here ({error}): correct the constants.") from None


def compile_error(problem: str, site: Site) -> CompileError:
    lines = [problem, *_quote(site, "File")]
    callers = []
    caller = site.caller
    while caller is not None:
        callers.append(caller)
        caller = caller.caller
    for caller in callers[:_CALLERS_SHOWN]:
        lines += _quote(caller, "called from")
    if len(callers) > _CALLERS_SHOWN:
        lines.append(f"  and {len(callers) - _CALLERS_SHOWN} more calls")
    return CompileError("\n".join(lines), site.filename, site.lineno)


def _quote(site: Site, lead: str) -> list[str]:
    heading = f'  {lead} "{site.filename}", line {site.lineno}, in {site.function}'
    line = linecache.getline(site.filename, site.lineno).rstrip()
    if not line:
        return [heading]
    before = line.encode()[: site.column].decode(errors="ignore").lstrip()  # Columns count bytes.
    return [heading, f"    {line.lstrip().expandtabs()}", f"    {' ' * len(before.expandtabs())}^"]
