"""What each math function is measured against, on which inputs, and how its error is counted."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import scipy.special

FROM_MATH = {
    "erf": math.erf,
    "erfc": math.erfc,
    "gamma": math.gamma,
    "lgamma": math.lgamma,
    "ieee_remainder": math.remainder,
    "ulp": math.ulp,
}
FROM_SCIPY = "erfinv gammaln digamma expit logit ndtr ndtri xlogy j0 j1 i0 i1".split()


def spread(rng, dtype, count):
    """Finite numbers of either sign, with every binade as likely as any other."""
    unsigned = np.dtype(f"u{np.dtype(dtype).itemsize}")
    sizes = rng.integers(1, np.array(np.inf, dtype).view(unsigned), count, dtype=unsigned).view(dtype)
    return sizes * rng.choice(np.array([-1, 1], dtype), count)


def positive(rng, dtype, count):
    return abs(spread(rng, dtype, count))


def between(low, high):
    return lambda rng, dtype, count: rng.uniform(low, high, count).astype(dtype)


def exponents(factor):
    """Up to a little past `factor` times the binary exponents of the type, subnormals included."""

    def sample(rng, dtype, count):
        info = np.finfo(dtype)
        return (factor * rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, count)).astype(dtype)

    return sample


def near(centre):
    """On both sides of `centre`, at distances from 1 down to the type's precision."""

    def sample(rng, dtype, count):
        distances = 2 ** rng.uniform(-np.finfo(dtype).nmant, 0, count)
        return (centre + distances * rng.choice([-1, 1], count)).astype(dtype)

    return sample


def quarter_turns(rng, dtype, count):
    """The floats nearest to multiples of pi / 2, where a reduction cancels the most."""
    return (np.rint(2 ** rng.uniform(0, 40, count)) * (np.pi / 2)).astype(dtype)


def pair(first, second):
    return lambda rng, dtype, count: (first(rng, dtype, count), second(rng, dtype, count))


def with_any_result(bases):
    """Bases, and exponents that take their powers over the whole range of the type."""

    def sample(rng, dtype, count):
        x = bases(rng, dtype, count)
        with np.errstate(all="ignore"):
            return x, (exponents(1)(rng, dtype, count) / np.log2(x)).astype(dtype)

    return sample


def whole_numbers(rng, dtype, count):
    return rng.integers(-30, 30, count).astype(dtype)


def alike(rng, dtype, count):
    """Pairs of any size whose ratio is moderate."""
    x = spread(rng, dtype, count)
    return x, x * rng.uniform(-1, 1, count).astype(dtype)


def unit_circle(rng, dtype, count):
    points = near(1)(rng, dtype, count) * np.exp(1j * rng.uniform(-np.pi, np.pi, count))
    return points.real.astype(dtype), points.imag.astype(dtype)


@dataclass(frozen=True)
class Case:
    exact: Callable
    """The function in mpmath."""
    quick: Callable
    """The function on arrays, which finds the inputs worth giving to `exact`."""
    samplers: tuple[Callable, ...]
    bound: float = 4
    floor: Callable = lambda *arguments: 0
    """Where the function is a difference that can cancel, its error is in ULP of at least this."""

    @property
    def arity(self):
        return len(self.inputs(np.float32, 1))

    def inputs(self, dtype, count, seed=0):
        """One array for each argument, with `count` elements from each sampler."""
        rng = np.random.default_rng(seed)
        samples = [sampler(rng, dtype, count) for sampler in self.samplers]
        return np.concatenate([np.atleast_2d(sample) for sample in samples], axis=1)


def _log_sum(base):
    def exact(x, y):
        return max(x, y) + mp.log1p(mp.mpf(base) ** -min(abs(x - y), 5000)) / mp.log(base)

    return exact


def _saturating(function, limit):
    """mpmath is slow far past the point where every float type has saturated."""
    return lambda x: function(max(-limit, min(x, limit)))


def _gamma(x):
    return mp.nan if x <= 0 and x == mp.floor(x) else mp.gamma(min(x, 200))


def _lgamma(x):
    return mp.inf if x <= 0 and x == mp.floor(x) else mp.loggamma(x).real


def _digamma(x):
    if x > 0:
        return mp.digamma(x)
    return mp.nan if x == mp.floor(x) else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)


def _ndtri(p):
    if not 0 < p < 1:
        return mp.inf if p == 1 else mp.nan
    if p > 0.01:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), scipy.special.ndtri(float(p)))


def _wave_height(x):
    """Past its first peak, a Bessel function is a sum of two waves of about this height."""
    return (abs(x) > 2) / np.sqrt(np.maximum(abs(x), 2))


