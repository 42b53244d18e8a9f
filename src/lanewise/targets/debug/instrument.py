"""Recompiles a function so that operators, calls, subscripts and loops go through `Hooks`.

Without this, `int32 // 0` would give 0 and `1 / 0.0` would raise, which no other device does. Names, lines and columns
stay as they are in the user's file, so a debugger shows and steps through that file.
"""

import ast
import copy
import types
from typing import TypeVar, cast

from lanewise.frontend.source.definitions import Definition

HOOKS = "__lanewise__"

_METHODS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Div: "truediv",
    ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip

_Node = TypeVar("_Node", bound=ast.AST)


def instrument(function: types.FunctionType, definition: Definition, hooks: object) -> types.FunctionType:
    """A twin of `function` that shares its globals and closure."""
    original = function.__code__
    node = _Instrumenter().visit(_without_header(definition))
    # An outer function makes the compiler treat the closure's variables, and the hooks, as free.
    outer = ast.parse(f"def outer({', '.join((*original.co_freevars, HOOKS))}): pass")
    cast(ast.FunctionDef, outer.body[0]).body = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
    module = compile(ast.fix_missing_locations(outer), original.co_filename, "exec", dont_inherit=True)
    code = _inner_code(_inner_code(module)).replace(co_name=original.co_name, co_qualname=original.co_qualname)
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[HOOKS] = types.CellType(hooks)
    closure = tuple(cells[name] for name in code.co_freevars)
    twin = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _without_header(definition: Definition) -> Definition:
    """A copy without what ran when the function was defined, and whose name hides no global."""
    node = copy.deepcopy(definition)
    node.args.defaults = []
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.FunctionDef):
        node.name, node.decorator_list = "<twin>", []
        node.type_params = []  # type: ignore[attr-defined, unused-ignore]
    return node


def _inner_code(code: types.CodeType) -> types.CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))


def _hook(name: str, at: ast.AST, *arguments: ast.expr | str) -> ast.Call:
    # An attribute's own position is what CPython reports for a method call, so it gets the whole node's.
    method = _placed(ast.Attribute(_placed(ast.Name(HOOKS, ast.Load()), at), name, ast.Load()), at)
    method.end_lineno, method.end_col_offset = method.lineno, method.col_offset
    values = [ast.Constant(value) if isinstance(value, str) else value for value in arguments]
    return _placed(ast.Call(method, values, []), at)


def _as_subscript(target: ast.expr) -> ast.expr:
    """The only attributes that a kernel sets are fields of structured arrays."""
    if not isinstance(target, ast.Attribute):
        return target
    return _placed(ast.Subscript(target.value, _placed(ast.Constant(target.attr), target), target.ctx), target)


def _placed(node: _Node, at: ast.AST) -> _Node:
    return ast.copy_location(node, at)


class _Instrumenter(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard = node.guard and self.visit(node.guard)  # A pattern can hold no call.
        node.body = list(map(self.visit, node.body))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return _hook("binary", node, _METHODS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return self.generic_visit(node)
        return _hook("unary", node, _METHODS[type(node.op)], self.visit(node.operand))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        target, name = _as_subscript(node.target), _METHODS[type(node.op)]
        if isinstance(target, ast.Subscript):
            element = _hook("element", target, name, self.visit(target.value), self.visit(target.slice))
            return _placed(ast.Expr(_hook("update", target, element, self.visit(node.value))), node)
        if isinstance(target, ast.Name):
            old = _placed(ast.Name(target.id, ast.Load()), target)
            return _placed(ast.Assign([target], _hook("in_place", node, name, old, self.visit(node.value))), node)
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        name = node.value.id if isinstance(node.value, ast.Name) else ast.unparse(node.value)
        self.generic_visit(node)
        node.value = _hook("indexable", node.value, node.value, name)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.ctx, ast.Store):
            stored: ast.AST = self.visit(_as_subscript(node))
            return stored
        self.generic_visit(node)
        return _hook("attribute", node, node.value, node.attr) if isinstance(node.ctx, ast.Load) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _hook("runnable", node.func, node.func)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.iter = _hook("passes", node.iter, node.iter)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, _placed(ast.Expr(_hook("next_pass", node.test)), node.test))
        if node.orelse:
            node.orelse.insert(0, _placed(ast.Expr(_hook("no_more_passes", node.test)), node.test))
        return _placed(ast.With([ast.withitem(_hook("loop", node.test))], [node]), node)
