"""Any change of one cell as an indivisible step, by a loop around `compare_exchange`."""

from collections.abc import Callable

from .builder import Builder
from .nodes import Atomic, Block, Buffer, Value
from .types import integer_type


def has_same_bits(builder: Builder, a: Value, b: Value) -> Value:
    if a.type.is_float:
        a, b = (builder.pure("bitcast", value, type=integer_type(value.type.bits, signed=False)) for value in (a, b))
    return builder.pure("eq", a, b)


def swap(builder: Builder, buffer: Buffer, offset: Value, change: Callable[[Value], Value]) -> Value:
    """Gives the old value. `change` emits pure operations."""
    type = buffer.type
    first, old = builder.emit("atomic", [offset], [type], Atomic(buffer, "load")).result, Value(type)
    with builder.inside(Block([old])) as attempt:
        new = change(old)
        builder.emit("break_if", [has_same_bits(builder, old, new), old])
        seen = builder.emit("atomic", [offset, old, new], [type], Atomic(buffer, "compare_exchange")).result
        builder.emit("break_if", [has_same_bits(builder, old, seen), old])
        attempt.yields = [seen]
    return builder.loop([first], attempt, [type])[0]
