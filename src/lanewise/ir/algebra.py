"""Identities that make an operation cheaper or give it one spelling. None of them changes a bit of any result."""

import math
from collections.abc import Callable

from .builder import Builder
from .nodes import Const, Undefined, Value, const
from .types import BOOL, F32, F64, I64, Number, Type

Rule = Callable[..., Value | None]
RULES: dict[str, Rule] = {}
"""Each takes the builder, the result's type and the arguments, with a constant last if the operation commutes."""


def _rule(*codes: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(codes, rule))
        return rule

    return register


def number(value: Value) -> Number:
    """A constant's number, else None."""
    return value.value if isinstance(value, Const) else None


def operands(value: Value, code: str) -> list[Value]:
    """The arguments of the `code` operation that makes `value`; empty if something else does."""
    return value.op.args if value.op is not None and value.op.code == code else []


def split_constant(value: Value) -> tuple[Value, int]:
    """An integer as `base + constant`."""
    args = operands(value, "add")
    return (args[0], args[1].value) if args and isinstance(args[1], Const) else (value, 0)


def as_extreme(value: Value) -> tuple[str, Value, Value] | None:
    """ "min" or "max" and the two operands, if this is how `np.minimum` or `np.maximum` of floats is spelled."""
    match operands(value, "select"):
        case [is_nan, x, plain] if x.type.is_float and operands(is_nan, "ne") == [_up_to_the_sign_of_zero(x)] * 2:
            match operands(plain, "select"):
                case [test, chosen, y] if chosen is x:
                    pair, compared = [*map(_up_to_the_sign_of_zero, (x, y))], operands(test, "lt")
                    return ("min", x, y) if compared == pair else ("max", x, y) if compared == pair[::-1] else None
    return None


def _plus(b: Builder, value: Value, constant: int) -> Value:
    return b.pure("add", value, const(value.type, constant))


def _is_never_negative_zero(value: Value, depth: int = 6) -> bool:
    op = value.op
    if op is None:
        return isinstance(value, Const) and value is not const(value.type, -0.0)
    if op.code == "add":
        return depth > 0 and any(_is_never_negative_zero(arg, depth - 1) for arg in op.args)
    is_square = op.code == "mul" and op.args[0] is op.args[1]
    return is_square or op.code == "abs" or (op.code == "cast" and not op.args[0].type.is_float)


def _up_to_the_sign_of_zero(value: Value) -> Value:
    """Every sum of floats ends with `+ 0.0`, which many of its uses cannot see."""
    args = operands(value, "add")
    return args[0] if args and value.type.is_float and number(args[1]) == 0 else value


def _add_floats(b: Builder, x: Value, y: Value) -> Value | None:
    if y is const(y.type, 0.0) and _is_never_negative_zero(x):
        return x
    for total, other in ((x, y), (y, x)):
        if (bare := _up_to_the_sign_of_zero(total)) is not total and _is_never_negative_zero(other):
            return b.pure("add", bare, other)
    return None


