"""What `reduce` and `scan` share: the operator, the types that it works in, and the value that it starts from."""

import functools
import math
import operator
import types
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
_ASSOCIATIVE = frozenset(
    "add mul multiply and_ or_ xor iadd imul iand ior ixor bitwise_and bitwise_or bitwise_xor logical_and logical_or "
    "logical_xor min max minimum maximum fmin fmax gcd lcm hypot logaddexp logaddexp2 copysign".split()
)
"""Among the ufuncs and Python's built-in functions. A function of the user's is taken on trust."""
_ASSOCIATIVE_ON_BOOLS = frozenset({"eq", "ne", "equal", "not_equal"})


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

    @property
    def has_identity(self) -> bool:
        return self.ufunc is not None and self.ufunc.identity is not None

    def identity(self, needed_by: str) -> np.generic:
        if self.ufunc is None or not self.has_identity:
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


def element(x: Any, index: int, op: Any, dtype: Any, start: Any) -> Any:
    """How the kernels read `x`. Python's `min` and `max` keep a NaN only if it comes first, and pass over any other."""
    value = dtype.type(x[index])
    if op in (min, max) and dtype.kind == "f" and value != value and (start is not None or index > 0):
        return dtype.type(math.inf if op is min else -math.inf)
    return value


def make_fold(op: Any, x: Any, dtype: Any, out: Any, commutes: bool) -> Fold:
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
    _check_laws(op, source if dtype is None else result, commutes)
    is_arithmetic = op in _ARITHMETIC
    if is_arithmetic and result.kind == "b":
        op = _ON_BOOLS[ufunc]
    # As in NumPy's sum, float16 is only the result's type: a running total would stall at 2,048.
    accumulator = np.dtype(np.float32) if is_arithmetic and result == np.float16 else result
    return Fold(op, result, accumulator, ufunc)


def _check_laws(op: Any, dtype: np.dtype[Any], commutes: bool) -> None:
    if not isinstance(op, np.ufunc | types.BuiltinFunctionType):
        return
    name = _name(op)
    if name not in _ASSOCIATIVE and not (dtype.kind == "b" and name in _ASSOCIATIVE_ON_BOOLS):
        law = "associative"
    elif commutes and name == "copysign":
        law = "commutative"
    else:
        return
    raise LaunchError(
        f"op={name} is not {law}, so it has no meaning in parallel; for the result from first to last, use "
        f"{'functools.reduce(op, x)' if commutes else 'itertools.accumulate(x, op)'} on the host."
    )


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
