"""Spells generator expressions and `yield from` as functions with loops and plain `yield`s."""

import ast
import copy
import functools
from typing import TypeVar

Comprehension = ast.GeneratorExp | ast.ListComp | ast.DictComp

_Node = TypeVar("_Node", bound=ast.AST)

SOURCE, _ITEM = "<source>", "<item>"


@functools.lru_cache(maxsize=4096)
def as_generator_function(node: Comprehension) -> ast.FunctionDef:
    """Its parameter `SOURCE` takes the first clause's iterable, which Python evaluates at once."""
    body: ast.stmt = _at(node, ast.Expr(ast.Yield(element_of(node))))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = _at(node, ast.If(test, [body], []))
        source = ast.Name(SOURCE, ast.Load()) if clause is node.generators[0] else clause.iter
        body = _at(node, ast.For(clause.target, source, [body], []))
    parameters = ast.arguments([], [ast.arg(SOURCE)], None, [], [], None, [])
    return _at(node, ast.FunctionDef("<genexpr>", parameters, [body], []))


def element_of(node: Comprehension) -> ast.expr:
    return _at(node, ast.Tuple([node.key, node.value], ast.Load())) if isinstance(node, ast.DictComp) else node.elt


@functools.lru_cache(maxsize=4096)
def with_plain_yields(node: ast.FunctionDef) -> ast.FunctionDef:
    if not any(isinstance(inner, ast.YieldFrom) for inner in ast.walk(node)):
        return node
    plain: ast.FunctionDef = _PlainYields().visit(copy.deepcopy(node))
    return plain


class _PlainYields(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if not isinstance(node.value, ast.YieldFrom):
            return node
        body = ast.Expr(ast.Yield(ast.Name(_ITEM, ast.Load())))
        return _at(node, ast.For(ast.Name(_ITEM, ast.Store()), node.value.value, [body], []))


def _at(place: ast.AST, node: _Node) -> _Node:
    return ast.fix_missing_locations(ast.copy_location(node, place))
