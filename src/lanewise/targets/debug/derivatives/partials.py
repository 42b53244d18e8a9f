"""The partial derivatives of each function of numbers, by NumPy's name for it, or else by `math`'s or SciPy's.

Each rule is written with the same functions, so it can be differentiated in its turn.
"""

import importlib
import math
from collections.abc import Callable

import numpy as np

from lanewise.errors import GradientError
from lanewise.language.hints import Number
from lanewise.targets.debug.running import call

from .tape import Partials, Traced, differentiated, plain

_LN2, _LN10, _ROOT_PI = math.log(2), math.log(10), math.sqrt(math.pi)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_ALIASES = {
    "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide", "mod": "remainder",
    "pow": "power", "float_power": "power", "neg": "negative", "pos": "positive", "abs": "absolute",
    "fabs": "absolute", "atan2": "arctan2", "deg2rad": "radians", "rad2deg": "degrees", "gammaln": "lgamma",
    "psi": "digamma", "phase": "angle",
    **{f"a{name}": f"arc{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
}  # fmt: skip
_STEPS = "floor ceil trunc rint round around fix sign floor_divide spacing ulp".split()


def partials_of(name: str) -> Partials:
    """Only a call that has a traced argument and a float result asks for the rule."""

    def missing(*_: Number) -> tuple[()]:
        raise GradientError(f"`{name}` has no derivative: give it lw.stop_gradient of its argument")

    return PARTIALS.get(_ALIASES.get(name, name), missing)


def last_slope(x: Number) -> tuple[float]:
    if type(x) is Traced:
        raise GradientError("np.linalg's eigh, qr and svd have no second derivative: work out the first by its formula")
    return (1.0,)


def _scipy(name: str, x: Number) -> Number:
    """A kernel that needs this has imported SciPy itself."""
    return call(getattr(importlib.import_module("scipy.special"), name), x)


def _polygamma(order: int, x: Number) -> Number:
    return differentiated(lambda x: _plain_polygamma(order, x), lambda x: (_polygamma(order + 1, x),), x)


def _plain_polygamma(order: int, x: Number) -> Number:
    """By the recurrence up to 30, and the asymptotic series there."""
    if not x > -1e6 or (x <= 0 and x == np.floor(x)):
        return np.float64(np.nan)
    count = 0 if x >= 30 else math.ceil(30 - x)
    total = math.factorial(order) * np.sum((x + np.arange(count)) ** (-order - 1.0))
    x += count
    total += (math.factorial(order - 1) / x**order if order else -np.log(x)) + math.factorial(order) / 2 / x ** (
        order + 1
    )
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        total += bernoulli * math.factorial(2 * k + order - 1) / math.factorial(2 * k) / x ** (2 * k + order)
    return total if order % 2 else -total


def _power(x: Number, y: Number) -> tuple[Number, Number]:
    return 0.0 if y == 0 else y * np.power(x, y - 1), 0.0 if x == 0 else np.power(x, y) * np.log(x)


def _absolute(x: Number) -> tuple[Number]:
    if isinstance(plain(x), np.complexfloating):
        return (np.conjugate(x) / abs(x) if x != 0 else 0.0,)
    return (np.sign(plain(x)),)


def _hypot(*sides: Number) -> list[Number]:
    length = call(math.hypot, *sides)
    return [side / length if length != 0 else 0.0 for side in sides]


def _arctan2(y: Number, x: Number) -> tuple[Number, Number]:
    length = np.hypot(x, y)
    return x / length / length, -y / length / length


def _logarithm(x: Number, base: Number = math.e) -> tuple[Number, Number]:
    return 1 / (x * np.log(base)), -np.log(x) / (base * np.log(base) ** 2)


def _rest(remainder: Callable[..., Number]) -> Partials:
    """What is left of x after a whole number of y's."""
    return lambda x, y: (1.0, -np.rint((plain(x) - call(remainder, plain(x), plain(y))) / plain(y)))


def _one_of(first_wins: Callable[[Number, Number], bool]) -> Partials:
    return lambda a, b: (1.0, None) if first_wins(plain(a), plain(b)) else (None, 1.0)


def _logistic(x: Number) -> Number:
    return 1 / (1 + np.exp(-x))


def _sinc(x: Number) -> tuple[Number]:
    angle = np.pi * x
    if abs(x) < 1e-3:
        return (np.pi * angle * (angle * angle / 30 - 1 / 3),)
    return ((np.cos(angle) - np.sin(angle) / angle) / x,)


PARTIALS: dict[str, Partials] = {
    **dict.fromkeys(_STEPS, lambda *_: ()),
    "add": lambda a, b: (1.0, 1.0),
    "subtract": lambda a, b: (1.0, -1.0),
    "multiply": lambda a, b: (b, a),
    "divide": lambda a, b: (1 / b, -a / b / b),
    "fma": lambda a, b, c: (b, a, 1.0),
    "negative": lambda x: (-1.0,),
    "positive": lambda x: (1.0,),
    "reciprocal": lambda x: (-1 / x / x,),
    "square": lambda x: (2 * x,),
    "sqrt": lambda x: (0.5 / np.sqrt(x),),
    "cbrt": lambda x: (1 / (3 * np.square(np.cbrt(x))),),
    "power": _power,
    "absolute": _absolute,
    "angle": lambda z: (-1j / z,),
    "hypot": _hypot,
    "copysign": lambda x, y: (np.sign(plain(x)) * np.copysign(1.0, plain(y)), None),
    "nextafter": lambda x, y: (1.0, None),
    "heaviside": lambda x, at_zero: (None, 1.0 if x == 0 else None),
    "maximum": _one_of(lambda a, b: a > b or a != a),
    "minimum": _one_of(lambda a, b: a < b or a != a),
    "fmax": _one_of(lambda a, b: a >= b or b != b),
    "fmin": _one_of(lambda a, b: a <= b or b != b),
    "remainder": _rest(np.remainder),
    "ieee_remainder": _rest(math.remainder),
    "fmod": _rest(np.fmod),
    "divmod": lambda x, y: ((), PARTIALS["remainder"](x, y)),
    "modf": lambda x: ((1.0,), ()),
    "frexp": lambda x: ((np.ldexp(1.0, -np.frexp(plain(x))[1]),), ()),
    "ldexp": lambda x, n: (np.exp2(n), None),
    "exp": lambda x: (np.exp(x),),
    "expm1": lambda x: (np.exp(x),),
    "exp2": lambda x: (_LN2 * np.exp2(x),),
    "log": _logarithm,
    "log2": lambda x: (1 / (_LN2 * x),),
    "log10": lambda x: (1 / (_LN10 * x),),
    "log1p": lambda x: (1 / (1 + x),),
    "logaddexp": lambda a, b: (_logistic(a - b), _logistic(b - a)),
    "logaddexp2": lambda a, b: (_logistic(_LN2 * (a - b)), _logistic(_LN2 * (b - a))),
    "degrees": lambda x: (180 / math.pi,),
    "radians": lambda x: (math.pi / 180,),
    "sin": lambda x: (np.cos(x),),
    "cos": lambda x: (-np.sin(x),),
    "tan": lambda x: (1 / np.square(np.cos(x)),),
    "arcsin": lambda x: (1 / np.sqrt((1 - x) * (1 + x)),),
    "arccos": lambda x: (-1 / np.sqrt((1 - x) * (1 + x)),),
    "arctan": lambda x: (1 / (1 + x * x),),
    "arctan2": _arctan2,
    "sinc": _sinc,
    "sinh": lambda x: (np.cosh(x),),
    "cosh": lambda x: (np.sinh(x),),
    "tanh": lambda x: (4 * _logistic(2 * x) * _logistic(-2 * x),),
    "arcsinh": lambda x: (1 / np.hypot(x, 1.0),),
    "arccosh": lambda x: (1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    "arctanh": lambda x: (1 / ((1 - x) * (1 + x)),),
    "erf": lambda x: (2 / _ROOT_PI * np.exp(-x * x),),
    "erfc": lambda x: (-2 / _ROOT_PI * np.exp(-x * x),),
    "gamma": lambda x: (call(math.gamma, x) * _polygamma(0, x),),
    "lgamma": lambda x: (_polygamma(0, x),),
    "digamma": lambda x: (_polygamma(1, x),),
    "erfinv": lambda x: (_ROOT_PI / 2 * np.exp(np.square(_scipy("erfinv", x))),),
    "expit": lambda x: (_logistic(x) * _logistic(-x),),
    "logit": lambda x: (1 / (x * (1 - x)),),
    "ndtr": lambda x: (np.exp(-x * x / 2) / math.sqrt(math.tau),),
    "ndtri": lambda x: (math.sqrt(math.tau) * np.exp(np.square(_scipy("ndtri", x)) / 2),),
    "xlogy": lambda x, y: (np.log(y), 0.0 if x == 0 and y == 0 else x / y),
    "j0": lambda x: (-_scipy("j1", x),),
    "j1": lambda x: (0.5 if x == 0 else _scipy("j0", x) - _scipy("j1", x) / x,),
    "i0": lambda x: (_scipy("i1", x),),
    "i1": lambda x: (0.5 if x == 0 else _scipy("i0", x) - _scipy("i1", x) / x,),
}
