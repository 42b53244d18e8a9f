"""Finds the syntax tree of a live function, and makes sure that the source has not changed since it was loaded."""

import __future__

import ast
import bisect
import contextlib
import copy
import dis
import functools
import importlib.util
import io
import linecache
import os
import re
import sysconfig
import warnings
import zipimport
from collections.abc import Iterator
from types import CodeType, FunctionType

from lanewise.frontend.refusals import Refusal

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_FUTURE_ANNOTATIONS = __future__.annotations.compiler_flag
_MOST_SYNTAX_ERRORS = 20
_NAME_ACCESSES = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
_NAME_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name"}
_OPERATORS = ("BINARY_OP", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "UNARY_")


def is_library(function: FunctionType) -> bool:
    """Whether this is Lanewise's own code, which gets no checks, warnings or sites of its own."""
    return str(function.__globals__.get("__name__")).startswith(("lanewise.language.", "lanewise.library.kernels."))


def definition_of(function: FunctionType) -> Definition:
    """The function's `def` or `lambda`, with its file's line numbers. The tree is shared: copy it to change it."""
    code = function.__code__
    filename, has_source = code.co_filename, False
    for _ in range(2):
        text = _text_of(function)
        has_source |= bool(text)
        found = _locate(code, filename, text, is_library(function))
        if found is not None:
            return found
        linecache.checkcache(filename)
    if has_source and filename != "<string>":
        raise Refusal(
            f"The source of {function.__name__} has changed since it was loaded: reload its module, or restart Python."
        )
    if filename.startswith("<") or "__file__" not in function.__globals__:
        problem = "has none (as with `python -c`, `exec` or a bare prompt): define it in a file or a notebook cell"
    elif str(function.__globals__["__file__"]).endswith(".pyc"):
        problem = f"has none, since its module is only a .pyc file: install {os.path.basename(filename)} too"
    else:
        problem = f"has none, since {filename} cannot be read: put that file back"
    raise Refusal(f"Lanewise compiles source code, and {function.__name__} {problem}.")


@functools.lru_cache(maxsize=256)
def is_foreign_file(filename: str) -> bool:
    """Whether it belongs to Python or to an installed package, and says nothing of Lanewise."""
    folders = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
    is_installed = filename.startswith(folders) or f"{os.sep}site-packages{os.sep}" in filename
    return is_installed and "lanewise" not in filename + "".join(linecache.getlines(filename))


def _text_of(function: FunctionType) -> str:
    filename, namespace = function.__code__.co_filename, function.__globals__
    loader = namespace.get("__loader__")
    if isinstance(loader, zipimport.zipimporter) and len(linecache.cache.get(filename, ())) < 4:
        # Its own `get_source` knows no encoding but UTF-8, and keeps a byte order mark.
        with contextlib.suppress(OSError):
            text = importlib.util.decode_source(loader.get_data(filename))
            linecache.cache[filename] = len(text), None, io.StringIO(text).readlines(), filename
    if filename == "<dynamic-code>":  # What cloudpickle calls the file of a function that it has copied.
        filename = str(namespace.get("__file__"))
    return "".join(linecache.getlines(filename, namespace))


@functools.lru_cache(maxsize=2048)
def _locate(code: CodeType, filename: str, text: str, trusted: bool) -> Definition | None:
    return next(filter(None, (_find(code, module, trusted) for module in _parse(text))), None)


def _find(code: CodeType, module: ast.Module, trusted: bool) -> Definition | None:
    line = code.co_firstlineno
    # The statement at the function's line comes first; the others serve if lines were added above it.
    statements = sorted(module.body, key=lambda node: not _first_line(node) <= line <= (node.end_lineno or 0))
    for statement in statements:
        if trusted and isinstance(statement, ast.FunctionDef) and statement.name == code.co_name:
            return statement
        nodes = [node for node in _definitions(statement) if getattr(node, "name", "<lambda>") == code.co_name]
        if not nodes:
            continue
        for context in _contexts(module, statement):
            compiled = [inner for inner in _compile(context, code) if inner.co_name == code.co_name]
            for candidate in sorted(compiled, key=lambda inner: inner.co_firstlineno != line):
                node = _node_of(candidate, nodes)
                if node is not None and _same_code(code, candidate, node):
                    return _mangled(node, statement)
    return None


def _mangled(node: Definition, statement: ast.stmt) -> Definition:
    """Inside `class Ray`, Python reads the name `__step` as `_Ray__step`."""
    classes = [outer for outer in ast.walk(statement) if isinstance(outer, ast.ClassDef) and node in ast.walk(outer)]
    owner = classes[-1].name.lstrip("_") if classes else ""
    if not owner:
        return node
    node = copy.deepcopy(node)
    for inner in ast.walk(node):
        field = _NAME_FIELDS.get(type(inner), "")
        name = getattr(inner, field, "")
        if name.startswith("__") and not name.endswith("__") and inner is not node:
            setattr(inner, field, f"_{owner}{name}")
    return node


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> tuple[ast.Module, ...]:
    """The file; or, if a syntax error has been added to it since, what is above that and what is around it."""
    lines = text.split("\n")
    if isinstance(whole := _parse_lines(lines), ast.Module):
        return (whole,)
    starts = [place for place, line in enumerate(lines) if re.match(r"(?!else|elif|except|finally)[\w@]", line)]
    found = []
    for keeps_rest in (False, True):
        kept = list(lines)
        outcome: ast.Module | int = whole
        for _ in range(_MOST_SYNTAX_ERRORS):
            if isinstance(outcome, ast.Module):
                found.append(outcome)
                break
            if keeps_rest:
                after = bisect.bisect(starts, outcome)
                first, end = starts[after - 1] if after else 0, starts[after] if after < len(starts) else len(lines)
                kept[first:end] = [""] * (end - first)
            else:
                del kept[min(outcome, len(kept) - 1) :]
            outcome = _parse_lines(kept)
    return tuple(found)


