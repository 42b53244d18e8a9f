"""What `reduce` and `scan` share: the operator, the types that it works in, and the value that it starts from."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.memory.view import element_type

from .arguments import scalar

_UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.mul: np.multiply,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
}
_ARITHMETIC = (operator.add, operator.mul, np.add, np.multiply)
_ON_BOOLS: dict[Any, Any] = {np.add: operator.or_, np.multiply: operator.and_}
_SIMPLE = (*_UFUNCS, *_UFUNCS.values(), min, max, np.minimum, np.maximum, np.fmin, np.fmax)
"""These never fault, and take an instruction or two."""
_MOST_ROWS_OF_A_FUNCTION = 4


@dataclass(frozen=True, slots=True)
class Fold:
    op: Callable[[Any, Any], Any]
    dtype: np.dtype[Any]
    """Of the result."""
    accumulator: np.dtype[Any]
    """Of the values that `op` meets."""
    ufunc: np.ufunc | None
    """NumPy's own name for `op`, if it has one."""

    @property
    def is_exact(self) -> bool:
        """Nothing is rounded, so every order gives the same bits."""
        return self.accumulator.kind in "biu"

    def start(self, initial: Any) -> np.generic | None:
        return None if initial is None else scalar(initial, self.accumulator, "initial")

    def identity(self, needed_by: str) -> np.generic:
        if self.ufunc is None or self.ufunc.identity is None:
            raise LaunchError(f"{needed_by} needs initial=, because op={_name(self.op)} has no known identity.")
        return self.ufunc.reduce(np.empty(0, self.dtype), dtype=self.dtype)

    def rows_at_once(self, wanted: int) -> int:
        """Each row that a kernel loads at once inlines `op` again, which is slow to compile if that is long."""
        return wanted if self.op in _SIMPLE else min(wanted, _MOST_ROWS_OF_A_FUNCTION)

    def with_checks(self, kernel: Kernel) -> Kernel:
        """`kernel` with the checks that it needs: none for our own indexes, and all for a user's function."""
        return _unchecked(kernel) if self.op in _SIMPLE else kernel


@functools.cache
def _unchecked(kernel: Kernel) -> Kernel:
    return kernel.options(checked=False)


def combine(op: Any, left: Any, right: Any, dtype: Any) -> Any:
    """How the kernels apply `op`."""
    if op in _ARITHMETIC:
        return dtype.type(op(left, right))  # The cast tells the compiler that narrow integers are meant to wrap.
    result = op(left, right)
    if dtype.kind in "biu" and isinstance(result, (float, np.floating)):
        raise TypeError("op gives a float, which an integer total cannot hold; pass dtype=np.float64")
    return dtype.type(result)


def make_fold(op: Any, x: Any, dtype: Any, out: Any) -> Fold:
    if not callable(op):
        raise LaunchError(f"op={op!r} must be a function of two values, such as operator.add or max.")
    ufunc = op if isinstance(op, np.ufunc) else next((_UFUNCS[known] for known in _UFUNCS if known is op), None)
    source = x.dtype
    if dtype is None and out is not None and out.dtype == source:
        dtype = source
    result = _result_type(op, ufunc, source, None if dtype is None else element_type(dtype))
    if source.kind == "c" and result.kind not in "cb":
        raise LaunchError(f"dtype={result} cannot hold the {source} values of x; pass a complex type.")
    if out is not None and out.dtype != result:
        raise LaunchError(f"out has dtype {out.dtype}, but the result is {result}; pass such an array, or dtype=.")
    is_arithmetic = op in _ARITHMETIC
    if is_arithmetic and result.kind == "b":
        op = _ON_BOOLS[ufunc]
    # As in NumPy's sum, float16 is only the result's type: a running total would stall at 2,048.
    accumulator = np.dtype(np.float32) if is_arithmetic and result == np.float16 else result
    return Fold(op, result, accumulator, ufunc)


def _result_type(op: Any, ufunc: np.ufunc | None, source: np.dtype[Any], asked: np.dtype[Any] | None) -> np.dtype[Any]:
    dtype = source if asked is None else asked
    if ufunc is None:
        return dtype
    try:
        return ufunc.reduce(np.zeros(1, dtype), dtype=asked).dtype
    except (TypeError, ValueError):
        raise LaunchError(f"op={_name(op)} cannot combine two {dtype} values into one.") from None


def _name(op: Any) -> str:
    return getattr(op, "__name__", repr(op))
