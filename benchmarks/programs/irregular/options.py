"""Option prices, by a binomial tree in a private array and by the formula. Each option has its own five numbers."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats
from benchmarks.programs.core.black_scholes import normal_cdf

STEPS = 64


@lw.kernel
def binomial_put(spot, strike, years, rate, volatility, out):
    i = lw.global_id(0)
    dt = years[i] / STEPS
    up, growth = math.exp(volatility[i] * math.sqrt(dt)), math.exp(rate[i] * dt)
    chance = (growth - 1 / up) / (up - 1 / up)
    values = lw.private_array(STEPS, np.float32)
    for j in range(STEPS):
        values[j] = max(strike[i] - spot[i] * up ** np.float32(2 * j - STEPS), 0)
    for j in range(STEPS - 1, 0, -1):
        for k in range(j):
            values[k] = ((1 - chance) * values[k] + chance * values[k + 1]) / growth
    out[i] = values[0]


@lw.kernel
def formula_call(spot, strike, years, rate, volatility, out):
    i = lw.global_id(0)
    spread = volatility[i] * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate[i] + 0.5 * volatility[i] * volatility[i]) * years[i]) / spread
    out[i] = spot[i] * normal_cdf(d1) - strike[i] * math.exp(-rate[i] * years[i]) * normal_cdf(d1 - spread)


def case(kernel, n: int) -> Case:
    ranges, out = [(80, 120), (80, 120), (0.5, 3), (0.01, 0.05), (0.2, 0.5)], np.zeros(n, np.float32)
    ours = (*(floats(seed, n, *bounds) for seed, bounds in enumerate(ranges)), out)
    twin = Call(kernel.__name__, (*ours, n))
    return Case([Launch(kernel, (n,), ours)], out, __file__, {"STEPS": STEPS}, ispc=[twin], tolerance=2e-3)
