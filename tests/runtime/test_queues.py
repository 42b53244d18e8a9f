"""Queues and events: order, waits and profiling."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest
from runtime.kernels import KINDS, ONE, ZERO, gather, held, mix, numbers, slow_steps, slowly_add

import lanewise as lw


@pytest.mark.parametrize("memory", [*KINDS, "numpy"])
def test_a_queue_is_asynchronous_and_in_order(backend_device, memory):
    out = numbers() if memory == "numpy" else lw.asarray(numbers(), device=backend_device, memory=memory)
    result = np.zeros(8, np.uint32)
    with lw.Queue(backend_device) as queue, held(queue):
        queue.fill(out, 2)
        events = [queue.launch(mix, 8, numbers(), out, np.uint32(salt)) for salt in (5, 7)]
        events.append(queue.copy(result, out))
        assert not any(event.done for event in events) and not result.any()
    assert all(event.done for event in events)
    assert np.array_equal(result, (2 * 31 + numbers() + 5) * 31 + numbers() + 7)


def test_an_event_does_not_wait_for_later_work(backend_device):
    out = lw.zeros(8, np.uint32, device=backend_device)
    with lw.Queue(backend_device) as queue:
        first = queue.launch(mix, 8, out, out, ONE)
        with held(queue):
            later = queue.mark()
            first.wait()
            assert first.done and not later.done


def test_polling_an_event_is_enough_to_finish_it(backend_device):
    out = lw.zeros(1, np.uint32, device=backend_device)
    event = lw.Queue(backend_device).launch(slowly_add, 1, out, slow_steps(backend_device), ONE)
    deadline = time.monotonic() + 30
    while not event.done and time.monotonic() < deadline:
        time.sleep(0.001)
    assert event.done and out[0] == 1


def test_wait_for_orders_two_queues_without_stopping_the_caller(backend_device):
    x, out = numbers(), np.zeros(8, np.uint32)
    with lw.Queue("cpu") as first, lw.Queue(backend_device) as second, held(first):
        second.wait_for(first.fill(x, 4))
        assert not second.launch(mix, 8, x, out, ZERO).done
    assert out.tolist() == [4] * 8


def test_times_follow_the_order_of_work(backend_device):
    out = lw.zeros(1, np.uint32, device=backend_device)
    with lw.Queue(backend_device, profile=True) as queue:
        events = [
            queue.launch(slowly_add, 1, out, slow_steps(backend_device), ONE),
            queue.fill(out, 1),
            queue.call(time.sleep, 0.01),
            queue.copy(np.empty(1, np.uint32), out),
            queue.launch(mix, 0, out, out, ONE),
            queue.mark(),
        ]
    times = [moment for event in events for moment in (event.start_ns, event.end_ns)]
    assert times == sorted(times) and all(isinstance(moment, int) for moment in times)
    assert events[0].elapsed == (times[1] - times[0]) / 1e9 > 0
    assert events[2].elapsed > 0.009


def test_times_compare_between_the_queues_of_a_device(backend_device):
    out = lw.zeros(1, np.uint32, device=backend_device)
    queues = [lw.Queue(backend_device, profile=True) for _ in range(2)]
    first, second = (queue.launch(slowly_add, 1, out, slow_steps(backend_device), ONE) for queue in queues)
    assert second.end_ns > second.start_ns >= first.end_ns > first.start_ns


def test_times_need_a_profiling_queue():
    with pytest.raises(lw.LaunchError, match="profile=True"):
        _ = lw.Queue("cpu").mark().elapsed


def test_a_queue_holds_its_arguments_until_their_work_is_done(backend_device):
    x, out = numbers(), lw.zeros(8, np.uint32, device=backend_device)
    reference = weakref.ref(x)
    with lw.Queue(backend_device) as queue, held(queue):
        queue.launch(mix, 8, x, out, ZERO)
        del x
        gc.collect()
        assert reference() is not None
    assert np.array_equal(out.to_numpy(), numbers())
    queue.mark().wait()
    assert reference() is None


def test_dropped_arrays_are_not_reused_under_pending_work(compiled_device):
    queue, results = lw.Queue(compiled_device), lw.zeros(4, np.uint32, device=compiled_device)
    for position in range(4):
        scratch = lw.zeros(1, np.uint32, device=compiled_device)
        queue.launch(slowly_add, 1, scratch, slow_steps(compiled_device), np.uint32(position))
        queue.copy(results[position : position + 1], scratch)
    del queue, scratch
    assert results.to_numpy().tolist() == [0, 1, 2, 3]


SCALE = 2


@lw.kernel
def scale(out, factor):
    out[lw.global_id(0)] = factor * SCALE


def test_a_repeated_launch_sees_each_change(compiled_device, monkeypatch):
    out = lw.zeros(2, np.float32, device=compiled_device)
    with lw.Queue(compiled_device) as queue:
        for factor in np.array([1, 1, 1, 0.0, 0.0, -0.0, 3, 3, 3], np.float32):
            queue.launch(scale, 2, out, factor)
            assert out.to_numpy().tobytes() == np.full(2, 2 * factor).tobytes()
        monkeypatch.setitem(globals(), "SCALE", 5)
        queue.launch(scale, 2, out, factor)
        assert out[0] == 15
        with out.host(), pytest.raises(lw.LaunchError, match="host"):
            queue.launch(scale, 2, out, factor)
        for _ in range(5):  # A new array may get the address of the one just dropped.
            del out
            out = lw.zeros(2, np.float32, device=compiled_device)
            queue.launch(scale, 2, out, factor)
            assert out[0] == 15


def test_threads_may_share_a_queue_or_an_array(compiled_device):
    count = lw.zeros(1, np.uint32, device=compiled_device)
    queue = lw.Queue(compiled_device)

    def add(launch):
        for _ in range(100):
            launch(slowly_add, 1, count, 20_000, ONE)

    threads = [threading.Thread(target=add, args=(launch,)) for launch in (queue.launch, lw.launch) * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert count[0] == 400


def test_mistakes_raise_at_once_and_leave_the_queue_working(backend_device):
    array, frozen = lw.zeros(8, np.uint32, device=backend_device), np.broadcast_to(ONE, 8)
    with lw.Queue(backend_device) as queue, held(queue):
        for mistake, words in [
            (lambda: queue.launch(gather, 8, array), "indexes"),
            (lambda: queue.copy(array, numbers(7)), r"shape \(8,\) and source \(7,\)"),
            (lambda: queue.copy(array, np.zeros(8)), "uint32 and source float64"),
            (lambda: queue.copy(frozen, array), "read-only"),
            (lambda: queue.copy(array, [1] * 8), "`source` is a list"),
            (lambda: queue.fill(array, -1), "fits uint32"),
            (lambda: queue.fill(array, [1, 2]), "one value"),
            (lambda: queue.fill(frozen, 1), "read-only"),
            (lambda: queue.call(3), "callable"),
            (lambda: queue.wait_for(None), "Event"),
            (lambda: lw.Queue(backend_device, on_error=3), "on_error"),
            (lambda: lw.Queue.from_native(3), "stream"),
        ]:
            with pytest.raises(lw.LaunchError, match=words):
                mistake()
        queue.fill(array, 1)
    assert array[7] == 1


def test_too_large_an_array_is_a_memory_error(backend_device):
    for memory in KINDS:
        with pytest.raises(lw.DeviceError, match="no room") as caught:
            lw.empty(2**58, np.float32, device=backend_device, memory=memory)
        assert isinstance(caught.value, MemoryError)
    assert lw.full(2, 3, np.int8, device=backend_device)[1] == 3
