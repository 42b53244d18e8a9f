"""The math library, in the kernel language. The front end inlines it without checks, so every device gives its bits.

It also runs on the host, under `np.errstate(all="ignore")`. The float arguments of a call are all `np.float32` or all
`np.float64`, and the `float32` code uses no 64-bit type. It is written for vectors: common cases go through `select`,
and rare ones sit behind one `if` with a cheap test.
"""

from collections.abc import Callable

from . import (
    complex_numbers,
    error_function,
    exponential,
    formats,
    gamma_function,
    logarithm,
    parts,
    powers,
    remainders,
    trigonometric,
)

FUNCTIONS: dict[str, Callable[..., object]] = {
    "arccos": trigonometric.arccos,
    "arccosh": logarithm.arccosh,
    "arcsin": trigonometric.arcsin,
    "arcsinh": logarithm.arcsinh,
    "arctan": trigonometric.arctan,
    "arctan2": trigonometric.arctan2,
    "arctanh": logarithm.arctanh,
    "cbrt": powers.cbrt,
    "copysign": formats.copysign,
    "cos": trigonometric.cos,
    "cosh": exponential.cosh,
    "degrees": trigonometric.degrees,
    "divmod": remainders.floored_divmod,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "floor_divide": remainders.floor_divide,
    "fmod": remainders.fmod,
    "frexp": parts.frexp,
    "gamma": gamma_function.gamma,
    "hypot": powers.hypot,
    "ieee_remainder": remainders.ieee_remainder,
    "ldexp": parts.ldexp,
    "lgamma": gamma_function.lgamma,
    "log": logarithm.log,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "log2": logarithm.log2,
    "logaddexp": logarithm.logaddexp,
    "logaddexp2": logarithm.logaddexp2,
    "modf": parts.modf,
    "nextafter": parts.nextafter,
    "power": powers.power,
    "radians": trigonometric.radians,
    "remainder": remainders.remainder,
    "signbit": formats.signbit,
    "sin": trigonometric.sin,
    "sinh": exponential.sinh,
    "spacing": parts.spacing,
    "tan": trigonometric.tan,
    "tanh": exponential.tanh,
    "ulp": parts.ulp,
}
"""By NumPy's name, or else by `math`'s; `ieee_remainder` is `math.remainder`."""

COMPLEX_FUNCTIONS: dict[str, Callable[..., object]] = {
    "absolute": powers.hypot,
    "divide": complex_numbers.divide,
    "exp": complex_numbers.complex_exp,
    "log": complex_numbers.complex_log,
    "multiply": complex_numbers.multiply,
    "power": complex_numbers.complex_power,
    "sqrt": complex_numbers.complex_sqrt,
}
"""Each complex argument and result is two floats: its real part, then its imaginary part."""