def _parse_lines(lines: list[str]) -> ast.Module | int:
    """The tree, or the index of the line with an error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n".join(lines))
    except (SyntaxError, ValueError) as error:
        return (getattr(error, "lineno", None) or len(lines)) - 1


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _definitions(statement: ast.stmt) -> Iterator[Definition]:
    return (node for node in ast.walk(statement) if isinstance(node, Definition))


def _contexts(module: ast.Module, statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """Imports change how calls are compiled. A file is compiled whole, and a notebook one statement at a time."""
    yield [*(node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)), statement]
    yield [statement]
    yield module.body


def _compile(statements: list[ast.stmt], like: CodeType) -> Iterator[CodeType]:
    flags = like.co_flags & _FUTURE_ANNOTATIONS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    # Python drops what follows `assert False`, but not once pytest has rewritten it. Level 1 drops the assertion.
    for level in (-1, 1) if _has_rewritten_assertions(like) else (-1,):
        try:
            with warnings.catch_warnings(action="ignore"):
                pending = [compile(ast.Module(statements, []), like.co_filename, "exec", flags, True, level)]
        except SyntaxError:
            return
        while pending:
            code = pending.pop()
            pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
            yield code


def _node_of(code: CodeType, nodes: list[Definition]) -> Definition | None:
    """Several lambdas may share a line: the right one is the smallest that holds every instruction."""
    nodes = [node for node in nodes if _first_line(node) == code.co_firstlineno]
    if len(nodes) < 2:
        return nodes[0] if nodes else None
    spans = [((top, left), (bottom, right)) for top, bottom, left, right in code.co_positions() if bottom and right]
    if not spans:
        for node in nodes:  # Python 3.12 gives no columns to a lambda that only returns a constant.
            if isinstance(node, ast.Lambda) and any(
                _same_code(code, fresh, node) for fresh in _constant_lambda(node, code)
            ):
                return node
        raise Refusal("Python has no columns to tell this line's lambdas apart: put each on a line of its own.")
    holders = []
    for node in nodes:
        body = node.body if isinstance(node, ast.Lambda) else node
        start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
        if all(start <= first and last <= end for first, last in spans):
            holders.append(node)
    return holders[-1] if holders else None


def _constant_lambda(node: ast.Lambda, like: CodeType) -> Iterator[CodeType]:
    if not any(isinstance(part, ast.Name | ast.Lambda) for part in ast.walk(node.body)):
        yield from _compile([ast.copy_location(ast.Expr(node), node)], like)


def _same_code(live: CodeType, fresh: CodeType, node: Definition) -> bool:
    if _exact_outline(live) == _exact_outline(fresh):
        return True
    if not _has_rewritten_assertions(live):
        return False
    # pytest has rewritten the assertions, so only the other lines can be compared.
    skipped = {
        line - fresh.co_firstlineno
        for statement in ast.walk(node)
        if isinstance(statement, ast.Assert)
        for line in range(statement.lineno, (statement.end_lineno or 0) + 1)
    }
    return _loose_outline(live, skipped, live.co_firstlineno) == _loose_outline(fresh, skipped, fresh.co_firstlineno)


def _has_rewritten_assertions(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return "@pytest_ar" in code.co_names or any(map(_has_rewritten_assertions, inner))


def _exact_outline(code: CodeType) -> object:
    constants = [_exact_outline(value) if isinstance(value, CodeType) else repr(value) for value in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


def _loose_outline(code: CodeType, skipped: set[int], origin: int) -> list[object]:
    """The parameters, and the set of names, constants and operators at each place."""
    marks: set[tuple[int, object]] = set()
    inner = []
    for instruction in dis.get_instructions(code):
        name, value, place = instruction.opname, instruction.argval, instruction.positions
        if place is None or place.lineno is None or place.lineno - origin in skipped:
            continue
        if isinstance(value, CodeType):
            inner.append(_loose_outline(value, skipped, origin))
        elif name.startswith(_NAME_ACCESSES) or name == "STORE_FAST_LOAD_FAST":
            marks.update((place.lineno - origin, part) for part in (value if isinstance(value, tuple) else (value,)))
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST") and value is not None:
            marks.add((place.lineno - origin, (place.col_offset, repr(value))))
        elif name.startswith(_OPERATORS):
            marks.add((place.lineno - origin, (place.col_offset, place.end_col_offset, name, value)))
    return [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], marks, inner]