def _float64_only(function):
    return lambda *arguments: function(*(argument.astype(np.float64) for argument in arguments))


def _from_scipy(name, exact, samplers, **options):
    return {name: Case(exact, _float64_only(getattr(scipy.special, name)), samplers, **options)}


GROWTH = (spread, between(-1.1, 1.1), between(-20, 20), exponents(np.log(2)))
LOGS = (positive, between(0, 3), near(1))
ANGLES = (spread, between(-7, 7), between(-1e5, 1e5), quarter_turns)
UNIT = (between(-1, 1), near(0), near(1), near(-1))
ANY = (spread, between(-3, 3), near(0))
PLANE = (pair(spread, spread), pair(between(-2, 2), between(-2, 2)), alike)
POWERS = (
    with_any_result(positive),
    with_any_result(between(0.5, 2)),
    with_any_result(near(1)),
    pair(between(0, 10), between(-5, 5)),
    pair(between(-10, 10), whole_numbers),
)
SUMS = (pair(between(-3, 3), between(-3, 3)), pair(between(-200, 200), between(-200, 200)), alike)
GAMMAS = (spread, between(-4, 4), between(-50, 50), between(-190, 180), near(1), near(2), near(-3), near(-31))
CHANCES = (between(0, 1), near(0), near(0.5), near(1), positive)
WAVES = (*ANY, between(-30, 30), between(0, 1e4))

CASES = {
    "exp": Case(_saturating(mp.exp, 2000), np.exp, GROWTH, bound=2),
    "log": Case(mp.log, np.log, LOGS, bound=2),
    "sin": Case(mp.sin, np.sin, ANGLES, bound=2),
    "cos": Case(mp.cos, np.cos, ANGLES, bound=2),
    "tan": Case(mp.tan, np.tan, ANGLES),
    "exp2": Case(_saturating(lambda x: 2**x, 2000), np.exp2, (*GROWTH, exponents(1))),
    "expm1": Case(_saturating(mp.expm1, 2000), np.expm1, GROWTH),
    "log2": Case(lambda x: mp.log(x, 2), np.log2, LOGS),
    "log10": Case(mp.log10, np.log10, LOGS),
    "log1p": Case(mp.log1p, np.log1p, (*ANY, near(-1))),
    "power": Case(mp.power, np.power, POWERS),
    "cbrt": Case(lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt, ANY),
    "hypot": Case(mp.hypot, np.hypot, PLANE),
    "arcsin": Case(mp.asin, np.arcsin, UNIT),
    "arccos": Case(mp.acos, np.arccos, UNIT),
    "arctan": Case(mp.atan, np.arctan, ANY),
    "arctan2": Case(mp.atan2, np.arctan2, PLANE),
    "sinh": Case(_saturating(mp.sinh, 2000), np.sinh, GROWTH),
    "cosh": Case(_saturating(mp.cosh, 2000), np.cosh, GROWTH),
    "tanh": Case(_saturating(mp.tanh, 2000), np.tanh, GROWTH),
    "arcsinh": Case(mp.asinh, np.arcsinh, ANY),
    "arccosh": Case(mp.acosh, np.arccosh, (positive, between(1, 4), near(1))),
    "arctanh": Case(mp.atanh, np.arctanh, UNIT),
    "erf": Case(_saturating(mp.erf, 30), _float64_only(scipy.special.erf), (*ANY, between(-7, 7))),
    "erfc": Case(_saturating(mp.erfc, 30), _float64_only(scipy.special.erfc), (*ANY, between(0, 11), between(0, 28))),
    "gamma": Case(_gamma, _float64_only(scipy.special.gamma), GAMMAS),
    "lgamma": Case(_lgamma, _float64_only(scipy.special.gammaln), GAMMAS, floor=lambda x: 1.0 * (x < -2)),
    "logaddexp": Case(_log_sum(mp.e), np.logaddexp, SUMS, floor=lambda x, y: 1.0),
    "logaddexp2": Case(_log_sum(2), np.logaddexp2, SUMS, floor=lambda x, y: 1.0),
    "degrees": Case(mp.degrees, np.degrees, ANY),
    "radians": Case(mp.radians, np.radians, ANY),
    **_from_scipy("erfinv", lambda y: mp.erfinv(y) if abs(y) <= 1 else mp.nan, UNIT),
    **_from_scipy("gammaln", _lgamma, GAMMAS, floor=lambda x: 1.0 * (x < -2)),
    **_from_scipy(
        "digamma", _digamma, (*GAMMAS, near(1.4616321449683622)), floor=lambda x: (x < 0) * np.log(8 + abs(x))
    ),
    **_from_scipy("expit", _saturating(lambda x: 1 / (1 + mp.exp(-x)), 2000), GROWTH),
    **_from_scipy("logit", lambda p: mp.inf if p == 1 else mp.log(p / (1 - p)), CHANCES),
    **_from_scipy("ndtr", _saturating(mp.ncdf, 50), (*ANY, between(-15, 6), between(-39, 9))),
    **_from_scipy("ndtri", _ndtri, CHANCES, bound=5),
    **_from_scipy("xlogy", lambda x, y: x * mp.log(y), (pair(between(-9, 9), positive), pair(spread, between(0, 3)))),
    **_from_scipy("j0", mp.j0, WAVES, floor=_wave_height),
    **_from_scipy("j1", mp.j1, WAVES, floor=_wave_height),
    **_from_scipy("i0", _saturating(lambda x: mp.besseli(0, x), 2000), GROWTH),
    **_from_scipy("i1", _saturating(lambda x: mp.besseli(1, x), 2000), GROWTH, bound=6),
}


