"""Python's floored `//` and `%` as unsigned division, which is all that a back end has to supply."""

from lanewise.ir import Builder, Const, Value, const, integer_type


def divide(
    builder: Builder,
    code: str,
    x: Value,
    y: Value,
    natural_x: bool = False,
    positive_y: bool = False,
    is_short: bool = False,
) -> Value:
    """`floordiv` or `mod`. Wherever the result is used, the flags say `x >= 0`, `y > 0`, and `|x|, |y| < 2**32`."""
    type, pure = x.type, builder.pure
    if type.bits < 32:
        wide = integer_type(32, type.is_signed)
        result = divide(builder, code, builder.cast(x, wide), builder.cast(y, wide), natural_x, positive_y)
        return builder.cast(result, type)
    unsigned = integer_type(32 if is_short else type.bits, False)
    zero = const(type, 0)

    def quotient_of(dividend: Value, divisor: Value, is_small: bool = type.is_signed and not is_short) -> Value:
        # An item or a lane that does not need the result may hold any divisor.
        safe = pure("max", builder.cast(divisor, unsigned), const(unsigned, 1))
        return builder.cast(pure("quot", builder.cast(dividend, unsigned), safe, exact=is_small), type)

    positive_y = positive_y or (isinstance(y, Const) and y.value > 0)
    if not type.is_signed or (natural_x and positive_y):
        quotient = quotient_of(x, y)
    elif positive_y:
        # For a negative x, x // y == ~(~x // y).
        sign = pure("shr", x, const(type, type.bits - 1))
        quotient = pure("xor", quotient_of(pure("xor", x, sign), y), sign)
    else:
        negative = pure("select", pure("lt", y, zero), pure("lt", zero, x), pure("lt", x, zero))
        sign = pure("neg", builder.cast(negative, type))
        size_x, size_y = (pure("max", value, pure("neg", value)) for value in (x, y))
        quotient = pure("xor", quotient_of(pure("add", size_x, sign), size_y, False), sign)
    return quotient if code == "floordiv" else pure("sub", x, pure("mul", quotient, y))
