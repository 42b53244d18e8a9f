"""How translation stops, and the `CompileError` that the user sees."""

import linecache

from lanewise.errors import CompileError
from lanewise.ir import Site

_CALLERS_SHOWN = 12


class Refusal(Exception):
    """The construct at the current site is outside the language. The translator adds the place."""


class Unreachable(Exception):
    """The expression at hand never gives a value: every path through it raises, or loops for ever."""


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
