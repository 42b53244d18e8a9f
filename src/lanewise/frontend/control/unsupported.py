"""The syntax and the functions that kernels lack, and what to write instead."""

import ast
import sys
from typing import NoReturn

import numpy as np

from lanewise.frontend.builtins.array_functions import name_in_numpy
from lanewise.frontend.builtins.array_remedies import remedy_for
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Term, describe, with_article

_REMEDIES: dict[tuple[type[ast.AST], ...], str] = {
    (ast.Set, ast.SetComp): "sets: use a tuple",
    (ast.Yield, ast.YieldFrom): "`yield` inside an expression: make it a statement of its own",
    (ast.Await, ast.AsyncFunctionDef, ast.AsyncFor, ast.AsyncWith): "`async` or `await`: use a plain `def`",
    (ast.Try, ast.TryStar): "`try`: test for the problem with `if`, or catch the error around the launch",
    (ast.With,): "`with`: move it around the launch",
    (ast.Import, ast.ImportFrom): "`import`: move it to the top of the file",
    (ast.ClassDef,): "`class` statements: define the class outside the kernel",
    (ast.Global,): "`global`: a global is a constant, so store the result in an array argument",
    (ast.Nonlocal,): "`nonlocal`: return the new value, or keep it in an lw.private_array",
    (ast.Delete,): "`del`: remove it",
}


def refuse_syntax(cx: Context, node: ast.expr | ast.stmt) -> NoReturn:
    cx.at(node)
    remedy = next((text for kinds, text in _REMEDIES.items() if isinstance(node, kinds)), None)
    raise Refusal(f"Kernels have no {remedy or 'such syntax: move it out of the kernel'}.")


def why_not_callable(cx: Context, callee: Term) -> str:
    if not callable(callee):
        return f"This calls {describe(callee)}, which is not a function: check the name."
    owner = getattr(callee, "__self__", None)
    module = str(getattr(callee, "__module__", None) or type(callee if owner is None else owner).__module__)
    package = module.partition(".")[0].strip("_")
    name = title = str(getattr(callee, "__name__", type(callee).__name__))
    if isinstance(cx.node, ast.Call) and cx.memo.get(("callee", cx.node)) is callee:
        title = ast.unparse(cx.node.func)
    if "random" in module.split("."):
        return "A kernel has no generator with a state: use lw.random.uniform(seed, index) or lw.random.normal."
    if isinstance(callee, type) and package not in (*sys.stdlib_module_names, "numpy"):
        return f"A kernel cannot make {with_article(name)}: make its class a NamedTuple or a frozen dataclass."
    if name == "__getitem__":
        return f"A kernel cannot index this object of {package}: pass its numbers as an array argument."
    advice = "call it before the launch, or write it as a helper"
    if isinstance(callee, np.vectorize):
        advice = "call the plain function that np.vectorize was given"
    elif package == "numpy":
        advice = remedy_for(name_in_numpy(callee)) or advice
    elif package == "numba" and str(callee) in np.sctypeDict:
        advice = f"cast with np.{callee}"
    return f"`{title}` is not available in kernels: {advice}."
