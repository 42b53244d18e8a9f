"""What a gradient keeps, checkpoints under a cap, Ctrl-C, and what a second call costs."""

import gc
import operator
import re
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
from lanewise.gradients.memory import moves
from lanewise.gradients.operations.launches import Launch
from lanewise.language.tracking import THREAD, TRACES
from lanewise.runtime.binding import path


def leapfrog(speed, now, before, after):
    i = lw.global_id(0)
    after[i] = 2 * now[i] - before[i] + speed[i] ** 2 * (now[i - 1] - 2 * now[i] + now[i + 1])


advance = lw.kernel(leapfrog)


@lw.kernel
def advance_in_place(speed, now, other):
    leapfrog(speed, now, other, other)


@lw.kernel
def squares(x):
    return x[lw.global_id(0)] ** 2


def in_place(speed, start, steps):
    now, other = lw.asarray(start, copy=True), lw.asarray(start, copy=True)
    with lw.Queue(now.device) as queue:
        for _ in range(steps):
            queue.launch(advance_in_place, range(1, len(now) - 1), speed, now, other)
            now, other = other, now
    return lw.launch(squares, len(now), now, reduce=operator.add)


def with_new_arrays(speed, start, steps):
    now = before = start
    for _ in range(steps):
        now, before = lw.apply(advance, range(1, len(now) - 1), speed, now, before, lw.out(start)), now
    return lw.launch(squares, len(now), now, reduce=operator.add)


def in_rows(speed, start, steps, rows=3):
    field = lw.zeros((rows, len(start)), start.dtype, device=start.device)
    for row in range(rows):
        field[row] = start
    for t in range(steps):
        lw.launch(advance, range(1, len(start) - 1), speed, *(field[(t + k) % rows] for k in (1, 0, 2)))
    return lw.launch(squares, len(start), field[(steps + 1) % rows], reduce=operator.add)


@lw.kernel
def advance_history(speed, field, t):
    i = lw.global_id(0)
    field[t + 1, i] = 2 * field[t, i] - field[t - 1, i]
    field[t + 1, i] += speed[i] ** 2 * (field[t, i - 1] - 2 * field[t, i] + field[t, i + 1])


def in_history(speed, start, steps):
    field = lw.empty((steps + 2, len(start)), start.dtype, device=start.device)
    field[...] = start
    for t in range(1, steps + 1):
        lw.launch(advance_history, range(1, len(start) - 1), speed, field, t)
    return lw.launch(squares, len(start), field[-1], reduce=operator.add)


def inputs(length, device="cpu"):
    speed, start = np.random.default_rng(0).uniform(0.2, 0.7, (2, length)).astype(np.float32)
    return lw.asarray(speed, device=device, copy=True), lw.asarray(start, device=device, copy=True)


