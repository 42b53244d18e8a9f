"""The types and the checks of arguments that all the library's functions share."""

import numbers
from typing import Any

import numpy as np
import numpy.typing as npt

from lanewise.errors import LaunchError
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import is_readonly, overlap

Element = Any
"""A number of whichever element type the call has."""
Elements = npt.NDArray[Element]
"""An array as a kernel sees it."""
Dtype = np.dtype[Element]
Operand = Elements | Array

_FITS_EVERY_FLOAT = 65504


def scalar(value: object, dtype: Dtype, name: str) -> np.generic:
    """`value` as a NumPy scalar of `dtype`. It may be rounded to a float, and must not change in any other way."""
    if type(value) is float and dtype.kind in "fc" and abs(value) <= _FITS_EVERY_FLOAT:
        return dtype.type(value)
    number = value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
    if not isinstance(number, numbers.Complex):
        raise LaunchError(f"{name}={value!r} must be a number.")
    try:
        with np.errstate(over="raise"):
            converted: np.generic = dtype.type(number if dtype.kind == "c" else number.real)
        if dtype.kind == "c" or (number.imag == 0 if dtype.kind == "f" else converted.item() == number):
            return converted
    except (ArithmeticError, ValueError):
        pass
    raise LaunchError(f"{name}={value!r} does not fit {dtype}; pass a value of that type.")


def check_output(names: tuple[str, ...], arrays: tuple[Operand, ...]) -> None:
    """The output is the last."""
    name, output = names[-1], arrays[-1]
    # The usual case is quick to tell: each is a NumPy array with memory of its own.
    is_plain = type(output) is np.ndarray and (flags := output.flags).owndata and flags.writeable and flags.forc
    if not is_plain and is_readonly(output):
        raise LaunchError(f"{name} is read-only; pass an array that can be written.")
    if not is_plain and _overlaps_itself(output):
        raise LaunchError(
            f"{name} has shape {output.shape} and strides {output.strides}, so its own elements overlap; "
            "its stride or leading dimension is too small."
        )
    for array in arrays[:-1]:
        is_apart = is_plain and type(array) is np.ndarray and array.base is None and array is not output
        if not is_apart and overlap(output, array):
            other = next(other for other, each in zip(names, arrays, strict=True) if each is array)
            raise LaunchError(f"{name} overlaps {other}; pass an output with memory of its own.")


def _overlaps_itself(array: Operand) -> bool:
    """Whether some axis fails to step over all the axes with shorter strides."""
    span = array.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < span:
            return bool(array.size)
        span += stride * (extent - 1)
    return False
