"""The attributes and methods of arrays, and of numbers that have a derivative."""

import functools
from collections.abc import Callable

import numpy as np

from lanewise.ir.elements import number_class
from lanewise.language.arrays import METHODS, PROPERTIES
from lanewise.language.hints import Number

from .arrays import KernelArray
from .derivatives.tape import cast, imaginary_part, plain, real_part
from .functions import conjugate
from .running import call

_OF_NUMBERS: dict[str, Callable[[Number], object]] = {
    "real": real_part,
    "imag": imaginary_part,
    "astype": lambda x: lambda dtype: cast(number_class(np.dtype(dtype)), x),
    "item": lambda x: lambda: cast(type(plain(x).item()), x),
    "conj": lambda x: functools.partial(conjugate, x),
    "conjugate": lambda x: functools.partial(conjugate, x),
}


def of_array(array: KernelArray, name: str, *default: object) -> object:
    if name in (array.dtype.names or ()) and not hasattr(np.ndarray if array.ndim else np.void, name):
        return array[name]
    if name == "dtype":
        return array.dtype
    if name in METHODS:
        return functools.partial(call, METHODS[name], array)
    if name in PROPERTIES:
        return call(PROPERTIES[name], array)
    if name in ("real", "imag"):
        return array.viewed(getattr(array.memory, name), f".{name}")
    if name == "item":
        return lambda *index: of_number(array[index] if index else array.elements()[0], "item")()
    if name == "view":
        return lambda *args, **keywords: array.viewed(array.memory.view(*args, **keywords))
    return array.T if name == "T" else getattr(array.memory, name, *default)


def of_number(number: Number, name: str, *default: object) -> Number:
    if name in _OF_NUMBERS and hasattr(plain(number), name):
        return _OF_NUMBERS[name](number)
    if name in METHODS and hasattr(plain(number), name):
        return functools.partial(call, METHODS[name], number)
    return number if name == "T" else getattr(plain(number), name, *default)
