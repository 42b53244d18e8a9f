"""The partial derivatives of the math library's routines.

A rule takes the routine's arguments and then its results. It gives the first result's partial for each argument, then
the second's. It is written with NumPy's functions, which compile to routines again, so it has a derivative too.
"""

import math
from collections.abc import Callable

import numpy as np

from lanewise.language.intrinsics import routine, select

from . import COMPLEX_FUNCTIONS, FUNCTIONS
from .formats import Real

Slopes = tuple[Real | float, ...]
_LN2, _LN10 = math.log(2), math.log(10)


def _power(x: Real, y: Real, result: Real) -> Slopes:
    return select(y == 0, 0, y * np.power(x, y - 1)), select(x == 0, 0, result * np.log(x))


def _hypot(x: Real, y: Real, length: Real) -> Slopes:
    return select(length == 0, 0, x / length), select(length == 0, 0, y / length)


def _arctan2(y: Real, x: Real, angle: Real) -> Slopes:
    inverse = 1 / np.hypot(x, y)
    return x * inverse * inverse, -y * inverse * inverse


def _tanh(x: Real, result: Real) -> Slopes:
    """`1 - result**2` cancels in the tails, so they go by the exponential."""
    if abs(result) < 0.99:
        return ((1 - result) * (1 + result),)
    decay = np.exp(-2 * abs(x))
    return (4 * decay / ((1 + decay) * (1 + decay)),)


def _logistic(x: Real) -> Real:
    return routine("expit", x)


def _shares(gap: Real) -> Slopes:
    return _logistic(gap), _logistic(-gap)


def _rest(x: Real, y: Real, rest: Real) -> Slopes:
    """What is left of x after a whole number of y's."""
    return 1.0, -np.rint((x - rest) / y)


def _bessel(x: Real, lower: Real, result: Real) -> Slopes:
    """Of order one, from that of order zero. Near zero, the quotient's own derivative would cancel."""
    return (lower - select(x == 0, 0.5, result / x),)


def _holomorphic(slope: complex) -> Slopes:
    return slope.real, -slope.imag, slope.imag, slope.real


def _of_two(first: complex, second: complex) -> Slopes:
    (a, b, c, d), (e, f, g, h) = _holomorphic(first), _holomorphic(second)
    return a, b, e, f, c, d, g, h


def _pair(real: Real, imaginary: Real) -> complex:
    z = complex(real, imaginary)
    return np.complex64(z) if real.dtype == np.float32 else np.complex128(z)  # type: ignore[return-value]


def _complex_power(a: Real, b: Real, c: Real, d: Real, real: Real, imaginary: Real) -> Slopes:
    base, exponent = _pair(a, b), _pair(c, d)
    along_base = select(exponent == 0, 0 * base, exponent * base ** (exponent - 1))
    return _of_two(along_base, select(base == 0, base, _pair(real, imaginary) * np.log(base)))


_REAL: dict[str, Callable[..., Slopes]] = {
    "arccos": lambda x, r: (-1 / np.sqrt((1 - x) * (1 + x)),),
    "arccosh": lambda x, r: (1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    "arcsin": lambda x, r: (1 / np.sqrt((1 - x) * (1 + x)),),
    "arcsinh": lambda x, r: (1 / np.hypot(x, 1.0),),
    "arctan": lambda x, r: (1 / (1 + x * x),),
    "arctan2": _arctan2,
    "arctanh": lambda x, r: (1 / ((1 - x) * (1 + x)),),
    "cbrt": lambda x, r: (1 / (3 * r * r),),
    "copysign": lambda x, y, r: (np.sign(x) * select(np.signbit(y), -1, 1), 0.0),
    "cos": lambda x, r: (-np.sin(x),),
    "cosh": lambda x, r: (np.sinh(x),),
    "degrees": lambda x, r: (180 / math.pi,),
    "digamma": lambda x, r: (routine("trigamma", x),),
    "divmod": lambda x, y, whole, rest: (0.0, 0.0, 1.0, -np.rint(whole)),
    "erf": lambda x, r: (2 / math.sqrt(math.pi) * np.exp(-x * x),),
    "erfc": lambda x, r: (-2 / math.sqrt(math.pi) * np.exp(-x * x),),
    "erfinv": lambda x, r: (math.sqrt(math.pi) / 2 * np.exp(r * r),),
    "exp": lambda x, r: (r,),
    "exp2": lambda x, r: (_LN2 * r,),
    "expit": lambda x, r: (r * _logistic(-x),),
    "expm1": lambda x, r: (np.exp(x),),
    "floor_divide": lambda x, y, r: (0.0, 0.0),
    "fmod": _rest,
    "frexp": lambda x, fraction, exponent: (np.ldexp(x.dtype.type(1), -exponent), 0.0),
    "gamma": lambda x, r: (r * routine("digamma", x),),
    "gammaln": lambda x, r: (routine("digamma", x),),
    "hypot": _hypot,
    "i0": lambda x, r: (routine("i1", x),),
    "i1": lambda x, r: _bessel(x, routine("i0", x), r),
    "ieee_remainder": _rest,
    "j0": lambda x, r: (-routine("j1", x),),
    "j1": lambda x, r: _bessel(x, routine("j0", x), r),
    "ldexp": lambda x, n, r: (np.ldexp(x.dtype.type(1), n), 0.0),
    "lgamma": lambda x, r: (routine("digamma", x),),
    "log": lambda x, r: (1 / x,),
    "log10": lambda x, r: (1 / _LN10 / x,),
    "log1p": lambda x, r: (1 / (1 + x),),
    "log2": lambda x, r: (1 / _LN2 / x,),
    "logaddexp": lambda x, y, r: _shares(select(x == y, 0, x - y)),
    "logaddexp2": lambda x, y, r: _shares(select(x == y, 0, _LN2 * (x - y))),
    "logit": lambda x, r: (1 / (x * (1 - x)),),
    "modf": lambda x, fraction, whole: (1.0, 0.0),
    "ndtr": lambda x, r: (np.exp(-0.5 * x * x) * (1 / math.sqrt(math.tau)),),
    "ndtri": lambda x, r: (math.sqrt(math.tau) * np.exp(0.5 * r * r),),
    "nextafter": lambda x, y, r: (1.0, 0.0),
    "power": _power,
    "radians": lambda x, r: (math.pi / 180,),
    "remainder": _rest,
    "sin": lambda x, r: (np.cos(x),),
    "sinh": lambda x, r: (np.cosh(x),),
    "spacing": lambda x, r: (0.0,),
    "tan": lambda x, r: (1 + r * r,),
    "tanh": _tanh,
    "ulp": lambda x, r: (0.0,),
    "xlogy": lambda x, y, r: (np.log(y), select((x == 0) & (y == 0), 0, x / y)),
}
_COMPLEX: dict[str, Callable[..., Slopes]] = {
    "divide": lambda a, b, c, d, x, y: _of_two(1 / _pair(c, d), -_pair(x, y) / _pair(c, d)),
    "exp": lambda a, b, x, y: (x, -y, y, x),
    "log": lambda a, b, x, y: _holomorphic(1 / _pair(a, b)),
    "multiply": lambda a, b, c, d, x, y: (c, -d, a, -b, d, c, b, a),
    "power": _complex_power,
    "sqrt": lambda a, b, x, y: _holomorphic(0.5 / _pair(x, y)),
}
SLOPES = {
    **{FUNCTIONS[name]: rule for name, rule in _REAL.items() if name in FUNCTIONS},
    **{COMPLEX_FUNCTIONS[name]: rule for name, rule in _COMPLEX.items()},
}
