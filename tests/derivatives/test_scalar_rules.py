"""The derivative of every function of numbers, against mpmath, and at its kinks and limits."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest

import lanewise as lw

pytest.importorskip("scipy")
pytestmark = [pytest.mark.needs("float64"), pytest.mark.skip_on("opencl", reason="PoCL takes long to build these")]
INF, NAN = math.inf, math.nan
ANY, POSITIVE = (-30, -2.25, -0.4, 1e-9, 0.7, 3.1), (1e-9, 0.3, 1, 2.5, 9.1, 30)
UNIT, SHARE = (-0.999999, -0.6, -1e-9, 0, 0.3, 0.97), (1e-9, 0.02, 0.3, 0.5, 0.8, 0.999)

SMOOTH = {
    **{f"np.{name}(x)": (getattr(mp, name), ANY) for name in "sin cos tan sinh cosh tanh exp expm1".split()},
    **{f"np.{name}(x)": (getattr(mp, name), POSITIVE) for name in "sqrt cbrt log log10 log1p".split()},
    **{f"np.arc{name}(x)": (getattr(mp, f"a{name}"), UNIT) for name in "sin cos tan sinh tanh".split()},
    **{f"special.{name}(x)": (getattr(mp, name), ANY[1:] + (5,)) for name in "erf erfc gamma digamma".split()},
    **{f"special.{name}(x)": (getattr(mp, name), ANY) for name in ("j0", "j1")},
    "np.arccosh(x + 1)": (lambda x: mp.acosh(x + 1), (2**-20, *POSITIVE[1:])),
    "np.exp2(x) + np.degrees(x) * np.radians(x)": (lambda x: 2**x + x * x, ANY),
    "np.log2(x) + math.log(x + 2, x + 3)": (lambda x: mp.log(x, 2) + mp.log(x + 2, x + 3), POSITIVE),
    "np.sinc(x)": (mp.sincpi, (0, *ANY[1:])),
    "math.lgamma(x) + special.gammaln(x)": (lambda x: 2 * mp.log(abs(mp.gamma(x))), ANY[1:] + (30,)),
    "special.i0(x)": (lambda x: mp.besseli(0, x), ANY),
    "special.erfinv(x)": (mp.erfinv, UNIT),
    "special.expit(x)": (mp.sigmoid, ANY[:-1] + (30,)),
    "special.logit(x)": (lambda x: mp.log(x / (1 - x)), SHARE),
    "special.ndtr(x)": (mp.ncdf, ANY[1:] + (7,)),
    "special.ndtri(x)": (lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), SHARE),
    "special.xlogy(x + 1, x)": (lambda x: (x + 1) * mp.log(x), POSITIVE),
    "(x + 1) ** np.sin(x) + 2**x": (lambda x: (x + 1) ** mp.sin(x) + 2**x, POSITIVE),
    "x**3 + x**-1 + x**0.5 + x**-1.5": (lambda x: x**3 + 1 / x + x**0.5 + x**-1.5, POSITIVE),
    "np.hypot(x, x * x + 1) + math.hypot(x, 1, 2 * x)": (
        lambda x: mp.hypot(x, x * x + 1) + mp.sqrt(1 + 5 * x * x), ANY
    ),
    "np.arctan2(x, 1 - x * x)": (lambda x: mp.atan2(x, 1 - x * x), ANY),
    "np.logaddexp(x, 2 * x) + np.logaddexp2(x, 1)": (
        lambda x: mp.log(mp.exp(x) + mp.exp(2 * x)) + mp.log(2**x + 2, 2), ANY
    ),
    "lw.fma(x, x, x) + np.reciprocal(x) - np.square(x)": (lambda x: x + 1 / x, ANY),
    "(x * x + 9) % x + np.fmod(-9.2, x) + divmod(7.7, x)[1] + math.remainder(7.3, x) + x // 2": (
        lambda x: 7.7 % x + (x * x + 9) % x - 9.2 % x - x * mp.nint(7.3 / x), (0.37, 0.9001, 1.1001, 2.6, 9.1, 30.1)
    ),
    "np.ldexp(x, 3) + np.modf(x)[0] + np.frexp(x)[0] + np.copysign(x, -1) + np.nextafter(x, 0)": (
        lambda x: 10 * x + mp.frexp(x)[0] - abs(x), ANY
    ),
    "abs(np.exp((x + 1j) * (2 - 0.1j * x)) + np.log(x + 2j) / np.sqrt(1 + 1j * x))": (
        lambda x: abs(mp.exp((x + 1j) * (2 - 0.1j * x)) + mp.log(x + 2j) / mp.sqrt(1 + 1j * x)), ANY
    ),
    "np.angle((x + 2j) ** (1 + 0.1j * x))": (lambda x: mp.arg((x + 2j) ** (1 + 0.1j * x)), ANY[1:] + (4,)),
}  # fmt: skip

EDGES = [
    ("abs(x)", 0, 0), ("np.sqrt(x)", 0, INF), ("x**0.5", 0, INF), ("np.cbrt(x)", 0, INF), ("np.log(x)", 0, INF),
    ("np.arcsin(x)", 1, INF), ("np.arccos(x)", -1, -INF), ("np.arccosh(x)", 1, INF), ("np.arctanh(x)", 1, INF),
    ("x**2", 0, 0), ("x**2.5", 0, 0), ("x**1.5", 0, 0), ("np.power(x, x * 0)", 0, 0), ("np.power(0.0, x)", 2, 0),
    ("x**7", -2, 448), ("np.hypot(x, 0)", 0, 0), ("np.hypot(x, 1)", 1e300, 1), ("abs(x + 0j)", 0, 0),
    ("np.arctan2(x, 0)", 0, NAN), ("np.arctan2(x, 1e200)", 1e200, 5e-201), ("np.arcsinh(x)", 1e200, 1e-200),
    ("np.tanh(x)", 800, 0), ("np.tanh(x)", -INF, 0), ("special.expit(x)", -800, 0), ("special.expit(x)", INF, 0),
    ("np.exp(x)", -INF, 0), ("np.arctan(x)", INF, 0), ("special.erf(x)", INF, 0), ("special.j1(x)", 0, 0.5),
    ("np.logaddexp(x, -np.inf)", 1, 1), ("np.logaddexp(x, 1)", 1, 0.5), ("np.logaddexp(x, 1)", -INF, 0),
    ("special.xlogy(0, x)", 0, 0), ("np.sinc(x)", 0, 0), ("np.sign(x) + np.heaviside(x, 1)", 0, 0),
    ("np.floor(x) + np.ceil(x) + np.rint(x) + round(x, 1) + np.round(x, 2) + int(x)", 1.5, 0),
    ("max(x, 1.0)", 1, 1), ("max(1.0, x)", 1, 0), ("np.maximum(x, x) + np.fmin(x, np.nan)", 1, 2),
    ("np.clip(x, 0, 1)", 2, 0), ("np.where(x > 0, np.sqrt(x), 0)", -1, 0), ("np.where(x > 0, np.log(x), x)", 0, 1),
    ("0 * np.sqrt(x)", 0, 0), ("np.nan_to_num(x)", NAN, 0), ("np.sin(x)", NAN, NAN),
    ("np.linalg.norm(np.array([x, x])) ** 2", 0, 0), ("np.linalg.norm(np.array([x, x]), 3)", 0, 0),
    ("float(-abs(np.float16(x)) * np.float16(3))", 1.5, -3), ("lw.stop_gradient(x) * x", 3, 3),
]  # fmt: skip


@functools.cache
def kernel_for(expressions, derivative):
    rows = [
        derivative.replace("@", f"lambda x: {text}").replace("#", f"at[{k}, i]") for k, text in enumerate(expressions)
    ]
    lines = [
        "import math, numpy as np, lanewise as lw; from scipy import special",
        "@lw.kernel",
        "def kernel(at, out):",
    ]
    lines += ["    i = lw.global_id(0)", *(f"    out[{k}, i] = {row}" for k, row in enumerate(rows))]
    return lw.define("\n".join(lines))["kernel"]


def run(expressions, derivative, points, device):
    found = np.zeros_like(points)
    lw.launch(kernel_for(tuple(expressions), derivative), points.shape[1], points, found, device=device)
    return found


@functools.cache
def exact(order, dtype):
    points = np.array([at for _, at in SMOOTH.values()], dtype)
    with mp.workdps(40):
        rows = [
            [mp.diff(f, mp.mpf(float(x)), order).real for x in row]
            for (f, _), row in zip(SMOOTH.values(), points, strict=True)
        ]
    return points, np.array(rows, float)


@pytest.mark.parametrize(
    ("derivative", "order", "dtype", "tolerance"),
    [
        ("lw.grad(@)(#)", 1, np.float64, 1e-12),
        ("lw.jvp(@, (#,), (1.0,))[1]", 1, np.float32, 3e-5),
        ("lw.grad(lw.grad(@))(#)", 2, np.float64, 1e-6),
    ],
    ids=["reverse", "forward", "second"],
)
def test_smooth_functions(backend_device, derivative, order, dtype, tolerance):
    points, wanted = exact(order, dtype)
    # The math library has no derivative of trigamma.
    texts = [text for text in SMOOTH if order == 1 or "digamma" not in text]
    points, wanted = (rows[[text in texts for text in SMOOTH]] for rows in (points, wanted))
    found = run(texts, derivative, points, backend_device)
    are_close = np.isclose(found, wanted, rtol=tolerance, atol=1e-7 * (order - 1) + 1e-30)
    assert not {text: (found[k], wanted[k]) for k, text in enumerate(texts) if not are_close[k].all()}


def test_kinks_and_limits(backend_device):
    texts, points, wanted = zip(*EDGES, strict=True)
    found = run(texts, "lw.grad(@)(#)", np.array(points, float)[:, None], backend_device)[:, 0]
    are_close = np.isclose(found, wanted, rtol=1e-14, atol=0, equal_nan=True)
    assert not [(edge, slope) for edge, slope, is_close in zip(EDGES, found, are_close, strict=True) if not is_close]
