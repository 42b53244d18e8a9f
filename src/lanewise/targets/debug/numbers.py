"""CPython's and NumPy's arithmetic, mended only where they would raise and a kernel would not, or the reverse."""

import math
import operator
from collections.abc import Callable

import numpy as np

from lanewise.frontend.limits import MAX_CONSTANT_BITS
from lanewise.ir.elements import is_float_scalar, is_inexact
from lanewise.language import bitcast, count_leading_zeros, mul_high
from lanewise.language.hints import Number

from . import library_math
from .running import running_item

NUMBERS = (int, float, complex, np.generic)
_INTEGERS = (int, np.integer, np.bool_)
_NUMPY_NAMES = {
    "acos": "arccos", "acosh": "arccosh", "asin": "arcsin", "atanh": "arctanh", "pow": "power",
    **{name: name for name in "cos cosh exp exp2 expm1 fmod log10 log1p log2 sin sinh sqrt tan".split()},
}  # fmt: skip


def convert(kind: type[Number], value: Number = 0) -> Number:
    """`value` as a store or a cast gives it."""
    if type(value) is kind:
        return value
    if not issubclass(kind, np.integer) or issubclass(kind, np.timedelta64):
        return kind(value)
    limits = np.iinfo(kind)
    if is_float_scalar(value):
        return kind(_saturate(int, value, limits.min, limits.max))
    if isinstance(value, np.generic):
        return value.astype(kind)
    if not limits.min <= value <= limits.max:
        value = _wrap(value)
        if not limits.min <= value <= limits.max:
            raise OverflowError(f"the Python int {value} does not fit {limits.dtype}")
    return kind(value)


