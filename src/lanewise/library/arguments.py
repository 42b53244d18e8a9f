"""The checks of arguments that all the library's functions share."""

import numbers
from typing import Any

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.memory.view import is_readonly, overlap


def scalar(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    """`value` as a NumPy scalar of `dtype`. It may be rounded to a float, and must not change in any other way."""
    number = value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
    if not isinstance(number, numbers.Complex):
        raise LaunchError(f"{name}={value!r} must be a number.")
    try:
        with np.errstate(over="raise"):
            converted = dtype.type(number if dtype.kind == "c" else number.real)
        if dtype.kind == "c" or (number.imag == 0 if dtype.kind == "f" else converted.item() == number):
            return converted
    except (ArithmeticError, ValueError):
        pass
    raise LaunchError(f"{name}={value!r} does not fit {dtype}; pass a value of that type.")


def check_output(output: Any, name: str, **inputs: Any) -> None:
    if is_readonly(output):
        raise LaunchError(f"{name} is read-only; pass an array that can be written.")
    if _overlaps_itself(output):
        raise LaunchError(
            f"{name} has shape {output.shape} and strides {output.strides}, so its own elements overlap; "
            "its stride or leading dimension is too small."
        )
    for input_name, array in inputs.items():
        if overlap(output, array):
            raise LaunchError(f"{name} overlaps {input_name}; pass an output with memory of its own.")


def _overlaps_itself(array: Any) -> bool:
    """Whether some axis fails to step over all the axes with shorter strides."""
    span = array.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < span:
            return bool(array.size)
        span += stride * (extent - 1)
    return False
