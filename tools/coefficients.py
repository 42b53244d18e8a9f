"""Derives every constant of the math library, and writes lanewise/language/mathlib/coefficients.py.

python tools/coefficients.py            # rewrite the module
python tools/coefficients.py --check    # exit with 1 if it differs from what would be written
"""

import argparse
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
from remez import fit, rounded

mp.mp.prec = 256

MODULE = Path(__file__).parents[1] / "src/lanewise/language/mathlib/coefficients.py"
PRECISIONS = (24, 53)
HEADER = '''"""The math library's constants, written by tools/coefficients.py. Do not edit.

A pair holds the `float32` form, then the `float64` form. A polynomial P starts at its constant term, and its stated
error leaves out the rounding of the arithmetic.
"""

import numpy as np

# fmt: off
'''


@dataclass(frozen=True)
class Polynomial:
    name: str
    meaning: str
    target: Callable
    weight: Callable
    """What an error of 1 in the polynomial does to the result, in units of the result's leading bit."""
    intervals: tuple
    terms: tuple[int, int]


def binade(value):
    """The leading bit of `value`."""
    return mp.ldexp(1, mp.frexp(value)[1] - 1)


def both(low, high):
    return (low, high), (low, high)


def odd_series(name, function, ends, terms, unit=abs, meaning=""):
    """function(x) = x + x**3 * P(x**2), for |x| up to `ends`."""
    return Polynomial(
        name,
        f"{meaning or name.split('_')[-1].lower()}(x) = x + x**3 * P(x**2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / unit(function(mp.sqrt(z))),
        tuple((0, end**2) for end in ends),
        terms,
    )


def even_series(name, function, end, terms):
    return Polynomial(
        name,
        f"{name.lower()}(x) = 1 + x**2 * P(x**2)",
        lambda z: (function(mp.sqrt(z)) - 1) / z,
        lambda z: z / binade(function(mp.sqrt(z))),
        both(0, end**2),
        terms,
    )


def exp2_series(name, end, terms):
    return Polynomial(
        name, "2**x = 1 + x * P(x)", lambda x: (2**x - 1) / x, lambda x: x / binade(2**x), both(-end, end), terms
    )


def log_series(name, terms):
    return Polynomial(
        name,
        "log(1 + x) = x + x**2 * P(x)",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / binade(mp.log1p(x)),
        both(*NEAR_ONE),
        terms,
    )


def lowered_sin(x):
    """A sixth of a `float32` ULP low at its peak, so that rounding errors never lift a sine above 1."""
    return mp.sin(x) - 1e-8 * (2 * x / mp.pi) ** 9


def atanh_tail(z):
    return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def erfc_factor(w):
    t = w + 0.5
    x = ERFC_PIVOT * t / (1 - t)
    return ((1 + 2 * x) * mp.erfc(x) * mp.exp(x * x) - 1) / t


def stirling_tail(z):
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def erfinv_tail(t):
    w = mp.exp(t + 4)
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) + w, mp.sqrt(w)) / mp.sqrt(w)


def digamma_tail(z):
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 0.5 / x - mp.digamma(x)) / z


def bessel_wave(order, name, part):
    """The factor of cos(x) or sin(x), which is one part of the Hankel function with its wave taken out."""

    def factor(t):
        x = 1 / (t + 0.25)
        return part(mp.sqrt(x) * mp.hankel2(order, x) * mp.expj(x))

    meaning = f"j{order}(x) * sqrt(x) has P(1 / x - 1/4) times {name}(x), from x = 2"
    return Polynomial(f"J{order}_{name.upper()}", meaning, factor, lambda t: 1, both(-0.25, 0.25), (9, 26))


def bessel_growth(order):
    return Polynomial(
        f"I{order}_TAIL",
        f"i{order}(x) = exp(x) * P(1 / x - 1/16) / sqrt(x), from x = 8",
        lambda t: mp.besseli(order, x := 1 / (t + 0.0625)) * mp.exp(-x) * mp.sqrt(x),
        lambda t: 4,
        both(-0.0625, 0.0625),
        (6, 23),
    )


HALF_LN2 = 1.0001 * mp.ln2 / 2
NEAR_ONE = (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)
ATANH_END = (3 - 2 * mp.sqrt(2)) ** 2
ERFC_PIVOT = 3
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)

