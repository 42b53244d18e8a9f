"""A radix-2 Fourier transform in Stockham's order, with a launch for each stage."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, floats, relay


@lw.kernel
def stage(x, twiddles, span, y):
    j = lw.global_id(0)
    a, b = x[j], x[j + len(x) // 2] * twiddles[span + j % span]
    y[2 * j - j % span] = a + b
    y[2 * j - j % span + span] = a - b


def case(n: int) -> Case:
    spans = [2**level for level in range(n.bit_length() - 1)]
    angles = np.concatenate(
        [np.zeros(1, np.float32), *(np.arange(span, dtype=np.float32) * (-np.pi / span) for span in spans)]
    )
    twiddles = np.cos(angles) + 1j * np.sin(angles)
    signals = relay(floats(0, 2 * n, -1, 1).view(np.complex64), len(spans))
    stages = [(x, twiddles, span, y) for span, (x, y) in zip(spans, signals, strict=True)]
    twins = [[Launch(name, (n // 2,), (*ours, n // 2)) for ours in stages] for name in ("stage", "scalar")]
    return Case(
        [Launch(stage, (n // 2,), ours) for ours in stages], signals[-1][1], __file__, opencl=twins, tolerance=1e-4
    )