def _complex_cases(name, samplers):
    """Each part of a complex result is measured in its own ULP."""
    exact, function = getattr(mp, name), getattr(np, name)
    return {
        f"{name}.real": Case(lambda x, y: exact(mp.mpc(x, y)).real, lambda x, y: function(x + y * 1j).real, samplers),
        f"{name}.imag": Case(lambda x, y: exact(mp.mpc(x, y)).imag, lambda x, y: function(x + y * 1j).imag, samplers),
    }


SPIRALS = (pair(between(-3, 3), between(-7, 7)), pair(exponents(np.log(2)), spread), pair(exponents(2), near(0)))
COMPLEX_CASES = {
    **_complex_cases("exp", SPIRALS),
    **_complex_cases("sqrt", PLANE),
    **_complex_cases("log", (*PLANE, unit_circle)),
}


def public(name):
    """What a kernel calls to reach the function `name`."""
    if name in COMPLEX_CASES:
        return COMPLEX_CASES[name].quick
    return FROM_MATH.get(name) or getattr(scipy.special if name in FROM_SCIPY else np, name)


def exact_error(case, result, *arguments):
    """The distance of one result from the truth, in ULP of the truth."""
    info = np.finfo(result.dtype)
    with mp.workprec(120):
        truth = case.exact(*(mp.mpf(float(argument)) for argument in arguments))
        if isinstance(truth, mp.mpc) or mp.isnan(truth):
            return 0.0 if np.isnan(result) else np.inf
        if np.isnan(result):
            return np.inf
        beyond = mp.ldexp(1, info.maxexp)  # Infinity counts as the float after the largest.
        truth, found = (max(-beyond, min(number, beyond)) for number in (truth, mp.mpf(float(result))))
        size = min(max(abs(truth), float(info.tiny), float(case.floor(*arguments))), float(info.max))
        return float(mp.ldexp(abs(found - truth), info.nmant + 1 - mp.frexp(size)[1]))


def quick_errors(case, results, *arguments):
    """Like `exact_error` for arrays, against a wider float type: exact for `float32`, an estimate for `float64`."""
    info = np.finfo(results.dtype)
    wide = np.float64 if results.dtype == np.float32 else np.longdouble
    with np.errstate(all="ignore"):
        truths = case.quick(*(argument.astype(wide) for argument in arguments))
        sizes = np.maximum(np.maximum(abs(truths), info.tiny), case.floor(*arguments))
        errors = np.ldexp(abs(results - truths), info.nmant + 1 - np.frexp(sizes)[1])
        agree = (truths.astype(results.dtype) == results) & np.isinf(results) | np.isnan(truths) & np.isnan(results)
    return np.where(agree, 0, np.where(np.isnan(errors), np.inf, errors))


def worst_error(case, results, arguments, checked):
    """The largest error and its arguments, among the `checked` results that look worst and as many others."""
    # mpmath has no signed zeros, and its own rules at infinity.
    ordinary = (np.isfinite(arguments) & (arguments != 0)).all(axis=0)
    results, arguments = results[ordinary], arguments[:, ordinary]
    suspects = np.argsort(quick_errors(case, results, *arguments))[-checked:]
    others = np.linspace(0, len(results) - 1, checked).astype(int)
    places = np.union1d(suspects, others)
    return max((exact_error(case, results[at], *arguments[:, at]), tuple(arguments[:, at])) for at in places)
