"""A queued launch like an earlier one is not bound again. Whatever differs must still count."""

import contextlib
import gc
import threading
import weakref
from typing import Literal, NamedTuple

import numpy as np
import pytest
import testing_devices
from runtime.kernels import ZERO, held, mix, numbers

import lanewise as lw


@pytest.fixture
def bindings(monkeypatch):
    return testing_devices.count_bindings(monkeypatch)


def mixed(salts):
    total = 0
    for salt in salts:
        total = (total * 31 + salt) % 2**32
    return total


@pytest.mark.parametrize("how", ["at once", "held", "profiled"])
def test_each_launch_gets_its_own_number(compiled_device, bindings, how):
    x, out = (lw.zeros(8, np.uint32, device=compiled_device) for _ in range(2))
    salts = range(600 if how == "at once" else 20)
    with lw.Queue(compiled_device, profile=how == "profiled") as queue:
        with held(queue) if how == "held" else contextlib.nullcontext():
            for salt in salts:
                queue.launch(mix, 8, x, out, np.uint32(salt))
    assert out[7] == mixed(salts) and len(bindings) <= 2  # A salt of 0 gets a variant of its own.


class Step(NamedTuple):
    number: int
    time: float


@lw.kernel
def record(out, step, flag, half, turn, narrow: np.float32, last=7):
    out[step.number, 0] = np.float32(step.time / 3)
    out[step.number, 1] = flag
    out[step.number, 2] = half
    out[step.number, 3] = turn.imag
    out[step.number, 4] = narrow
    out[step.number, 5] = last


def test_every_kind_of_number_may_change(compiled_device, bindings):
    out, expected = lw.zeros((12, 6), np.float32, device=compiled_device), np.zeros((12, 6), np.float32)
    with lw.Queue(compiled_device) as queue:
        for n in range(12):
            time, narrow = (0.0, -0.0, np.inf, n / 7)[n % 4], 1e300 if n == 9 else n / 10
            queue.launch(record, 1, out, Step(n, time), n % 3 == 0, np.float16(n / 4), np.complex64(n * 1j), narrow)
            expected[n] = time / 3, n % 3 == 0, n / 4, n, np.inf if n == 9 else narrow, 7
    assert len(bindings) <= 1 and out.to_numpy().tobytes() == expected.tobytes()


@lw.kernel
def coefficients(out, row, dt, dx, count):
    out[row, 0] = np.float32(dt / (dx * dx + 1) - 0.5) * np.float32(abs(-dx) / count)
    out[row, 1] = np.float32(np.sqrt(dt)) / np.float32(dx)


def test_what_the_host_works_out_from_changing_numbers_has_the_cpu_s_bits(compiled_device):
    rng = np.random.default_rng(5)
    edges = [0.0, -0.0, -1.5, 1e-45, 1e39, 1e300, np.inf, np.nan]
    cases = [(dt, dx) for dt in edges for dx in edges] + rng.lognormal(0, 8, (100, 2)).tolist()
    out, expected = lw.zeros((len(cases), 2), np.float32, device=compiled_device), np.zeros((len(cases), 2), np.float32)
    kernel = coefficients.options(checked=False)
    with lw.Queue(compiled_device) as queue:
        for row, (dt, dx) in enumerate(cases):
            queue.launch(kernel, 1, out, row, dt, dx, 3 + row)
            lw.launch(kernel, 1, expected, row, dt, dx, 3 + row, device="cpu")
    np.testing.assert_array_equal(out.to_numpy(), expected)


@lw.kernel
def shift(x, out, by):
    i = lw.global_id(0)
    out[i] = x[i + by]


def test_a_number_that_breaks_the_guard_faults_or_is_refused(compiled_device):
    x, out = lw.asarray(numbers(), device=compiled_device), lw.zeros(4, np.uint32, device=compiled_device)
    with lw.Queue(compiled_device) as queue:
        for by in (0, 1, 2, 3, 4, 5, 6, 7, 2, 2**32 + 1, 1, 3):
            if by <= 4:
                queue.launch(shift, 4, x, out, by)
                assert out.to_numpy().tolist() == list(range(by, by + 4))
            else:
                with pytest.raises(IndexError):
                    queue.launch(shift, 4, x, out, by).wait()
        for size, by, words in [(4, 2**63, "`by`"), (4.0, 1, "size"), (4, [1], "`by`")]:
            with pytest.raises(lw.LaunchError, match=words):
                queue.launch(shift, size, x, out, by)


