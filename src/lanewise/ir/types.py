"""The scalar types of the IR.

There is no 16-bit float and no complex type: the front end carries one as its `u16` bits and the other as two floats,
so no back end can round them differently. A time is its `i64` count of ticks.
"""

from typing import Any

import numpy as np

from .elements import is_bfloat16, is_time

Number = Any
"""A bool, an integer or a float, Python's or NumPy's. Which of them follows from the `Type` beside it."""


class Type:
    """One of the singletons below; compare with `is`."""

    def __init__(self, name: str, dtype: type[np.generic]) -> None:
        self.name = name
        self.dtype: np.dtype = np.dtype(dtype)
        self.size = self.dtype.itemsize
        self.is_float = self.dtype.kind == "f"
        self.is_integer = self.dtype.kind in "iu"
        self.is_signed = self.dtype.kind == "i"
        self.bits = 1 if self.dtype.kind == "b" else 8 * self.size
        self.min = -(1 << self.bits - 1) if self.is_signed else 0
        self.max = (1 << self.bits - self.is_signed) - 1

    def __repr__(self) -> str:
        return self.name

    def wrap(self, number: int) -> int:
        """`number` modulo this integer type's range."""
        return (number - self.min & (1 << self.bits) - 1) + self.min


BOOL = Type("bool", np.bool_)
I8, I16, I32, I64 = Type("i8", np.int8), Type("i16", np.int16), Type("i32", np.int32), Type("i64", np.int64)
U8, U16, U32, U64 = Type("u8", np.uint8), Type("u16", np.uint16), Type("u32", np.uint32), Type("u64", np.uint64)
F32, F64 = Type("f32", np.float32), Type("f64", np.float64)

TYPES = {t.name: t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)}

_INTEGERS = {(t.bits, t.is_signed): t for t in TYPES.values() if t.is_integer}
_STORAGE: dict[np.dtype, Type] = {
    **{t.dtype: t for t in (*_INTEGERS.values(), F32, F64)},
    np.dtype(np.bool_): U8,
    np.dtype(np.float16): U16,
    np.dtype(np.complex64): F32,
    np.dtype(np.complex128): F64,
}


def integer_type(bits: int, signed: bool) -> Type:
    return _INTEGERS[bits, signed]


def storage_type(dtype: np.dtype) -> Type:
    """The type of the memory cells that hold `dtype`; a complex number takes two. `KeyError` if it is unsupported."""
    return I64 if is_time(dtype) else U16 if is_bfloat16(dtype) else _STORAGE[dtype]
