"""Checks the invariants of the IR. A failure is a bug in Lanewise, never in the user's kernel.

1. A value is defined once, before its uses, in the block that uses it or one around it.
2. Arguments, results and the attribute have the count and types that `operations.py` gives.
3. Both blocks of an `if` yield its result types, and a loop's block yields its parameters' types.
4. A `break_if` stands directly in a loop's block, and gives that loop's result types.
5. Nothing writes a table, and only group kernels use local memory, local ids and synchronisation.
"""

from collections.abc import Sequence

from .messages import MAX_REPORTED_VALUES
from .nodes import Block, Const, Function, Op, Space, Undefined, Value
from .operations import ATOMIC_KINDS, OPERATIONS, SYNCHRONISES
from .types import BOOL, F32, I32, I64, U16, U32, Type

_GROUP_IDS = ("group_id", "local_id", "local_index")


class InvalidIR(AssertionError):
    pass


def verify(function: Function, after: str = "parsing") -> None:
    try:
        _verify_block(function, function.body, None, set(), set())
    except AssertionError as error:
        raise InvalidIR(f"After {after}: {error}") from None


def _verify_block(function: Function, block: Block, owner: Op | None, visible: set[Value], seen: set[Value]) -> None:
    def define(values: Sequence[Value]) -> None:
        if seen.intersection(values):
            raise InvalidIR("a value is defined twice")
        seen.update(values)
        visible.update(values)

    def use(values: Sequence[Value], user: str) -> None:
        if not all(value in visible or isinstance(value, Const | Undefined) for value in values):
            raise InvalidIR(f"{user} uses a value that is not visible")

    define(block.params)
    for op in block.ops:
        place = f"`{op.code}` of line {op.site.lineno}"
        use(op.args, place)
        if OPERATIONS[op.code].arity not in (None, len(op.args)) or not _is_well_typed(op, owner):
            raise InvalidIR(f"{place} has wrong types: {_types(op.args)} -> {_types(op.results)}")
        if (op.has(SYNCHRONISES) or op.code in _GROUP_IDS) and function.group_size is None:
            raise InvalidIR(f"{place} is outside a group kernel")
        for inner in op.blocks:
            _verify_block(function, inner, op, visible, seen)
        define(op.results)
    use(block.yields, "a yield")
    visible.difference_update(block.params, *(op.results for op in block.ops))


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _is_well_typed(op: Op, owner: Op | None) -> bool:
    args, results = _types(op.args), _types(op.results)
    operation = OPERATIONS[op.code]
    if operation.attribute:
        getattr(op, operation.attribute)  # The property asserts the attribute's type.
    elif op.attr is not None:
        return False
    if operation.operands:
        type = args[0]
        kind = "f" if type.is_float else "i" if type.is_integer else "b"
        return kind in operation.operands and set(args) == {type} and results == [BOOL if operation.compares else type]
    match op.code:
        case "slot":
            return len(results) == 1
        case "global_id" | "group_id" | "local_id" | "local_index":
            return results in ([I32], [I64])
        case "select":
            return args == [BOOL, results[0], results[0]]
        case "cast":
            return results[0] is not BOOL
        case "bitcast":
            return args[0].bits == results[0].bits and args[0].is_float != results[0].is_float
        case "from_half":
            return (args, results) == ([U16], [F32])
        case "to_half":
            return (args, results) == ([F32], [U16])
        case "element":
            return args == [I64] * op.buffer.ndim and results == [I64]
        case "call":
            body = op.callee.routine.body
            return args == _types(body.params) and results == [body.yields[op.callee.result].type]
        case "load":
            return args[0].is_signed and results == [op.buffer.type]
        case "store":
            return args[0].is_signed and args[1] is op.buffer.type and op.buffer.space is not Space.TABLE
        case "atomic":
            values = [op.buffer.type] * {"load": 0, "compare_exchange": 2}.get(op.atomic.kind, 1)
            return op.atomic.kind in ATOMIC_KINDS and args[1:] == values and results == [op.buffer.type]
        case "update":
            block = op.blocks[0]
            is_pure = all(inner.is_pure for inner in block.ops)
            return is_pure and _types(block.params) == _types(block.yields) == [op.buffer.type] and not results
        case "map":
            (block,) = op.blocks
            has_indexes = _types(block.params) == results[1:] and set(args + results) == {I64}
            return has_indexes and set(_types(block.yields)) <= {op.buffer.type}
        case "each":
            return args == _types(op.blocks[0].params) == [I64] * len(args) and not results
        case "fold":
            element, pair = op.blocks
            is_closed = _types(element.yields) == _types(pair.yields) == results and _types(pair.params) == results * 2
            return is_closed and args == [I64, *results] and _types(element.params) == [I64]
        case "by_value" | "followed" | "pushed" | "watch" | "sweeping":
            return results == [BOOL]
        case "source":
            return args[:2] == [BOOL, I64] and results == args[2:]
        case "clear":
            return op.buffer.space is Space.PRIVATE
        case "check":
            return args[0] is BOOL and len(args) - 1 <= MAX_REPORTED_VALUES
        case "print":
            return len(args) <= MAX_REPORTED_VALUES
        case "any":
            return args == results == [BOOL]
        case "leader":
            return results == args
        case "least":
            return results == args == [I64]
        case "lanes_with":
            return (args, results) == ([BOOL], [I64])
        case "few_runs":
            return results == [BOOL]
        case "ballot":
            return (args, results) == ([BOOL], [U32])
        case "shuffle":
            return results == args[:1] and args[1] is I32
        case "if":
            return args == [BOOL] and [_types(block.yields) for block in op.blocks] == [results, results]
        case "loop":
            return args == _types(op.blocks[0].params) == _types(op.blocks[0].yields)
        case "break_if":
            return owner is not None and owner.code == "loop" and args == [BOOL, *_types(owner.results)]
    return not results