def _wrap(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _saturate(whole: Callable[[Number], int], value: Number, lowest: int, highest: int) -> int:
    if math.isfinite(value):
        return min(max(whole(float(value)), lowest), highest)
    return 0 if math.isnan(value) else highest if value > 0 else lowest


def _to_int(whole: Callable[..., Number]) -> Callable[..., Number]:
    def to_int(*arguments: Number) -> Number:
        if len(arguments) == 1 and is_float_scalar(arguments[0]):
            return _saturate(whole, arguments[0], -(2**63), 2**63 - 1)
        if len(arguments) == 1 and isinstance(arguments[0], _INTEGERS):
            return int(arguments[0])
        return whole(*arguments)

    return to_int


def _are_integers(a: Number, b: Number) -> bool:
    return all(isinstance(n, _INTEGERS) and not isinstance(n, np.timedelta64) for n in (a, b))


def _as_numpy(function: Callable[..., Number], *arguments: Number) -> Number:
    """What IEEE 754 gives where CPython raises, as Python numbers."""
    result = function(*(np.asarray(float(n) if isinstance(n, int) else n)[()] for n in arguments))
    return tuple(part.item() for part in result) if isinstance(result, tuple) else result.item()


def _division(divide: Callable[..., Number]) -> Callable[..., Number]:
    def checked(a: Number, b: Number) -> Number:
        if isinstance(b, np.timedelta64) or b != 0:
            return divide(a, b)
        if _are_integers(a, b):
            if (item := running_item()) is not None and item.is_probing:
                return divide(a, type(b)(1))
            raise ZeroDivisionError("integer division or modulo by zero")
        try:
            return divide(a, b)
        except ZeroDivisionError:
            return _as_numpy(divide, a, b)

    return checked


def _shift(shift: Callable[..., Number]) -> Callable[..., Number]:
    def checked(a: Number, b: Number) -> Number:
        if b < 0:
            raise ValueError(f"negative shift count {b}")
        return shift(a, min(b, MAX_CONSTANT_BITS) if type(a) is int and type(b) is int else b)

    return checked


def _power(power: Callable[..., Number]) -> Callable[..., Number]:
    def checked(a: Number, b: Number) -> Number:
        # A `uint64` and a signed type combine to `float64`.
        if _are_integers(a, b) and b < 0 and np.result_type(a, b).kind != "f" and not _is_constant_exponent(b):
            raise ValueError(f"an integer to the negative power {b}")
        if type(a) is int and type(b) is int and b * (a.bit_length() - 1) > MAX_CONSTANT_BITS:
            return _wrap(pow(a, b, 2**64))
        try:
            result = power(a, b)
        except (ZeroDivisionError, OverflowError):
            if isinstance(a, np.generic) or isinstance(b, np.generic):
                raise
            return _as_numpy(power, a, b)
        if isinstance(result, np.generic) and is_inexact(result.dtype):
            return library_math.power(result.dtype, a, b)
        return math.nan if type(result) is complex and complex not in (type(a), type(b)) else result

    return checked


def _is_constant_exponent(exponent: int) -> bool:
    return running_item().counts_from_end(exponent, ("**",))


def modular_power(base: Number, exponent: Number, modulus: Number) -> int:
    if exponent < 0:
        raise ValueError(f"an integer to the negative power {exponent}")
    return pow(int(base), int(exponent), int(modulus))


def magnitude(number: Number) -> Number:
    if isinstance(number, np.complexfloating):
        return library_math.UFUNCS[np.absolute](number)
    return _as_numpy(abs, number) if type(number) is complex else abs(number)


def _reciprocal(x: Number) -> Number:
    return _division(lambda _, divisor: np.reciprocal(divisor))(1, x)


def _on_64_bits(function: Callable[..., Number]) -> Callable[..., Number]:
    return lambda *arguments: function(*(_wrap(a) if type(a) is int and a >> 64 else a for a in arguments))


def _never_raising(function: Callable[..., Number], otherwise: Callable[..., Number]) -> Callable[..., Number]:
    def call(*arguments: Number) -> Number:
        try:
            return function(*arguments)
        except (ValueError, OverflowError, ZeroDivisionError):
            return float(otherwise(*arguments))

    return call


def _in_float64(ufunc: np.ufunc) -> Callable[..., Number]:
    return lambda *arguments: ufunc(*map(float, arguments))


def _logarithm(x: Number, base: Number = math.e) -> Number:
    return np.log(float(x)) / np.log(float(base))


def _gamma_pole(x: Number) -> float:
    return math.nan if x < 0 and x == np.floor(x) else math.copysign(math.inf, x)


OPERATORS: dict[str, Callable[..., Number]] = {
    **{name: getattr(operator, f"__{name}__") for name in ("add", "sub", "mul", "and", "or", "xor")},
    "truediv": _division(operator.truediv),
    "floordiv": _division(operator.floordiv),
    "mod": _division(operator.mod),
    "lshift": _shift(operator.lshift),
    "rshift": _shift(operator.rshift),
    "pow": _power(operator.pow),
}
"""On two numbers, by the name of the operator's method."""

FUNCTIONS: dict[object, Callable[..., Number]] = {
    **{whole: _to_int(whole) for whole in (int, round, math.floor, math.ceil, math.trunc)},
    **{divide: _division(divide) for divide in (divmod, np.divmod, np.divide, np.floor_divide, np.remainder, np.fmod)},
    **{shift: _shift(shift) for shift in (np.left_shift, np.right_shift)},
    **{
        getattr(math, name): _never_raising(getattr(math, name), _in_float64(getattr(np, ufunc)))
        for name, ufunc in _NUMPY_NAMES.items()
    },
    **library_math.UFUNCS,
    np.power: _power(np.power),
    np.reciprocal: _reciprocal,
    **{function: _on_64_bits(function) for function in (bitcast, count_leading_zeros, mul_high)},
    math.ldexp: _never_raising(lambda x, n: math.ldexp(x, int(n)), lambda x, n: math.copysign(math.inf, x)),
    math.log: _never_raising(math.log, _logarithm),
    math.remainder: _never_raising(math.remainder, lambda x, y: math.nan),
    math.gamma: _never_raising(math.gamma, _gamma_pole),
    math.lgamma: _never_raising(math.lgamma, lambda x: math.inf),
}
"""What a kernel calls in place of each of these."""
