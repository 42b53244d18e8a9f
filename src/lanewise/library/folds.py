"""What `reduce` and `scan` share: the operator, the types that it works in, and the value that it starts from."""

import functools
import math
import operator
import types
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lanewise.errors import ArgumentTypeError, LaunchError
from lanewise.ir.elements import is_float, is_time, native, number_class
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.memory.layout import DType

from .arguments import Element, Elements, check_has_numbers

_UFUNCS: dict[object, np.ufunc] = {
    operator.add: np.add,
    operator.mul: np.multiply,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
}
_ARITHMETIC = (operator.add, operator.mul, np.add, np.multiply)
_ON_BOOLS: dict[object, "Operator"] = {np.add: operator.or_, np.multiply: operator.and_}
_SIMPLE = (*_UFUNCS, *_UFUNCS.values(), min, max, np.minimum, np.maximum, np.fmin, np.fmax)
"""These never fault, and take an instruction or two."""
_MOST_ROWS_OF_A_FUNCTION = 4
_ASSOCIATIVE = frozenset(
    "add mul multiply and_ or_ xor iadd imul iand ior ixor bitwise_and bitwise_or bitwise_xor logical_and logical_or "
    "logical_xor min max minimum maximum fmin fmax gcd lcm hypot logaddexp logaddexp2 copysign".split()
)
"""Among the ufuncs and Python's built-in functions. A function of the user's is taken on trust."""
_ASSOCIATIVE_ON_BOOLS = frozenset({"eq", "ne", "equal", "not_equal"})


Operator = Callable[[Element, Element], Element]
ALWAYS_ALIKE = (types.FunctionType, types.BuiltinFunctionType, np.ufunc)
"""Operators of these types are equal only to themselves, so what was worked out for one can be kept."""


@dataclass(frozen=True, slots=True)
class Fold:
    op: Operator
    dtype: DType
    """Of the result."""
    accumulator: DType
    """Of the values that `op` meets."""
    identity: np.generic | None

    def needed_identity(self, needed_by: str) -> np.generic:
        if self.identity is None:
            raise no_identity(needed_by, self.op)
        return self.identity


def with_checks(kernel: Kernel, op: Operator) -> Kernel:
    """`kernel` with the checks that it needs: none for our own indexes, and all for a user's function."""
    return _unchecked(kernel) if op in _SIMPLE else kernel


@functools.cache
def _unchecked(kernel: Kernel) -> Kernel:
    return kernel.options(checked=False)


def no_identity(needed_by: str, op: Operator) -> LaunchError:
    return LaunchError(f"{needed_by} needs initial=, because op={name_of(op)} has no known identity.")


def rows_at_once(op: Operator, wanted: int) -> int:
    """Each row that a kernel loads at once inlines `op` again, which is slow to compile if that is long."""
    return wanted if op in _SIMPLE else min(wanted, _MOST_ROWS_OF_A_FUNCTION)


def combine(op: Operator, left: Element, right: Element, dtype: DType) -> Element:
    """How the kernels apply `op`."""
    if op in _ARITHMETIC:
        # The cast tells the compiler that narrow integers are meant to wrap.
        return number_class(dtype)(op(left, right))
    return narrowed(op(left, right), dtype)


def narrowed(result: Element, dtype: DType) -> Element:
    if dtype.kind in "biu" and isinstance(result, (float, np.floating)):
        raise TypeError("op gives a float, which an integer total cannot hold; pass dtype=np.float64")
    return number_class(dtype)(result)


def check_shape(array: Elements, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError("an array that is returned must have one shape, for all the items")


def element(x: Elements, index: int, op: Operator, dtype: DType, start: Element) -> Element:
    """How the kernels read `x`. Python's `min` and `max` keep a NaN only if it comes first, and pass over any other."""
    value = number_class(dtype)(x[index])
    if op in (min, max) and has_nan(dtype) and value != value and (start is not None or index > 0):
        return extreme(dtype, op is min)
    return value


def has_nan(dtype: DType) -> bool:
    """NaT compares as NaN does."""
    return is_float(dtype) or is_time(dtype)


def extreme(dtype: DType, is_high: bool) -> Element:
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if is_high else np.iinfo(dtype).min)
    if dtype.kind == "b":
        return dtype.type(is_high)
    most = 2**63 - 1 if is_time(dtype) else math.inf
    return number_class(dtype)(most if is_high else -most)


def make_fold(op: Operator, source: DType, dtype: DType | None, out: DType | None, commutes: bool) -> Fold:
    """From the types of x, of `dtype=` and of `out`."""
    check_has_numbers(source)
    source = native(source)
    check_callable(op)
    ufunc = op if isinstance(op, np.ufunc) else next((_UFUNCS[known] for known in _UFUNCS if known is op), None)
    if dtype is None and out is not None and out == source:
        dtype = source
    result = _result_type(op, ufunc, source, dtype)
    if result.kind in "iu":  # Two of C's types may be equal dtypes, which then share a plan.
        result = np.dtype(result.str)
    if source.kind == "c" and result.kind not in "cb":
        raise LaunchError(f"dtype={result} cannot hold the {source} values of x; pass a complex type.")
    _check_laws(op, source if dtype is None else result, commutes)
    is_arithmetic = op in _ARITHMETIC
    if is_arithmetic and result.kind == "b":
        op = _ON_BOOLS[ufunc]
    # As in NumPy's sum, 16 bits are only for the result: a running total in float16 would stall at 2,048.
    accumulator = np.dtype(np.float32) if is_arithmetic and is_float(result) and result.itemsize == 2 else result
    has_identity = ufunc is not None and ufunc.identity is not None
    empty_total = ufunc.reduce(np.empty(0, result), dtype=result.type) if ufunc and has_identity else None
    identity = None if empty_total is None else number_class(accumulator)(empty_total)
    return Fold(op, result, accumulator, identity)


def check_result_type(out: DType | None, result: DType) -> None:
    if out is not None and out != result:
        raise ArgumentTypeError(f"out has dtype {out}, but the result is {result}; pass such an array, or dtype=.")


def check_callable(op: object) -> None:
    if not callable(op):
        raise LaunchError(f"op={op!r} must be a function of two values, such as operator.add or max.")


def _check_laws(op: object, dtype: DType, commutes: bool) -> None:
    if not isinstance(op, np.ufunc | types.BuiltinFunctionType):
        return
    name = name_of(op)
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


def _result_type(op: object, ufunc: np.ufunc | None, source: DType, asked: DType | None) -> DType:
    dtype = source if asked is None else asked
    if ufunc is None:
        return dtype
    try:
        return ufunc.reduce(np.zeros(1, dtype), dtype=asked).dtype
    except (TypeError, ValueError):
        raise LaunchError(f"op={name_of(op)} cannot combine two {dtype} values into one.") from None


def name_of(op: object) -> str:
    return getattr(op, "__name__", repr(op))
