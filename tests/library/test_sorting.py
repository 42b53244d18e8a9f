"""`lw.sort`, `lw.argsort` and `lw.flatnonzero` against NumPy's, bit for bit."""

import threading

import numpy as np
import pytest

import lanewise as lw
from lanewise.library.sorting import network, radix, tiles
from lanewise.library.sorting.keys import coding_of
from lanewise.runtime import job

pytestmark = pytest.mark.filterwarnings("error")
SLOW_ELSEWHERE = pytest.mark.skip_on("debug", "opencl", reason="they take long to run or to compile")


def keys(seed, shape, dtype):
    """Any bits, with many repeats; and among floats, both zeros, both infinities and NaNs that differ."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        return keys(seed, (*np.atleast_1d(shape), 2), f"f{dtype.itemsize // 2}").view(dtype)[..., 0]
    pool = np.frombuffer(random.bytes(dtype.itemsize * (np.prod(shape) // 2 + 1)), "u1" if dtype.kind == "b" else dtype)
    x = random.choice(pool > 99 if dtype.kind == "b" else pool, shape)
    if dtype.kind != "b":
        ends = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan] if dtype.kind == "f" else [0, *extremes(dtype)]
        x = np.where(random.random(shape) < 0.2, random.choice(np.array(ends, dtype), shape), x)
    return x


def extremes(dtype):
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def assert_same(found, expected):
    found = found.to_numpy() if isinstance(found, lw.Array) else found
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


def check(x, device="cpu", axis=-1):
    order = np.argsort(x, axis, kind="stable")
    with lw.Queue(device) as queue:
        values, places = lw.sort(x, axis, queue=queue), lw.argsort(x, axis, queue=queue)
    assert_same(places, order)
    assert_same(values, np.take_along_axis(x, order, axis))


@SLOW_ELSEWHERE
def test_every_length(device):
    for length in (0, 1, 2, 127, 128, 129, 1000, 4097, 2**15, 2**15 + 1, 100_003):
        check(keys(length, length, np.float32), device)


def test_a_network_and_passes_on_every_device(backend_device, monkeypatch):
    x = keys(1, (2, 50), np.float32)
    assert_same(lw.sort(lw.asarray(x, device=backend_device, copy=True)), np.sort(x, kind="stable"))
    monkeypatch.setattr("lanewise.library.sorting.interface.plan_network", lambda *_: None)
    x = keys(2, 150, np.int8)
    assert_same(lw.argsort(lw.asarray(x, device=backend_device, copy=True)), np.argsort(x, kind="stable"))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float16", "float64", "complex64"])
@SLOW_ELSEWHERE
def test_every_type(backend_device, dtype):
    for x in (keys(3, 300, dtype), keys(3, 33_000, dtype)):
        assert_same(lw.sort(lw.asarray(x, device=backend_device, copy=True)), x[np.argsort(x, kind="stable")])


def test_a_gpus_kernels_agree_on_the_cpu(monkeypatch):
    monkeypatch.setattr(radix, "fit_tiles", lambda device: True)
    x = keys(4, (2, 1_100_000), np.int8)
    monkeypatch.setattr(tiles, "_MOST_FOR_A_SUB_GROUP", 512)  # Which then takes several turns.
    assert_same(lw.argsort(x), np.argsort(x, kind="stable"))
    plan = network.plan_network(lw.device("cpu"), None, coding_of(x.dtype), False, 1000)._replace(teams=4)
    monkeypatch.setattr("lanewise.library.sorting.interface.plan_network", lambda *_: plan)
    assert_same(lw.sort(x[:, :1000]), np.sort(x[:, :1000]))


@SLOW_ELSEWHERE
def test_axes_and_strides(backend_device):
    x = keys(5, (3, 40, 17), np.float32)[:, ::-1]
    for view, axis in [(x, 0), (x, 1), (x, None), (x[:, :0], 0)]:
        check(view, backend_device, axis)
    long = keys(6, (40_000, 2), np.float32)
    assert_same(lw.sort(lw.asarray(long, device=backend_device, copy=True), 0), np.sort(long, 0, kind="stable"))


@SLOW_ELSEWHERE
def test_a_call_that_waits_skips_what_is_in_order(backend_device):
    for length in (1000, 50_000):
        rising = np.arange(length, dtype=np.int64) // 3
        for x in (rising, rising * 0, rising[::-1] % 200 << 40, np.roll(rising, -1), np.roll(rising, 2**14), -rising):
            there = lw.asarray(x, device=backend_device, copy=True)
            assert_same(lw.argsort(there), np.argsort(x, kind="stable"))
            assert lw.sort(there, out=there) is there
            assert_same(there, np.sort(x))


def test_a_repeated_call_sees_new_values_and_shapes():
    for seed, length in enumerate([300] * 4 + [200, 300]):
        x = keys(seed, length, np.float32)
        assert_same(lw.argsort(x), np.argsort(x, kind="stable"))
        assert_same(lw.sort(x[::-1]), x[::-1][np.argsort(x[::-1], kind="stable")])


def test_queued_sorts_share_their_scratch():
    x, gate = keys(11, (8, 200_000), np.float32), threading.Event()
    with lw.Queue("cpu") as queue:
        queue.call(gate.wait, 60)
        orders = [lw.argsort(line, queue=queue) for line in x]
        pending = len(job._kept.pending)
        gate.set()
    assert pending == 4
    assert_same(np.array(orders), np.argsort(x, kind="stable"))


@SLOW_ELSEWHERE
def test_a_graph_sorts_anew(backend_device):
    x, queue = lw.zeros(40_000, np.float32, device=backend_device), lw.Queue(backend_device)
    with queue.capture() as graph:
        order = lw.argsort(x, queue=queue)
    for seed in (7, 8):
        x[...] = values = keys(seed, x.size, np.float32)
        queue.replay(graph)
        assert_same(order, np.argsort(values, kind="stable"))


@pytest.mark.skip_on("opencl", reason="emulated votes take long to compile")
def test_flatnonzero(backend_device):
    x = keys(9, (3, 50 if backend_device.backend == "debug" else 7000), np.float32)
    there = lw.asarray(x, device=backend_device, copy=True)
    for view in (lambda a: a, lambda a: a.T, lambda a: a[:0], lambda a: a[1, 5:6]):
        assert_same(lw.flatnonzero(view(there)), np.flatnonzero(view(x)))
    assert_same(lw.flatnonzero(lw.zeros(9, np.float32, device=backend_device)), np.zeros(0, np.int64))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "complex64"])
def test_flatnonzero_of_other_types(dtype):
    x = keys(10, 2048, dtype)
    assert_same(lw.flatnonzero(x), np.flatnonzero(x))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x, out: lw.sort(x, 1, out=out), np.exceptions.AxisError, "axis 1 is out of bounds"),
        (lambda x, out: lw.sort(x, 0.0, out=out), TypeError, "must be an integer"),
        (lambda x, out: lw.sort(x[1:], out=out), ValueError, "out has shape"),
        (lambda x, out: lw.argsort(x, out=out), TypeError, "the result is int64"),
        (lambda x, out: lw.sort(x, out=np.broadcast_to(out, 3)), ValueError, "read-only"),
        (lambda x, out: lw.sort(x.astype(str)), ValueError, "dtype"),
        (lambda x, out: lw.flatnonzero(x.view("i4,f4")), ValueError, "one of its fields"),
        (lambda x, out: lw.flatnonzero(x.astype(object)), ValueError, "dtype"),
    ],
)
def test_bad_input_writes_nothing(call, kind, words):
    out = np.zeros(3)
    with pytest.raises(kind, match=words) as caught:
        call(np.ones(3), out)
    assert isinstance(caught.value, lw.Error) and not out.any()
