"""`lw.scan` against NumPy, and against its documented order written out in NumPy."""

import itertools
import operator
import threading

import numpy as np
import pytest

import lanewise as lw
from lanewise.library import scanning

pytestmark = pytest.mark.filterwarnings("error")


def scan_in_order(x):
    """Adding -0.0 changes nothing, so it stands for a missing value."""
    rows = np.full((-(-x.size // 1024), 32, 32), -0.0, x.dtype)
    rows.ravel()[: x.size] = x
    for step in (1, 2, 4, 8, 16):
        halves = rows.reshape(-1, 2, step)
        halves[:, 1] += halves[:, 0, -1:]
    carry = np.full(len(rows), -0.0, x.dtype)
    if len(rows) > 1:
        carry[1:] = scan_in_order(np.cumsum(rows[:-1, :, -1], axis=1)[:, -1])
    for row in range(32):
        rows[:, row] += carry[:, None]
        carry = rows[:, row, -1]
    return rows.ravel()[: x.size]


def scan_on(device, x, *arguments, **options):
    with lw.Queue(device) as queue:
        return lw.scan(x, *arguments, queue=queue, **options)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.needs("exact")
def test_every_length_has_the_bits_of_the_documented_order(device):
    lengths = [1_100_003, 5_000, 2_048, 1_025, 1_024, 33, 32, 31, 1, 0]
    x = np.random.default_rng(1).normal(size=lengths[0]).astype(np.float32)
    for length in lengths[3 if device.backend == "debug" else 0 :]:
        found = scan_on(device, x[:length])
        assert_same(found, scan_in_order(x[:length]))
        np.testing.assert_allclose(found, np.cumsum(x[:length], dtype=np.float64), rtol=0, atol=2e-3)


def test_the_schedule_leaves_the_bits_alone(monkeypatch):
    monkeypatch.setitem(scanning.SCHEDULES, "cpu", scanning.Schedule(rows=2, per_group=2))
    monkeypatch.setattr(scanning, "_kept_plan", scanning._plan)
    x = np.random.default_rng(2).normal(size=4_500).astype(np.float32)
    assert_same(lw.scan(x), scan_in_order(x))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "complex64"])
def test_sums_have_numpys_type(dtype):
    x = np.random.default_rng(3).integers(0, 120, 1_000).astype(dtype)
    x = x * (1 - 2j) if x.dtype.kind == "c" else x
    assert_same(lw.scan(x), np.cumsum(x))


def test_float16_is_rounded_only_at_the_end():
    assert_same(lw.scan(np.ones(3_000, np.float16)), np.arange(1, 3_001).astype(np.float16))


def compose(first, second):
    """Of maps t -> scale * t + shift modulo 2**16, each packed as scale << 16 | shift. It does not commute."""
    scale = (second >> 16) * (first >> 16)
    shift = (second >> 16) * (first & 0xFFFF) + second
    return (scale & 0xFFFF) << 16 | shift & 0xFFFF


def test_operands_keep_their_sides(backend_device):
    x = np.random.default_rng(4).integers(0, 2**32, 1_100 if backend_device.backend == "debug" else 5_000) | 1 << 16
    expected = np.array(list(itertools.accumulate(x.tolist(), compose, initial=0x30005)))
    assert_same(scan_on(backend_device, x, compose, initial=0x30005), expected[1:])
    assert_same(scan_on(backend_device, x, compose, initial=0x30005, exclusive=True), expected[:-1])


def test_an_exclusive_scan_starts_at_the_identity(backend_device):
    for length in (100, 1, 0):
        x = np.arange(1, length + 1, dtype=np.float32)
        assert_same(scan_on(backend_device, x, exclusive=True), np.cumsum(x) - x)


def test_numpys_operators():
    x = np.random.default_rng(5).integers(-1000, 1000, 777, np.int32)
    assert_same(lw.scan(x, max), np.maximum.accumulate(x))
    assert_same(lw.scan(x | 1, operator.mul, dtype=np.int32), np.cumprod(x | 1, dtype=np.int32))


def test_strided_arrays_and_the_kind_of_the_result(backend_device):
    x = np.arange(200, dtype=np.float32)
    on_device, whole = lw.asarray(x, device=backend_device, copy=True), lw.zeros(200, np.float32, device=backend_device)
    out = whole[::2]
    assert lw.scan(on_device[::-2], out=out) is out
    assert_same(whole.to_numpy()[::2], np.cumsum(x[::-2]))
    assert not whole.to_numpy()[1::2].any()
    result = lw.scan(on_device)
    assert (type(result), result.device) == (lw.Array, backend_device)
    assert_same(result.to_numpy(), np.cumsum(x))


def test_with_a_queue_the_library_does_not_wait():
    x, gate = np.zeros(4, np.float32), threading.Event()

    def fill_later(array):
        assert gate.wait(60)
        array[:] = 2

    with lw.Queue("cpu") as queue:
        queue.call(fill_later, x)
        running = lw.scan(x, queue=queue)
        total = lw.reduce(x, out=np.zeros(1, np.float32), queue=queue)
        products = [lw.blas.gemm(x[None], x[:, None], backend=name, queue=queue) for name in lw.blas.backends("cpu")]
        gate.set()
    assert running.tolist() == [2, 4, 6, 8] and total == 8 and all(product == 16 for product in products)