@_rule("add")
def _add(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if type.is_float:
        return _add_floats(b, x, y)
    if number(y) == 0:
        return x
    base, offset = split_constant(x)
    if isinstance(y, Const):
        return _plus(b, base, offset + y.value) if offset else None
    # Constants float outwards, so that equal addresses look equal and neighbours share a base.
    other, other_offset = split_constant(y)
    if type is I64 and (offset or other_offset):
        return _plus(b, b.pure("add", base, other), offset + other_offset)
    for difference, addend in ((x, y), (y, x)):
        if (args := operands(difference, "sub")) and args[1] is addend:
            return args[0]
    return None


@_rule("sub")
def _sub(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if type.is_float:
        return x if y is const(type, 0.0) else None
    if x is y:
        return const(type, 0)
    if isinstance(y, Const) and (type.is_signed or y.value == 0):
        return _plus(b, x, -y.value)
    (base, offset), (other, other_offset) = split_constant(x), split_constant(y)
    if type is I64 and (offset or other_offset):
        return _plus(b, b.pure("sub", base, other), offset - other_offset)
    if y in (args := operands(x, "add")):
        return args[args[0] is y]
    return None


@_rule("mul")
def _mul(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    factor = number(y)
    if factor == 1:
        return x
    if x is y and (bare := _up_to_the_sign_of_zero(*operands(x, "neg") or [x])) is not x:
        return b.pure("mul", bare, bare)
    if type.is_float or factor is None:
        return None
    if factor == 0:
        return y
    if (args := operands(x, "mul")) and isinstance(args[1], Const):
        return b.pure("mul", args[0], const(type, args[1].value * factor))
    base, offset = split_constant(x)
    return _plus(b, b.pure("mul", base, y), offset * factor) if offset and type is I64 else None


@_rule("div")
def _div(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    fraction, exponent = math.frexp(number(y) or 0.0)
    if abs(fraction) == 0.5 and abs(exponent) < 100:
        return b.pure("mul", x, const(type, 1 / number(y)))
    return None


def _is_power_of_two(value: Value) -> bool:
    return isinstance(value, Const) and value.value > 0 and value.value.bit_count() == 1


@_rule("floordiv")
def _floordiv(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return b.pure("shr", x, const(type, number(y).bit_length() - 1)) if _is_power_of_two(y) else None


@_rule("mod")
def _mod(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return b.pure("and", x, const(type, number(y) - 1)) if _is_power_of_two(y) else None


@_rule("shl", "shr")
def _shift(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return x if number(y) == 0 else None


@_rule("min", "max")
def _extreme(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return x if x is y else None


@_rule("and")
def _and(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if x is y or y is const(type, -1):
        return x
    return y if number(y) == 0 else None


@_rule("or")
def _or(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if x is y or number(y) == 0:
        return x
    if operands(x, "not") == [y] or operands(y, "not") == [x]:
        return const(type, -1)
    return y if y is const(type, -1) else None


@_rule("xor")
def _xor(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if number(y) == 0:
        return x
    return b.pure("not", x) if y is const(type, -1) else None


@_rule("not")
def _not(b: Builder, type: Type, x: Value) -> Value | None:
    op = x.op
    if op is None:
        return None
    if op.code == "not":
        return op.args[0]
    if op.code in ("eq", "ne"):
        return b.pure("ne" if op.code == "eq" else "eq", *op.args)
    if op.code in ("lt", "le") and op.args[0].type.is_integer:
        return b.pure("le" if op.code == "lt" else "lt", op.args[1], op.args[0])
    return None


@_rule("neg")
def _neg(b: Builder, type: Type, x: Value) -> Value | None:
    return args[0] if (args := operands(x, "neg")) else None


def _is_far_from_wrapping(value: Value, depth: int = 4) -> bool:
    op = value.op
    if op is None:
        return isinstance(value, Const) and abs(value.value) < 1 << 32
    if op.code in ("global_id", "local_id", "local_index", "group_id"):
        return True
    if op.code == "cast":
        return op.args[0].type.is_integer and op.args[0].type.bits <= 32
    if op.code == "mul" and abs(number(op.args[1]) or 1 << 32) > 1024:
        return False
    return op.code in ("add", "sub", "mul") and depth > 0 and all(_is_far_from_wrapping(a, depth - 1) for a in op.args)


def _distance(x: Value, y: Value) -> int | None:
    """`y - x`, if it is a known constant and neither side can have wrapped."""
    if x is y and not x.type.is_float:
        return 0
    if x.type is not I64:
        return None
    (base, offset), (other, other_offset) = split_constant(x), split_constant(y)
    known = base is other and max(abs(offset), abs(other_offset)) < 1 << 32 and _is_far_from_wrapping(base)
    return other_offset - offset if known else None


def _compare_floats(b: Builder, code: str, x: Value, y: Value) -> Value | None:
    left, right = map(_up_to_the_sign_of_zero, (x, y))
    return None if left is x and right is y else b.pure(code, left, right)


@_rule("lt")
def _lt(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if x.type.is_float:
        return _compare_floats(b, "lt", x, y)
    return None if (distance := _distance(x, y)) is None else const(BOOL, distance > 0)


@_rule("le")
def _le(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    if x.type.is_float:
        return _compare_floats(b, "le", x, y)
    return None if (distance := _distance(x, y)) is None else const(BOOL, distance >= 0)


@_rule("eq")
def _eq(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    flag = x if x.type is BOOL else next((arg for arg in operands(x, "cast") if arg.type is BOOL), None)
    if flag is not None and number(y) in (0, 1):
        return flag if number(y) else b.pure("not", flag)
    return None if (distance := _distance(x, y)) is None else const(BOOL, distance == 0)


@_rule("ne")
def _ne(b: Builder, type: Type, x: Value, y: Value) -> Value | None:
    return None if (equal := _eq(b, type, x, y)) is None else b.pure("not", equal)


@_rule("select")
def _select(b: Builder, type: Type, condition: Value, x: Value, y: Value) -> Value | None:
    if isinstance(condition, Const):
        return x if condition.value else y
    if x is y or isinstance(y, Undefined):
        return x
    if isinstance(x, Undefined):
        return y
    if args := operands(condition, "not"):
        return b.pure("select", args[0], y, x)
    if type is BOOL:
        if x is condition or isinstance(x, Const):
            return b.pure("and", b.pure("not", condition), y) if number(x) is False else b.pure("or", condition, y)
        if y is condition or isinstance(y, Const):
            return b.pure("or", b.pure("not", condition), x) if number(y) is True else b.pure("and", condition, x)
    if type.is_integer and (args := operands(condition, "lt") or operands(condition, "le")):
        if args in ([x, y], [y, x]):
            return b.pure("min" if args[0] is x else "max", x, y)
    return None


def _is_choice_of_constants(value: Value, depth: int = 4) -> bool:
    """Such as `1.0 if v > 0 else -1.0`, which has Python's 64 bits until it meets a narrower type."""
    choices = operands(value, "select")[1:] if depth else []
    return bool(choices) and all(isinstance(c, Const) or _is_choice_of_constants(c, depth - 1) for c in choices)


@_rule("cast")
def _cast(b: Builder, type: Type, x: Value) -> Value | None:
    if x.type is type:
        return x
    if x.type.bits == 64 and not (type.bits == 64 and type.is_integer) and _is_choice_of_constants(x):
        condition, *choices = operands(x, "select")
        return b.pure("select", condition, *(b.cast(choice, type) for choice in choices))
    if type.is_integer and (args := operands(x, "trunc")):
        return b.cast(args[0], type)
    if not (args := operands(x, "cast")):
        return None
    origin, middle = args[0].type, x.type
    if origin.is_float or middle.is_float:
        return b.cast(args[0], type) if (origin, middle) == (F32, F64) else None
    kept_whole = middle.min <= origin.min and origin.max <= middle.max
    return b.cast(args[0], type) if kept_whole or (type.is_integer and type.bits <= middle.bits) else None


@_rule("bitcast")
def _bitcast(b: Builder, type: Type, x: Value) -> Value | None:
    return b.cast(args[0], type) if (args := operands(x, "bitcast")) else None


@_rule("likely")
def _likely(b: Builder, type: Type, x: Value) -> Value | None:
    return x if isinstance(x, Const) else None
