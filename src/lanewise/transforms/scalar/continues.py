"""Moves the selects that a `continue` leaves at the end of a loop into the branches before them.

A pass that skips those branches then does no work for its variables.
"""

from lanewise.ir import BOOL, Block, Function, Op, Undefined, Value, const
from lanewise.ir.algebra import operands

from .simplify import Simplifier

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "le", "le": "lt"}


def sink_selects(function: Function) -> Function:
    if not any(_choice(op, loop.blocks[0], loop.blocks[0]) for loop in _loops(function) for op in loop.blocks[0].ops):
        return function
    own = Simplifier(function).run()
    for loop in _loops(own):
        _sink(loop.blocks[0], loop.blocks[0])
    return Simplifier(own).run()


def _loops(function: Function) -> list[Op]:
    return [op for op in function.body.walk() if op.code == "loop"]


def _sink(block: Block, body: Block) -> None:
    """In place."""
    changed: dict[Op, None] = {}
    for select in block.ops:
        if found := _choice(select, block, body):
            branch, flags = found
            for side, flag in zip(branch.blocks, flags, strict=True):
                own = (side.yields[branch.results.index(arg)] if arg.op is branch else arg for arg in select.args[1:])
                side.ops.append(Op("select", [flag, *own], [select.result.type], None, select.site))
                side.yields.append(side.ops[-1].result)
            branch.results.append(Value(select.result.type, branch, select.result.name))
            select.args[1:], changed[branch] = [branch.results[-1]] * 2, None
    for branch in changed:
        for side in branch.blocks:
            _sink(side, body)


def _choice(select: Op, block: Block, body: Block) -> tuple[Op, list[Value]] | None:
    """The branch whose result it prefers to a variable of the loop, and its condition on each side of that."""
    if select.code != "select":
        return None
    condition, *choices = select.args
    for kept, new in (choices, choices[::-1]):
        branch = new.op
        if kept in body.params and branch is not None and branch.code == "if" and branch in block.ops:
            if any(isinstance(side.yields[branch.results.index(new)], Undefined) for side in branch.blocks):
                flags = _on_each_side(condition, branch)
                return (branch, flags) if flags else None
    return None


def _on_each_side(condition: Value, branch: Op) -> list[Value] | None:
    if condition.op is branch:
        return [side.yields[branch.results.index(condition)] for side in branch.blocks]
    if condition is branch.args[0] or _is_opposite(branch.args[0], condition):
        return [const(BOOL, (condition is branch.args[0]) == truth) for truth in (True, False)]
    return None


def _is_opposite(a: Value, b: Value) -> bool:
    if operands(a, "not") == [b] or operands(b, "not") == [a]:
        return True
    op = a.op
    if op is None or op.code not in _OPPOSITES:
        return False
    if op.code in ("eq", "ne"):
        return operands(b, _OPPOSITES[op.code]) in (op.args, op.args[::-1])
    return op.args[0].type.is_integer and operands(b, _OPPOSITES[op.code]) == op.args[::-1]
