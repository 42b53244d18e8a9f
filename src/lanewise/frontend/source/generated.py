"""Gives generated code a source that the front end can read."""

import hashlib
import io
import linecache
from collections.abc import Mapping
from typing import Any

from lanewise.errors import ArgumentTypeError


def define(text: str, names: Mapping[str, object] | None = None) -> dict[str, Any]:
    """Runs `text` as a module that starts with a copy of `names`, and gives its namespace."""
    if not isinstance(text, str):
        raise ArgumentTypeError(f"text is a {type(text).__name__}, but must be a str: for a file, read it first.")
    if not isinstance(names, Mapping | None):
        raise ArgumentTypeError(f"names is a {type(names).__name__}, but must be a dict, such as {{'np': np}}.")
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
    source = "".join(lines)
    filename = f"<lw.define {hashlib.sha256(source.encode(errors='replace')).hexdigest()[:12]}>"
    linecache.cache[filename] = len(source), None, lines, filename  # With no time of change, it is never dropped.
    namespace = {"__name__": "__main__", **(names or {})}
    exec(compile(source, filename, "exec", dont_inherit=True), namespace)
    return namespace