def peak_of(call):
    """The most bytes that it has at once, and those that it leaves."""
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[::-1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("wave", [in_place, with_new_arrays, in_rows])
def test_checkpoints_give_the_same_bits_and_a_small_cap_names_the_need(wave, backend_device):
    if backend_device.backend == "opencl" and wave is not in_place:
        pytest.skip("PoCL takes long to compile")
    speed, start = inputs(8, backend_device)
    steps = 12 if backend_device.backend == "debug" else 70
    expected = lw.grad(in_place)(speed, start, steps).to_numpy()
    with pytest.raises(MemoryError) as refusal:
        lw.grad(wave, memory=16)(speed, start, steps)
    need = int(re.search(r"memory=(\d+)", str(refusal.value))[1])
    assert isinstance(refusal.value, lw.Error) and need < 16 * speed.nbytes
    found = [lw.grad(wave, memory=cap)(speed, start, steps).to_numpy() for cap in (None, need, 2 * need)]
    np.testing.assert_allclose(found[0], expected, rtol=1e-3, atol=1e-5)
    assert found[0].tobytes() == found[1].tobytes() == found[2].tobytes()

    pullback = lw.vjp(lambda speed: wave(speed, start, steps), speed, memory=2 * need)[1]
    speed[...] = start[...] = 0
    assert pullback(1.0)[0].to_numpy().tobytes() == pullback(1.0)[0].to_numpy().tobytes() == found[0].tobytes()


@pytest.mark.parametrize("wave", [in_place, with_new_arrays])
def test_a_cap_holds_and_steps_run_again_only_a_few_times(wave):
    speed, start = inputs(2**16)
    lw.grad(wave, memory=10 * speed.nbytes)(speed, start, 20)
    with mock.patch.object(Launch, "again", autospec=True, side_effect=Launch.again) as again:
        lw.grad(wave, memory=30 * speed.nbytes)(speed, start, 150)
    assert 150 < again.call_count < 450
    del again
    peak, left = peak_of(lambda: lw.grad(wave, memory=30 * speed.nbytes)(speed, start, 150))
    assert peak < 42 * speed.nbytes and left < speed.nbytes  # The rest are the argument, shadows and the record.


def test_only_what_is_overwritten_and_needed_is_copied():
    speed, start = inputs(2**16)
    calls = [
        (10, lambda: lw.grad(in_place, 1)(speed, start, 100)),  # The steps are linear in the field.
        (2 * 52 + 8, lambda: lw.grad(in_rows)(speed, start, 50, 52)),  # The rows, and their shadow.
        (4 * 52 + 8, lambda: lw.grad(in_history)(speed, start, 50)),  # And its first contents, and scratch.
    ]
    for states, call in calls:
        call()
        assert peak_of(call)[0] < states * speed.nbytes


class Springs:
    def __init__(self, stiffness):
        self.stiffness, self.bounces = stiffness, np.zeros(4, int)
        self.x, self.v = lw.asarray(np.arange(1.0, 5), copy=True), lw.zeros(4, float)

    @lw.kernel
    def step(self):
        i = lw.global_id(0)
        self.v[i] -= 0.1 * self.stiffness * np.sin(self.x[i]) * (1 + self.bounces[i])
        self.x[i] += 0.1 * self.v[i]
        if self.x[i] < 0:
            self.v[i], self.bounces[i] = abs(self.v[i]) / 2, self.bounces[i] + 1


def test_any_cap_suits_a_launch_that_writes_several_arrays_and_one_of_numpys():
    def f(stiffness):
        springs = Springs(stiffness)
        for _ in range(40):
            lw.launch(springs.step, 4)
        return lw.reduce(springs.x)

    (slope,) = {lw.grad(f, memory=cap)(1.3) for cap in (None, *range(1600, 2000, 32))}
    assert slope == pytest.approx((f(1.3 + 1e-6) - f(1.3 - 1e-6)) / 2e-6)


def test_a_history_may_be_passed_whole(backend_device):
    speed, start = inputs(24, backend_device)
    found, expected = (lw.grad(wave, (0, 1))(speed, start, 6) for wave in (in_history, in_place))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_a_numpy_array_that_stays_as_it_is_is_copied_once():
    speed, start = inputs(2**16)
    theirs = speed.to_numpy()
    found = lw.grad(in_place, 1, memory=5 * speed.nbytes)(theirs, start, 50)
    assert found.to_numpy().tobytes() == lw.grad(in_place, 1)(speed, start, 50).to_numpy().tobytes()


@pytest.mark.posix(reason="it sets a timer")
def test_ctrl_c_at_any_time_leaves_nothing_behind():
    speed, start = inputs(2**14)
    slope, errors = lw.value_and_grad(in_place, memory=40 * speed.nbytes), []
    expected = slope(speed, start, 400)[1].to_numpy()

    def interrupted():
        for delay in np.geomspace(1e-4, 0.05, 20):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay, 2)  # It repeats, since a finaliser may swallow one.
                while True:
                    slope(speed, start, 400)
            except KeyboardInterrupt as error:
                signal.setitimer(signal.ITIMER_REAL, 0)
                errors.append(error)
            assert not TRACES and not THREAD.is_hidden

    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        assert peak_of(interrupted)[1] < (20 * 6 + 40) * speed.nbytes  # Tracebacks hold the user's arrays.
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert slope(speed, start, 400)[1].to_numpy().tobytes() == expected.tobytes()


def test_memory_is_used_again_only_once_the_user_has_let_go_of_it():
    slope = lw.grad(lambda x: (lw.launch(squares, len(x), x, reduce=operator.add), x), has_aux=True)
    given = [kind(np.full(2**16, k, np.float32)) for k in range(4) for kind in (np.asarray, lw.asarray)]
    kept = [[part[5:] for part in slope(x)] for x in given]
    assert [[part[0] for part in pair] for pair in kept] == [[2 * x[0], x[0]] for x in given]
    del kept
    assert peak_of(lambda: slope(given[1]))[0] < given[1].nbytes