POLYNOMIALS = (
    Polynomial(
        "EXP",
        "exp(x) = 1 + x * P(x)",
        lambda x: mp.expm1(x) / x,
        lambda x: x / binade(mp.exp(x)),
        both(-HALF_LN2, HALF_LN2),
        (5, 11),
    ),
    exp2_series("EXP2", 0.5, (5, 11)),
    exp2_series("POWER_EXP2", 0.5001, (6, 12)),
    Polynomial(
        "EXPM1",
        "exp(x) - 1 = x + x**2 * P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        both(-HALF_LN2, HALF_LN2),
        (5, 11),
    ),
    odd_series("SINH", mp.sinh, (HALF_LN2, HALF_LN2), (2, 5)),
    even_series("COSH", mp.cosh, HALF_LN2, (3, 5)),
    log_series("LOG", (8, 0)),
    log_series("FAST_LOG", (6, 0)),
    Polynomial(
        "LOG_RATIO", "2 atanh(s) = 2 s + s**3 * P(s**2)", atanh_tail, lambda z: z / 2, both(0, ATANH_END), (0, 7)
    ),
    Polynomial(
        "POWER_LOG2",
        "2 atanh(s) / log(2) = 2 s / log(2) + s**3 * P(s**2)",
        lambda z: atanh_tail(z) / mp.ln2,
        lambda z: z / 2 * 128,
        both(0, ATANH_END),
        (4, 0),
    ),
    Polynomial(
        "POWER_LOG2_REST",
        "2 atanh(s) / log(2) = (2 s + 2 s**3 / 3) / log(2) + s**5 * P(s**2)",
        lambda z: (atanh_tail(z) - mp.mpf(2) / 3) / z / mp.ln2,
        lambda z: z * z / 2 * 1024,
        both(0, ATANH_END),
        (0, 7),
    ),
    Polynomial(
        "CBRT", "cbrt(1 + x) = P(x), a first guess", lambda x: mp.cbrt(1 + x), lambda x: 1, both(*NEAR_ONE), (3, 7)
    ),
    odd_series("WIDE_SIN", lowered_sin, (1.004 * mp.pi / 2,) * 2, (4, 0), unit=binade),
    odd_series("SIN", mp.sin, (1.0001 * mp.pi / 4,) * 2, (0, 6), unit=binade),
    even_series("COS", mp.cos, 1.0001 * mp.pi / 4, (0, 6)),
    odd_series("TAN", mp.tan, (1.004 * mp.pi / 4, 1.0001 * mp.pi / 4), (6, 14)),
    odd_series("ARCSIN", mp.asin, (0.5, 0.5), (5, 12)),
    odd_series("ARCTAN", mp.atan, (0.5, 0.5), (5, 12)),
    Polynomial(
        "ERF_SMALL",
        "erf(x) = x + x * P(x**2)",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: 1,
        both(0, 1),
        (6, 12),
    ),
    Polynomial(
        "ERF_LARGE",
        "erf(1 + x) = 1 - 2**P(x)",
        lambda x: mp.log(mp.erfc(1 + x), 2),
        lambda x: 2 * mp.ln2 * mp.erfc(1 + x),
        ((0, 3), (0, 5)),
        (6, 18),
    ),
    Polynomial(
        "ERFC",
        f"erfc(x) = exp(-x**2) (1 + t * P(t - 1/2)) / (1 + 2 x), for t = x / (x + {ERFC_PIVOT})",
        erfc_factor,
        lambda w: w + 0.5,
        tuple((-0.5, end / (end + ERFC_PIVOT) - 0.5) for end in (10.2, 27.4)),
        (10, 23),
    ),
    Polynomial(
        "RECIPROCAL_GAMMA",
        "1 / gamma(1 + x) = 1 + x * P(x)",
        lambda x: (mp.rgamma(1 + x) - 1) / x,
        lambda x: x * mp.gamma(1 + x),
        both(-0.5, 0.5),
        (8, 15),
    ),
    Polynomial(
        "LGAMMA",
        "lgamma(2 + x) = (1 - euler) * x + x**2 * P(x)",
        lambda x: (mp.loggamma(2 + x) - (1 - mp.euler) * x) / x**2,
        lambda x: x**2 / mp.loggamma(1 + abs(x)),
        both(-0.5, 0.5),
        (8, 18),
    ),
    Polynomial(
        "STIRLING",
        "lgamma(x) = (x - 1/2) * log(x) - x + log(2 pi) / 2 + P(1 / x**2) / x, from x = 10",
        stirling_tail,
        lambda z: mp.sqrt(z) / 8,
        both(0, mp.mpf(1) / 100),
        (2, 5),
    ),
    Polynomial(
        "ERFINV",
        "erfinv(y) = y * P(w - 2), for w = -log(1 - y**2) up to 5",
        lambda t: mp.erfinv(y := mp.sqrt(-mp.expm1(-t - 2))) / y,
        lambda t: 1,
        both(-2, 3),
        (10, 21),
    ),
    Polynomial(
        "ERFINV_TAIL",
        "erfinv(y) = sqrt(w) * P(log(w) - 4), for w = -log(1 - y) from 5.5",
        erfinv_tail,
        lambda t: 2,
        tuple((mp.log(5.5) - 4, mp.log(end) - 4) for end in (104, 745)),
        (9, 24),
    ),
    Polynomial(
        "DIGAMMA",
        "digamma(x) = (x - root) * P(x - 3/2) / x, from 1 to 2",
        lambda t: mp.digamma(t + 1.5) * (t + 1.5) / (t + 1.5 - DIGAMMA_ROOT),
        lambda t: 1,
        both(-0.5, 0.5),
        (8, 16),
    ),
    Polynomial(
        "DIGAMMA_TAIL",
        "digamma(x) = log(x) - 1 / (2 x) - P(1 / x**2) / x**2, from x = 6",
        digamma_tail,
        lambda z: z,
        both(0, mp.mpf(1) / 36),
        (2, 7),
    ),
    Polynomial(
        "TRIGAMMA_TAIL",
        "trigamma(x) = 1 / x + 1 / (2 x**2) + P(1 / x**2) / x**3, from x = 6",
        lambda z: (mp.psi(1, 1 / mp.sqrt(z)) - mp.sqrt(z) - z / 2) / z**1.5,
        lambda z: z,
        both(0, mp.mpf(1) / 36),
        (3, 8),
    ),
    Polynomial(
        "COTANGENT",
        "pi / tan(pi x) = 1 / x + x * P(x**2)",
        lambda z: mp.pi * mp.cot(mp.pi * mp.sqrt(z)) / mp.sqrt(z) - 1 / z,
        lambda z: mp.sqrt(z),
        both(0, 0.25),
        (7, 15),
    ),
    even_series("J0", mp.j0, 2, (6, 9)),
    odd_series("J1", lambda x: 2 * mp.j1(x), (2, 2), (5, 8), meaning="2 j1"),
    *(bessel_wave(order, *wave) for order in (0, 1) for wave in (("cos", mp.re), ("sin", mp.im))),
    even_series("I0", lambda x: mp.besseli(0, x), 8, (10, 15)),
    odd_series("I1", lambda x: 2 * mp.besseli(1, x), (8, 8), (9, 14), meaning="2 i1"),
    *map(bessel_growth, (0, 1)),
)

