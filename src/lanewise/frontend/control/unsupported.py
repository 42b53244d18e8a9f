"""The syntax and the functions that kernels lack, and what to write instead."""

import ast
import sys
from typing import Any, NoReturn

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import describe, with_article

_REMEDIES: dict[tuple[type[ast.AST], ...], str] = {
    (ast.List,): "lists: use a tuple, or lw.private_array for values that change",
    (ast.ListComp,): "list comprehensions: use tuple(... for ...), or a loop over an lw.private_array",
    (ast.Dict, ast.DictComp): "dicts: use a NamedTuple, or a tuple as a table",
    (ast.Set, ast.SetComp): "sets: use a tuple",
    (ast.Yield, ast.YieldFrom): "`yield`: return a tuple",
    (ast.Await, ast.AsyncFunctionDef, ast.AsyncFor, ast.AsyncWith): "`async` or `await`: use a plain `def`",
    (ast.Try, ast.TryStar): "`try`: test for the problem with `if`, or catch the error around the launch",
    (ast.With,): "`with`: move it around the launch",
    (ast.Import, ast.ImportFrom): "`import`: move it to the top of the file",
    (ast.ClassDef,): "`class` statements: define the class outside the kernel",
    (ast.Global,): "`global`: a global is a constant, so store the result in an array argument",
    (ast.Nonlocal,): "`nonlocal`: return the new value, or keep it in an lw.private_array",
    (ast.Delete,): "`del`: remove it",
    (ast.Match,): "`match`: use `if` and `elif`",
}


def refuse_syntax(cx: Context, node: ast.expr | ast.stmt) -> NoReturn:
    cx.at(node)
    remedy = next((text for kinds, text in _REMEDIES.items() if isinstance(node, kinds)), None)
    raise Refusal(f"Kernels have no {remedy or 'such syntax: move it out of the kernel'}.")


def why_not_callable(callee: Any) -> str:
    if not callable(callee):
        return f"This calls {describe(callee)}, which is not a function: check the name."
    owner = getattr(callee, "__self__", None)
    module = str(getattr(callee, "__module__", None) or type(callee if owner is None else owner).__module__)
    package, name = module.partition(".")[0].strip("_"), getattr(callee, "__name__", type(callee).__name__)
    title = name if package in ("builtins", "main") else f"{'np' if package == 'numpy' else package}.{name}"
    if "random" in module.split("."):
        return "A kernel has no generator with a state: use lw.random.uniform(seed, index) or lw.random.normal."
    if name in ("array", "empty", "empty_like", "full", "list", "ones", "zeros", "zeros_like"):
        return f"A kernel cannot allocate with `{title}`: use lw.private_array, or pass the array as an argument."
    if isinstance(callee, type) and package not in sys.stdlib_module_names:
        return f"A kernel cannot make {with_article(name)}: make its class a NamedTuple or a frozen dataclass."
    advice = (
        f"use Python's own {name}()" if package == "numpy" and name in ("sum", "min", "max", "any", "all") else None
    )
    return f"`{title}` is not available in kernels: {advice or 'call it before the launch, or write it as a helper'}."
