"""Spells out the conversions between `f32` and the `u16` bits of a `bfloat16`, which are its upper half."""

from .builder import Builder
from .nodes import Value, const
from .types import F32, U16, U32

_QUIET_NAN = 0x7FC0


def from_bfloat16(b: Builder, bits: Value) -> Value:
    return b.pure("bitcast", b.pure("shl", b.cast(bits, U32), const(U32, 16)), type=F32)


def to_bfloat16(b: Builder, single: Value) -> Value:
    def by(code: str, value: Value, number: int) -> Value:
        return b.pure(code, value, const(U32, number))

    bits = b.pure("bitcast", single, type=U32)
    top = by("shr", bits, 16)
    nearest = by("shr", b.pure("add", by("add", bits, 0x7FFF), by("and", top, 1)), 16)
    nan = by("or", by("and", top, 0x8000), _QUIET_NAN)
    return b.cast(b.pure("select", b.pure("eq", single, single), nearest, nan), U16)
