"""Operations that some processors lack, from those that all have, with the same bits."""

from collections.abc import Callable

from lanewise.ir import F32, F64, I32, I64, U16, Builder, Value, const, integer_type


def _with(builder: Builder, code: str, value: Value, number: float) -> Value:
    return builder.pure(code, value, const(value.type, number))


def _scale(builder: Builder, value: Value, exponent: Value) -> Value:
    """In two steps, of which the first is exact, since the whole power of two may not be a float."""
    bits = integer_type(value.type.bits, True)
    bias, fraction_bits = (127, 23) if value.type is F32 else (1023, 52)
    whole = builder.pure("cast", exponent, type=I32, exact=True)
    half = _with(builder, "shr", whole, 1)
    for part in (half, builder.pure("sub", whole, half)):
        power = _with(builder, "shl", builder.cast(_with(builder, "add", part, bias), bits), fraction_bits)
        value = builder.pure("mul", value, builder.pure("bitcast", power, type=value.type))
    return value


def _fma(builder: Builder, *args: Value) -> Value:
    """The product is exact in f64. Rounding the sum to odd there makes the second rounding, to f32, come out right."""
    pure = builder.pure
    a, b, c = (builder.cast(arg, F64) for arg in args)
    product = pure("mul", a, b)
    total = pure("add", product, c)
    part = pure("sub", total, product)
    error = pure("add", pure("sub", product, pure("sub", total, part)), pure("sub", c, part))
    bits = pure("bitcast", total, type=I64)
    overshoot = _with(builder, "shr", pure("xor", bits, pure("bitcast", error, type=I64)), 63)
    odd = pure("bitcast", _with(builder, "or", pure("add", bits, overshoot), 1), type=F64)
    return builder.cast(pure("select", pure("lt", const(F64, 0), pure("abs", error)), odd, total), F32)


def _from_half(builder: Builder, half: Value) -> Value:
    pure, bits = builder.pure, builder.cast(half, I32)
    size = _with(builder, "shl", _with(builder, "and", bits, 0x7FFF), 13)
    finite = pure("bitcast", _with(builder, "mul", pure("bitcast", size, type=F32), 2.0**112), type=I32)
    size = pure("select", _with(builder, "lt", size, 0x7C00 << 13), finite, _with(builder, "or", size, 0x7F800000))
    return pure("bitcast", pure("or", size, _with(builder, "shl", _with(builder, "and", bits, 0x8000), 16)), type=F32)


def _to_half(builder: Builder, value: Value) -> Value:
    pure, size = builder.pure, builder.pure("abs", value)
    bits = pure("bitcast", size, type=I32)
    # Beside 0.5, the last bit of an f32 is worth the smallest float16, so the addition does the rounding.
    subnormal = _with(builder, "sub", pure("bitcast", _with(builder, "add", size, 0.5), type=I32), 0x3F000000)
    odd = _with(builder, "and", _with(builder, "shr", bits, 13), 1)
    normal = _with(builder, "shr", pure("add", _with(builder, "add", bits, 0xFFF - (112 << 23)), odd), 13)
    special = pure("select", pure("eq", size, size), const(I32, 0x7C00), const(I32, 0x7E00))
    result = pure("select", _with(builder, "lt", size, 2.0**16), normal, special)
    result = pure("select", _with(builder, "lt", size, 2.0**-14), subnormal, result)
    sign = _with(builder, "and", _with(builder, "shr", pure("bitcast", value, type=I32), 16), 0x8000)
    return builder.cast(pure("or", result, sign), U16)


EMULATIONS: dict[str, Callable[..., Value]] = {
    "scale": _scale,
    "fma": _fma,
    "from_half": _from_half,
    "to_half": _to_half,
}
