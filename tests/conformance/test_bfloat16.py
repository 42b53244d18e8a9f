"""`bfloat16`, against ml_dtypes."""

import numpy as np
import pytest
from conformance.support import assert_same_bits, assert_table, pairs, run_in_python

import lanewise as lw

bfloat16 = pytest.importorskip("ml_dtypes", "0.7").bfloat16
pytestmark = pytest.mark.needs("float64")
SIZES = [0, 1e-40, 1.2e-38, 0.1, 1, 1.5, 2.5, 7, 257, 3.38e38, np.inf]
EDGES = np.array([*SIZES, *(-float(size) for size in SIZES), np.nan]).astype(bfloat16)
ABOVE_A_TIE = 1 + 2**-8 + 2**-30


@lw.kernel
def narrow(sources, out):
    i = lw.global_id(0)
    for k, source in enumerate(sources):
        out[k, i] = source[i]


def test_every_conversion_rounds_once(backend_device):
    rng, n = np.random.default_rng(0), 300 if backend_device.backend == "debug" else 30000
    ties = (2 * rng.integers(128, 256, n) + 1) * rng.choice([-1, 1], n)
    long, short = ((ties << rng.integers(0, bits - 9, n)) + rng.integers(-1, 2, n) for bits in (64, 32))
    singles = rng.integers(0, 2**32, n).astype(np.uint32).view(np.float32)
    doubles = long * 2.0 ** rng.integers(-200, 80, n)
    sources = (
        long,
        long.astype("u8"),
        short.astype("i4"),
        short.astype("u2"),
        singles,
        doubles,
        singles.view("f2")[:n],
    )
    out = np.zeros((len(sources), n), bfloat16)
    lw.launch(narrow, n, sources, out, device=backend_device)
    with np.errstate(all="ignore"):
        assert_same_bits(out.view(np.uint16), np.stack([source.astype(bfloat16) for source in sources]).view(np.uint16))


def test_arithmetic(backend_device):
    def every(a, b):
        return (
            *(a + b, a - b, a * b, a / b, -a, abs(a), a * 0.1, a + 257, a**2, bfloat16(ABOVE_A_TIE)),
            *(a + np.float32(0.1), a * np.int8(3), a * np.int32(3), a + np.float16(0.1), a < b, a == 0.1),
            *(np.sqrt(a), np.floor(a), np.rint(a), np.isnan(a), np.copysign(a, b), np.maximum(a, b) + 0, a.item()),
        )

    assert_table(backend_device, every, *pairs(EDGES, EDGES), dtype=np.float64)


def test_functions_are_those_of_float32_rounded(backend_device):
    def every(a):
        return np.exp(a), np.tanh(a), np.log(a), a**a, np.int16(a), lw.fma(a, a, a)

    def widened(a):
        x, whole = np.float64(a), np.clip(np.nan_to_num(np.float64(a)), -(2**15), 2**15 - 1)
        return *map(bfloat16, (np.exp(x), np.tanh(x), np.log(x), x**x)), np.int16(whole), bfloat16(x * x + x)

    assert_table(backend_device, every, EDGES, dtype=np.float64, oracle=widened)


def test_arrays_updates_and_scalars(backend_device):
    def rows(x, scale, out, total):
        i = lw.global_id(0)
        row = x[i] * scale
        out[i, :4] = np.sort(row) - row.max()
        out[i, 4] = row.sum() + row.astype(np.float32).astype(bfloat16).mean() + np.zeros_like(row).view(np.uint16)[0]
        total[0] += row[0] > 0

    x = np.random.default_rng(0).integers(-9, 9, (20, 4)).astype(bfloat16)
    actual, expected = ([np.zeros((20, 5), bfloat16), np.zeros(1, bfloat16)] for _ in range(2))
    run_in_python(rows, 20, x, bfloat16(1.5), *expected)
    lw.launch(lw.kernel(rows), 20, x, bfloat16(1.5), *actual, device=backend_device)
    for got, wanted in zip(actual, expected, strict=True):
        assert_same_bits(got.astype(np.float32), wanted.astype(np.float32))


def test_a_gradient_passes_through(backend_device):
    def energy(x):
        low = np.full(2, x).astype(bfloat16)
        return np.float32(low[0] * low[1] * bfloat16(np.float64(x)))

    def slopes(x):
        return lw.grad(energy)(x), lw.grad(lambda half: half * half)(bfloat16(x))

    assert_table(backend_device, slopes, np.float32([1, -2, 3]), dtype=np.float32, oracle=lambda x: (3 * x * x, 2 * x))


def test_pytorchs_tensors_are_shared(backend_device):
    torch = pytest.importorskip("torch")
    x = torch.linspace(-3, 3, 50)
    for _ in range(2):
        out = torch.zeros((1, 50), dtype=torch.bfloat16)
        lw.launch(narrow, 50, (x,), out, device=backend_device)
        assert torch.equal(out[0], x.to(torch.bfloat16))
    shared = lw.asarray(out, device="cpu", copy=False)
    back = torch.from_dlpack(shared)
    assert (shared.dtype, back.dtype, back.data_ptr()) == (bfloat16, torch.bfloat16, out.data_ptr())


def test_pytorch_differentiates_a_launch():
    torch = pytest.importorskip("torch")

    @lw.kernel
    def products(x, picks, out):
        i = lw.global_id(0)
        out[i] = np.float32(x[i]) * x[picks[i]]

    x, picks = torch.arange(-4.0, 4).bfloat16().requires_grad_(), torch.arange(8) // 3
    (ours,) = torch.autograd.grad(lw.apply(products, 8, x, picks, lw.out(8, x.dtype)), x, x)
    assert torch.equal(ours, *torch.autograd.grad(x * x[picks], x, x))
