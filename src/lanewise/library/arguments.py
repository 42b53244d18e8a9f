"""The types and the checks of arguments that all the library's functions share."""

import functools
import numbers
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from lanewise.errors import LaunchError
from lanewise.ir.elements import is_float, is_time
from lanewise.runtime.job import Operand
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.runtime.memory.view import address_of, element_type, is_readonly, overlap

Element = Any
"""A number of whichever element type the call has."""
Elements = npt.NDArray[Element]
"""An array as a kernel sees it."""

_FITS_EVERY_FLOAT = 65504


def scalar(value: object, dtype: DType, name: str) -> np.generic:
    """`value` as a NumPy scalar of `dtype`. It may be rounded to a float, and must not change in any other way."""
    if type(value) is float and dtype.kind in "fc" and abs(value) <= _FITS_EVERY_FLOAT:
        return dtype.type(value)
    if is_time(dtype):
        given = np.asarray(value)
        if given.ndim or not np.can_cast(given.dtype, dtype, "same_kind") or given.astype(dtype) < given:
            raise LaunchError(f"{name}={value!r} does not fit {dtype}; pass a value of that type.")
        return cast(np.generic, given.astype(dtype)[()])
    number = value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
    if not isinstance(number, numbers.Complex):
        raise LaunchError(f"{name}={value!r} must be a number.")
    try:
        with np.errstate(over="raise"):
            converted: np.generic = dtype.type(number if dtype.kind == "c" else number.real)
        if dtype.kind == "c" or (number.imag == 0 if is_float(dtype) else converted.item() == number):
            return converted
    except (ArithmeticError, ValueError):
        pass
    raise LaunchError(f"{name}={value!r} does not fit {dtype}; pass a value of that type.")


def check_has_numbers(source: DType) -> None:
    if fields := element_type(source, "The dtype of `x`").names:
        raise LaunchError(f"x is a structured array; pass one of its fields, such as x[{fields[0]!r}].")


def check_holds_total(name: str, array: Operand, shape: Shape) -> None:
    """A number may go into any array of one element."""
    if array.shape != shape and (shape or array.size != 1):
        wanted = f"the shape {shape}" if shape else "exactly one element"
        raise LaunchError(f"{name} has shape {array.shape}, but must have {wanted}.")


def check_output(names: tuple[str, ...], arrays: tuple[Operand, ...]) -> None:
    """The output is the last."""
    name, output = names[-1], arrays[-1]
    # The usual case is quick to tell: each is a NumPy array with memory of its own.
    if type(output) is np.ndarray and (flags := output.flags).owndata and flags.writeable and flags.forc:
        for array in arrays[:-1]:
            if type(array) is not np.ndarray or array.base is not None or array is output:
                break
        else:
            return
    overlaps_itself = _bounds(output)[2]
    if is_readonly(output):
        raise LaunchError(f"{name} is read-only; pass an array that can be written.")
    if overlaps_itself:
        raise LaunchError(
            f"{name} has shape {output.shape} and strides {output.strides}, so its own elements overlap; "
            "its stride or leading dimension is too small."
        )
    for position, array in enumerate(arrays[:-1]):
        if may_overlap(output, array):
            raise LaunchError(f"{name} overlaps {names[position]}; pass an output with memory of its own.")


def may_overlap(a: Operand, b: Operand) -> bool:
    (start, end, _), (low, high, _) = _bounds(a), _bounds(b)
    return low < end and start < high and overlap(a, b)


def _bounds(array: Operand) -> tuple[int, int, bool]:
    """The addresses that its bytes lie between, and whether its own elements overlap."""
    below, above, overlaps_itself = _reach(array.shape, array.strides, array.dtype.itemsize)
    address = address_of(array)
    return address - below, address + above, overlaps_itself


@functools.lru_cache
def _reach(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int, bool]:
    """Elements overlap if some axis fails to step over all the axes with shorter strides."""
    below, span, overlaps = 0, itemsize, False
    for stride, extent in sorted(zip(strides, shape, strict=True), key=lambda axis: abs(axis[0])):
        overlaps |= extent > 1 and abs(stride) < span
        span += abs(stride) * (extent - 1)
        below -= min(stride, 0) * (extent - 1)
    return (0, 0, False) if 0 in shape else (below, span - below, overlaps)
