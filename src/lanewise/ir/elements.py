"""The dtypes that arrays may have beyond NumPy's plain numbers: `bfloat16`, times, and structures of fields."""

import functools
from typing import NamedTuple

import numpy as np

NUMBER_CODES = "?bhilqBHILQefdFD"
"""NumPy's letters for the plain numbers that kernels have."""


def is_bfloat16(dtype: np.dtype) -> bool:
    """It belongs to ml_dtypes, which need not be installed. To NumPy its kind is "V"."""
    return dtype.type.__name__ == "bfloat16"


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_float_scalar(value: object) -> bool:
    return isinstance(value, float) or (isinstance(value, np.generic) and is_float(value.dtype))


def is_inexact(dtype: np.dtype) -> bool:
    return is_float(dtype) or dtype.kind == "c"


def is_time(dtype: np.dtype) -> bool:
    return dtype.kind in "mM"


def is_number(dtype: np.dtype) -> bool:
    """Whether a kernel can compute with it, whatever its byte order. Times count."""
    return dtype.char in NUMBER_CODES or is_time(dtype) or is_bfloat16(dtype)


def is_element(dtype: np.dtype) -> bool:
    """Whether an array of it can be an argument."""
    if dtype.names is None:
        return is_number(dtype)
    return dtype.itemsize > 0 and bool(dtype.names) and not dtype.hasobject


def native(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def number_class(dtype: np.dtype) -> type:
    """`dtype.type`, except that each unit of time has a class of its own, whose call converts to that unit."""
    return _time_class(native(dtype).str) if is_time(dtype) else dtype.type


@functools.cache
def _time_class(code: str) -> type:
    dtype = np.dtype(code)

    def new(_: type, value: object = 0) -> object:
        return np.asarray(value).astype(dtype)[()]

    return type(dtype.name, (dtype.type,), {"__new__": new, "unit": dtype})


class Member(NamedTuple):
    """A field of a structured dtype."""

    name: str
    dtype: np.dtype
    """With the shape of its sub-array. What no kernel can compute with, such as text, is an array of bytes."""
    offset: int


@functools.lru_cache(maxsize=256)
def members_of(dtype: np.dtype) -> tuple[Member, ...]:
    def member(name: str) -> Member:
        assert dtype.fields is not None
        own, offset = dtype.fields[name][:2]
        return Member(name, own if is_element(own.base) else np.dtype(("u1", (*own.shape, own.base.itemsize))), offset)

    return tuple(map(member, dtype.names or ()))