SUMS = (
    ("LN2", "log(2)", mp.ln2, "nn"),
    ("LOG10_2", "log10(2)", mp.log10(2), "nn"),
    ("TWO_LOG2_E", "2 / log(2)", 2 / mp.ln2, "nn"),
    ("TWO_THIRDS_LOG2_E", "2 / (3 log(2))", 2 / (3 * mp.ln2), "nn"),
    ("ONE_LESS_EULER", "1 less Euler's constant", 1 - mp.euler, "nn"),
    ("DIGAMMA_ROOT", "The positive zero of digamma", DIGAMMA_ROOT, "nn"),
    ("SQRT_HALF", "sqrt(1/2)", mp.sqrt(0.5), "nn"),
    ("PI", "pi", mp.pi, "nn"),
    ("POSITIVE_PI", "pi, in parts that are all positive,", mp.pi, "ddn"),
)
"""Name, meaning, value, and how each part is rounded: to the nearest, or down."""


def tuple_text(items, opening="(", closing="),"):
    text = opening + ", ".join(items) + closing
    return textwrap.fill(text, 120, initial_indent="    ", subsequent_indent="    " + " " * len(opening))


def pair_text(name, comment, forms):
    """A constant that only one type uses is left empty for the other."""
    rows = [tuple_text(repr(float(number)) for number in form) for form in forms]
    return "\n".join([f"# {comment}", f"{name} = (", *rows, ")"])


def polynomial_text(polynomial):
    forms, errors = [], []
    for precision, interval, terms in zip(PRECISIONS, polynomial.intervals, polynomial.terms, strict=True):
        if terms == 0:
            forms.append([])
            continue
        coefficients, error = fit(polynomial.target, polynomial.weight, interval, terms, precision)
        forms.append(coefficients)
        errors.append(f"{float(error * 2 ** (precision - 1)):.2g}")
    return pair_text(polynomial.name, f"{polynomial.meaning}; within {' and '.join(errors)} ULP.", forms)


def sum_text(name, meaning, value, roundings):
    forms = []
    for precision in PRECISIONS:
        parts = []
        for rounding in roundings:
            parts.append(rounded(value - sum(parts), precision, rounding))
        forms.append(parts)
    return pair_text(name, f"{meaning} as a sum.", forms)


def turn_table_text(bits, count):
    """One word of zeros, then the bits of 1 / (2 pi)."""
    with mp.workprec(bits * (count + 1)):
        whole = int(mp.ldexp(1 / (2 * mp.pi), bits * (count - 1)))
    words = [whole >> bits * place & (1 << bits) - 1 for place in reversed(range(count))]
    rows = tuple_text((f"0x{word:0{bits // 4}X}" for word in words), "[", "],")
    name = f"TURNS_PER_RADIAN_{bits}"
    comment = "# 1 / (2 pi) in fixed point; the first word is its whole part."
    return f"{comment}\n{name} = np.array(\n{rows}\n    np.uint{bits},\n)\n{name}.flags.writeable = False"


def module_text():
    sections = [sum_text(*row) for row in SUMS]
    sections += [polynomial_text(polynomial) for polynomial in POLYNOMIALS]
    sections += [f"ERFC_PIVOT = {float(ERFC_PIVOT)}", turn_table_text(32, 8), turn_table_text(64, 20)]
    return HEADER + "\n" + "\n\n".join(sections) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="compare with the module, and write nothing")
    if not parser.parse_args().check:
        MODULE.write_text(module_text())
    elif MODULE.read_text() != module_text():
        sys.exit(f"{MODULE} is out of date: run tools/coefficients.py.")


if __name__ == "__main__":
    main()