@lw.kernel
def choose(out, mode: Literal[1, 2], factor: lw.Const):
    out[0] = mode * factor


def test_constants_and_annotations_still_count(compiled_device):
    out = lw.zeros(1, np.int64, device=compiled_device)
    with lw.Queue(compiled_device) as queue:
        for mode, factor in [(1, 3)] * 3 + [(2, 3), (1, 5), (2, 3), (1, 5), (1, 3)]:
            queue.launch(choose, 1, out, mode, factor)
            assert out[0] == mode * factor
        with pytest.raises(lw.LaunchError, match="`mode`"):
            queue.launch(choose, 1, out, 3, 3)


def test_arrays_may_swap_and_views_be_made_anew(compiled_device, bindings):
    models = [numbers(), numbers() * 3]
    arrays = [lw.asarray(model, device=compiled_device) for model in models]
    bindings.clear()
    with lw.Queue(compiled_device) as queue:
        for step in range(40):
            part = slice(4) if step % 4 < 2 else slice(4, None)
            queue.launch(mix, [4], arrays[0][part], arrays[1][part], np.uint32(step))
            models[1][part] = models[1][part] * 31 + models[0][part] + step
            arrays.reverse()
            models.reverse()
    assert all(map(np.array_equal, arrays, models))
    assert len(bindings) <= 2  # As when the kernel is new to this process.


def test_a_description_keeps_no_array_alive(compiled_device):
    x, out = (lw.zeros(8, np.uint32, device=compiled_device) for _ in range(2))
    allocation, queue = weakref.ref(out._allocation), lw.Queue(compiled_device)
    for _ in range(4):
        queue.launch(mix, 4, x[4:], out[4:], ZERO)
    del out
    queue.wait()
    assert allocation() is None


@lw.kernel
def add(total, amount):
    total[0] += amount


def test_threads_do_not_see_each_other_s_numbers(compiled_device):
    total, queue = lw.zeros(1, np.int64, device=compiled_device), lw.Queue(compiled_device)

    def work(first):
        for amount in range(first, first + 200):
            queue.launch(add, 1, total, amount)

    threads = [threading.Thread(target=work, args=(200 * n,)) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total[0] == sum(range(600))


class Foreign:
    requires_grad = False

    def __init__(self, array):
        self.array, self.exports = array, 0

    def __dlpack__(self, **options):
        self.exports += 1
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.skip_on("cpu", "opencl", reason="only CUDA takes other libraries' arrays")
def test_a_foreign_array_is_asked_each_time_and_held_only_while_needed(compiled_device, bindings):
    x, out = (lw.zeros(8, np.uint32, device=compiled_device) for _ in range(2))
    foreign, queue = Foreign(out[:4]), lw.Queue(compiled_device)
    for salt in range(6):
        queue.launch(mix, 4, x, foreign, np.uint32(salt))
    assert len(bindings) <= 2 and foreign.exports >= 6
    foreign.requires_grad = True
    with pytest.raises(lw.LaunchError, match="requires grad"):
        queue.launch(mix, 4, x, foreign, ZERO)
    foreign.requires_grad, foreign.array = False, out[4:]
    for salt in range(3):
        queue.launch(mix, 4, x, foreign, np.uint32(salt))
    queue.wait()
    queue.launch(mix, 4, x, foreign, np.uint32(3))
    reference = weakref.ref(foreign)
    del foreign
    assert reference() is not None
    queue.wait()
    gc.collect()
    assert reference() is None
    assert out.to_numpy().tolist() == [mixed(range(6))] * 4 + [mixed(range(4))] * 4


@lw.kernel
def spread(x, *outs):
    for out in outs:
        out[lw.global_id(0)] += x[lw.global_id(0)]


def test_staged_arrays_may_land_anywhere(compiled_device):
    x, outs = np.arange(5000, dtype=np.int32), [np.zeros(5000, np.int32) for _ in range(6)]
    for _ in range(6):
        lw.launch(spread, 5000, x, *outs, outs[0].view(np.uint32), device=compiled_device)
    assert np.array_equal(outs[0], 12 * x) and np.array_equal(outs[5], 6 * x)
