"""The base of the values that stand for arrays and numbers, in code that is not instrumented and at a prompt."""

import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from .running import call, running_item

ARITHMETIC = tuple("add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split())
COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
UNARY = ("neg", "pos", "invert", "abs")


class Operand:
    """Its operators, and NumPy's functions of it, do what they do in the kernel's own code."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **keywords: object) -> object:
        return call(ufunc, *inputs) if method == "__call__" and not keywords else NotImplemented

    def __array_function__(
        self, function: Callable[..., object], _: object, args: Sequence[object], keywords: Mapping[str, object]
    ) -> object:
        stand_in = running_item().run.runnable(function)
        return NotImplemented if stand_in is function else stand_in(*args, **keywords)


def _add_methods(name: str) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Operand, f"__{name}__", lambda *operands: call(function, *operands))
    if name in ARITHMETIC:
        setattr(Operand, f"__r{name}__", lambda right, left: call(function, left, right))


for _name in (*ARITHMETIC, *COMPARISONS, *UNARY):
    _add_methods(_name)
