"""The prices of European calls."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats


def normal_cdf(d):
    k = 1 / (1 + 0.2316419 * abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.39894228 * math.exp(-0.5 * d * d) * poly
    return 1 - tail if d > 0 else tail


@lw.kernel
def black_scholes(spot, strike, years, out, rate: np.float32, volatility: np.float32):
    i = lw.global_id(0)
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
    out[i] = spot[i] * normal_cdf(d1) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d1 - spread)


def case(n: int) -> Case:
    out = np.zeros(n, np.float32)
    # Far out of the money, the exp of ISPC's fast library gives NaN.
    options = (floats(0, n, 10, 40), floats(1, n, 10, 40), floats(2, n, 0.25, 10))
    ours = (*options, out, np.float32(0.02), np.float32(0.3))
    theirs = (*ours, n)
    return Case(
        [Launch(black_scholes, (n,), ours)],
        out,
        __file__,
        ispc=[Call("black_scholes", theirs)],
        opencl=[[Launch("black_scholes", (n,), theirs)]],
        numba=[Call(lambda twins: twins.black_scholes, theirs)],
        tolerance=2e-3,
    )