def test_an_argument_that_is_only_read_is_not_copied(compiled_device):
    x, slope = inputs(2**16, compiled_device)[0], lw.grad(lambda x: lw.launch(squares, len(x), x, reduce=operator.add))
    with mock.patch.object(moves, "copy_words", side_effect=AssertionError), mock.patch.object(moves, "zero") as zero:
        assert np.array_equal(slope(x).to_numpy(), 2 * x.to_numpy()) and not zero.called


def _through_host(array):
    with array.host() as view:
        view[...] = 7


def _on_a_thread(array):
    with ThreadPoolExecutor() as pool:
        pool.submit(array.__setitem__, ..., 7).result()


def _on_a_queue(array):
    with lw.Queue(array.device) as queue:
        queue.call(np.copyto, array, 7) if array.device.backend == "cpu" else queue.fill(array, 7)


def _exported(array):
    np.asarray(array)[...] = array[...] = 7


@pytest.mark.parametrize("spoil", [_through_host, _on_a_thread, _on_a_queue, _exported])
def test_a_tracked_copy_and_its_original_stay_apart(spoil, backend_device):
    def f(x):
        tail = x[1:]
        first = lw.launch(squares, 4, x, reduce=operator.add)
        spoil(original)
        return first + lw.launch(squares, 3, tail, reduce=operator.add)

    original = lw.asarray(np.float32([1, 2, 3, 4]), device=backend_device, copy=True)
    value, slope = lw.value_and_grad(f)(original)
    assert (value, list(slope), list(original)) == (59, [2, 8, 12, 16], [7] * 4)


def test_a_tracked_copy_that_outlives_its_call_is_a_copy(backend_device):
    def fails(x):
        strays.append(x[::-1])
        raise ZeroDivisionError

    original, strays = lw.asarray(np.float32([1, 2]), device=backend_device, copy=True), []
    strays.append(lw.grad(lambda x: (x[0], x), has_aux=True)(original)[1])
    with pytest.raises(ZeroDivisionError):
        lw.grad(fails)(original)
    original[0], strays[0][1] = 5, 6
    assert [list(array) for array in (original, *strays)] == [[5, 2], [1, 6], [2, 1]]


@lw.kernel
def weighted_rows(rows, columns, table, places):
    i = lw.global_id(0)
    return rows[i, 0] * columns[1, i] * table[places[i]] * 2 if i % 3 else table[places[i] + 1]


@pytest.mark.parametrize("count", [300_000, 299_000])
def test_large_shadows_are_right_where_no_item_reaches(count, compiled_device):
    """Their memory is used again, and a thread's sums for `table` cover only parts of it."""
    rng = np.random.default_rng(0)
    rows, columns, table = (np.float32(rng.integers(1, 4, shape)) for shape in ((300_000, 2), (2, 300_000), 70_001))
    slope = lw.grad(lambda *args: lw.launch(weighted_rows, count, *args, reduce=operator.add), (0, 1, 2))
    for places in (rng.integers(0, 70_000, count), np.arange(count) // 9 + 32_000):
        wanted, i = [0 * rows, 0 * columns, 0 * table], np.flatnonzero(np.arange(count) % 3)
        wanted[0][i, 0], wanted[1][1, i] = 2 * table[places[i]] * (columns[1, i], rows[i, 0])
        np.add.at(wanted[2], places[i], 2 * rows[i, 0] * columns[1, i])
        np.add.at(wanted[2], places[::3] + 1, 1)
        found = slope(*(lw.asarray(a, device=compiled_device, copy=True) for a in (rows, columns, table, places)))
        assert all(np.array_equal(own.to_numpy(), theirs) for own, theirs in zip(found, wanted, strict=True))
        for own in found:
            own[...] = np.nan
        del found, own


def test_a_second_call_binds_and_compiles_nothing(compiled_device):
    speed, start = inputs(8, compiled_device)
    lw.grad(in_place)(speed, start, 5)
    with mock.patch.object(path, "bind", side_effect=AssertionError):
        lw.grad(in_place)(speed, start, 9)
